// The passes over a numeric table.
#include "tables/column_source.hpp"

namespace lsfast {
namespace {

// A multiple of every level's register tile.
constexpr Index strip = 24;
// Two blocks this wide, and their product, about fill the second-level cache.
constexpr Index widest_block = 264;
constexpr Index block_cells = 24576;
constexpr Index most_tasks = 64;

// c += a'b. For a block on the diagonal, only the strips that reach the lower triangle.
void add_products(const Slab& a, const Slab& b, bool diagonal, MatrixSpan c, const Ahead& ahead) {
  const Index lda = a.cells.outerStride(), depth = a.transposed ? a.cells.cols() : a.cells.rows();
  const Index n_strips = ceil_div(c.rows(), strip);
  // Each strip prefetches in proportion to its work.
  const auto work_before = [&](Index s) { return diagonal ? s * (s + 1) : s; };
  for (Index s = 0; s < n_strips; ++s) {
    const Index i = s * strip, m = std::min(strip, c.rows() - i);
    const Index whole = ahead.runs > 1 ? ahead.runs : ahead.bytes;
    const Range part{whole * work_before(s) / work_before(n_strips),
                     whole * work_before(s + 1) / work_before(n_strips)};
    const Ahead share = ahead.runs > 1 ? Ahead{ahead.start + part.begin * ahead.stride, ahead.bytes,
                                               part.size(), ahead.stride}
                                       : Ahead{ahead.start + part.begin, part.size(), 1, 0};
    (a.transposed ? kernels->f64.a_bt : kernels->f64.at_b)(
        {m, diagonal ? i + m : c.cols(), depth, a.cells.data() + i * (a.transposed ? 1 : lda), lda,
         b.cells.data(), b.cells.outerStride(), c.data() + i, c.outerStride(), true, share});
  }
}

// c = block v, or c += block v; with `back`, the same for the block's transpose.
void apply(const Slab& block, bool back, const MatrixView& v, MatrixSpan c, bool accumulate) {
  (block.transposed == back ? multiply : cross_multiply)(block.cells, v, c, accumulate);
}

}  // namespace

struct ColumnSource::Blocking {
  Partition along, across;

  double cells() const { return static_cast<double>(along.length) * across.length; }

  // Into how many runs of blocks to cut a sum whose partial results hold `size` numbers each.
  // Together these stay within a few percent of a large table.
  Index n_groups(Index size) const {
    const auto room = static_cast<Index>(std::max(cells() / 40, 1e5) / static_cast<double>(size));
    return std::clamp<Index>(std::min(room, along.count() / 2), 1, most_tasks);
  }
};

ColumnSource::Blocking ColumnSource::blocking(const TableView& view) const {
  const Partition across(view.transposed ? n_rows : n_columns, widest_block, strip);
  // Dot products need longer blocks than outer products, to pay for their sums across lanes.
  const Index shortest = by_rows_ == view.transposed ? 256 : 96;
  return {Partition(view.transposed ? n_columns : n_rows,
                    std::clamp<Index>(block_cells / across.step, shortest, 512), 8),
          across};
}

// A task sums one block of the lower triangle over one group of rows.
Matrix ColumnSource::sum_products(const TableView& view, Matrix* totals) const {
  const Blocking blocks = blocking(view);
  const auto& [along, across] = blocks;
  const Index width = across.length, n_pairs = across.count() * (across.count() + 1) / 2;
  const Index n_groups = blocks.n_groups(width * width);
  std::vector<Matrix> products(n_groups), sums(n_groups, Matrix::Zero(totals ? n_columns : 0, 2));
  for (Matrix& part : products) part.setConstant(width, width, 0);

  team_.run(n_groups * n_pairs, blocks.cells() * (width / 2 + 8), [&](Index task) {
    const Index group = task / n_pairs;
    Index i = 0, j = task % n_pairs;
    while (j > i) j -= ++i;
    const Range left = across[i], right = across[j];
    const Range mine = share_of(along.count(), group, n_groups);
    auto out = products[group].block(left.begin, right.begin, left.size(), right.size());
    for (Index b = mine.begin; b < mine.end; ++b) {
      if (b % 64 == 63) team_.check_cancelled();
      const Slab a =
          read(view, along[b], left, Slot::cells, totals && i == j ? &sums[group] : nullptr);
      add_products(a, i == j ? a : read(view, along[b], right, Slot::reading), i == j, out,
                   b + 1 < mine.end ? ahead(view, along[b + 1], left) : Ahead{});
    }
  });

  if (totals) *totals = sum_in_order(sums);
  Matrix total = sum_in_order(products);
  total.triangularView<Eigen::StrictlyUpper>() = total.transpose();
  return total;
}

Matrix ColumnSource::cross_products(const TableView& view) const {
  return sum_products(view, nullptr);
}

ColumnSums ColumnSource::column_sums(const Scaling& scaling, bool with_products) const {
  Matrix totals, products;
  if (with_products) {
    products = sum_products({scaling}, &totals);
  } else {
    const TableView view{scaling, true};
    const Blocking blocks = blocking(view);
    totals.setZero(n_columns, 2);
    team_.run(blocks.along.count(), 8 * blocks.cells(), [&](Index b) {
      for (Index i = 0; i < blocks.across.count(); ++i) {
        read(view, blocks.along[b], blocks.across[i], Slot::cells, &totals);
      }
    });
  }
  return {totals.col(0), totals.col(1), std::move(products)};
}

Matrix ColumnSource::times(const TableView& view, const Matrix& v) const {
  const Blocking blocks = blocking(view);
  const auto& [along, across] = blocks;
  Matrix out(along.length, v.cols());
  const Index n_tasks = std::min(along.count(), std::max(most_tasks, along.count() / 64));
  team_.run(n_tasks, blocks.cells() * (v.cols() + 8), [&](Index task) {
    const Range mine = share_of(along.count(), task, n_tasks);
    for (Index b = mine.begin; b < mine.end; ++b) {
      for (Index i = 0; i < across.count(); ++i) {
        apply(read(view, along[b], across[i], Slot::cells), false,
              v.middleRows(across[i].begin, across[i].size()),
              out.middleRows(along[b].begin, along[b].size()), i > 0);
      }
    }
  });
  return out;
}

Image ColumnSource::image(const TableView& view, const Matrix& v) const {
  const Blocking blocks = blocking(view);
  const auto& [along, across] = blocks;
  const Index width = across.length, k = v.cols(), last = across.count() - 1;
  const Index n_groups =
      std::max(blocks.n_groups((width + k) * k), std::min<Index>(along.count(), 2));
  std::vector<Matrix> parts(n_groups);
  team_.run(n_groups, blocks.cells() * (2 * k + 8), [&](Index group) {
    Matrix& sums = parts[group] = Matrix::Zero(width + k, k);
    Matrix buffer(along.step, k);
    const Range mine = share_of(along.count(), group, n_groups);
    for (Index b = mine.begin; b < mine.end; ++b) {
      if (blocks.cells() > block_cells) team_.check_cancelled();
      auto s = buffer.topRows(along[b].size());
      const auto block = [&](Index i) { return read(view, along[b], across[i], Slot::cells); };
      const auto forward = [&](const Slab& cells, Index i) {
        apply(cells, false, v.middleRows(across[i].begin, across[i].size()), s, i > 0);
      };
      for (Index i = 0; i < last; ++i) forward(block(i), i);
      const Slab in_cache = block(last);
      forward(in_cache, last);
      for (Index i = last; i >= 0; --i) {
        apply(i == last ? in_cache : block(i), true, s,
              sums.middleRows(across[i].begin, across[i].size()), true);
      }
      cross_multiply(s, s, sums.bottomRows(k), true);
    }
  });
  const Matrix total = sum_in_order(parts);
  return {total.topRows(width), total.bottomRows(k)};
}

}  // namespace lsfast
