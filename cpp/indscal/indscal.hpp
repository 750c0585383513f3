// INDSCAL (ten Berge, section 4.8): minimises sum_k |X_k - A diag(c_k) A'|^2, with the same A on
// both sides, over coordinates A and saliences c_k.
#pragma once

#include "indscal/slices.hpp"
#include "runtime/starts.hpp"

namespace lsfast {

struct IndscalFit {
  Matrix coordinates;  // with columns of unit length
  Matrix saliences;
  Report report;
};

// `init` may be empty. Saliences are in the units of the slices.
IndscalFit fit_indscal(const SourceSlices& slices, Index rank, bool nonnegative, const Matrix& init,
                       const Search& search, Race& race);

Matrix best_saliences(const Slices& slices, const Matrix& coordinates, bool nonnegative);

}  // namespace lsfast
