// Reading blocks of a table.
#include "source/table/table_source.hpp"

#include <cstdint>
#include <cstdlib>

namespace lsfast {
namespace {

// Rows shorter than this would leave most lanes of a register idle.
constexpr Index shortest_contiguous_row = 12;

// Converts n lines of m cells to doubles.
void load_lines(const Columns& part, const char* start, Index m, Index stride, Index n,
                Index line_stride, double* to, Index ld) {
  constexpr Index batch = 64;
  Index offsets[batch];
  for (Index j = 0; j < std::min(batch, n); ++j) offsets[j] = j * line_stride;
  const Run run{.offset = 0, .row = 0, .length = m};
  for (Index j = 0; j < n; j += batch) {
    kernels->load({.base = start + j * line_stride,
                   .columns = offsets,
                   .n_columns = std::min(batch, n - j),
                   .runs = &run,
                   .n_runs = 1,
                   .stride = stride},
                  part.type, part.byte_swapped, 1, to + j * ld, ld);
  }
}

const char* address(const Columns& part, Index row, Index column) {
  return part.data + row * part.row_stride + (column - part.range.begin) * part.column_stride;
}

}  // namespace

TableSource::TableSource(Index n_rows, std::vector<Columns> parts, Team& team, const double* roots)
    : n_rows(n_rows),
      n_columns(parts.back().range.end),
      parts_(std::move(parts)),
      team_(team),
      roots_(roots) {
  Index in_rows = 0;
  for (const Columns& part : parts_) {
    const bool row_major = n_rows == 1 || std::abs(part.column_stride) < std::abs(part.row_stride);
    if (row_major && part.range.size() >= shortest_contiguous_row) in_rows += part.range.size();
  }
  by_rows_ = 2 * in_rows > n_columns;
}

std::vector<Columns>::const_iterator TableSource::part_of(Index column) const {
  return std::ranges::partition_point(
      parts_, [column](const Columns& part) { return part.range.end <= column; });
}

Matrix TableSource::rows(Index first, Index step, Index count) const {
  Matrix values(count, n_columns);
  for (const Columns& part : parts_) {
    load_lines(part, address(part, first, part.range.begin), count, step * part.row_stride,
               part.range.size(), part.column_stride, values.data() + part.range.begin * count,
               count);
  }
  return values;
}

Slab TableSource::read(const TableView& view, Range along, Range across, Slot slot,
                       Matrix* totals) const {
  const Range rows = view.transposed ? across : along, columns = view.transposed ? along : across;
  const Range inner = by_rows_ ? columns : rows, outer = by_rows_ ? rows : columns;
  Panel<double> block = scratch<double>(slot, inner.size(), outer.size());
  const Index ld = block.outerStride();
  Matrix* const plain_totals = roots_ ? nullptr : totals;
  for (auto part = part_of(columns.begin); part != parts_.end() && part->range.begin < columns.end;
       ++part) {
    const Index first = std::max(part->range.begin, columns.begin);
    Index m = rows.size(), n = std::min(part->range.end, columns.end) - first;
    Index stride = part->row_stride, line_stride = part->column_stride;
    if (by_rows_) {
      std::swap(m, n);
      std::swap(stride, line_stride);
    }
    const char* start = address(*part, rows.begin, first);
    double* to = block.data() + (first - columns.begin) * (by_rows_ ? 1 : ld);
    const bool in_place = part->type == Scalar::f8 && !part->byte_swapped &&
                          (stride == 8 || m == 1) &&
                          (reinterpret_cast<std::intptr_t>(start) | line_stride) % 8 == 0;
    if (!in_place) load_lines(*part, start, m, stride, n, line_stride, to, ld);
    kernels->standardize({.m = m,
                          .n = n,
                          .from = in_place ? reinterpret_cast<const double*>(start) : to,
                          .ld_from = in_place ? line_stride / 8 : ld,
                          .to = to,
                          .ld_to = ld,
                          .variables_in_rows = by_rows_,
                          .shift = &view.scaling(first, shift_column),
                          .unit = &view.scaling(first, unit_column),
                          .offset = &view.scaling(first, offset_column),
                          .sums = plain_totals ? &(*plain_totals)(first, 0) : nullptr,
                          .squares = plain_totals ? &(*plain_totals)(first, 1) : nullptr});
  }
  if (roots_) weigh(block, view.scaling, rows, columns, totals);
  return {block, by_rows_ != view.transposed};
}

void TableSource::weigh(Panel<double> block, const Scaling& scaling, Range rows, Range columns,
                        Matrix* totals) const {
  const Eigen::Map<const Vector> roots(roots_ + rows.begin, rows.size());
  const auto hide = [&](Index place, bool is_line) {
    if (is_line) {
      block.col(place).setZero();
    } else {
      block.row(place).setZero();
    }
  };
  for (Index i = 0; i < rows.size(); ++i) {
    if (roots(i) == 0) hide(i, by_rows_);
  }
  for (Index j = 0; j < columns.size(); ++j) {
    if (scaling(columns.begin + j, unit_column) == 0) hide(j, !by_rows_);
  }
  for (Index line = 0; line < block.cols(); ++line) {
    auto cells = block.col(line);
    if (by_rows_) {
      cells *= roots(line);
      if (!totals) continue;
      totals->col(0).segment(columns.begin, columns.size()) += roots(line) * cells;
      totals->col(1).segment(columns.begin, columns.size()) += cells.cwiseAbs2();
    } else {
      cells.array() *= roots.array();
      if (!totals) continue;
      (*totals)(columns.begin + line, 0) += cells.dot(roots);
      (*totals)(columns.begin + line, 1) += cells.squaredNorm();
    }
  }
}

// Covers the array in which the block begins, which is usually all or most of it.
Ahead TableSource::ahead(const TableView& view, Range along, Range across) const {
  if (along.size() <= 0) return {};
  const Range rows = view.transposed ? across : along, columns = view.transposed ? along : across;
  const Columns& part = *part_of(columns.begin);
  Index m = rows.size(), n = std::min(part.range.end, columns.end) - columns.begin;
  Index stride = part.row_stride, line_stride = part.column_stride;
  if (n > 1 && std::abs(line_stride) < std::abs(stride)) {
    std::swap(m, n);
    std::swap(stride, line_stride);
  }
  if (stride <= 0 || stride > 16) return {};
  return lines_ahead(address(part, rows.begin, columns.begin), m * stride, n, line_stride);
}

}  // namespace lsfast
