// Minimises, over X with orthonormal columns, columns of unit length or a limited rank,
//
//   f(X) = constant + tr L'X + tr X'H(X) / 2,   H(X) = sum_j B_j X C_j,
//
// for a self-adjoint H. With G the gradient at X, projecting X K - G on the constraint set
// minimises a function that lies above f and touches it at X, if K is large enough (Kiers, 1990).
// Those steps crawl where H is ill-conditioned, so each iteration also tries a trust-region
// Newton step along the constraint set, and keeps the better.
#pragma once

#include "dense/matrix.hpp"
#include "optimize/starts.hpp"

namespace lsfast {

struct TraceProblem {
  double constant;
  Matrix linear;        // L
  Factors left, right;  // B_j, C_j
  Matrix curvature;     // K
  // Unless empty, a J with tr W'H(W) >= tr W J W' for all W. A stationary X with gradient X S is
  // the global minimum if J - S is positive definite, and no other start is then needed.
  Matrix least_curvature;
  bool orthonormal;
  Index rank;  // If positive, the only constraint. K is then a multiple of the identity.
};

// The starts are the projections of `given`, and then of random matrices.
std::pair<Matrix, Report> minimize_trace(const TraceProblem& problem, const Factors& given,
                                         const Search& search, Race& race);

}  // namespace lsfast
