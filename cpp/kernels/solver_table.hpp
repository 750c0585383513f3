// The inner loops of solvers whose matrices stay in cache. Matrices are column-major.
#pragma once

#include "kernels/table.hpp"

namespace lsfast {

// Arrays that are called padded have a length that is a multiple of this.
inline constexpr Index lane_multiple = 8;

constexpr Index padded(Index n) { return (n + lane_multiple - 1) / lane_multiple * lane_multiple; }

// a -= v w' + w v', and then image = a next, for a symmetric a of padded order n. Only the square
// blocks of lane_multiple rows on and above the diagonal are read and kept current.
struct Reflection {
  Index n;
  double* a;
  Index lda;
  const double *v, *w, *next;
  double* image;
};

// With z = (u + iv)^2 elementwise: the sums of z and of z^2.
struct PlaneSums {
  double re, im, square_re, square_im;
};

// MINRES regressions for a block of n variables, whose k loadings are the padded columns of `own`.
// Each in turn becomes (A'A - a a')^-1 c, where c is its column of `cross` plus `own` times its
// column of `within`. `inverse` is that of A'A, and is kept current. `scratch` has four columns.
struct RowRegressions {
  Index k, n;
  double *own, *inverse, *scratch;
  const double *cross, *within;
  Index ld_within;
};

// m systems of order n, one in each row of three matrices whose columns lie `ld` apart. `grams` has
// the lower triangles, column by column. `scratch` has room for n (n + 3) / 2 cache lines.
struct RowSystems {
  Index m, n, ld;
  const double *grams, *right;
  double *solutions, *scratch;
  // A system gets NaN if a pivot is below this share of its diagonal entry.
  double tolerance;
};

// m problems min x'G x - 2 r'x over x >= 0, laid out as RowSystems are. If `shared`, `grams` is one
// whole matrix for all. `scratch` has room for 12 n cache lines.
struct RowDescents {
  Index m, n, ld;
  const double *grams, *right;
  double *solutions, *scratch;
  bool shared;
  // Rounds end once one changes the solutions by this share of what the first did, in squares.
  double tolerance;
  int most_rounds;
};

struct SolverKernels {
  // Improves the solutions one entry at a time (hierarchical alternating least squares).
  void (*descend_rows)(const RowDescents&);
  void (*solve_rows)(const RowSystems&);

  // Returns the first variable not done: `end`, or one that is ill-conditioned or longer than 1.
  Index (*regress_rows)(const RowRegressions&, Index first, Index end);

  void (*reflect)(const Reflection&);
  // For each of the padded `shifts`, the eigenvalues below it of a tridiagonal matrix with entries
  // near 1, whose squares[i] is that of the entry between rows i - 1 and i.
  void (*count_below)(Index n, const double* diagonal, const double* squares, Index n_shifts,
                      const double* shifts, double* counts);

  PlaneSums (*plane_sums)(Index n, const double* u, const double* v);
  // (u, v) = (c u + s v, c v - s u)
  void (*turn_plane)(Index n, double* u, double* v, double c, double s);
  // Replaces each a_ij by a_ij sum_{l != j} a_il^2. Returns sum_i sum_{j<l} a_ij^2 a_il^2.
  double (*oblimin_slopes)(Index m, Index n, double* a);

  // to = a * b elementwise, or to += that.
  void (*multiply_cells)(Index n, const double* a, const double* b, double* to, bool accumulate);
};

}  // namespace lsfast
