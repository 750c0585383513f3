// The Gauss-Newton matrix J'J of PARAFAC, which needs only the factors and their Gram matrices:
//
//   (J'J d)_n = d_n G_n + A_n sum_{m != n} G_nm * (d_m' A_m),
//
// where G_n and G_nm are elementwise products of the Gram matrices of the other axes. Where the
// missing cells have a Pattern, its two axes enter through PairTerms instead.
#pragma once

#include "methods/parafac/pair_terms.hpp"
#include "methods/parafac/problem.hpp"

namespace lsfast {

// How an axis takes part in a step.
struct Freedom {
  bool moves = true;
  Matrix mask = {};  // if not empty, ones at the entries that may move and zeros elsewhere
};

// J'J with the ridge, and with `damping[n](r)` added to the diagonal for column r of axis n. Its
// arguments must outlive it.
class NormalMatrix {
 public:
  NormalMatrix(const Problem& problem, const Factors& factors, const Factors& grams,
               const std::vector<Freedom>& freedom, const std::vector<Vector>& damping);

  // By conjugate gradients with a block-diagonal preconditioner, to a relative residual of
  // `accuracy`.
  Factors solve(Factors right, double accuracy, int max_steps);

  // Removes from a right-hand side the pull to trade a column's length between axes. Such a trade
  // changes nothing to first order, so only the damping would limit it.
  Factors without_trades(Factors vector) const;

  // -J' times the part of model(factors + step) that is not linear in the step.
  Factors bend(const Factors& step);

 private:
  // One axis's part of the system. The iteration's vectors have a matrix for each part.
  //
  // Axes are coupled only through d'A, so the part of d outside the span of A solves on its own.
  // A long axis therefore iterates in an orthonormal basis A W of that span, at a cost that does
  // not depend on its length. `root` is then W, and `factor` is A in that basis.
  struct Part {
    int axis;
    int side = -1;  // in the pattern
    const Matrix* mask = nullptr;
    // On a side of the pattern, `block` holds only ridge and damping, and `inverse` is RowBlocks.
    Matrix block, inverse, root, factor;
    Matrix overlap;  // d'A, for the direction d in hand
    // For each part, the weights of its overlap in the data's term and in the ridge's.
    Factors couplings;
    std::vector<Vector> ridge_couplings;
  };

  void prepare(Part& part, const Vector& damping);
  // The elementwise product of the Gram matrices that the data's term sees, but for two axes.
  Matrix seen_gram(int skip, int also_skip) const;
  void precondition(const Factors& residuals, Factors& out) const;
  void apply(const Factors& directions, Factors& images);

  const Problem& problem_;
  const Factors& factors_;
  const Factors& grams_;
  std::optional<PairTerms> pair_;
  std::vector<Part> parts_;
  Matrix coupled_;
};

}  // namespace lsfast
