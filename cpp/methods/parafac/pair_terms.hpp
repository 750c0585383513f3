// The part of the Gauss-Newton matrix that belongs to the two axes of a Pattern.
//
// With shares m_jk, and factors B and C on those axes, the product of their two Gram matrices gives
// way to Z(r, s) = sum_jk m_jk b_jr c_kr b_js c_ks. Each row of B has its own block, from
//
//   N_j(r, s) = sum_k m_jk c_kr c_ks,   and   Y_j(r, s) = N_j(r, s) b_js,
//
// and likewise each row of C. A step (dB, dC) acts on the factors indexed by s. All this takes
// rank^2 operations per entry of m, and no pass over the data.
#pragma once

#include "methods/parafac/coverage.hpp"

namespace lsfast {

// A square matrix for each row of a factor: entry (r, s) is in column r * rank + s.
using RowBlocks = Matrix;

// A square matrix that depends on a step, split by its order in that step.
struct Expansion {
  Eigen::ArrayXXd constant, linear, higher;

  // The elementwise product.
  Expansion& operator*=(const Expansion& other);
};

class PairTerms {
 public:
  // The arguments must outlive it.
  PairTerms(const Pattern& pattern, const Factors& factors);

  // 0 or 1 for the pattern's axes, and -1 for the others.
  int side_of(int axis) const;
  int first_axis() const { return pattern_.axes[0]; }
  int second_axis() const { return pattern_.axes[1]; }

  // Z, and the blocks N of one side.
  const Matrix& gram() const { return gram_; }
  const RowBlocks& blocks(int side) const { return sides_[side].blocks; }

  // Sets the step to which the functions below refer.
  void set_step(const Matrix& first, const Matrix& second, bool with_higher);
  Matrix linear_gram() const { return pooled(sides_[0].linear); }
  Matrix higher_gram() const { return pooled(sides_[0].higher); }

  // Adds to row j of `image` the sum over s of H(r, s) Y_j(r, s), where H comes from the other
  // axes: the part that is linear in the step, or all that is of higher order.
  void add_linear(int side, const Matrix& constant, const Matrix& linear, Matrix& image) const;
  void add_higher(int side, const Expansion& others, Matrix& image) const;

 private:
  struct Side {
    const Matrix* factor;
    // N, then Y by its order in the step.
    RowBlocks blocks, constant, linear, higher;
  };

  // N for one side, with `right` in place of the other side's factor at index s.
  void contract(int side, const Matrix& right, RowBlocks& out);
  // The sum over j of b_jr Y_j(r, s).
  Matrix pooled(const RowBlocks& terms) const;

  const Pattern& pattern_;
  std::array<Side, 2> sides_;
  Matrix gram_;
  RowBlocks pairs_, moved_;
};

// Inverts each block in place. Variables where `free`, unless null, is 0 are left out.
void invert_blocks(RowBlocks& blocks, Index rank, const Matrix* free);

// out_j = block_j rows_j
void apply_blocks(const RowBlocks& blocks, const Matrix& rows, Matrix& out);

}  // namespace lsfast
