#include "methods/parafac/pair_terms.hpp"

#include "kernels/solver_table.hpp"

namespace lsfast {
namespace {

// out_j(r, s) = blocks_j(r, s) rows_js, or += that.
void scale_blocks(const RowBlocks& blocks, const Matrix& rows, RowBlocks& out, bool accumulate) {
  out.resizeLike(blocks);
  for (Index r = 0; r < rows.cols(); ++r) {
    const Index first = r * rows.size();
    kernels->solvers->multiply_cells(rows.size(), blocks.data() + first, rows.data(),
                                     out.data() + first, accumulate);
  }
}

// image_jr += sum_s weights(r, s) terms_j(r, s)
void add_weighted(const RowBlocks& terms, const Matrix& weights, Matrix& image) {
  const Index rank = weights.rows();
  const Matrix by_rows = weights.transpose();
  for (Index r = 0; r < rank; ++r) {
    multiply(terms.middleCols(r * rank, rank), by_rows.col(r), image.col(r), true);
  }
}

}  // namespace

Expansion& Expansion::operator*=(const Expansion& other) {
  const Eigen::ArrayXXd moved = other.linear + other.higher;
  higher = higher * (other.constant + moved) + linear * moved + constant * other.higher;
  linear = linear * other.constant + constant * other.linear;
  constant *= other.constant;
  return *this;
}

PairTerms::PairTerms(const Pattern& pattern, const Factors& factors) : pattern_(pattern) {
  for (int side : {0, 1}) sides_[side].factor = &factors[pattern.axes[side]];
  for (int side : {0, 1}) {
    Side& own = sides_[side];
    contract(side, *sides_[1 - side].factor, own.blocks);
    scale_blocks(own.blocks, *own.factor, own.constant, false);
  }
  gram_ = pooled(sides_[0].constant);
}

int PairTerms::side_of(int axis) const {
  return axis == pattern_.axes[0] ? 0 : axis == pattern_.axes[1] ? 1 : -1;
}

void PairTerms::contract(int side, const Matrix& right, RowBlocks& out) {
  const Matrix& left = *sides_[1 - side].factor;
  const Index rank = left.cols();
  pairs_.resize(left.rows(), rank * rank);
  for (Index r = 0; r < rank; ++r) {
    for (Index s = 0; s < rank; ++s) {
      kernels->solvers->multiply_cells(left.rows(), &left(0, r), &right(0, s),
                                       &pairs_(0, r * rank + s), false);
    }
  }
  out.resize(sides_[side].factor->rows(), rank * rank);
  if (side == 0) {
    multiply(pattern_.shares, pairs_, out);
  } else {
    cross_multiply(pattern_.shares, pairs_, out);
  }
}

Matrix PairTerms::pooled(const RowBlocks& terms) const {
  const Matrix& factor = *sides_[0].factor;
  const Index rank = factor.cols();
  Matrix by_rows(rank, rank);
  for (Index r = 0; r < rank; ++r) {
    cross_multiply(terms.middleCols(r * rank, rank), factor.col(r), by_rows.col(r));
  }
  return by_rows.transpose();
}

void PairTerms::set_step(const Matrix& first, const Matrix& second, bool with_higher) {
  for (int side : {0, 1}) {
    Side& own = sides_[side];
    const Matrix& own_step = side == 0 ? first : second;
    contract(side, side == 0 ? second : first, moved_);
    scale_blocks(own.blocks, own_step, own.linear, false);
    scale_blocks(moved_, *own.factor, own.linear, true);
    if (with_higher) scale_blocks(moved_, own_step, own.higher, false);
  }
}

void PairTerms::add_linear(int side, const Matrix& constant, const Matrix& linear,
                           Matrix& image) const {
  add_weighted(sides_[side].linear, constant, image);
  add_weighted(sides_[side].constant, linear, image);
}

void PairTerms::add_higher(int side, const Expansion& others, Matrix& image) const {
  add_weighted(sides_[side].higher, others.constant + others.linear + others.higher, image);
  add_weighted(sides_[side].linear, others.linear + others.higher, image);
  add_weighted(sides_[side].constant, others.higher, image);
}

// Gauss-Jordan elimination on all rows at once. A variable that is left out, or that depends on the
// earlier ones, gets zeros.
void invert_blocks(RowBlocks& blocks, Index rank, const Matrix* free) {
  constexpr double least_pivot = 1e-14;
  const Index n = blocks.rows();
  const auto entry = [&](Index r, Index s) { return blocks.col(r * rank + s).array(); };
  const auto multiply_cells = kernels->solvers->multiply_cells;
  Matrix floors(n, rank);
  for (Index r = 0; r < rank; ++r) floors.col(r) = least_pivot * entry(r, r);
  Eigen::ArrayXd inverse(n), multiple(n);
  for (Index p = 0; p < rank; ++p) {
    inverse = (entry(p, p) > floors.col(p).array()).select(entry(p, p).inverse(), 0.0);
    if (free) inverse *= free->col(p).array();
    entry(p, p).setOnes();
    for (Index s = 0; s < rank; ++s) entry(p, s) *= inverse;
    for (Index r = 0; r < rank; ++r) {
      if (r == p) continue;
      multiple = -entry(r, p);
      entry(r, p).setZero();
      for (Index s = 0; s < rank; ++s) {
        multiply_cells(n, multiple.data(), &blocks(0, p * rank + s), &blocks(0, r * rank + s),
                       true);
      }
    }
  }
}

void apply_blocks(const RowBlocks& blocks, const Matrix& rows, Matrix& out) {
  const Index rank = rows.cols();
  for (Index r = 0; r < rank; ++r) {
    for (Index s = 0; s < rank; ++s) {
      kernels->solvers->multiply_cells(rows.rows(), &blocks(0, r * rank + s), &rows(0, s),
                                       &out(0, r), s > 0);
    }
  }
}

}  // namespace lsfast
