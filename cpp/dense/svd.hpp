// Singular value decompositions.
#pragma once

#include <optional>

#include "dense/large.hpp"

namespace lsfast {

struct Svd {
  Matrix left;
  Vector values;  // descending
  Matrix right;
};

// Of a matrix with at least as many rows as columns, by turning pairs of columns until all are
// orthogonal (Hestenes). Small values stay accurate however much the columns differ in length.
Svd jacobi_svd(const MatrixView& a, Team& team);

// The `count` leading triplets, if the matrix is small or its cross-products determine them.
std::optional<Svd> leading_svd(const Operand& a, Index count, Team& team);

}  // namespace lsfast
