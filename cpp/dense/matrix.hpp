// Eigen's matrices, with their products routed to the kernels of the chosen CPU level.
#pragma once

#include <Eigen/Core>
#include <utility>
#include <vector>

#include "kernels/table.hpp"

namespace lsfast {

using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;
using MatrixView = Eigen::Ref<const Matrix>;
using MatrixSpan = Eigen::Ref<Matrix>;
using Factors = std::vector<Matrix>;
// A matrix in memory that another owns, with its columns any distance apart: to write, and to read.
template <class T>
using Panel = Eigen::Map<Eigen::MatrixX<T>, 0, Eigen::OuterStride<>>;
template <class T>
using Block = Eigen::Map<const Eigen::MatrixX<T>, 0, Eigen::OuterStride<>>;

inline constexpr double epsilon = 0x1p-52;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

// The kernels' arguments for a product into c with inner dimension k, from views by columns.
template <class A, class B>
Product<typename B::Scalar, typename A::Scalar> operands(Index k, const A& a, const B& b, auto&& c,
                                                         bool accumulate, Ahead ahead = {}) {
  return {.m = c.rows(),
          .n = c.cols(),
          .k = k,
          .a = a.data(),
          .lda = a.outerStride(),
          .b = b.data(),
          .ldb = b.outerStride(),
          .c = c.data(),
          .ldc = c.outerStride(),
          .accumulate = accumulate,
          .ahead = ahead};
}

// c = a b, or c += a b
void multiply(const MatrixView& a, const MatrixView& b, MatrixSpan c, bool accumulate = false);
// c = a' b, or c += a' b
void cross_multiply(const MatrixView& a, const MatrixView& b, MatrixSpan c,
                    bool accumulate = false);

Matrix product(const MatrixView& a, const MatrixView& b);
Matrix cross_product(const MatrixView& a, const MatrixView& b);
inline Matrix gram(const MatrixView& a) { return cross_product(a, a); }

Vector column_dots(const MatrixView& a, const MatrixView& b);
// tr a'b
double inner(const Matrix& a, const Matrix& b);
double inner(const Factors& a, const Factors& b);

inline Matrix zeros_like(const Matrix& a) { return Matrix::Zero(a.rows(), a.cols()); }
Factors zeros_like(const Factors& a);

// Resizes `memory` to hold `size` doubles from the start of a cache line, and returns that.
double* aligned_room(Vector& memory, Index size);

// The sum of the tasks' parts, in an order that does not depend on the threads. It uses them up.
Matrix sum_in_order(Factors& parts);
// The symmetric matrix that has the lower triangle of a.
Matrix mirror_lower(Matrix a);

// a = a diag(scales)
void scale_columns(Matrix& a, const Vector& scales);
// a *= b elementwise
void multiply_cells(Matrix& a, const Matrix& b);
// to += scale * from
void add_scaled(Matrix& to, double scale, const Matrix& from);
void add_scaled(Factors& to, double scale, const Factors& from);

}  // namespace lsfast
