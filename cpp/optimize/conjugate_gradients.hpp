// Preconditioned conjugate gradients, for the x that minimises x'H x / 2 - b'x. A Point is a Matrix
// or a list of them.
#pragma once

#include <algorithm>
#include <cmath>

#include "dense/matrix.hpp"

namespace lsfast {

struct ConjugateLimits {
  Index max_steps;
  // The iteration ends once the residual, measured by the preconditioner, has shrunk by `accuracy`
  // or its square is at most `floor`.
  double accuracy;
  double floor = 0;
  // It also ends at a direction whose curvature is at most this times that square.
  double flat = 0;
  // If positive, |x| stays within this, and a flat direction is followed to the edge (Steihaug).
  double radius = 0;
};

template <class Point>
struct ConjugateStep {
  Point x;
  double gain = 0;  // b'x - x'H x / 2
  bool at_edge = false;
};

// The t >= 0 for which |x + t direction| = radius.
template <class Point>
double length_to_edge(const Point& x, const Point& direction, double radius) {
  const double overlap = inner(x, direction);
  const double squares = inner(direction, direction);
  const double room = std::max(radius * radius - inner(x, x), 0.0);
  return (std::sqrt(overlap * overlap + squares * room) - overlap) / squares;
}

// `residual` starts as b. times(v, out) sets out = H v, and precondition(v, out) applies an
// approximate inverse of H. `out` comes with the shape of b, so that a step need not allocate.
template <class Point, class Times, class Precondition>
ConjugateStep<Point> conjugate_gradients(Point residual, const Times& times,
                                         const Precondition& precondition,
                                         const ConjugateLimits& limits) {
  ConjugateStep<Point> step{.x = zeros_like(residual)};
  Point direction = step.x;
  Point image = step.x;
  precondition(residual, direction);
  double squares = inner(residual, direction);
  const double enough = std::max(limits.accuracy * limits.accuracy * squares, limits.floor);
  for (Index i = 0; i < limits.max_steps && squares > enough; ++i) {
    times(direction, image);
    const double curvature = inner(direction, image);
    double length = squares / curvature;
    if (limits.radius > 0) {
      const double to_edge = length_to_edge(step.x, direction, limits.radius);
      step.at_edge = !(squares < to_edge * curvature);
      if (step.at_edge) length = to_edge;
    } else if (!(curvature > limits.flat * squares)) {
      break;
    }
    step.gain += length * (squares - length * curvature / 2);
    add_scaled(step.x, length, direction);
    if (step.at_edge) break;
    add_scaled(residual, -length, image);
    // The next direction is built in the memory of the image.
    precondition(residual, image);
    const double before = std::exchange(squares, inner(residual, image));
    add_scaled(image, squares / before, direction);
    direction.swap(image);
  }
  return step;
}

}  // namespace lsfast
