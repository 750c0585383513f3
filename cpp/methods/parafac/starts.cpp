#include "methods/parafac/starts.hpp"

#include <numeric>

#include "dense/decompositions.hpp"
#include "dense/orthonormal.hpp"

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
    problem.constraints[axis]->impose(model.factors[axis]);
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
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    problem.constraints[axis]->impose(model.factors[axis]);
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

bool has_spectral_start(const Problem& problem) {
  const Source& source = problem.criterion.source;
  return source.contents.unlisted == Unlisted::missing && source.in_memory();
}

Model spectral_start(const Problem& problem, Random& random) {
  constexpr int n_steps = 4;
  constexpr Index margin = 4;
  const Criterion& criterion = problem.criterion;
  Factors bases(problem.n_axes());
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    const Index length = problem.length(axis);
    // The first sweep replaces the first factor unseen.
    bases[axis].resize(length, 0);
    if (axis == problem.cycle[0] || !contains(problem.cycle, axis)) continue;
    Matrix basis = random.centred(length, std::min(problem.rank + margin, length)), image;
    for (int step = 0; step < n_steps; ++step) {
      if (step > 0) basis = image;
      orthonormalize(basis, problem.team);
      image = criterion.source.hollow_gram_times(criterion.cells, basis, axis);
    }
    bases[axis] = product(basis, symmetric_eigen(cross_product(basis, image)).vectors);
  }
  return rational_start(problem, bases, random);
}

Model grown_start(const Problem& problem, const Model& model, Random& random) {
  constexpr double small = 1e-2;
  Model grown = random_start(problem, random);
  grown.weights.setConstant(small * model.weights.cwiseAbs().mean());
  grown.weights.head(model.rank()) = model.weights;
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    Matrix& factor = grown.factors[axis];
    // Every second one is positive, as components of counts are.
    for (Index r = model.rank(); r < problem.rank; r += 2) factor.col(r) = factor.col(r).cwiseAbs();
    factor.leftCols(model.rank()) = model.factors[axis];
  }
  return grown;
}

Model pruned(Model model, Index rank, Vector favour) {
  while (model.rank() > rank) {
    Index weakest;
    unique_contributions(model).cwiseProduct(favour.head(model.rank())).minCoeff(&weakest);
    const Index last = model.rank() - 1;
    favour(weakest) = favour(last);
    model.weights(weakest) = model.weights(last);
    model.weights.conservativeResize(last);
    for (Matrix& factor : model.factors) {
      factor.col(weakest) = factor.col(last);
      factor.conservativeResize(Eigen::NoChange, last);
    }
  }
  return model;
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
