// The passes over a table in memory, whose columns may lie in several arrays of different types.
// Shape and layout alone fix the order of every sum: the number of threads changes no bit.
#pragma once

#include "source/array/block_reader.hpp"
#include "source/array/contraction.hpp"
#include "source/table/table_source.hpp"

namespace lsfast {

// Adjacent columns of a table that lie in one array. Strides are in bytes.
struct Columns {
  const char* data;
  Index row_stride, column_stride;
  Range range;  // their place in the table
  Scalar type;
  bool byte_swapped;
};

// A block of a view's matrix M, or the transpose of that block.
struct Slab {
  Eigen::Map<Matrix, 0, Eigen::OuterStride<>> cells;
  bool transposed;
};

class ColumnSource final : public TableSource {
 public:
  // The arrays must outlive the source.
  ColumnSource(Index n_rows, std::vector<Columns> parts, Team& team);

  Matrix rows(Index first, Index step, Index count) const override;

  ColumnSums column_sums(const Scaling& scaling, bool with_products) const override;
  Matrix cross_products(const TableView& view) const override;
  Matrix times(const TableView& view, const Matrix& v) const override;
  Image image(const TableView& view, const Matrix& v) const override;
  Vector row_residuals(const Scaling& scaling, const MatrixView& scores,
                       const Matrix& loadings) const override;

  Matrix category_sums(const Coding& coding, const Matrix& x) const override;
  Matrix shared_answers(const Coding& coding, const Matrix& weights) const override;
  Matrix pair_counts(const Coding& coding) const override;
  Matrix category_means(const Coding& coding, const Matrix& y) const override;
  Matrix category_image(const Coding& coding, const Matrix& y) const override;

 private:
  struct Blocking;
  Blocking blocking(const TableView& view) const;

  // Rows `along` and columns `across` of M, valid until `slot` is used again. Adds the sums and
  // sums of squares of the table's columns to the two columns of `totals`, unless that is null.
  Slab read(const TableView& view, Range along, Range across, Slot slot,
            Matrix* totals = nullptr) const;
  Ahead ahead(const TableView& view, Range along, Range across) const;
  std::vector<Columns>::const_iterator part_of(Index column) const;
  Matrix sum_products(const TableView& view, Matrix* totals) const;
  // Calls body(rows, next rows) for each block of the rows of M. `work` is per cell.
  template <class Body>
  void for_each_band(const Blocking& blocks, Index work, Body body) const;
  // Z V from the stored numbers, which are of type T in one array.
  template <class T>
  Matrix times_in_place(const Scaling& scaling, const Matrix& v) const;

  // Calls body(task, row, categories, n_answers) for each row.
  template <class Body>
  void for_each_answer(const Coding& coding, Index n_tasks, double row_work, Body body) const;
  template <class Body>
  Matrix sum_over_answers(const Coding& coding, Index height, double row_work, Body body) const;

  const std::vector<Columns> parts_;
  // Whether a block holds each row of the table contiguously, as most of the arrays do.
  bool by_rows_;
  Team& team_;
};

// The share of `count` blocks that falls to one of `n_tasks`.
inline Range share_of(Index count, Index task, Index n_tasks) {
  return {count * task / n_tasks, count * (task + 1) / n_tasks};
}

// The sum of `parts`, taken in order.
Matrix sum_in_order(std::vector<Matrix>& parts);

}  // namespace lsfast
