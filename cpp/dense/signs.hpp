#pragma once

#include "dense/matrix.hpp"

namespace lsfast {

// The signs that make each column's largest entry positive. Among entries of nearly equal size,
// as in a centred pair, the first counts, so that rounding does not decide.
inline Vector column_signs(const Matrix& columns) {
  Vector signs(columns.cols());
  for (Index j = 0; j < columns.cols(); ++j) {
    const double large = (1 - 1e-4) * columns.col(j).cwiseAbs().maxCoeff();
    Index i = 0;
    while (std::abs(columns(i, j)) < large) ++i;
    signs(j) = columns(i, j) < 0 ? -1 : 1;
  }
  return signs;
}

}  // namespace lsfast
