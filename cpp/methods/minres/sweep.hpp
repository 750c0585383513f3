// The row regressions of MINRES (Harman & Jones, 1966). Over loadings with rows a_i they minimise
//
//   sum_{i<j} w_ij (r_ij - a_i'a_j)^2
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
  // `weights` is empty if all are 1. A correlation of zero weight may be NaN.
  OffDiagonal(const MatrixView& correlations, const MatrixView& weights, bool bounded, Team& team);

  Index size() const { return bands_[0].cols(); }
  bool weighted() const { return root_weights_.size() > 0; }

  // The matrix of sqrt(w_ij) r_ij, with zeros on the diagonal, times `columns`.
  Matrix times(const Matrix& columns) const;
  // Solves each row once, in order. Returns the loss, to about epsilon * total.
  double sweep(Matrix& loadings) const;
  // The loss from the residuals themselves.
  double loss(const Matrix& loadings) const;
  // Shortens the rows that exceed the bound.
  void make_feasible(Matrix& loadings) const;

  double total = 0;  // the loss of zero loadings

 private:
  double weighted_sweep(Matrix& loadings) const;
  Vector solve_row(const Matrix& gramian, const Vector& cross) const;
  double penalty(const Matrix& loadings) const;

  const bool bounded_;
  Matrix root_weights_;  // with zeros on the diagonal
  Factors bands_;        // sqrt(w_ij) r_ij by blocks of rows, which products then read in order
  Team& team_;
};

}  // namespace lsfast
