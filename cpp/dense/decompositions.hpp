// The few decompositions that the solvers need, each compiled once.
#pragma once

#include "dense/matrix.hpp"

namespace lsfast {

struct Spectrum {
  Vector values;   // descending
  Matrix vectors;  // each with its largest entry positive
};

Spectrum symmetric_eigen(const Matrix& symmetric);

// Overwrites the lower triangle of the leading n x n block with its Cholesky factor. Fails when a
// pivot falls to `tolerance` times its diagonal entry.
bool cholesky(Matrix& gramian, Index n, double tolerance);

// x = (L L')^-1 x, with L from cholesky().
void cholesky_solve(const Matrix& lower, Index n, double* x);

// The inverse of a Gramian matrix, or its Moore-Penrose inverse if it is singular to rounding,
// as W W'. The first returns W.
Matrix inverse_root(const Matrix& gramian);
Matrix gramian_inverse(const Matrix& gramian);

// The minimum-norm X with X gramian = right, to the accuracy of a backward stable solve.
Matrix solve_gramian(const Matrix& gramian, Matrix right);

// Gram-Schmidt, for at most as many columns as rows. Dependent columns get new directions.
void orthonormalize(Matrix& columns);

// The matrix with orthonormal columns that maximises tr X'M.
Matrix polar(const Matrix& m);

}  // namespace lsfast
