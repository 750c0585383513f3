// The iterative solvers behind lsfast.linalg.
#include "methods/trace/trace.hpp"

#include "bindings/run.hpp"
#include "dense/large.hpp"
#include "dense/unit_regression.hpp"
#include "optimize/leading_eigen.hpp"

namespace lsfast {
namespace {

py::tuple minimize(double constant, const Matrix& linear, const Factors& left, const Factors& right,
                   const Matrix& curvature, const Matrix& least_curvature, bool orthonormal,
                   Index rank, const Factors& starts, const py::kwargs& options) {
  IterativeRun run(options);
  const TraceProblem problem{.constant = constant,
                             .linear = linear,
                             .left = left,
                             .right = right,
                             .curvature = curvature,
                             .least_curvature = least_curvature,
                             .orthonormal = orthonormal,
                             .rank = rank};
  TraceFit fit = without_gil([&] { return minimize_trace(problem, starts, run.search, run.race); });
  return py::make_tuple(std::move(fit.x), to_python(fit.report));
}

// (values, vectors, whether they are exact to rounding), after at most max_iter iterations.
py::tuple iterate_eigenvectors(const MatrixView& symmetric, Index rank, Index max_iter,
                               int n_threads) {
  const Index n = symmetric.rows();
  require_shape(symmetric.cols() == n && rank > 0 && 3 * (rank + spare_dimensions) <= n);
  EigenFit fit = on_team(n_threads, [&](Team& team) {
    const double size = size_of(symmetric);
    const auto times = [&](const Matrix& v) -> Matrix {
      return cross_product(symmetric, v, team) / size;
    };
    Race race(team, {});
    EigenFit scaled = leading_eigen({.times = times,
                                     .excluded = Matrix(n, 0),
                                     .init = Matrix(n, 0),
                                     .rank = rank,
                                     .total = 0,
                                     .stopping = {.tol = epsilon, .max_iter = max_iter},
                                     .seed = 0},
                                    race);
    scaled.spectrum.values *= size;
    return scaled;
  });
  return py::make_tuple(std::move(fit.spectrum.values), std::move(fit.spectrum.vectors),
                        fit.report.ending == Ending::converged);
}

}  // namespace

void bind_trace(py::module_& module) {
  module.def("minimize_trace", &minimize);
  module.def("iterate_eigenvectors", &iterate_eigenvectors);
  module.def("diagonal_unit_regression", &diagonal_unit_regression);
}

}  // namespace lsfast
