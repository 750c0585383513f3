// The inner loops on many small matrices at once. They lie in groups of `batch_lanes`, interleaved
// entry by entry, so that one instruction serves several matrices.
#pragma once

#include "kernels/table.hpp"

namespace lsfast {

inline constexpr Index batch_lanes = 8;

// Where an operand's entry for (i, j, l) lies. Steps count entries, and may be 0.
struct BatchOperand {
  const double* data;
  Index group_step, i_step, j_step, l_step;
};

// c(i, j) = sign * sum over l of a(i, j, l) b(i, j, l), or c(i, j) += that. c is m x n.
struct BatchProduct {
  Index n_groups, m, n, depth;
  BatchOperand a, b;
  double* c;
  double sign;
  bool accumulate;
};

struct BatchKernels {
  void (*product)(const BatchProduct&);
  // Turns pairs of columns of each m x n matrix `a` until all are orthogonal (Hestenes), and the
  // columns of the n x n matrix `v` with them.
  void (*orthogonalize)(Index n_groups, Index m, Index n, double* a, double* v);
};

}  // namespace lsfast
