#include "parafac/normal_matrix.hpp"

#include "dense/decompositions.hpp"

namespace lsfast {
namespace {

// One axis's part of the system and of the iteration's vectors.
//
// Axes are coupled only through d'A, so the part of d outside the span of A solves on its own.
// A long axis therefore iterates in an orthonormal basis A W of that span, at a cost that does
// not depend on its length.
struct Part {
  int axis;
  const Matrix* mask = nullptr;
  Matrix block, inverse, root, factor, reduced_right;
  Matrix solution, residual, preconditioned, direction, image, overlap;

  void precondition() {
    multiply(residual, inverse, preconditioned);
    if (mask) preconditioned.array() *= mask->array();
  }
};

}  // namespace

Factors solve_normal_matrix(const Problem& problem, const Factors& factors, const Factors& grams,
                            const std::vector<Freedom>& freedom, const std::vector<Vector>& damping,
                            const Factors& right, double accuracy, int max_steps) {
  const Index rank = problem.rank;
  std::vector<Part> parts;
  parts.reserve(factors.size());
  double fit = 0;
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    if (!freedom[axis].moves) continue;
    Part& part = parts.emplace_back();
    part.axis = axis;
    if (freedom[axis].mask.size() > 0) part.mask = &freedom[axis].mask;
    part.block = problem.with_ridge(hadamard(grams, axis));
    part.block.diagonal() += damping[axis];
    part.inverse = gramian_inverse(part.block);
    if (!part.mask && factors[axis].rows() > 2 * rank + 8) {
      part.root = inverse_root(grams[axis]);
      part.factor = cross_product(part.root, grams[axis]);
      part.residual = part.reduced_right =
          cross_product(part.root, cross_product(factors[axis], right[axis]));
    } else {
      part.factor = factors[axis];
      part.residual = right[axis];
      if (part.mask) part.residual.array() *= part.mask->array();
    }
    part.solution = part.preconditioned = part.image = Matrix::Zero(part.factor.rows(), rank);
    part.overlap.resize(rank, rank);
    part.precondition();
    part.direction = part.preconditioned;
    fit += inner(part.residual, part.preconditioned);
  }
  const std::size_t n = parts.size();
  Factors couplings(n * n);
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      couplings[i * n + j] = problem.with_ridge(hadamard(grams, parts[i].axis, parts[j].axis));
    }
  }

  Matrix coupled(rank, rank);
  const double enough = accuracy * accuracy * fit;
  for (int step = 0; step < max_steps && fit > enough; ++step) {
    if (rank > 30) problem.team.check_cancelled();
    for (Part& part : parts) cross_multiply(part.direction, part.factor, part.overlap);
    double curvature = 0;
    for (std::size_t i = 0; i < n; ++i) {
      Part& part = parts[i];
      coupled.setZero();
      for (std::size_t j = 0; j < n; ++j) {
        if (j == i) continue;
        coupled.array() +=
            couplings[std::max(i, j) * n + std::min(i, j)].array() * parts[j].overlap.array();
      }
      multiply(part.direction, part.block, part.image);
      multiply(part.factor, coupled, part.image, true);
      if (part.mask) part.image.array() *= part.mask->array();
      curvature += inner(part.direction, part.image);
    }
    if (!(curvature > 0)) break;
    const double length = fit / curvature, previous = std::exchange(fit, 0);
    for (Part& part : parts) {
      add_scaled(part.solution, length, part.direction);
      add_scaled(part.residual, -length, part.image);
      part.precondition();
      fit += inner(part.residual, part.preconditioned);
    }
    for (Part& part : parts) {
      add_scaled(part.preconditioned, fit / previous, part.direction);
      part.direction.swap(part.preconditioned);
    }
  }

  Factors solution(factors.size());
  for (Part& part : parts) {
    Matrix& full = solution[part.axis];
    if (part.root.size() == 0) {
      full = std::move(part.solution);
      continue;
    }
    full = product(right[part.axis], part.inverse);
    part.solution -= product(part.reduced_right, part.inverse);
    multiply(factors[part.axis], product(part.root, part.solution), full, true);
  }
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    if (!freedom[axis].moves) solution[axis].setZero(factors[axis].rows(), rank);
  }
  return solution;
}

}  // namespace lsfast
