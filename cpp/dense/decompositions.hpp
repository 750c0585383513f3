// The few decompositions that the solvers need, each compiled once.
#pragma once

#include "dense/matrix.hpp"

namespace lsfast {

struct Spectrum {
  Vector values;   // descending
  Matrix vectors;  // each with its largest entry positive
};

Spectrum symmetric_eigen(const Matrix& symmetric);

// Puts the Cholesky factor of the leading n x n block in its lower triangle, and spoils the upper
// one. Fails when a pivot falls to `tolerance` times its diagonal entry.
bool cholesky(Matrix& gramian, Index n, double tolerance);

// x = (L L')^-1 x, with L from cholesky().
void cholesky_solve(const Matrix& lower, Index n, double* x);

// The transpose of L's inverse, with L from cholesky().
Matrix transposed_inverse(const Matrix& lower);

// The inverse of a Gramian matrix, or its Moore-Penrose inverse if it is singular to rounding,
// as W W'. The first returns W.
Matrix inverse_root(const Matrix& gramian);
Matrix gramian_inverse(const Matrix& gramian);

// The minimum-norm X with X gramian = right, to the accuracy of a backward stable solve.
Matrix solve_gramian(const Matrix& gramian, const MatrixView& right);

// The matrix with orthonormal columns that maximises tr X'M.
Matrix polar(const Matrix& m);

}  // namespace lsfast
