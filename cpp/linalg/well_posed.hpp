// Matrix regression by its normal equations, where those lose no digit that matters.
#pragma once

#include <optional>

#include "dense/large.hpp"

namespace lsfast {

struct MatrixRegression {
  Matrix x;
  double loss;
};

// Minimises |left x right' - y|^2 over x of at most the given rank. A missing side is the identity.
// There is no answer if a side is ill-conditioned or the squares of the entries are out of range.
std::optional<MatrixRegression> regress_if_well_posed(const Operand& y, const Operand* left,
                                                      const Operand* right, Index rank, Team& team);

}  // namespace lsfast
