// Many small matrices of one shape, on which each operation works matrix by matrix. For matrices of
// order 10 that is about ten times as quick as one at a time.
#pragma once

#include "dense/matrix.hpp"
#include "kernels/batch_table.hpp"

namespace lsfast {

struct BatchView {
  BatchView transpose() const { return {data, n_groups, cols, rows, col_step, row_step}; }
  // For a batch of rows: each repeated to make a matrix.
  BatchView repeated(Index n_rows) const { return {data, n_groups, n_rows, cols, 0, col_step}; }

  const double* data;
  // A single group also stands for the same matrices in every group of another operand.
  Index n_groups, rows, cols, row_step, col_step;
};

class Batch {
 public:
  Batch() = default;
  // With unset entries.
  Batch(Index n_groups, Index rows, Index cols);
  Batch(Batch&&) = default;
  Batch& operator=(Batch&&) = default;

  // Zeros, with room for so many matrices.
  static Batch zeros(Index count, Index rows, Index cols);
  // One matrix for all.
  static Batch shared(const Matrix& matrix);
  // Each row of a matrix as a matrix of its own.
  static Batch of_rows(const MatrixView& matrix);

  Matrix get(Index k) const;
  void set(Index k, const Matrix& matrix);
  // The inverse of of_rows().
  Matrix to_rows(Index count) const;
  // Over all matrices. Those beyond the count are zero, as is every product with them.
  Matrix sum() const;

  Eigen::Map<Eigen::ArrayXd> entries() { return {data_, n_groups * rows * cols * batch_lanes}; }
  BatchView view() const { return {data_, n_groups, rows, cols, 1, rows}; }
  BatchView transpose() const { return view().transpose(); }
  operator BatchView() const { return view(); }

  Index n_groups = 0, rows = 0, cols = 0;

 private:
  double& at(Index k, Index entry) const;

  Vector storage_;
  double* data_ = nullptr;  // within storage_, on a cache line
};

// a b; and c += sign * a b
Batch product(const BatchView& a, const BatchView& b);
void add_product(Batch& c, double sign, const BatchView& a, const BatchView& b);
// The same, entry by entry.
Batch times_cells(const BatchView& a, const BatchView& b);
void add_cells(Batch& c, double sign, const BatchView& a, const BatchView& b);
// a diag(scales), for a batch of rows `scales`
inline Batch times_columns(const BatchView& a, const Batch& scales) {
  return times_cells(a, scales.view().repeated(a.rows));
}
// As rows: the inner product of each pair of columns, and the sum of each row's entries.
Batch column_dots(const BatchView& a, const BatchView& b);
Batch row_sums(const BatchView& a);

// a = left diag(values) right', in no particular order. A value that is rounding is 0, and so is
// its column of `left`.
struct BatchSvd {
  explicit BatchSvd(Batch a);

  Batch left, values, right;
};

}  // namespace lsfast
