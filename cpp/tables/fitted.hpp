// The table that a model of low rank describes.
#pragma once

#include "dense/matrix.hpp"
#include "runtime/team.hpp"

namespace lsfast {

// Writes the transpose of scores loadings' diag(scale) + 1 mean', touching each cell once.
void fitted_table(const MatrixView& scores, const Matrix& loadings, const Vector& mean,
                  const Vector& scale, MatrixSpan transposed, Team& team);

}  // namespace lsfast
