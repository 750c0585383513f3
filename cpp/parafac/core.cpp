#include "parafac/core.hpp"

#include "parafac/starts.hpp"
#include "parafac/sweep.hpp"

namespace lsfast {

Shape core_shape(const Problem& full, Index width) {
  return useful_ranks(full.source.shape, Shape(full.n_axes(), width));
}

Model leading_component(const Problem& full) {
  const Problem single(full.source, full.cells, full.total, 1,
                       Constraints(full.n_axes(), unconstrained()), 0, full.team, full.counts);
  Model model = start_from(single, ones(full.source.shape));
  Sweeper(single, false).sweep(model);
  return model;
}

TuckerModel compress_problem(const Problem& full, Index width, int n_passes, const Model* known,
                             Random& random) {
  const Factors scaled = known ? known->absorbed() : Factors();
  Cells cells = known ? full.cells_of(known->offsets) : full.cells;
  cells.single_precision = true;
  // Dividing by the observed share makes the filled array unbiased for cells missing at random.
  if (known && !cells.complete) {
    cells = cells.as(Reading::imputed, &scaled);
    cells.gain = 1 / full.observed_share;
  }
  const Shape ranks = core_shape(full, width);
  return compress(full.source, cells, ranks, width, n_passes, known ? known->factors : Factors(),
                  random, full.team);
}

Core::Core(const Problem& full, TuckerModel compressed, double outside_filled)
    : tucker_(std::move(compressed)),
      source_(tucker_.core, full.n_axes(), full.team),
      problem(source_, {.complete = true},
              std::max(full.cells.complete ? full.total : 0, tucker_.core.values.squaredNorm()) +
                  outside_filled,
              full.rank, full.constraints, full.ridge / full.observed_share, full.team) {
  problem.is_core = true;
  for (int axis = 0; axis < full.n_axes(); ++axis) {
    if (full.constraints[axis]->region() == Constraint::Region::everywhere) continue;
    problem.bases.resize(full.n_axes());
    problem.bases[axis] = tucker_.bases[axis];
  }
}

Model Core::expand(Model model) const {
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    Matrix& factor = model.factors[axis];
    if (!problem.has_basis(axis)) factor = product(tucker_.bases[axis], factor);
  }
  return model;
}

Model Core::reduce(const Model& model) const {
  Factors factors = model.balanced(problem.constraints);
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    if (!problem.has_basis(axis)) factors[axis] = cross_product(tucker_.bases[axis], factors[axis]);
  }
  return start_from(problem, std::move(factors));
}

Factors Core::leading_directions() const {
  Factors directions = tucker_.bases;
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    const Index width = directions[axis].cols();
    if (!problem.has_basis(axis)) directions[axis].setIdentity(width, width);
  }
  return directions;
}

}  // namespace lsfast
