// The inner loops over listed cells. Each cell picks one row from each of some factors, and stands
// for the elementwise product of those rows.
#pragma once

#include <cstdint>

#include "kernels/solver_table.hpp"

namespace lsfast {

using CellIndex = std::int32_t;

inline constexpr int most_axes = 16;
// Rows are prefetched this many cells ahead, so each list of indices has that many to spare.
inline constexpr Index look_ahead = 24;

struct Picks {
  int n_factors;
  // Factors stored by rows of the padded length `width`, and for each the cells' indices.
  const double* rows[most_axes];
  const CellIndex* indices[most_axes];
  Index width;
  // Whether the factors are too large to stay in cache.
  bool prefetch;
  // Segment s has the cells from starts[s] up to starts[s + 1]. The first starts at 0.
  const Index* starts;
  Index n_segments;
};

struct SparseKernels {
  // Row c of `out` is cell c's product, times its coefficient unless those are null.
  void (*gather)(const Picks&, const double* coefficients, double* out, Index stride);
  // Row s of `out` is the sum of those rows over segment s.
  void (*sum)(const Picks&, const double* coefficients, double* out);
  // out[c] is the dot product of cell c's product with row slices[s] of `own`, for its segment s.
  void (*dot)(const Picks&, const double* own, const CellIndex* slices, double* out);
  // Copies m rows of a matrix with n columns to rows of the length padded(n).
  void (*to_rows)(Index m, Index n, const double* matrix, Index ld, double* rows);
};

}  // namespace lsfast
