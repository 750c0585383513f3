// A few eigenvalues and eigenvectors of a symmetric matrix, as in LAPACK's dsyevx: reduction to
// tridiagonal form, bisection and inverse iteration.
//
// This is the inner step of Tucker and of minimum rank factor analysis. Eigen's solver finds all
// vectors, without the kernels' instructions: for 40 of 400 it takes 15 times as long.
#pragma once

#include "dense/decompositions.hpp"
#include "runtime/team.hpp"

namespace lsfast {

Spectrum leading_spectrum(const MatrixView& symmetric, Index count, Team& team);

// The sum of the largest eigenvalues, and the smallest one.
std::pair<double, double> spectrum_ends(const MatrixView& symmetric, Index count, Team& team);

}  // namespace lsfast
