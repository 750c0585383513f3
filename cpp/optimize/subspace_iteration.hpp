// Subspace iteration, for a rough basis of the leading eigenvectors of a Gramian matrix H. Each
// step is cheap, and none lowers tr V'H V. For accurate vectors, see leading_eigen.hpp.
#pragma once

#include "dense/orthonormal.hpp"

namespace lsfast {

// Replaces `basis` by an orthonormal basis for times(basis) = H basis, `n_steps` times over.
template <class Times>
void iterate_subspace(Matrix& basis, const Times& times, int n_steps, Team& team = no_team()) {
  for (int step = 0; step < n_steps; ++step) {
    team.check_cancelled();
    basis = times(basis);
    orthonormalize(basis, team);
  }
}

}  // namespace lsfast
