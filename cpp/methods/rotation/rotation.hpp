// Rotation of loadings A to simple structure. Below, s holds the squares of the entries of A T.
#pragma once

#include "optimize/starts.hpp"

namespace lsfast {

enum class Simplicity {
  varimax,    // orthonormal T, maximising sum_ij (s_ij - mean_i s_ij)^2
  quartimax,  // orthonormal T, maximising sum_ij s_ij^2
  oblimin,    // diag (T'T)^-1 = I, minimising sum_i sum_{j<l} s_ij s_il
  geomin,     // the same constraint, minimising sum_i prod_j (s_ij + softening)^(1/k)
  target,     // the same constraint, minimising |A T - target|^2 where the target is not NaN
};

struct RotationCriterion {
  Simplicity kind;
  double softening;
  Matrix target;
};

struct RotationFit {
  Matrix transformation;
  double criterion;
  // For the two maxima, the loss is their shortfall from sum_i (sum_j s_ij)^2.
  Report report;
};

RotationFit fit_rotation(const Matrix& loadings, const RotationCriterion& criterion,
                         const Search& search, Race& race);

}  // namespace lsfast
