#include "linalg/well_posed.hpp"

#include "dense/svd.hpp"
#include "linalg/cholesky.hpp"

namespace lsfast {
namespace {

bool ordinary(double squares) { return squares > 1e-80 && squares < 1e80; }

// A matrix A with a W that makes the columns of A W orthonormal, or the identity.
class Side {
 public:
  Side(const Operand* a, Team& team) : a_(a), team_(team) {
    if (!a) return;
    inflation = std::numeric_limits<double>::infinity();
    if (a->rows < a->cols) return;
    Matrix lower = gram(*a, team);
    const Vector squares = lower.diagonal();
    if (!std::ranges::all_of(squares, ordinary) || !cholesky_by_panels(lower, team)) return;
    w_ = transposed_inverse(lower, team);
    inflation = squares.dot(w_.rowwise().squaredNorm()) / a->cols;
  }

  // (A W)' m, W m and A m
  Matrix coordinates(const Operand& m) const {
    return a_ ? cross_product(w_, cross_product(*a_, m, team_), team_) : m.copy();
  }
  Matrix coefficients(Matrix m) const { return a_ ? product(w_, m, team_) : m; }
  Matrix times(Matrix m) const { return a_ ? product(*a_, m, team_) : m; }

  // The mean of the columns' variance inflation factors.
  double inflation = 1;

 private:
  const Operand* const a_;
  Team& team_;
  Matrix w_;
};

}  // namespace

std::optional<MatrixRegression> regress_if_well_posed(const Operand& y, const Operand* left,
                                                      const Operand* right, Index rank,
                                                      Team& team) {
  if (!ordinary(std::pow(largest_entry(y.stored()), 2))) return {};
  const Side a(left, team), b(right, team);
  const bool truncated = rank < std::min(left ? left->cols : y.rows, right ? right->cols : y.cols);
  // Refinement corrects the coordinates, but not the bases in which the rank is cut.
  const double inflation = std::max(a.inflation, b.inflation);
  if (!(inflation < (truncated ? 100 : 1e4))) return {};

  const auto from_right = [&](Matrix m, auto action) -> Matrix {
    if (!right) return m;
    return (b.*action)(m.transpose()).transpose();
  };
  const auto coordinates = [&](const Operand& m) {
    return from_right(a.coordinates(m), &Side::coordinates);
  };
  const auto coefficients = [&](Matrix m) {
    return from_right(a.coefficients(std::move(m)), &Side::coefficients);
  };
  const auto residuals = [&](const Matrix& x) {
    Matrix fitted = a.times(from_right(x, &Side::times));
    if (y.by_rows) {
      fitted -= y.stored().transpose();
    } else {
      fitted -= y.stored();
    }
    return fitted;
  };
  Matrix core = coordinates(y);
  if (inflation > 3) core -= coordinates(residuals(coefficients(core)));
  if (truncated) {
    std::optional<Svd> svd = leading_svd(core, rank, team);
    if (!svd) return {};
    scale_columns(svd->left, svd->values);
    core = product(svd->left, svd->right.transpose(), team);
  }
  Matrix x = coefficients(std::move(core));
  const double loss = left ? residual_squares(y, *left, from_right(x, &Side::times), team)
                           : residuals(x).squaredNorm();
  return MatrixRegression{std::move(x), loss};
}

}  // namespace lsfast
