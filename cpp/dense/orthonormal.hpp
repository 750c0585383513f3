// Orthonormalisation of wide or long bases, in matrix products that threads can share.
#pragma once

#include "dense/matrix.hpp"
#include "runtime/team.hpp"

namespace lsfast {

// Gives what orthonormalize(columns) gives, up to rounding.
void orthonormalize(Matrix& columns, Team& team);

}  // namespace lsfast
