#include "methods/parafac/starts.hpp"

#include <numeric>

namespace lsfast {
namespace {

Matrix random_columns(const Problem& problem, int axis, Index count, Random& random) {
  Matrix columns = random.centred(problem.length(axis), count);
  if (!problem.constraints[axis]->frees_signs()) columns = columns.cwiseAbs();
  problem.criterion.clear_empty_rows(columns, axis);
  return columns;
}

// Weights at which the components together are about as large as the data.
Model sized_start(const Problem& problem, Factors factors) {
  Model model = start_from(problem, std::move(factors));
  const double overlap = hadamard(grams_of(model.factors)).cwiseAbs().sum();
  model.weights.setConstant(std::sqrt(problem.criterion.total / overlap));
  return model;
}

void redraw(const Problem& problem, Model& model, Index component, Random& random) {
  model.weights(component) = 0;
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    if (problem.constraints[axis]->fixed_factor()) continue;
    model.factors[axis].col(component) = random_columns(problem, axis, 1, random).normalized();
  }
}

}  // namespace

Model start_from(const Problem& problem, Factors factors) {
  Model model{.factors = ones(problem.criterion.source.shape), .weights = {}};
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    const Index length = problem.length(axis);
    model.factors[axis].setConstant(length, problem.rank, 1 / std::sqrt(length));
    if (const Matrix* given = problem.constraints[axis]->fixed_factor()) {
      const Vector lengths = factors[axis].colwise().norm();
      factors[axis] = *given * lengths.asDiagonal();
      model.factors[axis] = *given;
    } else {
      problem.criterion.clear_empty_rows(factors[axis], axis);
    }
  }
  model.assign(factors);
  // A column on the wrong side of its constraint would leave the other axes nothing to fit.
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    const Constraint& constraint = *problem.constraints[axis];
    if (constraint.frees_signs() || constraint.fixed_factor()) continue;
    for (auto column : model.factors[axis].colwise()) {
      if (column.dot(column.cwiseAbs()) < 0) column *= -1;
    }
  }
  return model;
}

Model random_start(const Problem& problem, Random& random) {
  Factors factors;
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    factors.push_back(random_columns(problem, axis, problem.rank, random));
  }
  return sized_start(problem, std::move(factors));
}

Model positive_start(const Problem& problem, Random& random) {
  Model model = random_start(problem, random);
  for (Matrix& factor : model.factors) factor = factor.cwiseAbs();
  return sized_start(problem, std::move(model.factors));
}

Model rational_start(const Problem& problem, const Factors& bases, Random& random) {
  Factors factors;
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    factors.push_back(random_columns(problem, axis, problem.rank, random));
    const Index n_known = std::min(bases[axis].cols(), problem.rank);
    factors[axis].leftCols(n_known) = bases[axis].leftCols(n_known);
    if (!problem.constraints[axis]->frees_signs()) factors[axis] = factors[axis].cwiseAbs();
  }
  return sized_start(problem, std::move(factors));
}

Model shaken_start(const Problem& problem, Model model, Random& random) {
  const Vector contributions = unique_contributions(model);
  std::vector<Index> order(problem.rank);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](Index r) { return contributions(r); });
  for (Index left = std::min(1 + random.below(4), problem.rank); left > 0; --left) {
    const auto chosen =
        order.begin() + static_cast<Index>(std::pow(random.uniform(), 4) * order.size());
    redraw(problem, model, *chosen, random);
    order.erase(chosen);
  }
  model.offsets.clear();
  return model;
}

bool revive(const Problem& problem, Model& model, Random& random) {
  bool any = false;
  for (Index r = 0; r < problem.rank; ++r) {
    if (model.weights(r) != 0) continue;
    redraw(problem, model, r, random);
    any = true;
  }
  return any;
}

}  // namespace lsfast
