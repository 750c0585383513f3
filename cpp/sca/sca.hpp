// Simultaneous components analysis with common weights (ten Berge, section 4.3): minimises
//
//   sum_i w_i tr (I - B P_i')' C_i (I - B P_i')
//
// over the weights B and the patterns P_i, for Gramian C_i.
#pragma once

#include "runtime/starts.hpp"

namespace lsfast {

struct Groups {
  std::vector<Eigen::Map<const Matrix>> covariances;
  Vector weights;
  // W W' is the pseudo-inverse of sum_i w_i C_i.
  Matrix whitening;
};

struct ScaFit {
  Matrix weights;  // any basis of the best subspace
  Report report;
};

// `first` is the first start. `textbook` asks for alternating least squares.
ScaFit fit_sca(const Groups& groups, const Matrix& first, bool textbook, const Search& search,
               Race& race);

}  // namespace lsfast
