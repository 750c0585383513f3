// From a subspace of weights to the components, patterns and losses that SCA reports.
#pragma once

#include "methods/sca/pooled.hpp"

namespace lsfast {

struct ScaSolution {
  // Their pooled components are orthonormal, and explain ever less.
  Matrix weights;
  Factors patterns, phis;
  Vector losses;
};

// With `common_pattern`, every group gets the pattern of the pooled matrix.
ScaSolution solution_in_span(const Groups& groups, const Pooled& pooled, Matrix basis,
                             bool common_pattern, Team& team);

// For the weights as they are.
ScaSolution solution_at(const Groups& groups, const Matrix& weights, Team& team);

}  // namespace lsfast
