#include "methods/parafac/core.hpp"

#include "methods/parafac/starts.hpp"
#include "methods/parafac/sweep.hpp"
#include "methods/parafac/tuning.hpp"

namespace lsfast {
namespace {

// Of the workspace, the result of a pass may take this share. The rest is for its smaller
// projections, which are held beside it.
constexpr double pass_share = 0.6;

Shape core_shape(const Problem& full, Index width) {
  return useful_ranks(full.criterion.source.shape, Shape(full.n_axes(), width));
}

}  // namespace

Index core_width(const Problem& full, Index wanted) {
  const Source& source = full.criterion.source;
  if (source.is_sparse()) return 0;
  // The factors of a matrix keep their lengths on a core, and so most of an iteration's cost.
  if (full.is_matrix() && std::ranges::min(source.shape) < tuning.matrix_compression * wanted)
    return 0;
  const auto widest = static_cast<Index>(pass_share * widest_link(source));
  const Index width = std::max(std::min(wanted, widest), full.rank);
  return tuning.least_compression * cell_count(core_shape(full, width)) < source.size() ? width : 0;
}

Model leading_component(const Problem& full) {
  Criterion plain = full.criterion;
  plain.ridge = 0;
  plain.centering = nullptr;
  const Problem single(plain, 1, Constraints(full.n_axes(), unconstrained()), full.team);
  Model model = start_from(single, ones(full.criterion.source.shape));
  // Where cells only have weights, few are filled in, and zeros will do.
  if (plain.observed_share() > 1 - 1e-9) {
    model.weights.setZero();
  } else {
    Sweeper(single, false).sweep(model);
  }
  return model;
}

TuckerModel compress_problem(const Problem& full, Index width, int n_passes, const Model* known,
                             Random& random) {
  const Factors scaled = known ? known->absorbed() : Factors();
  Cells cells = known ? full.criterion.cells_of(known->offsets) : full.criterion.cells;
  cells.single_precision = true;
  // Dividing by the observed share makes the filled array unbiased for cells missing at random.
  if (known && !cells.complete) {
    cells = cells.as(Reading::imputed, &scaled);
    cells.gain = 1 / full.criterion.observed_share();
  }
  const Shape ranks = core_shape(full, width);
  return compress(full.criterion.source, cells, ranks, width, n_passes,
                  known ? known->factors : Factors(), random, full.team);
}

Model first_start(const Problem& full, Random& random) {
  if (has_spectral_start(full)) return spectral_start(full, random);
  if (full.criterion.source.is_sparse()) return positive_start(full, random);
  constexpr int n_passes = 2;
  const TuckerModel rough = compress_problem(full, full.rank, n_passes, nullptr, random);
  return rational_start(full, rough.bases, random);
}

Core::Core(const Problem& full, TuckerModel compressed, double outside)
    : outside(outside),
      tucker_(std::move(compressed)),
      source_(tucker_.core, full.n_axes(), full.team),
      problem(criterion_for(full), full.rank, full.constraints, full.team) {}

Criterion Core::criterion_for(const Problem& full) const {
  Factors bases;
  for (int axis = 0; axis < full.n_axes(); ++axis) {
    if (full.constraints[axis]->region() == Constraint::Region::everywhere) continue;
    bases.resize(full.n_axes());
    bases[axis] = tucker_.bases[axis];
  }
  Criterion criterion =
      Criterion::of_core(source_, tucker_.core.values.squaredNorm(), std::move(bases));
  criterion.ridge = full.criterion.ridge;
  criterion.outside = outside;
  return criterion;
}

Model Core::expand(Model model) const {
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    Matrix& factor = model.factors[axis];
    if (!problem.criterion.has_basis(axis)) factor = product(tucker_.bases[axis], factor);
  }
  return model;
}

Model Core::reduce(const Model& model) const {
  Factors factors = model.balanced(problem.constraints);
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    if (!problem.criterion.has_basis(axis))
      factors[axis] = cross_product(tucker_.bases[axis], factors[axis]);
  }
  return start_from(problem, std::move(factors));
}

Factors Core::leading_directions() const {
  Factors directions = tucker_.bases;
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    const Index width = directions[axis].cols();
    if (!problem.criterion.has_basis(axis)) directions[axis].setIdentity(width, width);
  }
  return directions;
}

}  // namespace lsfast
