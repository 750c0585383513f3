#include "dense/svd.hpp"

#include <cmath>
#include <numeric>

#include "dense/tridiagonal.hpp"
#include "kernels/solver_table.hpp"

namespace lsfast {
namespace {

// Turns each pair of columns to be orthogonal in their first m rows. Says if any was not.
bool jacobi_sweep(Matrix& a, Index m, Team& team) {
  const double tolerance = epsilon * std::sqrt(m + 3.0);
  const auto dot = [&](Index i, Index j) {
    double sum;
    kernels->column_dots(m, 1, &a(0, i), 0, &a(0, j), 0, &sum);
    return sum;
  };
  bool turned = false;
  for (Index j = 1; j < a.cols(); ++j) {
    if (a.size() > 10'000) team.check_cancelled();
    for (Index i = 0; i < j; ++i) {
      const double first = dot(i, i), second = dot(j, j), cross = dot(i, j);
      if (std::min(first, second) < 1e-280) continue;
      if (!(cross / first * (cross / second) > tolerance * tolerance)) continue;
      const double cotangent = (first - second) / (2 * cross), size = std::abs(cotangent);
      const double root = size > 1e8 ? size : std::sqrt(1 + size * size);
      const double t = std::copysign(1 / (size + root), cotangent), c = 1 / std::sqrt(1 + t * t);
      kernels->solvers->turn_plane(a.rows(), &a(0, i), &a(0, j), c, c * t);
      turned = true;
    }
  }
  return turned;
}

// Vectors from cross-products are off by epsilon times the ratio of the extreme eigenvalues.
std::optional<Svd> from_cross_products(const Operand& a, Index count, Team& team) {
  if (const double largest = largest_entry(a.stored()); !(largest > 1e-100 && largest < 1e100))
    return {};
  Spectrum axes = leading_spectrum(gram(a, team), count, team);
  if (!(axes.values(count - 1) > 2e-3 * axes.values(0))) return {};
  Svd svd{product(a, axes.vectors, team), {}, std::move(axes.vectors)};
  svd.values = column_dots(svd.left, svd.left).cwiseSqrt();
  scale_columns(svd.left, svd.values.cwiseInverse());
  // Equal values may have changed places in rounding.
  for (Index j = 1; j < count; ++j) svd.values(j) = std::min(svd.values(j), svd.values(j - 1));
  return svd;
}

}  // namespace

Svd jacobi_svd(const MatrixView& a, Team& team) {
  const Index m = a.rows(), n = a.cols();
  const double size = size_of(a);
  Matrix stacked(m + n, n);
  stacked.topRows(m) = a * (1 / size);
  stacked.bottomRows(n).setIdentity();
  for (int sweep = 0; sweep < 60 && jacobi_sweep(stacked, m, team);) ++sweep;
  const Vector lengths = column_dots(stacked.topRows(m), stacked.topRows(m)).cwiseSqrt();
  std::vector<Index> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index j) { return std::pair(-lengths(j), j); });
  Svd svd{Matrix(m, n), Vector(n), Matrix(n, n)};
  for (Index j = 0; j < n; ++j) {
    const double length = lengths(order[j]);
    svd.left.col(j) = stacked.col(order[j]).head(m) * (length > 0 ? 1 / length : 0);
    svd.values(j) = length * size;
    svd.right.col(j) = stacked.col(order[j]).tail(n);
  }
  if (lengths.minCoeff() <= 1e-140) orthonormalize(svd.left);
  return svd;
}

std::optional<Svd> leading_svd(const Operand& a, Index count, Team& team) {
  const Index m = a.rows, n = a.cols;
  if (m < n) {
    std::optional<Svd> svd = leading_svd(a.transpose(), count, team);
    if (svd) svd->left.swap(svd->right);
    return svd;
  }
  // The whole spectrum of a nearly square matrix is seldom narrow enough.
  const bool small = m * n * n < 4000;
  if (n > 2 && (small || 2 * count <= m)) {
    if (std::optional<Svd> svd = from_cross_products(a, count, team)) return svd;
  }
  if (!small && n > 2) return {};
  const Svd svd = jacobi_svd(a.copy(), team);
  return Svd{svd.left.leftCols(count), svd.values.head(count), svd.right.leftCols(count)};
}

}  // namespace lsfast
