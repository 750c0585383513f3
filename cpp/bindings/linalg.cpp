#include "bindings/run.hpp"
#include "bindings/table_source.hpp"
#include "dense/correlations.hpp"
#include "dense/large.hpp"
#include "dense/signs.hpp"
#include "dense/svd.hpp"
#include "dense/tridiagonal.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/leading_eigen.hpp"
#include "linalg/trace.hpp"
#include "linalg/unit_regression.hpp"
#include "linalg/well_posed.hpp"

namespace lsfast {
namespace {

py::tuple minimize(double constant, const Matrix& linear, const Factors& left, const Factors& right,
                   const Matrix& curvature, const Matrix& least_curvature, bool orthonormal,
                   Index rank, const Factors& starts, const py::kwargs& options) {
  IterativeRun run(options);
  const TraceProblem problem{constant,  linear,          left,        right,
                             curvature, least_curvature, orthonormal, rank};
  TraceFit fit = without_gil([&] { return minimize_trace(problem, starts, run.search, run.race); });
  return py::make_tuple(std::move(fit.x), to_python(fit.report));
}

// L with L L' = a, or the transpose of its inverse. None if the norm of a's inverse passes `limit`.
std::optional<Matrix> cholesky_root(Matrix a, double limit, bool inverse, int n_threads) {
  require_shape(a.rows() == a.cols());
  const auto team = make_team(n_threads);
  const py::gil_scoped_release release;
  if (!(factor_by_panels(a, *team) < limit)) return {};
  return inverse ? transposed_inverse(a, *team) : std::move(a);
}

bool is_definite(Matrix symmetric, double shift, int n_threads) {
  require_shape(symmetric.rows() == symmetric.cols());
  symmetric.diagonal().array() += shift;
  return on_team(n_threads, [&](Team& team) { return cholesky_by_panels(symmetric, team); });
}

// To rounding, or nothing if that takes more than max_iter iterations.
std::optional<Spectrum> by_iteration(const MatrixView& symmetric, Index rank, Index max_iter,
                                     Team& team) {
  const Index n = symmetric.rows();
  if (max_iter == 0 || n < 3 * (rank + spare_dimensions)) return {};
  const double size = size_of(symmetric);
  const auto times = [&](const Matrix& v) -> Matrix {
    return cross_product(symmetric, v, team) / size;
  };
  Race race(team, {});
  EigenFit fit =
      leading_eigen({times, Matrix(n, 0), Matrix(n, 0), rank, 0, {epsilon, max_iter}, 0}, race);
  if (fit.report.ending != Ending::converged) return {};
  scale_columns(fit.spectrum.vectors, column_signs(fit.spectrum.vectors));
  return Spectrum{fit.spectrum.values * size, std::move(fit.spectrum.vectors)};
}

std::pair<Vector, Matrix> leading_eigenvectors(const MatrixView& symmetric, Index rank,
                                               Index max_iter, int n_threads) {
  require_shape(symmetric.cols() == symmetric.rows() && 0 < rank && rank <= symmetric.rows());
  Spectrum spectrum = on_team(n_threads, [&](Team& team) {
    std::optional<Spectrum> found = by_iteration(symmetric, rank, max_iter, team);
    return found ? std::move(*found) : leading_spectrum(symmetric, rank, team);
  });
  return {std::move(spectrum.values), std::move(spectrum.vectors)};
}

// A matrix in C or Fortran order is read in place, and any other is copied.
class Held {
 public:
  using Array = py::array_t<double, py::array::forcecast>;

  explicit Held(Array array) : array_(std::move(array)) {
    require_shape(array_.ndim() == 2);
    if (!(array_.flags() & (py::array::c_style | py::array::f_style)))
      array_ = array_.attr("copy")();
  }

  Operand operand() const {
    const Index rows = array_.shape(0), cols = array_.shape(1);
    const bool by_rows = !(array_.flags() & py::array::f_style);
    return {array_.data(), rows, cols, by_rows ? cols : rows, by_rows};
  }

 private:
  Array array_;
};

// The largest entry of each left vector is positive.
std::optional<std::tuple<Matrix, Vector, Matrix>> singular_vectors(Held::Array matrix, Index rank,
                                                                   int n_threads) {
  const Held held(std::move(matrix));
  const Operand a = held.operand();
  require_shape(0 < rank && rank <= std::min(a.rows, a.cols));
  auto svd = on_team(n_threads, [&](Team& team) { return leading_svd(a, rank, team); });
  if (!svd) return {};
  const Vector signs = column_signs(svd->left);
  scale_columns(svd->left, signs), scale_columns(svd->right, signs);
  return std::tuple(std::move(svd->left), std::move(svd->values), std::move(svd->right));
}

std::optional<std::pair<Matrix, double>> regress(Held::Array target,
                                                 std::optional<Held::Array> left,
                                                 std::optional<Held::Array> right, Index rank,
                                                 int n_threads) {
  const Held held(target), held_left(left.value_or(target)), held_right(right.value_or(target));
  const Operand y = held.operand(), a = held_left.operand(), b = held_right.operand();
  require_shape(a.rows == y.rows && (!right || b.rows == y.cols));
  auto fit = on_team(n_threads, [&](Team& team) {
    return regress_if_well_posed(y, left ? &a : nullptr, right ? &b : nullptr, rank, team);
  });
  if (!fit) return {};
  return std::pair(std::move(fit->x), fit->loss);
}

// Exactly symmetric for one array twice.
Matrix cross_products(Held::Array left, Held::Array right, int n_threads) {
  const bool same = left.is(right);
  const Held held_left(std::move(left)), held_right(std::move(right));
  const Operand a = held_left.operand(), b = held_right.operand();
  require_shape(a.rows == b.rows);
  return on_team(n_threads,
                 [&](Team& team) { return same ? gram(a, team) : cross_product(a, b, team); });
}

double regression_loss(Held::Array target, Held::Array left, Held::Array coefficients,
                       int n_threads) {
  const Held held(std::move(target)), held_left(std::move(left)), held_x(std::move(coefficients));
  const Operand y = held.operand(), a = held_left.operand(), x = held_x.operand();
  require_shape(y.rows == a.rows && a.cols == x.rows && x.cols == y.cols);
  return on_team(n_threads, [&](Team& team) { return residual_squares(y, a, x, team); });
}

}  // namespace

void bind_linalg(py::module_& module) {
  module.def("minimize_trace", &minimize);
  module.def("cholesky_root", &cholesky_root);
  module.def("leading_eigenvectors", &leading_eigenvectors);
  module.def("singular_vectors", &singular_vectors);
  module.def("regress_if_well_posed", &regress);
  module.def("to_correlations", [](const MatrixView& covariances, double tolerance) {
    require_shape(covariances.rows() == covariances.cols());
    const py::gil_scoped_release release;
    return to_correlations(covariances, tolerance);
  });
  module.def("is_definite", &is_definite);
  module.def("cross_product", &cross_products);
  module.def("residual_squares", &regression_loss);
  module.def("sum_of_squares", [](const MatrixView& a) { return column_dots(a, a).sum(); });
  module.def("largest_entry", &largest_entry);
  module.def("column_signs", &column_signs);
  module.def("diagonal_unit_regression", &diagonal_unit_regression);
}

}  // namespace lsfast
