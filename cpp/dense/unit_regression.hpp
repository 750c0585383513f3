// The global minimum of |A x - y|^2 subject to x'x = 1 (ten Berge & Nevels, 1977).
#pragma once

#include "dense/matrix.hpp"

namespace lsfast {

// From a diagonal A'A, and A'y. Where the minimum is not unique, x is non-negative at the
// first of the smallest eigenvalues.
Vector diagonal_unit_regression(const Vector& eigenvalues, const Vector& cross);

}  // namespace lsfast
