// The Gauss-Newton matrix J'J of PARAFAC, which needs only the factors and their Gram matrices:
//
//   (J'J d)_n = d_n G_n + A_n sum_{m != n} G_nm * (d_m' A_m),
//
// where G_n and G_nm are elementwise products of the Gram matrices of the other axes.
#pragma once

#include "parafac/problem.hpp"

namespace lsfast {

// How an axis takes part in a step.
struct Freedom {
  bool moves = true;
  Matrix mask = {};  // if not empty, ones at the entries that may move and zeros elsewhere
};

// Solves (J'J + damping D) d = right by conjugate gradients with a block-diagonal preconditioner,
// to a relative residual of `accuracy`. Returns the diagonal of D for each axis in `metric`.
Factors solve_normal_matrix(const Problem& problem, const Factors& factors, const Factors& grams,
                            const std::vector<Freedom>& freedom, const std::vector<Vector>& damping,
                            const Factors& right, double accuracy, int max_steps);

}  // namespace lsfast
