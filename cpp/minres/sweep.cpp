#include "minres/sweep.hpp"

#include <cmath>

#include "dense/decompositions.hpp"
#include "linalg/unit_regression.hpp"

namespace lsfast {
namespace {

// Minimises a'Ga - 2 c'a + (a'a - 1)^2 / 2 where the free minimum is longer than 1. Then
// (G + mu I) a = c with a'a = 1 + mu, and Newton's method rises to mu on that convex equation.
Vector penalised_row(const Matrix& gramian, const Vector& cross) {
  const Spectrum axes = symmetric_eigen(gramian);
  const Eigen::ArrayXd c = cross_product(axes.vectors, cross);
  const Eigen::ArrayXd values = axes.values.cwiseMax(epsilon * axes.values(0));
  for (double mu = 0;;) {
    const Eigen::ArrayXd a = c / (values + mu);
    const double step = (a.square().sum() - 1 - mu) / (1 + 2 * (a.square() / (values + mu)).sum());
    if (!(step > epsilon * mu)) return product(axes.vectors, a.matrix());
    mu += step;
  }
}

// The inverse of A'A, kept current by rank-one updates while rows leave and enter.
class RunningInverse {
 public:
  explicit RunningInverse(Index rank) : sides_(rank, 2), images_(rank, 2), weights_(2, rank) {}

  void reset(const Matrix& gramian) {
    inverse_ = gramian;
    valid_ = cholesky(inverse_, gramian.rows(), 1e-4);
    if (valid_) inverse_ = gramian_inverse(gramian);
  }

  // Replaces `row` by (A'A - row row')^-1 cross, unless that is ill-conditioned or longer than 1.
  bool replace(double* row, const double* cross) {
    if (!valid_) return false;
    const Index k = inverse_.rows();
    double *u = &images_(0, 0), *v = &images_(0, 1);
    for (Index r = 0; r < k; ++r) sides_(r, 0) = row[r], sides_(r, 1) = cross[r];
    multiply(inverse_, sides_, images_);
    const double rest = 1 - sides_.col(0).dot(images_.col(0));
    if (!(rest > 0.05)) return false;
    images_.col(1) += sides_.col(1).dot(images_.col(0)) / rest * images_.col(0);
    if (images_.col(1).squaredNorm() > 1) return false;
    for (Index r = 0; r < k; ++r) row[r] = v[r];
    // With H the inverse without the row, the new inverse is H - v v' / (1 + row'v), v = H row.
    const Eigen::Map<const Vector> entered(row, k);
    multiply(inverse_, entered, images_.col(1));
    images_.col(1) += entered.dot(images_.col(0)) / rest * images_.col(0);
    const double leaving = 1 / rest, entering = -1 / (1 + entered.dot(images_.col(1)));
    for (Index r = 0; r < k; ++r) weights_(0, r) = leaving * u[r], weights_(1, r) = entering * v[r];
    multiply(images_, weights_, inverse_, true);
    return true;
  }

  void invalidate() { valid_ = false; }
  bool valid() const { return valid_; }

 private:
  Matrix inverse_, sides_, images_, weights_;
  bool valid_ = false;
};

Matrix outer_sum(const MatrixView& columns) { return product(columns, columns.transpose()); }

}  // namespace

OffDiagonal::OffDiagonal(Matrix correlations, bool bounded, Team& team)
    : values(std::move(correlations)), bounded_(bounded), unpaired_(size()), team_(team) {
  values.diagonal().setZero();
  if (std::isnan(inner(values, values))) {
    for (Index i = 0; i < size(); ++i) {
      for (Index j = 0; j < size(); ++j) {
        if (std::isnan(values(j, i))) values(j, i) = 0, unpaired_[i].push_back(j);
      }
    }
  }
  total = 0.5 * column_dots(values, values).sum();
}

Vector OffDiagonal::solve_row(const Matrix& gramian, const Vector& cross) const {
  Vector row = solve_gramian(gramian, cross.transpose()).transpose();
  if (row.squaredNorm() <= 1) return row;
  return bounded_ ? unit_regression(gramian, cross) : penalised_row(gramian, cross);
}

double OffDiagonal::penalty(const Matrix& loadings) const {
  if (bounded_) return 0;
  return 0.5 * (column_dots(loadings, loadings).array() - 1).max(0.0).square().sum();
}

void OffDiagonal::make_feasible(Matrix& loadings) const {
  if (!bounded_) return;
  scale_columns(loadings, column_dots(loadings, loadings).cwiseMax(1.0).cwiseSqrt().cwiseInverse());
}

// Rows go in blocks, so that all but the correlations within a block enter by matrix products.
double OffDiagonal::sweep(Matrix& loadings) const {
  constexpr Index block = 24;
  const Index p = size(), k = loadings.rows();
  Matrix rows = loadings.transpose(), gramian = gram(rows), earlier(k, block), cross(k, block);
  RunningInverse inverse(k);
  double fitted = 0;  // sum_{i<j} r_ij a_i'a_j
  for (Index first = 0; first < p; first += block) {
    if (p > 200) team_.check_cancelled();
    const Index n = std::min(block, p - first), end = first + n;
    auto own = loadings.middleCols(first, n);
    cross_multiply(rows.topRows(first), values.block(0, first, first, n), earlier.leftCols(n));
    cross = earlier;
    cross_multiply(rows.bottomRows(p - end), values.block(end, first, p - end, n),
                   cross.leftCols(n), true);
    const Matrix others = gramian - gram(rows.middleRows(first, n));
    if (first % (8 * block) == 0 || !inverse.valid()) inverse.reset(gramian);
    for (Index j = 0; j < n; ++j) {
      const Index i = first + j;
      multiply(own, values.block(first, i, n, 1), cross.col(j), true);
      if (unpaired_[i].empty() && inverse.replace(&own(0, j), &cross(0, j))) continue;
      own.col(j).setZero();
      const Matrix without = others + outer_sum(own);
      const Matrix unpaired = loadings(Eigen::seqN(0, k), unpaired_[i]);
      own.col(j) = solve_row(without - outer_sum(unpaired), cross.col(j));
      inverse.invalidate();
      if (unpaired_[i].empty()) inverse.reset(without + outer_sum(own.col(j)));
    }
    rows.middleRows(first, n) = own.transpose();
    gramian = others + gram(rows.middleRows(first, n));
    const Matrix within = product(own, values.block(first, first, n, n));
    fitted += column_dots(own, earlier.leftCols(n) + 0.5 * within).sum();
  }
  gramian = gram(rows);
  double model = inner(gramian, gramian) - column_dots(loadings, loadings).squaredNorm();
  for (Index i = 0; i < p; ++i) {
    for (Index j : unpaired_[i]) model -= std::pow(loadings.col(i).dot(loadings.col(j)), 2);
  }
  return total - 2 * fitted + 0.5 * model + penalty(loadings);
}

double OffDiagonal::loss(const Matrix& loadings) const {
  constexpr Index block = 16;
  const Index p = size();
  const Matrix negated = -loadings.transpose();
  Vector squares(p);
  team_.run(ceil_div(p, block), 1.0 * p * p * loadings.rows(), [&](Index part) {
    const Index first = part * block, n = std::min(block, p - first);
    Matrix residuals = values.middleCols(first, n);
    multiply(negated, loadings.middleCols(first, n), residuals, true);
    for (Index j = 0; j < n; ++j) {
      residuals(first + j, j) = 0;
      for (Index i : unpaired_[first + j]) residuals(i, j) = 0;
    }
    squares.segment(first, n) = column_dots(residuals, residuals);
  });
  return 0.5 * squares.sum() + penalty(loadings);
}

}  // namespace lsfast
