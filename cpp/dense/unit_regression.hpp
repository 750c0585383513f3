// The global minimum of |A x - y|^2 subject to x'x = 1 (ten Berge & Nevels, 1977).
#pragma once

#include "dense/matrix.hpp"

namespace lsfast {

// From A'A and A'y.
Vector unit_regression(const Matrix& gramian, const Vector& cross);

// The same where A'A is diagonal. Where the minimum is not unique, x is non-negative at the
// first of the smallest eigenvalues.
Vector diagonal_unit_regression(const Vector& eigenvalues, const Vector& cross);

}  // namespace lsfast
