// PARAFAC2's criterion as a function of A, F and C alone, with the best P_k put in.
#pragma once

#include "methods/parafac2/projection.hpp"

namespace lsfast {

// `point` includes the weights. The gradient is PARAFAC's, for the array of the P_k' X_k.
Evaluation evaluate(const Projection& data, const Problem& problem, const Factors& point);

// Each slice's share of the criterion, but for terms that the signs of A do not change.
Vector sign_losses(const Projection& data, const Problem& problem, const Factors& point);

// What a change of signs in a slice has to gain. The sign of an amount rests on its profile's
// overlap with the others, and where that is slight, noise would turn profiles upside down.
double least_sign_gain(const Projection& data, const Evaluation& at);

// The Gauss-Newton matrix: PARAFAC's, less the part of each change that a turn of P_k takes up.
//
// With G G' = U diag(l) U' for a slice, the best turn for a change dG is the skew matrix whose
// entry (p, q) in that basis is (E_pq - E_qp) / (l_p + l_q), where E = U' dG G' U.
class ReducedMatrix {
 public:
  // All three must outlive it.
  ReducedMatrix(const Projection& data, const Problem& problem, const Factors& point,
                const Factors& grams);

  // The block of PARAFAC's matrix that one factor's rows share.
  const Matrix& block(int axis) const { return blocks_[axis]; }

  void times(const Factors& change, Factors& out) const;

 private:
  struct Turns {
    Batch a;          // the rows of A
    Batch axes;       // U
    Batch mixing;     // U'F
    Batch scaled;     // U'F diag(a)
    Batch back;       // C'G'U
    Batch gap_gains;  // 1 / (l_p + l_q)
  };

  const Projection& data_;
  const Factors& point_;
  const Factors& grams_;
  // Multiplies the diagonal of a product of Gram matrices by 1 + ridge.
  Matrix penalised_;
  Factors blocks_;
  std::vector<Turns> turns_;
};

}  // namespace lsfast
