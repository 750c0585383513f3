// Orthonormal bases.
#pragma once

#include "dense/matrix.hpp"
#include "runtime/team.hpp"

namespace lsfast {

// Gram-Schmidt, for at most as many columns as rows. Dependent columns get new directions.
void orthonormalize(Matrix& columns, Team& team = no_team());

}  // namespace lsfast
