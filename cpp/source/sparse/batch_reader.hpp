// Reads sorted cells a batch at a time, as the coefficients that the kernels take.
#pragma once

#include <array>

#include "source/sparse/listing.hpp"
#include "source/sparse/zeros.hpp"

namespace lsfast {

// Some factors, stored by padded rows on whole cache lines.
class FactorRows {
 public:
  FactorRows(const Factors& factors, const Axes& axes, Team& team);

  const double* of(int axis) const { return first_rows_[axis]; }
  Index width() const { return width_; }
  Index bytes() const { return memory_.size() * sizeof(double); }

 private:
  const Index width_;
  Vector memory_;
  std::array<double*, most_axes> first_rows_{};
};

template <class T>
const T* pointer_to(const std::optional<T>& maybe) {
  return maybe ? &*maybe : nullptr;
}

// The products that a batch's cells pick, each as a column that starts on a cache line.
class Gathered {
 public:
  // The columns get room for `length` entries, or for the picks if those are wider.
  void gather(const Picks& picks, const double* coefficients, Index length = 0);

  double* of_cell(Index cell) { return first_ + cell * stride_; }
  Panel<double> part(Index length, Range cells) {
    return {of_cell(cells.begin), length, cells.size(), Eigen::OuterStride<>(stride_)};
  }

 private:
  Vector memory_;
  double* first_ = nullptr;
  Index stride_ = 0;
};

// What the tasks of one pass share.
struct SparsePass {
  const SortedCells& sorted;
  const Cells& cells;
  // Null where there is no model; and unless unlisted cells are zero.
  const FactorRows* model;
  const Zeros* zeros;
};

// Serves one task on one thread. A batch consists of segments, each within one slice.
class BatchReader {
 public:
  static constexpr Index most_cells = 256;

  BatchReader(const SparsePass& pass, Range cells);

  // Moves on to the next batch, if there is one.
  bool next();

  Index size() const { return batch_.size(); }
  Index n_segments() const { return n_segments_; }
  Range segment(Index s) const { return {starts_[s], starts_[s + 1]}; }
  const CellIndex* slices() const { return &sorted_.slices[first_segment_]; }
  // Along any axis but the sorted one.
  const CellIndex* indices(int axis) const { return &sorted_.indices[axis][batch_.begin]; }
  Picks picks(const FactorRows& rows, const Axes& axes) const;

  // Each cell's reading, less what Zeros counts in its place.
  const double* coefficients() { return coefficients(cells_.reading); }
  const double* coefficients(Reading reading);

  // Of the cells read so far, likewise. It is kept only for residuals, or if `scans`.
  Scan scan;
  bool scans = false;

 private:
  using Buffer = std::array<double, most_cells>;
  using Numbers = Eigen::Map<Eigen::ArrayXd>;

  Numbers numbers(Buffer& buffer) const { return {buffer.data(), size()}; }
  // Calls body(cell, its index along `axis`).
  template <class Body>
  void for_each_index(int axis, const Body& body) const;
  void read_values_and_weights();
  void read_zero_weights();

  const SparsePass& pass_;
  const SortedCells& sorted_;
  const Cells& cells_;
  const Axes others_;
  const Index end_;
  Range batch_;
  Index first_segment_, n_segments_ = 0;
  std::array<Index, most_cells + 1> starts_;
  Buffer values_, weights_, zero_weights_, model_, out_;
};

}  // namespace lsfast
