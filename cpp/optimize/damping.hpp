// The damping of Levenberg-Marquardt steps, by Nielsen's rule (1999).
#pragma once

#include <algorithm>
#include <cmath>

#include "dense/matrix.hpp"

namespace lsfast {

class Damping {
 public:
  explicit Damping(double first) : damping_(first) {}

  // What to add to a diagonal of J'J. It is Marquardt's scaling, with a floor so that a weak
  // component cannot leap.
  Vector diagonal_for(const Vector& sizes) const {
    return damping_ * (sizes.array() + diagonal_floor * sizes.mean());
  }

  // Whether it is the damping that keeps a step small, which then proves nothing. `damped` is the
  // step's squared length under the added diagonal, and `slope` the fall along it.
  bool hinders(double damped, double slope) const {
    return damped >= 0.5 * slope && n_rejected_ == 0 && damping_ > least;
  }

  // `ratio` is the step's gain over the predicted one.
  void accept(double ratio) {
    n_rejected_ = 0;
    const double shrink = 1 - std::pow(2 * std::min(ratio, 1.0) - 1, 3);
    damping_ = std::max(damping_ * std::max(shrink, fastest_shrink), least);
  }

  // The damping grows faster with each failure for which it is to blame.
  void reject(bool to_blame = true) {
    if (to_blame) ++n_rejected_;
    damping_ = std::min(damping_ * (2 << std::min(n_rejected_, 8)), most);
  }

 private:
  static constexpr double diagonal_floor = 0.2;
  static constexpr double least = 1e-13, most = 1e12;
  static constexpr double fastest_shrink = 0.33;

  double damping_;
  int n_rejected_ = 0;
};

}  // namespace lsfast
