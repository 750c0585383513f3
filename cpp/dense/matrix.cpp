#include "dense/matrix.hpp"

#include <algorithm>
#include <memory>

#include "kernels/solver_table.hpp"

namespace lsfast {

// Both products cut the inner dimension so that a tile's operands stay in the first-level cache.
void multiply(const MatrixView& a, const MatrixView& b, MatrixSpan c, bool accumulate) {
  constexpr Index depth = 64;
  if (a.cols() == 0 && !accumulate) c.setZero();
  for (Index l = 0; l < a.cols(); l += depth) {
    const Index k = std::min(depth, a.cols() - l);
    kernels->f64.a_b(operands(k, a.middleCols(l, k), b.middleRows(l, k), c, accumulate || l > 0));
  }
}

void cross_multiply(const MatrixView& a, const MatrixView& b, MatrixSpan c, bool accumulate) {
  constexpr Index depth = 512;
  if (c.size() == 0) return;
  if (a.rows() == 0 && !accumulate) c.setZero();
  for (Index l = 0; l < a.rows(); l += depth) {
    const Index k = std::min(depth, a.rows() - l);
    kernels->f64.at_b(operands(k, a.middleRows(l, k), b.middleRows(l, k), c, accumulate || l > 0));
  }
}

Matrix product(const MatrixView& a, const MatrixView& b) {
  Matrix c(a.rows(), b.cols());
  multiply(a, b, c);
  return c;
}

Matrix cross_product(const MatrixView& a, const MatrixView& b) {
  Matrix c(a.cols(), b.cols());
  cross_multiply(a, b, c);
  return c;
}

Vector column_dots(const MatrixView& a, const MatrixView& b) {
  Vector dots(a.cols());
  kernels->column_dots(a.rows(), a.cols(), a.data(), a.outerStride(), b.data(), b.outerStride(),
                       dots.data());
  return dots;
}

double inner(const Matrix& a, const Matrix& b) {
  double sum;
  kernels->column_dots(a.size(), 1, a.data(), 0, b.data(), 0, &sum);
  return sum;
}

double inner(const Factors& a, const Factors& b) {
  double sum = 0;
  for (std::size_t axis = 0; axis < a.size(); ++axis) sum += inner(a[axis], b[axis]);
  return sum;
}

Factors zeros_like(const Factors& a) {
  Factors zeros;
  zeros.reserve(a.size());
  for (const Matrix& part : a) zeros.push_back(zeros_like(part));
  return zeros;
}

double* aligned_room(Vector& memory, Index size) {
  memory.resize(size + lane_multiple);
  void* start = memory.data();
  std::size_t room = memory.size() * sizeof(double);
  return static_cast<double*>(std::align(lane_multiple * sizeof(double), 0, start, room));
}

Matrix sum_in_order(Factors& parts) {
  for (std::size_t i = 1; i < parts.size(); ++i) add_scaled(parts[0], 1, parts[i]);
  return std::move(parts[0]);
}

Matrix mirror_lower(Matrix a) {
  for (Index j = 1; j < a.cols(); ++j) a.col(j).head(j) = a.row(j).head(j);
  return a;
}

void scale_columns(Matrix& a, const Vector& scales) {
  kernels->f64.scale_columns(a.rows(), a.cols(), a.data(), a.rows(), scales.data(), a.data(),
                             a.rows(), false);
}

void multiply_cells(Matrix& a, const Matrix& b) {
  kernels->solvers->multiply_cells(a.size(), a.data(), b.data(), a.data(), false);
}

void add_scaled(Matrix& to, double scale, const Matrix& from) {
  kernels->f64.scale_columns(to.size(), 1, from.data(), 0, &scale, to.data(), 0, true);
}

void add_scaled(Factors& to, double scale, const Factors& from) {
  for (std::size_t axis = 0; axis < to.size(); ++axis) add_scaled(to[axis], scale, from[axis]);
}

}  // namespace lsfast
