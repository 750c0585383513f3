// Homogeneity analysis by iteration, for when the categories are too many to count in pairs.
//
// A HOMALS step takes each object to the mean of its categories, and each category to the mean
// of its objects. On V = D^1/2 Y, with D the category counts, that multiplies by the symmetric
// matrix D^-1/2 G'A^-1 G D^-1/2, whose leading eigenvectors after D^1/2 1 are the solution.
#pragma once

#include "optimize/leading_eigen.hpp"
#include "optimize/starts.hpp"

namespace lsfast {

// category_image(Y) is the pass that gives G'A^-1 G Y. No category may be empty.
// `init` holds quantifications, or no columns. The loss is `total` times
// what the eigenvalues lack of 1.
inline EigenFit fit_homals(const std::function<Matrix(const Matrix&)>& category_image,
                           const Vector& counts, Index rank, const Matrix& init, double total,
                           const Search& search, Race& race) {
  const Vector roots = counts.cwiseSqrt();
  const Vector inverse_roots = roots.cwiseInverse();
  const auto step = [&](const Matrix& v) -> Matrix {
    const Matrix quantifications = inverse_roots.asDiagonal() * v;
    return inverse_roots.asDiagonal() * category_image(quantifications);
  };
  const EigenProblem problem{.times = step,
                             .excluded = roots,
                             .init = roots.asDiagonal() * init,
                             .rank = rank,
                             .total = total,
                             .stopping = search.stopping,
                             .seed = search.seed};
  return leading_eigen(problem, race);
}

}  // namespace lsfast
