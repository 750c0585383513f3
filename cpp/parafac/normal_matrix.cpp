#include "parafac/normal_matrix.hpp"

#include "dense/decompositions.hpp"

namespace lsfast {

NormalMatrix::NormalMatrix(const Problem& problem, const Factors& factors, const Factors& grams,
                           const std::vector<Freedom>& freedom, const std::vector<Vector>& damping)
    : problem_(problem), factors_(factors), grams_(grams), coupled_(problem.rank, problem.rank) {
  parts_.reserve(factors.size());
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    if (!freedom[axis].moves) continue;
    for (const Part& earlier : parts_) {
      couplings_.push_back(problem.with_ridge(hadamard(grams, axis, earlier.axis)));
    }
    Part& part = parts_.emplace_back();
    part.axis = axis;
    if (freedom[axis].mask.size() > 0) part.mask = &freedom[axis].mask;
    part.block = problem.with_ridge(hadamard(grams, axis));
    part.block.diagonal() += damping[axis];
    part.inverse = gramian_inverse(part.block);
    if (!part.mask && factors[axis].rows() > problem.rank + 16)
      part.root = inverse_root(grams[axis]);
    part.factor = part.root.size() > 0 ? cross_product(part.root, grams[axis]) : factors[axis];
    part.overlap.resize(problem.rank, problem.rank);
  }
}

double NormalMatrix::Part::precondition() {
  multiply(residual, inverse, preconditioned);
  if (mask) preconditioned.array() *= mask->array();
  return inner(residual, preconditioned);
}

double NormalMatrix::apply() {
  for (Part& part : parts_) cross_multiply(part.direction, part.factor, part.overlap);
  double curvature = 0;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    Part& part = parts_[i];
    coupled_.setZero();
    for (std::size_t j = 0; j < parts_.size(); ++j) {
      if (j == i) continue;
      const auto [low, high] = std::minmax(i, j);
      coupled_.array() +=
          couplings_[high * (high - 1) / 2 + low].array() * parts_[j].overlap.array();
    }
    multiply(part.direction, part.block, part.image);
    multiply(part.factor, coupled_, part.image, true);
    if (part.mask) part.image.array() *= part.mask->array();
    curvature += inner(part.direction, part.image);
  }
  return curvature;
}

Factors NormalMatrix::solve(Factors right, double accuracy, int max_steps) {
  double fit = 0;
  for (Part& part : parts_) {
    if (part.root.size() > 0) {
      part.right = cross_product(part.root, cross_product(factors_[part.axis], right[part.axis]));
    }
    part.residual = part.root.size() > 0 ? part.right : right[part.axis];
    if (part.mask) part.residual.array() *= part.mask->array();
    part.solution.setZero(part.factor.rows(), problem_.rank);
    part.preconditioned.resizeLike(part.solution);
    part.image.resizeLike(part.solution);
    fit += part.precondition();
    part.direction = part.preconditioned;
  }
  const double enough = accuracy * accuracy * fit;
  for (int step = 0; step < max_steps && fit > enough; ++step) {
    if (problem_.rank > 30) problem_.team.check_cancelled();
    const double curvature = apply();
    if (!(curvature > 0)) break;
    const double previous = std::exchange(fit, 0), length = previous / curvature;
    for (Part& part : parts_) {
      add_scaled(part.solution, length, part.direction);
      add_scaled(part.residual, -length, part.image);
      fit += part.precondition();
    }
    for (Part& part : parts_) {
      add_scaled(part.preconditioned, fit / previous, part.direction);
      part.direction.swap(part.preconditioned);
    }
  }

  Factors solution(factors_.size());
  for (Part& part : parts_) {
    Matrix& whole = solution[part.axis];
    if (part.root.size() == 0) {
      whole = part.solution;
      continue;
    }
    whole = product_in_place(std::move(right[part.axis]), part.inverse);
    part.solution -= product(part.right, part.inverse);
    multiply(factors_[part.axis], product(part.root, part.solution), whole, true);
  }
  for (std::size_t axis = 0; axis < solution.size(); ++axis) {
    if (solution[axis].size() == 0) solution[axis].setZero(factors_[axis].rows(), problem_.rank);
  }
  return solution;
}

Factors NormalMatrix::without_trades(Factors vector) const {
  const Index n = std::ssize(parts_);
  Matrix shares(problem_.rank, n);
  for (Index i = 0; i < n; ++i)
    shares.col(i) = column_dots(factors_[parts_[i].axis], vector[parts_[i].axis]);
  shares = (-shares).colwise() + shares.rowwise().mean().eval();
  for (Index i = 0; i < n; ++i) {
    const Matrix& factor = factors_[parts_[i].axis];
    const auto squares = grams_[parts_[i].axis].diagonal().array();
    shares.col(i) = (squares > 0).select(shares.col(i).array() / squares, 0.0);
    kernels->f64.scale_columns(factor.rows(), factor.cols(), factor.data(), factor.rows(),
                               &shares(0, i), vector[parts_[i].axis].data(), factor.rows(), true);
  }
  return vector;
}

// J_n' model(A + d) = (A_n + d_n) times the elementwise product over m != n of (A_m + d_m)'A_m,
// whose terms are collected by their order in d.
Factors NormalMatrix::bend(const Factors& step) const {
  Factors overlaps, result;
  for (std::size_t axis = 0; axis < step.size(); ++axis) {
    overlaps.push_back(cross_product(step[axis], factors_[axis]));
  }
  Eigen::ArrayXXd constant, linear, higher;
  for (std::size_t axis = 0; axis < step.size(); ++axis) {
    constant.setOnes(problem_.rank, problem_.rank);
    linear = higher = 0 * constant;
    for (std::size_t other = 0; other < step.size(); ++other) {
      if (other == axis) continue;
      const auto gram = grams_[other].array();
      const auto overlap = overlaps[other].array();
      higher = higher * (gram + overlap) + linear * overlap;
      linear = linear * gram + constant * overlap;
      constant *= gram;
    }
    result.push_back(product(factors_[axis], -higher.matrix()));
    multiply(step[axis], -(linear + higher).matrix(), result.back(), true);
  }
  return result;
}

}  // namespace lsfast
