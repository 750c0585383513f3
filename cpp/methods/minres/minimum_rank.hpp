// Minimum rank factor analysis (ten Berge & Kiers, 1991): minimises the sum of all but the `rank`
// largest eigenvalues of R - diag(psi), subject to psi >= 0 and R - diag(psi) Gramian.
#pragma once

#include "optimize/starts.hpp"

namespace lsfast {

// R is positive definite. Only the first uniquenesses may be positive: those with an entry in
// `limits`, their residual variances given all other variables. `interior` is strictly feasible.
// `init`, unless empty, holds uniquenesses that need not be feasible.
std::pair<Vector, Report> fit_minimum_rank(const Matrix& correlations, Index rank,
                                           const Vector& limits, const Vector& interior,
                                           const Vector& init, const Search& search, Race& race);

}  // namespace lsfast
