// Products that are worth sharing between threads. The shapes and layouts alone fix the order of
// each sum.
#pragma once

#include "dense/matrix.hpp"
#include "runtime/team.hpp"

namespace lsfast {

// A view of a matrix that is stored by columns or by rows. Products read either in place.
struct Operand {
  template <class Stored>
  Operand(const Eigen::MatrixBase<Stored>& m)
      : Operand(m.derived().data(), m.rows(), m.cols(), m.derived().outerStride(),
                Stored::IsRowMajor) {}
  Operand(const double* data, Index rows, Index cols, Index stride, bool by_rows)
      : data(data), rows(rows), cols(cols), stride(stride), by_rows(by_rows) {}

  Operand transpose() const { return {data, cols, rows, stride, !by_rows}; }
  Operand some_rows(Index first, Index count) const {
    return {data + first * (by_rows ? stride : 1), count, cols, stride, by_rows};
  }
  Operand some_columns(Index first, Index count) const {
    return transpose().some_rows(first, count).transpose();
  }
  // The matrix, or its transpose if it is stored by rows.
  Block<double> stored() const {
    return {data, by_rows ? cols : rows, by_rows ? rows : cols, Eigen::OuterStride<>(stride)};
  }
  Matrix copy() const { return by_rows ? Matrix(stored().transpose()) : Matrix(stored()); }

  const double* data;
  Index rows, cols, stride;
  bool by_rows;
};

Matrix product(const Operand& a, const Operand& b, Team& team);
Matrix cross_product(const Operand& a, const Operand& b, Team& team);
// Exactly symmetric.
Matrix gram(const Operand& a, Team& team);
// sum += a'a, where only the lower triangle is sure to be summed.
void add_gram(const Operand& a, Matrix& sum, Team& team);

// A power of two within a factor of 2 of the largest absolute entry, or 1. Dividing by it is exact,
// and makes squares safe.
double size_of(const MatrixView& a);

}  // namespace lsfast
