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
  return run.solve([&] { return minimize_trace(problem, starts, run.search, run.race); });
}

// (values, vectors, whether they are exact to rounding), after at most max_iter iterations.
py::tuple iterate_eigenvectors(const MatrixView& symmetric, Index rank, Index max_iter,
                               int n_threads) {
  const Index n = symmetric.rows();
  require_shape(symmetric.cols() == n && rank > 0 && 3 * (rank + spare_dimensions) <= n);
  const double size = size_of(symmetric);
  const auto team = make_team(n_threads);
  const auto times = [&](const Matrix& v) -> Matrix {
    return cross_product(symmetric, v, *team) / size;
  };
  const EigenProblem problem{.times = times,
                             .excluded = Matrix(n, 0),
                             .init = Matrix(n, 0),
                             .rank = rank,
                             .total = 0,
                             .stopping = {.tol = epsilon, .max_iter = max_iter},
                             .seed = 0};
  Race race(*team, {});
  auto [spectrum, report] = without_gil([&] { return leading_eigen(problem, race); });
  return py::make_tuple(Vector(size * spectrum.values), std::move(spectrum.vectors),
                        report.ending == Ending::converged);
}

}  // namespace

void bind_trace(py::module_& module) {
  module.def("minimize_trace", &minimize);
  module.def("iterate_eigenvectors", &iterate_eigenvectors);
  module.def("diagonal_unit_regression", &diagonal_unit_regression);
}

}  // namespace lsfast
