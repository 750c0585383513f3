#include "dense/eigenvalues.hpp"

#include <cmath>

namespace lsfast {
namespace {

// Householder reflections. Returns the squared subdiagonal, and leaves the diagonal in `a`.
Vector tridiagonalize(Matrix& a) {
  const Index n = a.rows();
  Vector squares = Vector::Zero(n);
  Matrix sides(n, 2), across(2, n);
  // The block that remains is the leading one, which stays aligned.
  for (Index m = n - 1; m > 0; --m) {
    auto v = sides.col(0).head(m), w = sides.col(1).head(m);
    v = a.col(m).head(m);
    squares(m) = v.squaredNorm();
    if (squares(m) < 1e-200) continue;
    const double shift = std::copysign(std::sqrt(squares(m)), v(m - 1));
    v(m - 1) += shift;
    v /= std::sqrt(shift * v(m - 1));
    // With H = I - v v', H A H = A - v w' - w v'.
    cross_multiply(a.topLeftCorner(m, m), v, w);
    w -= 0.5 * v.dot(w) * v;
    across.row(0).head(m) = -w.transpose(), across.row(1).head(m) = -v.transpose();
    multiply(sides.topRows(m), across.leftCols(m), a.topLeftCorner(m, m), true);
  }
  return squares;
}

}  // namespace

// Bisection: the negative pivots of T - x I count the eigenvalues below x (Sturm).
Vector extreme_eigenvalues(Matrix symmetric, Index count) {
  const Index n = symmetric.rows();
  double step = std::sqrt(inner(symmetric, symmetric));
  const Vector squares = tridiagonalize(symmetric), diagonal = symmetric.diagonal();
  const double tiny = 1e-30 * step;
  Vector x = Vector::Zero(count + 1), pivots(count + 1), n_below(count + 1);
  for (int bit = 0; bit < 54 && step > 0; ++bit) {
    pivots.setOnes(), n_below.setZero();
    for (Index i = 0; i < n; ++i) {
      const double d = diagonal(i), e = squares(i);
      for (Index j = 0; j <= count; ++j) {
        const double pivot = d - x(j) - e / pivots(j), sign = std::copysign(1.0, pivot);
        pivots(j) = pivot + sign * tiny;
        n_below(j) += 0.5 - 0.5 * sign;
      }
    }
    step /= 2;
    for (Index j = 0; j <= count; ++j)
      x(j) += n_below(j) > (j < count ? n - 1 - j : 0) ? -step : step;
  }
  return x;
}

}  // namespace lsfast
