#include "dense/large.hpp"

#include <cmath>

namespace lsfast {
namespace {

constexpr Index band = 240, panel = 48;

// Calls part(first, count) for stretches of `length` that cover n.
template <class Part>
void in_parts(Index n, Index length, double work, Team& team, const Part& part) {
  team.run(ceil_div(n, length), work,
           [&](Index i) { part(i * length, std::min(length, n - i * length)); });
}

}  // namespace

Matrix product(const MatrixView& a, const MatrixView& b, Team& team) {
  Matrix c(a.rows(), b.cols());
  in_parts(a.rows(), band, 1.0 * a.size() * (b.cols() + 4), team, [&](Index first, Index count) {
    multiply(a.middleRows(first, count), b, c.middleRows(first, count));
  });
  return c;
}

Matrix cross_product(const MatrixView& a, const MatrixView& b, Team& team) {
  const double work = 1.0 * a.size() * (b.cols() + 4);
  if (a.cols() > 2 * panel || a.rows() < 4 * band) {
    Matrix c(a.cols(), b.cols());
    in_parts(a.cols(), panel, work, team, [&](Index first, Index count) {
      cross_multiply(a.middleCols(first, count), b, c.middleRows(first, count));
    });
    return c;
  }
  const Index length = std::max<Index>(512, 8 * ceil_div(a.rows(), 8 * 32));
  Factors parts(ceil_div(a.rows(), length));
  in_parts(a.rows(), length, work, team, [&](Index first, Index count) {
    parts[first / length] = cross_product(a.middleRows(first, count), b.middleRows(first, count));
  });
  for (std::size_t i = 1; i < parts.size(); ++i) add_scaled(parts[0], 1, parts[i]);
  return std::move(parts[0]);
}

Matrix gram(const MatrixView& a, Team& team) {
  const Index n = a.cols();
  if (n <= 2 * panel) return cross_product(a, a, team);
  Matrix c(n, n);
  in_parts(n, panel, 0.5 * a.size() * n, team, [&](Index first, Index count) {
    const Index end = first + count;
    cross_multiply(a.rightCols(n - first), a.middleCols(first, count),
                   c.block(first, first, n - first, count));
    c.block(first, end, count, n - end) = c.block(end, first, n - end, count).transpose();
  });
  return c;
}

double residual_squares(const MatrixView& y, const MatrixView& a, const MatrixView& x, Team& team) {
  const Matrix negated = -x;
  Vector squares(ceil_div(y.rows(), band));
  in_parts(y.rows(), band, 1.0 * a.size() * (x.cols() + 4), team, [&](Index first, Index count) {
    Matrix residuals = y.middleRows(first, count);
    multiply(a.middleRows(first, count), negated, residuals, true);
    squares(first / band) = inner(residuals, residuals);
  });
  return squares.sum();
}

double largest_entry(const MatrixView& a) {
  Scan scan;
  kernels->scan(a.rows(), a.cols(), a.data(), a.outerStride(), scan);
  return scan.n_missing > 0 ? std::nan("") : scan.max_abs;
}

double size_of(const MatrixView& a) {
  const double largest = largest_entry(a);
  return largest > 0 ? std::ldexp(1.0, std::clamp(std::ilogb(largest), -1022, 1023)) : 1;
}

}  // namespace lsfast
