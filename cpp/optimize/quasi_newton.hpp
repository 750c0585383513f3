// Preconditioned L-BFGS for a smooth, non-negative loss of one matrix.
#pragma once

#include "dense/matrix.hpp"
#include "optimize/descent.hpp"
#include "optimize/secants.hpp"

namespace lsfast {

class QuasiNewton : public Descent {
 public:
  // `total` is the size of the terms whose difference is the loss.
  QuasiNewton(Matrix start, double total, Stopping stopping)
      : Descent(stopping), x(std::move(start)), total_(total) {}

  // Takes over the curvature that `other` has learnt about the coordinates of x in `basis`.
  void inherit(const QuasiNewton& other, const Matrix& basis);

  Matrix x;

 protected:
  // After an iteration, the last call was at x.
  virtual double evaluate(const Matrix& at, Matrix& gradient) = 0;
  // An approximate inverse Hessian, at the point evaluated last, times `gradient`.
  virtual Matrix precondition(const Matrix& gradient) const = 0;
  // May move x to a better conditioned point of the same loss, and says if it did.
  virtual bool recondition() { return false; }

  double iterate() override;

 private:
  Matrix direction() const;
  // Moves x along `direction`, and returns the gain; 0 if there is none to be had.
  double search(const Matrix& direction);

  const double total_;
  std::vector<Secant<Matrix>> secants_;
  Matrix gradient_;
  double value_ = 0;
  int n_negligible_ = 0;
};

}  // namespace lsfast
