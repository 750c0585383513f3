#include "parafac/problem.hpp"

#include "parafac/dimension_tree.hpp"
#include "runtime/descent.hpp"

namespace lsfast {

Problem::Problem(const Source& source, const Cells& cells, double total, Index rank,
                 Constraints axis_constraints, double ridge, Team& team, Factors known_counts)
    : source(source),
      cells(cells),
      total(total),
      rank(rank),
      constraints(std::move(axis_constraints)),
      ridge(ridge),
      team(team) {
  for (int axis = 0; axis < n_axes(); ++axis) {
    if (!constraints[axis]->fixed_factor()) cycle.push_back(axis);
  }
  if (cycle.empty()) cycle = {0};  // for the weights
  plan = plan_passes(source, cycle, rank);
  if (cells.complete) return;
  mask_plan = plan_passes(source, cycle, rank * (rank + 1) / 2);
  counts = known_counts.empty() ? count_observed(source, cells) : std::move(known_counts);
  observed_share = counts[0].sum() / source.size();
}

Index Problem::n_parameters() const {
  Index count = 0;
  for (int axis = 0; axis < n_axes(); ++axis) count += length(axis) * rank;
  return count;
}

double Problem::iteration_work() const {
  const double pass = (cells.complete ? 2.0 : 4.0) * (rank + 4) * source.size();
  return 3e5 + pass + 10.0 * rank * n_parameters() + 200.0 * n_axes() * rank * rank * rank;
}

double Problem::start_work() const {
  // A large array is better shared within a pass: one workspace then serves all starts.
  return source.in_memory() && source.size() <= 2'000'000 ? iteration_work() : 0;
}

Cells Problem::cells_of(const Offsets& offsets) const {
  Cells own = cells;
  if (!offsets.empty()) own.offsets = &offsets;
  return own;
}

Matrix Problem::in_source(const Matrix& factor, int axis) const {
  return has_basis(axis) ? cross_product(bases[axis], factor) : factor;
}

Matrix Problem::with_ridge(Matrix gram) const {
  gram.diagonal() *= 1 + ridge;
  return gram;
}

double Problem::expansion_error(double squared_weights) const {
  return 8 * epsilon * (total + squared_weights);
}

double Problem::residual_error(double criterion, double squared_weights) const {
  // Wild weights must not excuse any loss as rounding.
  return residual_rounding(criterion, total + std::min(squared_weights, 1e10 * total),
                           source.size());
}

bool Problem::needs_residuals(double criterion, double squared_weights) const {
  return !cells.complete || (!is_core && expansion_error(squared_weights) > 3e-11 * criterion);
}

Vector Problem::absorbed_direction(int axis) const {
  return centering->profile(axis).cwiseProduct(counts[axis].cwiseSign()).normalized();
}

void Problem::refit_offsets(const Factors& scaled, Offsets& offsets, int max_rounds) const {
  if (!centering) return;
  if (offsets.empty()) offsets = *cells.offsets;
  centering->fit(cells.as(Reading::residuals, &scaled), offsets, max_rounds);
}

double Problem::residual_ss(const Factors& scaled, Offsets& offsets) const {
  refit_offsets(scaled, offsets);
  return source.scan(cells_of(offsets).as(Reading::residuals, &scaled)).sum_squares;
}

Evaluation Problem::evaluate(const Factors& scaled, Offsets& offsets, double expected) const {
  Evaluation at{0, 0, {}, grams_of(scaled)};
  const Matrix overlaps = hadamard(at.grams);
  const double squared_weights = overlaps.trace();

  if (needs_residuals(expected, squared_weights)) {
    refit_offsets(scaled, offsets);
    AxisProducts pass =
        source.axis_products(cells_of(offsets).as(Reading::residuals, &scaled), scaled);
    at.criterion = pass.sum_squares + ridge * squared_weights;
    at.resolution = residual_error(at.criterion, squared_weights);
    at.gradient = std::move(pass.products);
    for (int axis = 0; axis < n_axes(); ++axis) {
      at.gradient[axis] *= -1;
      if (ridge == 0) continue;
      at.gradient[axis] +=
          scaled[axis] * (ridge * hadamard(at.grams, axis).diagonal()).asDiagonal();
    }
    return at;
  }

  Factors mapped;
  for (int axis = 0; axis < n_axes() && !bases.empty(); ++axis) {
    mapped.push_back(in_source(scaled[axis], axis));
  }
  const Factors& factors = bases.empty() ? scaled : mapped;
  at.gradient = source.axis_products(cells, factors).products;
  at.criterion = std::max(
      total - 2 * inner(at.gradient[0], factors[0]) + overlaps.sum() + ridge * squared_weights,
      0.0);
  at.resolution = expansion_error(squared_weights);
  if (needs_residuals(30 * at.criterion, squared_weights)) return evaluate(scaled, offsets, 0);
  for (int axis = 0; axis < n_axes(); ++axis) {
    Matrix& gradient = at.gradient[axis];
    if (has_basis(axis)) gradient = product(bases[axis], gradient);
    gradient *= -1;
    multiply(scaled[axis], with_ridge(hadamard(at.grams, axis)), gradient, true);
  }
  return at;
}

}  // namespace lsfast
