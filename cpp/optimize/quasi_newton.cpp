#include "optimize/quasi_newton.hpp"

#include <cmath>

namespace lsfast {
namespace {

constexpr Index memory = 16;

}  // namespace

void QuasiNewton::inherit(const QuasiNewton& other, const Matrix& basis) {
  for (const auto& [step, change, curvature] : other.secants_) {
    secants_.push_back({product(basis, step), product(basis, change), curvature});
  }
}

Matrix QuasiNewton::direction() const {
  return two_loops(secants_, Matrix(-gradient_), [&](const Matrix& vector) {
    Matrix d = precondition(vector);
    if (secants_.empty()) return d;
    const Secant<Matrix>& last = secants_.back();
    d *= last.curvature / inner(last.turn, precondition(last.turn));
    return d;
  });
}

double QuasiNewton::search(const Matrix& direction) {
  const double slope = inner(gradient_, direction);
  if (!(slope < 0 && std::isfinite(slope))) return 0;
  Matrix gradient;
  // A step longer than x itself leaves the region that any quadratic model describes.
  double length = std::min(1.0, std::sqrt(inner(x, x) / inner(direction, direction)));
  for (int trial = 0; trial < 12; ++trial) {
    Matrix step = length * direction, next = x + step;
    const double value = evaluate(next, gradient);
    double gain = value_ - value;
    // Where rounding hides the gain, the trapezoid rule on the slopes still measures it.
    if (const double noise = 32 * epsilon * total_; std::abs(gain) <= noise) {
      gain = std::min(-0.5 * (length * slope + inner(gradient, step)), noise);
    }
    if (gain >= -1e-4 * length * slope) {
      Matrix change = gradient - gradient_;
      if (const double curvature = inner(step, change); curvature > -1e-8 * length * slope) {
        if (std::ssize(secants_) == memory) secants_.erase(secants_.begin());
        secants_.push_back(
            {.step = std::move(step), .turn = std::move(change), .curvature = curvature});
      } else if (!secants_.empty() && trial == 0) {
        // The loss curves downwards here: a secant of slight curvature lengthens the next step.
        change = -0.25 * gradient_;
        secants_.assign(1, {.step = std::move(step),
                            .turn = std::move(change),
                            .curvature = -0.25 * length * slope});
      }
      x = std::move(next);
      gradient_ = std::move(gradient);
      value_ = value;
      return gain;
    }
    const double vertex = 0.5 * length * slope / (gain + length * slope);
    length *= vertex > 0.1 ? std::min(vertex, 0.5) : 0.1;
  }
  evaluate(x, gradient_);
  return 0;
}

double QuasiNewton::iterate() {
  if (history.empty()) value_ = evaluate(x, gradient_);
  if (recondition()) {
    secants_.clear();
    value_ = evaluate(x, gradient_);
  }
  double gain = search(direction());
  if (gain == 0 && !secants_.empty()) {
    secants_.clear();
    gain = search(direction());
  }
  const double now = std::clamp(value_, 0.0, loss());
  // One short step may be an accident of the curvature estimate, so it takes two.
  const bool negligible = stopping.negligible(gain, now, 1e-28 * total_);
  n_negligible_ = negligible ? n_negligible_ + 1 : 0;
  if (negligible && (n_negligible_ > 1 || gain == 0)) {
    ending = Ending::converged;
    n_negligible_ = 0;
  }
  return now;
}

}  // namespace lsfast
