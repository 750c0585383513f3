// Factor analysis.
#include "bindings/run.hpp"
#include "methods/minres/minimum_rank.hpp"
#include "methods/minres/minres.hpp"
#include "methods/polychoric/polychoric.hpp"

namespace lsfast {
namespace {

py::tuple minres(const MatrixView& correlations, const MatrixView& weights, Index rank,
                 const Matrix& init, bool bounded, bool textbook, const py::kwargs& options) {
  IterativeRun run(options);
  return run.solve([&] {
    const OffDiagonal problem(correlations, weights, bounded, *run.team);
    return fit_minres(problem, rank, init, textbook, run.search, run.race);
  });
}

py::tuple minimum_rank(const Matrix& correlations, Index rank, const Vector& limits,
                       const Vector& interior, const Vector& init, const py::kwargs& options) {
  IterativeRun run(options);
  return run.solve([&] {
    return fit_minimum_rank(correlations, rank, limits, interior, init, run.search, run.race);
  });
}

py::tuple polychoric(const MatrixView& tables, const std::vector<Index>& starts,
                     const Vector& shares, const Vector& thresholds, double correction,
                     int n_threads) {
  const Index size = tables.rows();
  require_shape(tables.cols() == size && shares.size() == size && thresholds.size() == size);
  require_shape(!starts.empty() && starts.front() == 0 && starts.back() == size &&
                std::ranges::is_sorted(starts));
  Polychoric fit = on_team(n_threads, [&](Team& team) {
    return fit_polychoric(tables, starts, shares, thresholds, correction, team);
  });
  return py::make_tuple(std::move(fit.correlations), std::move(fit.open_ends));
}

}  // namespace

void bind_factors(py::module_& module) {
  module.def("fit_minres", &minres);
  module.def("fit_minimum_rank", &minimum_rank);
  module.def("fit_polychoric", &polychoric);
}

}  // namespace lsfast
