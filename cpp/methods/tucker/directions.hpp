// The update of one basis: towards the leading left singular vectors of Y, the matrix whose
// columns are the fibres of a stack along one axis. Neither way lowers |basis' Y|.
#pragma once

#include <optional>

#include "source/array/stack.hpp"

namespace lsfast {

// Steps of subspace iteration: basis = orth(Y Y' basis). They are cheap, and converge quickly where
// the spectrum has a gap after the basis.
void step_towards_leading(Matrix& basis, const Stack& fibres, int axis, int n_steps, Team& team);

// Takes the vectors from the eigenvectors of Y Y' or Y'Y, whichever is smaller. Returns the first
// eigenvalue left out over the last one kept; or nothing, and leaves the basis, if rounding hides
// the last one kept.
std::optional<double> solve_for_leading(Matrix& basis, const Stack& fibres, int axis, Team& team);
// The same from Y Y'.
std::optional<double> solve_from_gram(Matrix& basis, const Matrix& gramian, Team& team);

// The basis turned on, away from `earlier`, by about `share` of the angles between them.
Matrix overshoot(const Matrix& basis, const Matrix& earlier, double share, Team& team);

// The multiply-adds of one step, and of solving.
double step_work(const Matrix& basis, const Stack& fibres);
double solving_work(const Matrix& basis, const Stack& fibres);
// Those of forming a Gram matrix of this order from `n_cells`, and of its leading eigenvectors.
double gram_eigen_work(double order, double n_cells);

}  // namespace lsfast
