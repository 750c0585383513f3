// Factor analysis.
#include "bindings/run.hpp"
#include "methods/minres/minimum_rank.hpp"
#include "methods/minres/minres.hpp"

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

}  // namespace

void bind_factors(py::module_& module) {
  module.def("fit_minres", &minres);
  module.def("fit_minimum_rank", &minimum_rank);
}

}  // namespace lsfast
