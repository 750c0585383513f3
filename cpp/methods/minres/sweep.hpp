// The row regressions of MINRES (Harman & Jones, 1966). Over loadings with rows a_i they minimise
//
//   sum_{i<j} (r_ij - a_i'a_j)^2
//
// subject to a_i'a_i <= 1 (Harman & Fukuda, 1966). ULS with non-negative uniquenesses is the same
// problem with the penalty (a_i'a_i - 1)^2 / 2 on longer rows in place of that bound.
#pragma once

#include "dense/matrix.hpp"
#include "runtime/team.hpp"

namespace lsfast {

// Loadings are passed transposed, with one column per variable.
class OffDiagonal {
 public:
  // NaN marks a pair of zero weight.
  OffDiagonal(const MatrixView& correlations, bool bounded, Team& team);

  Index size() const { return std::ssize(unpaired_); }

  // The correlations times `columns`, with zeros on the diagonal and at pairs of zero weight.
  Matrix times(const Matrix& columns) const;
  // Solves each row once, in order. Returns the loss, to about epsilon * total.
  double sweep(Matrix& loadings) const;
  // The loss from the residuals themselves.
  double loss(const Matrix& loadings) const;
  // Shortens the rows that exceed the bound.
  void make_feasible(Matrix& loadings) const;

  double total = 0;  // the loss of zero loadings

 private:
  Vector solve_row(const Matrix& gramian, const Vector& cross) const;
  double penalty(const Matrix& loadings) const;

  const bool bounded_;
  Factors bands_;  // The rows of each block, which products then read in order.
  std::vector<std::vector<Index>> unpaired_;
  Team& team_;
};

}  // namespace lsfast
