// Products that are worth sharing between threads. The shapes alone fix the order of each sum.
#pragma once

#include "dense/matrix.hpp"
#include "runtime/team.hpp"

namespace lsfast {

Matrix product(const MatrixView& a, const MatrixView& b, Team& team);
Matrix cross_product(const MatrixView& a, const MatrixView& b, Team& team);
Matrix gram(const MatrixView& a, Team& team);

// |y - a x|^2, from the residuals themselves.
double residual_squares(const MatrixView& y, const MatrixView& a, const MatrixView& x, Team& team);

// The largest absolute entry; not finite unless they all are.
double largest_entry(const MatrixView& a);
// A power of two at least half of it, or 1. Dividing by that is exact, and makes squares safe.
double size_of(const MatrixView& a);

}  // namespace lsfast
