#include "dense/orthonormal.hpp"

#include "dense/decompositions.hpp"
#include "dense/large.hpp"

namespace lsfast {
namespace {

// Below this many multiply-adds, Gram-Schmidt is as quick.
constexpr Index least_work = 20'000;
// Columns are solved for in panels of this width, and rows in bands of this length.
constexpr Index panel = 24, band = 240;

// The inverse of the transpose of a lower triangle.
Matrix inverse_transpose(const MatrixView& lower) {
  Matrix inverse = Matrix::Identity(lower.rows(), lower.rows());
  for (Index j = 0; j < lower.rows(); ++j) {
    for (Index l = 0; l < j; ++l) {
      inverse.col(j).head(l + 1) -= lower(j, l) * inverse.col(l).head(l + 1);
    }
    inverse.col(j).head(j + 1) /= lower(j, j);
  }
  return inverse;
}

// With R'R the Cholesky factorisation of a Gram matrix: right division by R, a panel at a time.
class PanelCholesky {
 public:
  // Fails where a column has under `least_share` of its squared length outside those before it.
  bool factor(Matrix gramian, double least_share, Team& team) {
    inverses_.clear();
    negated_.clear();
    const Index n = gramian.rows();
    const Vector squares = gramian.diagonal();
    for (Index first = 0; first < n; first += panel) {
      if (n > 200) team.check_cancelled();
      const Index count = std::min(panel, n - first);
      // The panel's columns of R' overwrite those of the Gram matrix.
      auto own = gramian.block(first, first, n - first, count);
      const Matrix negated = -gramian.block(first, 0, count, first).transpose();
      multiply(gramian.block(first, 0, n - first, first), negated, own, true);
      Matrix lower = own.topRows(count);
      if (!cholesky(lower, count, 0)) return false;
      const auto outside = lower.diagonal().array().square();
      if ((outside < least_share * squares.segment(first, count).array()).any()) return false;
      inverses_.push_back(inverse_transpose(lower));
      negated_.push_back(negated);
      own = product(own, inverses_.back());
    }
    return true;
  }

  void divide(MatrixSpan rows) const {
    for (Index i = 0; i < std::ssize(inverses_); ++i) {
      auto own = rows.middleCols(i * panel, inverses_[i].cols());
      Matrix rest = own;
      multiply(rows.leftCols(i * panel), negated_[i], rest, true);
      multiply(rest, inverses_[i], own);
    }
  }

 private:
  // For each panel: the inverse of R's diagonal block, and minus the part of R above that.
  Factors inverses_, negated_;
};

// Whether every eigenvalue of the columns' cosines lies within 1/2 of 1, by Gershgorin's circles.
bool nearly_orthogonal(const Matrix& gramian) {
  const Vector scales = gramian.diagonal().cwiseSqrt().cwiseInverse();
  for (Index j = 0; j < gramian.cols(); ++j) {
    if (!(gramian.col(j).cwiseAbs().dot(scales) * scales(j) < 1.5)) return false;
  }
  return true;
}

}  // namespace

// Cholesky QR leaves an error of epsilon times the condition number of the Gram matrix, so it is
// repeated until it has started from nearly orthogonal columns. Where they are too close to
// dependent to factor, a round with a raised diagonal still improves them. Gram-Schmidt takes what
// is left, such as columns of zeros.
void orthonormalize(Matrix& columns, Team& team) {
  const Index n_rows = columns.rows(), work = columns.size() * columns.cols();
  for (int round = 0; round < 4 && work >= least_work; ++round) {
    Matrix gramian = gram(columns, team);
    const bool last = nearly_orthogonal(gramian);
    PanelCholesky triangle;
    if (!triangle.factor(gramian, 1e-12, team)) {
      gramian.diagonal() *= 1 + 1e-11;
      if (!triangle.factor(gramian, 1e-12, team)) break;
    }
    team.run(ceil_div(n_rows, band), work, [&](Index i) {
      triangle.divide(columns.middleRows(i * band, std::min(band, n_rows - i * band)));
    });
    if (last) return;
  }
  orthonormalize(columns);
}

}  // namespace lsfast
