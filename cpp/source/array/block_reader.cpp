#include "source/array/block_reader.hpp"

#include <array>
#include <cstdint>
#include <span>
#include <stdexcept>

namespace lsfast {
namespace {

// The longest head of `axes` that an operand crosses at one stride.
struct Stretch {
  Index length = 1, stride = 0;
};

Stretch leading_stretch(const Shape& shape, const Shape& strides, std::span<const int> axes) {
  Stretch stretch;
  for (int axis : axes) {
    if (shape[axis] == 1) continue;
    if (stretch.length == 1) stretch.stride = strides[axis];
    if (strides[axis] != stretch.stride * stretch.length) break;
    stretch.length *= shape[axis];
  }
  return stretch;
}

Index byte_offset(const Shape& shape, const Shape& strides, const Axes& axes, Index flat) {
  Index offset = 0;
  for (auto axis = axes.begin(); flat > 0; ++axis) {
    offset += flat % shape[*axis] * strides[*axis];
    flat /= shape[*axis];
  }
  return offset;
}

// Whether rows are adjacent and the columns of a block evenly spaced; if so, at what stride.
bool is_regular(const Array& array, const Unfolding& unfolding, Index& column_stride) {
  const std::span block_axes(unfolding.columns.data(), unfolding.n_block_axes);
  Index n_columns = 1;
  for (int axis : block_axes) n_columns *= array.shape[axis];
  const Stretch rows = leading_stretch(array.shape, array.cells.strides, unfolding.rows);
  const Stretch columns = leading_stretch(array.shape, array.cells.strides, block_axes);
  column_stride = columns.stride;
  return rows.length == cell_count(array.shape, unfolding.rows) && columns.length == n_columns &&
         (rows.length == 1 || rows.stride == array.cell_bytes);
}

// Whether the stored numbers are the preprocessed values, and aligned.
bool stores_values(const Array& array, const Cells& cells) {
  const auto aligned = [&](Index bytes) { return (bytes & (array.cell_bytes - 1)) == 0; };
  return cells.unit == 1 && !cells.offsets && !cells.scales && array.masks.empty() &&
         !array.byte_swapped && aligned(reinterpret_cast<std::intptr_t>(array.cells.data)) &&
         std::ranges::all_of(array.cells.strides, aligned);
}

bool reads_values_only(const Cells& cells) {
  return cells.reading == Reading::values && cells.complete && !cells.squared;
}

}  // namespace

void* scratch_bytes(Slot slot, Index bytes) {
  struct alignas(64) Line {
    char bytes[64];
  };
  thread_local std::array<std::vector<Line>, static_cast<int>(Slot::count)> buffers;
  std::vector<Line>& lines = buffers[static_cast<int>(slot)];
  const Index n_lines = ceil_div(bytes, sizeof(Line));
  if (std::ssize(lines) < n_lines) lines = std::vector<Line>(n_lines);
  return lines.data();
}

Strided strides_of(const Stack& stack, int n_axes) {
  Strided operand{reinterpret_cast<const char*>(stack.values.data()), Shape(n_axes)};
  Index stride = sizeof(double);
  for (std::size_t i = 0; i < stack.axes.size(); stride *= stack.lengths[i++]) {
    operand.strides[stack.axes[i]] = stride;
  }
  return operand;
}

bool reads_in_place(const Array& array, const Cells& cells) {
  return (array.type == Scalar::f8 || array.type == Scalar::f4) && reads_values_only(cells) &&
         stores_values(array, cells);
}

bool reads_as_float32(const Array& array, const Cells& cells, const Unfolding& unfolding) {
  Index column_stride;
  return array.type == Scalar::f4 && reads_in_place(array, cells) &&
         is_regular(array, unfolding, column_stride);
}

BlockReader::BlockReader(const Array& array, const Cells& cells, const Unfolding& unfolding)
    : array_(array), cells_(cells), unfolding_(unfolding) {
  regular_ = is_regular(array, unfolding, column_stride_);
  cached_ = cell_count(array.shape) * array.cell_bytes < 800'000;
  in_place_ = regular_ && array.type == Scalar::f8 && stores_values(array, cells);
  if (array.weights && array.weights->type == Scalar::f8) {
    const Array own{.shape = array.shape,
                    .cells = array.weights->cells,
                    .byte_swapped = array.weights->byte_swapped};
    if (!stores_values(own, {}) || !is_regular(own, unfolding, weight_stride_)) weight_stride_ = 0;
  }
  const int n_axes = static_cast<int>(array.shape.size());
  for (int axis = 0; axis < n_axes; ++axis) {
    if (cells.offsets && (*cells.offsets)[axis].values.size() > 0) {
      offsets_.push_back(strides_of((*cells.offsets)[axis], n_axes));
    }
    if (cells.scales && (*cells.scales)[axis].size() > 0) {
      scales_.push_back(
          {reinterpret_cast<const char*>((*cells.scales)[axis].data()), Shape(n_axes)});
      scales_.back().strides[axis] = sizeof(double);
    }
  }
}

const char* BlockReader::address(Range rows, Range columns) const {
  return array_.cells.data + rows.begin * array_.cell_bytes +
         byte_offset(array_.shape, array_.cells.strides, unfolding_.columns, columns.begin);
}

Ahead BlockReader::ahead(Range rows, Range columns) const {
  if (!regular_ || cached_ || rows.size() <= 0 || columns.size() <= 0) return {};
  return lines_ahead(address(rows, columns), rows.size() * array_.cell_bytes, columns.size(),
                     column_stride_);
}

Gather BlockReader::gather(const Strided& operand, Range rows, Range columns) {
  const Shape& shape = array_.shape;
  const Stretch down = leading_stretch(shape, operand.strides, unfolding_.rows);
  runs_.clear();
  for (Index row = rows.begin; row < rows.end; row += runs_.back().length) {
    runs_.push_back({.offset = byte_offset(shape, operand.strides, unfolding_.rows, row),
                     .row = row - rows.begin,
                     .length = std::min(down.length - row % down.length, rows.end - row)});
  }
  const Stretch across = leading_stretch(shape, operand.strides, unfolding_.columns);
  column_offsets_.clear();
  for (Index column = columns.begin; column < columns.end;) {
    Index offset = byte_offset(shape, operand.strides, unfolding_.columns, column);
    const Index end = std::min(column + across.length - column % across.length, columns.end);
    for (; column < end; ++column, offset += across.stride) column_offsets_.push_back(offset);
  }
  return {.base = operand.data,
          .columns = column_offsets_.data(),
          .n_columns = columns.size(),
          .runs = runs_.data(),
          .n_runs = std::ssize(runs_),
          .stride = down.stride};
}

template <class T>
Block<T> BlockReader::stored(Range rows, Range columns) const {
  return {reinterpret_cast<const T*>(address(rows, columns)), rows.size(), columns.size(),
          column_stride_ / Index{sizeof(T)}};
}

Block<double> BlockReader::read_values(Range rows, Range columns) {
  if (in_place_) return stored<double>(rows, columns);
  Panel<double> block = scratch<double>(Slot::cells, rows.size(), columns.size());
  double* const to = block.data();
  const Index ld = block.outerStride();
  kernels->load(gather(array_.cells, rows, columns), array_.type, array_.byte_swapped, cells_.unit,
                to, ld);
  for (const Mask& mask : array_.masks) {
    kernels->hide(gather(mask.flags, rows, columns), mask.hides, to, ld);
  }
  for (const Strided& offset : offsets_) kernels->subtract(gather(offset, rows, columns), to, ld);
  for (const Strided& scale : scales_) kernels->multiply(gather(scale, rows, columns), to, ld);
  return {to, rows.size(), columns.size(), ld};
}

Block<double> BlockReader::read_weights(Range rows, Range columns) {
  const CellWeights& weights = *array_.weights;
  if (weight_stride_ != 0) {
    const char* first = weights.cells.data + byte_offset(array_.shape, weights.cells.strides,
                                                         unfolding_.columns, columns.begin);
    return {reinterpret_cast<const double*>(first) + rows.begin, rows.size(), columns.size(),
            weight_stride_ / Index{sizeof(double)}};
  }
  Panel<double> block = scratch<double>(Slot::cell_weights, rows.size(), columns.size());
  kernels->load(gather(weights.cells, rows, columns), weights.type, weights.byte_swapped, 1,
                block.data(), block.outerStride());
  return {block.data(), block.rows(), block.cols(), block.outerStride()};
}

void BlockReader::write_model(Range rows, Range columns, Panel<double> out) {
  const Factors& model = *cells_.model;
  const Index rank = model[0].cols();
  const Panel<double> left = scratch<double>(Slot::model_rows, rows.size(), rank);
  const Panel<double> right = scratch<double>(Slot::model_columns, columns.size(), rank);
  if (std::exchange(model_rows_, rows) != rows) {
    KhatriRao(model, unfolding_.rows).write(rows, left);
  }
  if (std::exchange(model_columns_, columns) != columns) {
    KhatriRao(model, unfolding_.columns).write(columns, right);
  }
  kernels->f64.a_bt(operands(rank, left, right, out, false));
}

template <>
Block<float> BlockReader::read(Range rows, Range columns) {
  return stored<float>(rows, columns);
}

template <>
Block<double> BlockReader::read(Range rows, Range columns) {
  const Block<double> values = read_values(rows, columns);
  if (reads_values_only(cells_)) return values;
  Panel<double> out = scratch<double>(Slot::reading, rows.size(), columns.size());
  if (cells_.model) write_model(rows, columns, out);
  if (array_.weights) {
    const Block<double> weights = read_weights(rows, columns);
    const WeightedBlock block{.reading = cells_.reading,
                              .squared = cells_.squared,
                              .gain = cells_.gain,
                              .m = rows.size(),
                              .n = columns.size(),
                              .values = values.data(),
                              .ld_values = values.outerStride(),
                              .weights = weights.data(),
                              .ld_weights = weights.outerStride(),
                              .weight_unit = cells_.weight_unit,
                              .out = out.data(),
                              .ld = out.outerStride()};
    if (!kernels->read_weighted(block, scan_)) throw std::invalid_argument(invalid_weights);
  } else {
    scan_.sum_squares +=
        kernels->read_as(cells_.reading, cells_.gain, rows.size(), columns.size(), values.data(),
                         values.outerStride(), out.data(), out.outerStride());
    if (cells_.squared) out = out.cwiseAbs2();
  }
  return {out.data(), out.rows(), out.cols(), out.outerStride()};
}

}  // namespace lsfast
