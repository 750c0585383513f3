// Cells by their indices, as sparse formats hold them.
#pragma once

#include "dense/matrix.hpp"
#include "kernels/sparse_table.hpp"

namespace lsfast {

// Unlike a vector, it does not write to its memory before it is filled.
template <class T>
using Column = Eigen::VectorX<T>;

// Cells in any order. NaN marks a missing value.
struct CellList {
  CellList() = default;
  // With room for `size` cells. The list of the axis `skipped` stays empty.
  CellList(int n_axes, Index size, bool weighted, int skipped = -1);

  bool weighted() const { return weights.size() > 0; }
  void copy_cell(Index from, Index to);

  Index size = 0;
  std::vector<Column<CellIndex>> indices;
  // Without weights, every cell has 1.
  Column<double> values, weights;
};

}  // namespace lsfast
