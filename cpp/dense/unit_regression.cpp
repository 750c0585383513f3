#include "dense/unit_regression.hpp"

#include <cmath>

namespace lsfast {

// The minimum is x_i = c_i / (gap_i + mu), with gaps measured from the smallest eigenvalue and
// mu >= 0 such that |x| = 1. Since 1 / |x(mu)| is concave and increasing, Newton's method rises
// to that root from any lower bound, and finds even a tiny mu to relative precision.
Vector diagonal_unit_regression(const Vector& eigenvalues, const Vector& cross) {
  Index smallest;
  Vector gaps = eigenvalues.array() - eigenvalues.minCoeff(&smallest), c = cross;
  if (const double size = std::max(gaps.maxCoeff(), c.cwiseAbs().maxCoeff()); size > 0) {
    gaps /= size;
    c /= size;
  }
  Vector x = Vector::Zero(c.size());
  // Entries this small cannot change the loss, and their quotients could overflow.
  for (double& entry : c) entry = std::abs(entry) < 1e-200 ? 0 : entry;
  for (double mu = std::max((c.cwiseAbs() - gaps).maxCoeff(), 0.0);;) {
    double slope = 0;
    for (Index i = 0; i < c.size(); ++i) {
      if (c(i) == 0) continue;
      x(i) = c(i) / (gaps(i) + mu);
      slope += x(i) * x(i) / (gaps(i) + mu);
    }
    const double squares = x.squaredNorm(), length = std::sqrt(squares);
    if (mu == 0 && squares <= 1) {
      // The hard case: no mu reaches length 1, and the flattest direction supplies the rest.
      x(smallest) = (cross(smallest) < 0 ? -1 : 1) * std::sqrt(1 - squares);
      return x;
    }
    const double step = (length - 1) * squares / slope;
    if (!(length > 1 + epsilon && step > epsilon * mu)) return x / length;
    mu += step;
  }
}

}  // namespace lsfast
