#include "bindings/arrays.hpp"
#include "dense/signs.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/leading_eigen.hpp"
#include "linalg/trace.hpp"
#include "linalg/unit_regression.hpp"

namespace lsfast {
namespace {

py::tuple minimize(double constant, Matrix linear, Factors left, Factors right, Matrix curvature,
                   bool orthonormal, Index rank, double unit, const Factors& starts, Index n_starts,
                   double tol, Index max_iter, std::uint64_t seed, int n_threads,
                   py::handle callback) {
  const TraceProblem problem{constant,
                             std::move(linear),
                             std::move(left),
                             std::move(right),
                             std::move(curvature),
                             orthonormal,
                             rank};
  const auto team = make_team(n_threads);
  Race race(*team, to_callback(callback));
  race.unit = unit;
  TraceFit fit = [&] {
    const py::gil_scoped_release release;
    return minimize_trace(problem, starts, n_starts, {tol, max_iter}, seed, race);
  }();
  return py::make_tuple(std::move(fit.x), to_python(fit.report));
}

// L with L L' = a, or the transpose of its inverse. None if the norm of a's inverse passes `limit`.
std::optional<Matrix> cholesky_root(Matrix a, double limit, bool inverse, int n_threads) {
  if (a.rows() != a.cols()) throw py::value_error("the matrix must be square");
  const auto team = make_team(n_threads);
  const py::gil_scoped_release release;
  if (!(factor_by_panels(a, *team) < limit)) return {};
  return inverse ? transposed_inverse(a, *team) : std::move(a);
}

// To rounding, or None if that takes more than max_iter iterations.
py::object leading_eigenvectors(const MatrixView& symmetric, Index rank, Index max_iter,
                                int n_threads) {
  const Index n = symmetric.rows();
  if (symmetric.cols() != n || n < 3 * (rank + spare_dimensions)) {
    throw py::value_error("the matrix must be square, and large beside the rank");
  }
  const auto team = make_team(n_threads);
  const auto times = [&](const Matrix& v) {
    constexpr Index band = 128;
    Matrix image(n, v.cols());
    team->run(ceil_div(n, band), 1.0 * n * n * v.cols(), [&](Index task) {
      const Index first = task * band, rows = std::min(band, n - first);
      cross_multiply(symmetric.middleCols(first, rows), v, image.middleRows(first, rows));
    });
    return image;
  };
  Race race(*team, {});
  EigenFit fit = [&] {
    const py::gil_scoped_release release;
    return leading_eigen({times, Matrix(n, 0), Matrix(n, 0), rank, 0, {epsilon, max_iter}, 0},
                         race);
  }();
  if (fit.report.ending != Ending::converged) return py::none();
  return py::make_tuple(std::move(fit.spectrum.values), std::move(fit.spectrum.vectors));
}

}  // namespace

void bind_linalg(py::module_& module) {
  module.def("minimize_trace", &minimize, "constant"_a, "linear"_a, "left"_a, "right"_a,
             "curvature"_a, py::kw_only(), "orthonormal"_a, "rank"_a, "unit"_a, "starts"_a,
             "n_starts"_a, "tol"_a, "max_iter"_a, "seed"_a, "n_threads"_a, "callback"_a);
  module.def("cholesky_root", &cholesky_root);
  module.def("leading_eigenvectors", &leading_eigenvectors);
  module.def("column_signs", &column_signs);
  module.def("diagonal_unit_regression", &diagonal_unit_regression);
}

}  // namespace lsfast
