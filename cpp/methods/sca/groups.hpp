// The groups of a simultaneous components analysis, and their regressions on components Z_i B.
//
// A residual sum of squares, found as tr C less what is explained, is lost in the rounding of
// tr C if a few variables dwarf the rest. Such dominant variables each get a component of their
// own: their rows of B are held at [I 0], which loses no generality. With X the other rows of those
// components, Z_1 + Z_2 X has no residual, so the residuals of Z_1 are -X' times those of Z_2, and
// no term of the size of Z_1 enters the loss.
#pragma once

#include "dense/matrix.hpp"

namespace lsfast {

// A variance below this share of the largest counts as none.
inline constexpr double least_variance = 1e-200;

struct Groups {
  std::vector<Eigen::Map<const Matrix>> covariances;
  Vector weights;
  // In the order of their components.
  std::vector<Index> dominant;
  // The spreads, as shares of that of the ordinary variables and at most 1. A slight variable can
  // serve a component through a huge weight, so lengths and angles of weights are taken times
  // these.
  Vector sizes = {};

  Index size() const { return std::ssize(covariances); }
  Index n_dominant() const { return std::ssize(dominant); }

  // C_i side
  Matrix times(Index i, const Matrix& side) const;
  // The work of that for all groups, and of the small products that go with it.
  double work(Index rank) const;
  // tr C_i, without the dominant variables.
  double ordinary_variance(Index i) const;
  void clear_dominant_rows(Matrix& matrix) const;
  // Weights of the same span with dominant rows [I 0], whose last columns are orthonormal.
  Matrix in_standard_form(Matrix weights) const;
};

// Weights in standard form, and what all groups' regressions on them share.
struct Components {
  Components(const Groups& groups, const Matrix& weights);

  const Matrix& weights;
  Matrix ordinary;  // with zeros in the dominant rows
  // Column i holds the reciprocal of each component's spread in group i, were its terms unrelated.
  Matrix scales;
};

// The pattern P = C B (B'C B)^-1 of one group (ten Berge, equation 89).
struct GroupRegression {
  GroupRegression(const Groups& groups, Index i, const Components& components);

  Matrix covariances, root;       // B'C B, and a W for which W W' is its inverse
  Matrix pattern, dominant_rows;  // P with zeros in the dominant rows, and those rows
  double loss;
  Index n_null = 0;  // the number of relations among the components in this group
};

}  // namespace lsfast
