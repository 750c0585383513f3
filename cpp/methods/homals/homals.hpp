// Homogeneity analysis by iteration, for when the categories are too many to count in pairs.
//
// A HOMALS step takes each object to the mean of its categories, and each category to the mean
// of its objects. On V = D^1/2 Y, with D the category counts, that multiplies by the symmetric
// matrix D^-1/2 G'A^-1 G D^-1/2, whose leading eigenvectors after D^1/2 1 are the solution.
#pragma once

#include "optimize/leading_eigen.hpp"
#include "source/table/table_source.hpp"

namespace lsfast {

// The source and the coding must outlive the result. No category may be empty.
inline std::function<Matrix(const Matrix&)> homals_step(const TableSource& source,
                                                        const Coding& coding,
                                                        const Vector& counts) {
  return [&, inverse_roots = Vector(counts.cwiseSqrt().cwiseInverse())](const Matrix& v) -> Matrix {
    return inverse_roots.asDiagonal() *
           source.category_image(coding, inverse_roots.asDiagonal() * v);
  };
}

}  // namespace lsfast
