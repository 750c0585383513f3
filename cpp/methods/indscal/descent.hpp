// One start of INDSCAL, on the data or on a projection of them.
#pragma once

#include "methods/indscal/slices.hpp"
#include "optimize/quasi_newton.hpp"

namespace lsfast {

// What the criterion asks of the saliences.
struct SalienceRule {
  bool nonnegative = true;
  // Times the dimensions' squared sizes, |c_h|^2 |a_h|^4, this is added to the loss.
  double ridge = 0;
};

// Whether plain least squares may lack a minimum.
inline bool can_diverge(const Slices& slices, bool nonnegative) {
  return !nonnegative || !slices.complete;
}

Matrix best_saliences(const Slices& slices, const Matrix& coordinates, SalienceRule rule);

// The criterion as a function of A alone, with the saliences at their best. It is differentiable
// also where bounds are active, and one product with the data gives both it and its gradient.
class IndscalDescent final : public QuasiNewton {
 public:
  IndscalDescent(const Slices& slices, Matrix start, SalienceRule rule, Stopping stopping);

  bool is_exact() const { return is_exact(loss()); }
  Vector lengths() const { return x.colwise().norm(); }
  // The norm of each dimension's part of the model.
  Vector sizes() const;
  double penalty() const { return rule.ridge * sizes().squaredNorm(); }
  // The inner products of those parts. They are 0 for a dimension that is only rounding error.
  Matrix overlaps() const;

  // Whether a dimension is far larger than the data, which a penalty must remove.
  bool is_oversized() const;
  // Whether it is that, or far larger than the sum of a group in which it cancels.
  bool is_flawed() const;

  const SalienceRule rule;
  Matrix saliences;

 private:
  double evaluate(const Matrix& a, Matrix& gradient) override;
  Matrix precondition(const Matrix& gradient) const override { return product(gradient, inverse_); }
  bool recondition() override;
  double iterate() override;

  bool is_exact(double value) const { return value <= 32 * epsilon * slices_.total; }
  void centre();
  bool revive(Index idle);
  bool creeps(double now) const;
  bool diverges(double now);

  const Slices& slices_;
  Matrix salience_gram_, inverse_;
  Index n_revivals_ = 0, n_exact_ = 0;
  // The loss when a dimension had last grown, and the least sizes since.
  double marked_loss_ = 0;
  Vector marked_sizes_;
};

}  // namespace lsfast
