#pragma once

#include "dense/matrix.hpp"

namespace lsfast {

// The `count` largest eigenvalues of a symmetric matrix, descending, and then the smallest. It is
// meant for matrices that fit in cache and have entries of ordinary size.
Vector extreme_eigenvalues(Matrix symmetric, Index count);

}  // namespace lsfast
