// Cholesky factors of large correlation matrices, by panels that leave nearly all the work to
// the product kernels.
#pragma once

#include "dense/matrix.hpp"
#include "runtime/team.hpp"

namespace lsfast {

// Overwrites `a` with L, where a = L L'. Fails, with L unfinished, unless `a` is positive definite.
bool cholesky_by_panels(Matrix& a, Team& team);

// The same, but returns an estimate from below of the norm of a's inverse, infinite on failure.
double factor_by_panels(Matrix& a, Team& team);

// The transpose of L's inverse.
Matrix transposed_inverse(const Matrix& lower, Team& team);

}  // namespace lsfast
