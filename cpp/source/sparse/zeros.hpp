// What unlisted zeros add to a pass. The sums here run over all cells as if each were such a zero,
// so the listed cells take their own terms back.
#pragma once

#include "source/array/array_source.hpp"

namespace lsfast {

class Zeros {
 public:
  // `weights` is as in Listing, and must outlive this.
  Zeros(const Stack& weights, int n_axes, Team& team);

  // The weight of a zero is at the sum of its indices times these, in doubles.
  const double* weights() const { return weights_.values.data(); }
  Index stride(int axis) const { return strides_[axis]; }
  double largest_weight() const { return weights_.values.maxCoeff(); }

  // Each of these is over the slices of `axis`, with the products of the other factors' rows as k.
  // A single row stands for all where they are equal. They are the sums of w k,
  Matrix sums(const Factors& factors, int axis) const;
  // of w m k and of w m^2 k, where m is the model,
  Matrix model_sums(const Factors& model, const Factors& factors, int axis) const;
  Matrix model_squares(const Factors& model, const Factors& factors, int axis) const;
  // and of the lower triangles of w k k'.
  Matrix grams(const Factors& factors, int axis) const;

 private:
  // For each column r of `left`, calls use(r, sums of w l_r k), where l are the products of its
  // rows. The sums have a single row if the weights are constant along `axis`.
  template <class Use>
  void cross_sums(const Factors& left, const Factors& factors, int axis, const Use& use) const;
  Matrix contracted(const Factors& reduced, int axis) const;
  bool varies(int axis) const { return source_.shape[axis] > 1; }

  const Stack ones_;
  const Stack& weights_;
  const ArraySource source_;
  Shape strides_;
  Team& team_;
};

}  // namespace lsfast
