// The groups' weighted sum of covariance matrices, and all that SCA takes from it.
#pragma once

#include "methods/sca/groups.hpp"
#include "runtime/team.hpp"

namespace lsfast {

class Pooled {
 public:
  Pooled(const Groups& groups, Index rank, Team& team);

  // The number of directions in which the groups vary, whatever the variables' units.
  Index span() const { return std::ssize(root_.pivots); }
  // The leading eigenvectors: `rank` of them, or all of the span.
  Matrix axes() const;
  // W W' is the pseudo-inverse.
  Matrix whitening() const;
  // Without the directions in which no group varies, which add nothing to a component.
  Matrix within_span(Matrix weights) const;

  Matrix covariances;
  // The variables that dwarf those which `rank` components leave to be explained.
  std::vector<Index> dominant;
  Vector sizes;  // as Groups describes

 private:
  // A Cholesky factor with a column for each pivot.
  struct Root {
    Matrix columns;
    std::vector<Index> pivots;
  };

  // Each pivot is the variable with the most residual variance times its priority.
  Root factor(const Vector& priorities, Index most) const;

  const Index rank_;
  Team& team_;
  Root root_, graded_root_;  // The second is empty unless variances differ widely.
  Matrix basis_;             // of the span, unless that is everything
};

}  // namespace lsfast
