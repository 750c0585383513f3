// What L-BFGS remembers of its steps, and the direction that follows from it.
#pragma once

#include <vector>

#include "dense/matrix.hpp"

namespace lsfast {

template <class Point>
struct Secant {
  Point step, turn;  // the changes in the point and in the gradient
  double curvature;  // their inner product
};

// The inverse Hessian of L-BFGS times `vector`, by the two-loop recursion (Nocedal, 1980).
// `secants` run from the oldest on, and initial(v) applies the initial inverse Hessian.
template <class Secants, class Point, class Initial>
Point two_loops(const Secants& secants, Point vector, const Initial& initial) {
  std::vector<double> shares(secants.size());
  for (Index i = std::ssize(secants) - 1; i >= 0; --i) {
    shares[i] = inner(secants[i].step, vector) / secants[i].curvature;
    add_scaled(vector, -shares[i], secants[i].turn);
  }
  vector = initial(std::move(vector));
  for (Index i = 0; i < std::ssize(secants); ++i) {
    const double back = inner(secants[i].turn, vector) / secants[i].curvature;
    add_scaled(vector, shares[i] - back, secants[i].step);
  }
  return vector;
}

}  // namespace lsfast
