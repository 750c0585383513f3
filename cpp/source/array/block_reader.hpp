// Reads blocks of a matrix view of a strided array: in place if it can, else through a buffer.
#pragma once

#include "source/array/khatri_rao.hpp"
#include "source/array/source.hpp"

namespace lsfast {

struct Strided {
  const char* data;
  Shape strides;  // in bytes; 0 along an axis that is broadcast
};

struct Mask {
  Strided flags;
  bool hides;  // the value that marks a missing cell
};

// Numbers of any type, one for each cell.
struct CellWeights {
  Strided cells;
  Scalar type;
  bool byte_swapped;
};

struct Array {
  Shape shape;
  Strided cells;
  Scalar type = Scalar::f8;
  Index cell_bytes = 8;
  bool byte_swapped = false;
  std::vector<Mask> masks = {};
  std::optional<CellWeights> weights = {};
};

// A matrix view: each list of axes runs from the fastest to the slowest. No block straddles two
// indices of the axes that follow the first `n_block_axes` of `columns`.
struct Unfolding {
  Axes rows, columns;
  std::size_t n_block_axes;
};

// [0, length) in nearly equal ranges of at most about `most`, which start at multiples of `unit`.
struct Partition {
  Partition(Index length, Index most, Index unit)
      : length(length),
        step(length <= most ? length
                            : ceil_div(ceil_div(length, ceil_div(length, most)), unit) * unit),
        n_ranges(step == length ? 1 : ceil_div(length, step)) {}
  Index count() const { return n_ranges; }
  // Empty past the end.
  Range operator[](Index i) const { return {i * step, std::min((i + 1) * step, length)}; }

  Index length, step, n_ranges;
};

// The share of `count` blocks that falls to one of `n_tasks`.
inline Range share_of(Index count, Index task, Index n_tasks) {
  return {count * task / n_tasks, count * (task + 1) / n_tasks};
}

// Aligned memory that a thread keeps from pass to pass. Each use has its own slot.
enum class Slot {
  cells,
  reading,
  cell_weights,
  model_rows,
  model_columns,
  weights,
  sums,
  other_weights,
  other_sums,
  count
};
void* scratch_bytes(Slot slot, Index bytes);

// A matrix in scratch memory, with its columns aligned and on different cache sets.
template <class T>
Panel<T> scratch(Slot slot, Index rows, Index columns) {
  const Index ld = (ceil_div(rows * sizeof(T), 64) | 1) * 64 / sizeof(T);
  return {static_cast<T*>(scratch_bytes(slot, ld * columns * sizeof(T))), rows, columns, ld};
}

// Whether a pass can multiply the stored numbers, with no buffer between; and whether they are
// float32.
bool reads_in_place(const Array& array, const Cells& cells);
bool reads_as_float32(const Array& array, const Cells& cells, const Unfolding& unfolding);

// Lines of `bytes` each, to be prefetched. Those that touch are one run.
inline Ahead lines_ahead(const char* start, Index bytes, Index n_lines, Index stride) {
  if (bytes == stride) return {.start = start, .bytes = bytes * n_lines, .runs = 1, .stride = 0};
  return {.start = start, .bytes = bytes, .runs = n_lines, .stride = stride};
}

// Serves one task on one thread.
class BlockReader {
 public:
  BlockReader(const Array& array, const Cells& cells, const Unfolding& unfolding);

  // T is double unless reads_as_float32(). The block is valid until the next read.
  template <class T>
  Block<T> read(Range rows, Range columns);

  // Preprocessed values, with NaN for missing cells.
  Block<double> read_values(Range rows, Range columns);

  // The weights of an array that has them.
  Block<double> read_weights(Range rows, Range columns);

  // Where a block lies in the array, if it is regular enough to prefetch.
  Ahead ahead(Range rows, Range columns) const;

  // Of the readings so far. Without weights it has only the residuals' sum of squares.
  const Scan& scan() const { return scan_; }

 private:
  template <class T>
  Block<T> stored(Range rows, Range columns) const;
  const char* address(Range rows, Range columns) const;
  Gather gather(const Strided& operand, Range rows, Range columns);
  void write_model(Range rows, Range columns, Panel<double> out);

  const Array& array_;
  const Cells& cells_;
  const Unfolding& unfolding_;
  // Rows are adjacent in memory, and the columns of a block lie column_stride_ bytes apart.
  bool regular_, in_place_;
  // An array this small stays in cache, where prefetching only costs.
  bool cached_;
  Index column_stride_ = 0;
  // The same for weights that can be read in place, or else 0.
  Index weight_stride_ = 0;
  std::vector<Strided> offsets_, scales_;
  std::vector<Run> runs_;
  Shape column_offsets_;
  Range model_rows_, model_columns_;
  Scan scan_;
};

// The strides of one array of a stack, as an operand beside an array with n_axes.
Strided strides_of(const Stack& stack, int n_axes);

}  // namespace lsfast
