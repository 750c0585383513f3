// Simultaneous components analysis with common weights (ten Berge, section 4.3): minimises
//
//   sum_i w_i tr (I - B P_i')' C_i (I - B P_i')
//
// over the weights B and the patterns P_i, for Gramian C_i.
#pragma once

#include "methods/sca/groups.hpp"
#include "optimize/starts.hpp"

namespace lsfast {

struct ScaProblem {
  const Groups& groups;
  // Of the pooled matrix sum_i w_i C_i: the spreads, and the pseudo-inverse of the correlations.
  Vector spreads;
  MatrixView inverse_correlations;
  bool alternating;  // the textbook's algorithm, in place of L-BFGS
};

// The best weights found from `first` and from random starts. Only their span counts.
std::pair<Matrix, Report> fit_sca(const ScaProblem& problem, const Matrix& first,
                                  const Search& search, Race& race);

}  // namespace lsfast
