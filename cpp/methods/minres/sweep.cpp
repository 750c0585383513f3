#include "methods/minres/sweep.hpp"

#include <cmath>

#include "dense/decompositions.hpp"
#include "dense/unit_regression.hpp"
#include "kernels/solver_table.hpp"

namespace lsfast {
namespace {

// Minimises a'Ga - 2 c'a + (a'a - 1)^2 / 2 where the free minimum is longer than 1. Then
// (G + mu I) a = c with a'a = 1 + mu, and Newton's method rises to mu on that convex equation.
// This is for a diagonal G, with descending eigenvalues.
Vector penalised_row(const Vector& eigenvalues, const Eigen::ArrayXd& c) {
  const Eigen::ArrayXd values = eigenvalues.cwiseMax(epsilon * eigenvalues(0));
  for (double mu = 0;;) {
    const Eigen::ArrayXd a = c / (values + mu);
    const double step = (a.square().sum() - 1 - mu) / (1 + 2 * (a.square() / (values + mu)).sum());
    if (!(step > epsilon * mu)) return a;
    mu += step;
  }
}

// Rows go in blocks, so that all but the correlations within a block enter by matrix products.
// Those with the rows outside a stretch of blocks are shared between threads.
constexpr Index block = 24, stretch = 8 * block;

// The rows of one block while they are solved, with the inverse of A'A that the kernel updates.
class RowBlock {
 public:
  explicit RowBlock(Index rank)
      : k_(rank), columns_(Matrix::Zero(padded(rank), 2 * block + rank + 4)) {}

  auto own() { return columns_.topLeftCorner(k_, block); }
  auto cross() { return columns_.block(0, block, k_, block); }

  void invert(const Matrix& gramian) {
    // Updates of the inverse would magnify rounding beyond this ratio of pivot to diagonal.
    constexpr double least_pivot = 1e-4;
    Matrix lower = gramian;
    has_inverse = cholesky(lower, k_, least_pivot);
    if (has_inverse) columns_.block(0, 2 * block, k_, k_) = gramian_inverse(gramian);
  }

  // Solves rows from `first` on, and returns the first that needs more than a plain regression.
  Index regress(const MatrixView& within, Index first) {
    if (!has_inverse) return first;
    const auto column = [&](Index j) { return &columns_(0, j); };
    return kernels->solvers->regress_rows({.k = k_,
                                           .n = within.rows(),
                                           .own = column(0),
                                           .inverse = column(2 * block),
                                           .scratch = column(2 * block + k_),
                                           .cross = column(block),
                                           .within = within.data(),
                                           .ld_within = within.outerStride()},
                                          first, within.rows());
  }

  bool has_inverse = false;

 private:
  const Index k_;
  Matrix columns_;
};

Matrix outer_sum(const MatrixView& columns) { return product(columns, columns.transpose()); }

}  // namespace

OffDiagonal::OffDiagonal(const MatrixView& correlations, const MatrixView& weights, bool bounded,
                         Team& team)
    : bounded_(bounded),
      root_weights_(weights.cwiseSqrt()),
      bands_(ceil_div(correlations.rows(), block)),
      team_(team) {
  const Index p = correlations.rows();
  root_weights_.diagonal().setZero();
  team.run(std::ssize(bands_), 20.0 * p * p, [&](Index b) {
    Matrix& band = bands_[b];
    band = correlations.middleRows(b * block, std::min(block, p - b * block));
    band.diagonal(b * block).setZero();
    if (!weighted()) return;
    const auto roots = root_weights_.middleRows(b * block, band.rows()).array();
    band = (roots > 0).select(roots * band.array(), 0.0);
  });
  for (const Matrix& band : bands_) total += 0.5 * inner(band, band);
}

Matrix OffDiagonal::times(const Matrix& columns) const {
  Matrix image(size(), columns.cols());
  team_.run(std::ssize(bands_), 1.0 * size() * image.size(), [&](Index b) {
    multiply(bands_[b], columns, image.middleRows(b * block, bands_[b].rows()));
  });
  return image;
}

Vector OffDiagonal::solve_row(const Matrix& gramian, const Vector& cross) const {
  Vector row = solve_gramian(gramian, cross.transpose()).transpose();
  if (row.squaredNorm() <= 1) return row;
  const Spectrum axes = symmetric_eigen(gramian);
  const Vector c = cross_product(axes.vectors, cross);
  row = bounded_ ? diagonal_unit_regression(axes.values, c) : penalised_row(axes.values, c);
  return product(axes.vectors, row);
}

double OffDiagonal::penalty(const Matrix& loadings) const {
  if (bounded_) return 0;
  return 0.5 * (column_dots(loadings, loadings).array() - 1).max(0.0).square().sum();
}

void OffDiagonal::make_feasible(Matrix& loadings) const {
  if (!bounded_) return;
  scale_columns(loadings, column_dots(loadings, loadings).cwiseMax(1.0).cwiseSqrt().cwiseInverse());
}

// Each row has normal equations of its own, which costs `rank` times as much as sharing A'A.
double OffDiagonal::weighted_sweep(Matrix& loadings) const {
  Matrix design;
  for (Index i = 0; i < size(); ++i) {
    if (i % block == 0) team_.check_cancelled();
    design = loadings * root_weights_.col(i).asDiagonal();
    const Vector targets = bands_[i / block].row(i % block);
    loadings.col(i) = solve_row(outer_sum(design), product(design, targets));
  }
  return loss(loadings);
}

double OffDiagonal::sweep(Matrix& loadings) const {
  if (weighted()) return weighted_sweep(loadings);
  const Index p = size(), k = loadings.rows();
  Matrix rows = loadings.transpose(), gramian = gram(rows);
  // What the rows before and after each block contribute to its right-hand sides.
  Matrix earlier(std::min(p, stretch), k), later(earlier.rows(), k);
  const auto contribute = [&](Index from, Index to, Index first, Matrix& sums, bool accumulate) {
    const Matrix& band = bands_[first / block];
    multiply(band.middleCols(from, to - from), rows.middleRows(from, to - from),
             sums.middleRows(first % stretch, band.rows()), accumulate);
  };
  RowBlock work(k);
  double fitted = 0;  // sum_{i<j} r_ij a_i'a_j
  for (Index first = 0; first < p; first += block) {
    const Index n = std::min(block, p - first);
    const Index near = first - first % stretch, far = std::min(near + stretch, p);
    if (first == near) {
      team_.run(ceil_div(far - near, block), 1.0 * (p - far + near) * (far - near) * k,
                [&](Index b) {
                  contribute(0, near, near + b * block, earlier, false);
                  contribute(far, p, near + b * block, later, false);
                });
    }
    contribute(near, first, first, earlier, true);
    contribute(first + n, far, first, later, true);
    const auto within = bands_[first / block].middleCols(first, n);
    auto before = earlier.middleRows(first - near, n), solved = rows.middleRows(first, n);
    auto own = work.own().leftCols(n), cross = work.cross().leftCols(n);
    own = loadings.middleCols(first, n);
    cross = (before + later.middleRows(first - near, n)).transpose();
    const Matrix others = gramian - product(own, solved);
    if (first == near || !work.has_inverse) work.invert(gramian);
    for (Index j = work.regress(within, 0); j < n; j = work.regress(within, j + 1)) {
      own.col(j).setZero();
      const Matrix without = others + outer_sum(own);
      own.col(j) = solve_row(without, cross.col(j) + product(own, within.col(j)));
      work.has_inverse = false;
      if (j + 1 < n) work.invert(without + outer_sum(own.col(j)));
    }
    loadings.middleCols(first, n) = own;
    solved = own.transpose();
    gramian = others;
    multiply(own, solved, gramian, true);
    before *= 2;
    multiply(within, solved, before, true);
    fitted += 0.5 * column_dots(solved, before).sum();
  }
  gramian = gram(rows);
  const double model = inner(gramian, gramian) - column_dots(loadings, loadings).squaredNorm();
  return total - 2 * fitted + 0.5 * model + penalty(loadings);
}

double OffDiagonal::loss(const Matrix& loadings) const {
  const Matrix rows = loadings.transpose();
  Vector squares(bands_.size());
  team_.run(squares.size(), 1.0 * size() * loadings.size(), [&](Index b) {
    const Index first = b * block, n = bands_[b].rows();
    Matrix residuals = product(rows.middleRows(first, n), loadings);
    if (weighted()) residuals.array() *= root_weights_.middleRows(first, n).array();
    residuals -= bands_[b];
    residuals.diagonal(first).setZero();
    squares(b) = inner(residuals, residuals);
  });
  return 0.5 * squares.sum() + penalty(loadings);
}

}  // namespace lsfast
