// A few eigenvalues and eigenvectors of a symmetric matrix, far sooner than all of them.
#pragma once

#include "dense/decompositions.hpp"
#include "runtime/team.hpp"

namespace lsfast {

// The form Q T Q', with a tridiagonal T and Q a product of Householder reflections.
class Tridiagonal {
 public:
  Tridiagonal(const MatrixView& symmetric, Team& team);

  // The `count` largest eigenvalues, descending, and then the smallest.
  Vector extreme_values(Index count) const;
  Spectrum leading(Index count) const;

 private:
  // The eigenvalues of T that have so many below them.
  Vector bisect(const std::vector<Index>& places) const;
  // The eigenvectors of T for descending eigenvalues.
  Matrix inverse_iteration(const Vector& values) const;
  double typical_residual(const Vector& values, const Matrix& vectors) const;

  const Index n_, ld_;
  Team& team_;
  Vector storage_;
  // Column m holds, above its diagonal, the v of a reflection I - v v'.
  Eigen::Map<Matrix> reflections_;
  // T over size_ * radius_, whose eigenvalues lie within 1. beside_(i) joins rows i - 1 and i.
  Vector diagonal_, beside_;
  double size_, radius_;
};

// By that form, unless the matrix is so small that its whole spectrum comes sooner.
Spectrum leading_spectrum(const MatrixView& symmetric, Index count, Team& team);

}  // namespace lsfast
