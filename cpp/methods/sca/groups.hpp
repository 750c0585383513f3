// The groups of a simultaneous components analysis, and their regressions on components Z_i B.
#pragma once

#include "dense/matrix.hpp"

namespace lsfast {

struct Groups {
  std::vector<Eigen::Map<const Matrix>> covariances;
  Vector weights;
  // Column i, weighted by the squares of a component's weights, sums to the variance beside which
  // that component is rounded in group i.
  Matrix rounding_variances;

  Index size() const { return std::ssize(covariances); }
  // C_i side
  Matrix times(Index i, const Matrix& side) const;
  // The work of that for all groups, and of the small products that go with it.
  double work(Index rank) const;
};

struct GroupRegression {
  Matrix pattern;  // P = C B (B'C B)^-1 (ten Berge, equation 89)
  double loss;
};

GroupRegression regress_group(const Groups& groups, Index i, const Matrix& weights);

}  // namespace lsfast
