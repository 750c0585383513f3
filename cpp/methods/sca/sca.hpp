// Simultaneous components analysis with common weights (ten Berge, section 4.3): minimises
//
//   sum_i w_i tr (I - B P_i')' C_i (I - B P_i')
//
// over the weights B and the patterns P_i, for Gramian C_i.
#pragma once

#include "methods/sca/solution.hpp"
#include "optimize/starts.hpp"

namespace lsfast {

enum class ScaMethod { common_pattern, quasi_newton, alternating };

struct ScaFit {
  ScaSolution solution;  // with fewer columns than `rank` if the groups span no more
  Report report;
  // Rounding in variances of this size limits the accuracy of the loss.
  double ordinary_variance;
  Vector variances;
};

// `init` may be empty.
ScaFit fit_sca(Groups groups, Index rank, const Matrix& init, ScaMethod method,
               const Search& search, Race& race);

}  // namespace lsfast
