// Homogeneity analysis by iteration, for when the categories are too many to count in pairs.
//
// A HOMALS step takes each object to the mean of its categories, and each category to the mean
// of its objects. On V = D^1/2 Y, with D the category counts, that multiplies by the symmetric
// matrix H = D^-1/2 G'A^-1 G D^-1/2, whose leading eigenvectors after D^1/2 1 are the solution.
// Each iteration takes the best V in the span of the current one, the last one and that step
// (Knyazev's locally optimal scheme), which needs about the square root of as many passes.
#pragma once

#include <cstdint>

#include "dense/decompositions.hpp"
#include "runtime/descent.hpp"
#include "source/table_source.hpp"

namespace lsfast {

struct HomalsOptions {
  Index rank;
  Matrix init;  // quantifications, or empty
  // The loss is total * (rank - sum of eigenvalues).
  double total;
  // Converged once |H v - lambda v| < tol for each kept eigenvector.
  Stopping stopping;
  std::uint64_t seed;
};

struct HomalsFit {
  Spectrum spectrum;
  Report report;
};

// Needs more than 3 (rank + spare_dimensions) categories, none of them empty.
inline constexpr Index spare_dimensions = 2;
HomalsFit fit_homals(const TableSource& source, const Coding& coding, const Vector& counts,
                     const HomalsOptions& options, Race& race);

}  // namespace lsfast
