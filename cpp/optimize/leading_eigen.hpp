// A few leading eigenvectors of a large symmetric matrix H, from its products alone.
//
// Each iteration takes the best V in the span of the current V, the last one and H V (Knyazev's
// locally optimal scheme). That needs about the square root of the products of the power method.
#pragma once

#include <cstdint>

#include "dense/decompositions.hpp"
#include "optimize/descent.hpp"

namespace lsfast {

// Iterated along with those that are wanted, so that a close next eigenvalue slows less.
inline constexpr Index spare_dimensions = 2;

struct EigenProblem {
  std::function<Matrix(const Matrix&)> times;
  // Orthogonal eigenvectors to leave out. H has as many rows: at least 3 (rank + spare) more
  // than this has columns.
  Matrix excluded;
  // Columns to start from, or none.
  Matrix init;
  Index rank;
  // The reported loss is total * (rank - sum of eigenvalues), for eigenvalues of at most 1.
  double total;
  // Converged once each |H v - lambda v| is below tol times the largest eigenvalue in sight.
  Stopping stopping;
  std::uint64_t seed;
};

std::pair<Spectrum, Report> leading_eigen(const EigenProblem& problem, Race& race);

}  // namespace lsfast
