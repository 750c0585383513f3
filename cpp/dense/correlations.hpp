#pragma once

#include <optional>

#include "dense/matrix.hpp"

namespace lsfast {

// The standard deviations and the exactly symmetric correlations of a covariance matrix. A constant
// variable has zeros. There is no answer if an entry is not finite or a variance is negative, or if
// a correlation exceeds 1, or differs from its mirror image, by more than `tolerance`.
std::optional<std::pair<Vector, Matrix>> to_correlations(const MatrixView& covariances,
                                                         double tolerance);

}  // namespace lsfast
