#include "parafac/parafac.hpp"

#include <stdexcept>

#include "parafac/redundancy.hpp"
#include "parafac/starts.hpp"

namespace lsfast {
namespace {

// A constant along a centred axis can sit in the offsets or in the factor: put it in the offsets.
void settle_offsets(const Problem& problem, Model& model) {
  for (int axis : problem.centering->axes) {
    if (problem.constraints[axis]->region() != Constraint::Region::everywhere) continue;
    const Vector absorbed = problem.absorbed_direction(axis);
    Matrix rows = model.factors[axis] * model.weights.asDiagonal();
    rows -= product(absorbed, cross_product(absorbed, rows));
    split_weights(std::move(rows), model.factors[axis], model.weights);
  }
  problem.refit_offsets(model.absorbed(), model.offsets, until_settled);
}

// The loss of the winner, from the residuals unless its criterion already has the digits. Those
// of the textbook iteration are carried forward, and may lack them.
double final_loss(const Problem& problem, Fit& winner, bool textbook) {
  Model& model = winner.model;
  if (problem.centering) settle_offsets(problem, model);
  const double squared_weights = model.weights.squaredNorm();
  const double penalty = problem.ridge * squared_weights;
  const double known = winner.loss() - penalty;
  const bool drifted =
      problem.source.rounding() > epsilon || problem.needs_residuals(known, squared_weights);
  if (!problem.centering && !(textbook && drifted) && known > 1e-3 * penalty) return known;
  const double loss = problem.residual_ss(model.absorbed(), model.offsets);
  winner.correct_loss(loss + penalty);
  return loss;
}

// Rows without data will be NaN, so they must not count in a column's length.
void drop_empty_rows(const Problem& problem, Model& model) {
  for (std::size_t axis = 0; axis < problem.counts.size(); ++axis) {
    const Vector live = problem.counts[axis].cwiseSign();
    if (live.all() || problem.constraints[axis]->fixed_factor()) continue;
    Matrix factor = live.normalized().replicate(1, problem.rank);
    Vector lengths;
    split_weights(live.asDiagonal() * model.factors[axis], factor, lengths);
    model.factors[axis] = std::move(factor);
    model.weights.array() *= lengths.array();
  }
}

// For data that are all zero: any feasible directions, and no weight.
Model zero_model(const Problem& problem) {
  Random random(0);
  Model model = random_start(problem, random);
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    Matrix& factor = model.factors[axis];
    factor.setConstant(1 / std::sqrt(factor.rows()));
    NormalEquations none{0 * factor, Matrix::Identity(problem.rank, problem.rank)};
    if (!problem.cells.complete) {
      // Rows without data will be dropped, so the others must meet the constraint alone.
      none.row_grams.setZero(factor.rows(), problem.rank * (problem.rank + 1) / 2);
      for (Index r = 0; r < problem.rank; ++r) {
        none.row_grams.col(none.entry(r, r)) = problem.counts[axis].cwiseSign();
      }
    }
    problem.constraints[axis]->update(none, factor, model.weights);
  }
  model.weights.setZero();
  return model;
}

void restore_units(ParafacFit& fit, double unit, const Axes& scaled) {
  for (Offsets* offsets : {&fit.offsets, &fit.scale_origin}) {
    for (Stack& offset : *offsets) offset.values /= unit;
  }
  for (Vector& scales : fit.scales) scales = scales.cwiseInverse();
  (scaled.empty() ? fit.model.weights : fit.scales[scaled[0]]) /= unit;
  fit.unit = unit;
}

}  // namespace

ParafacFit fit_parafac(const Source& source, ParafacOptions options, Race& race) {
  const Survey data = survey(source, "X");
  if (data.n_missing == source.size()) throw std::invalid_argument("X has no observed cell");
  ParafacFit fit{};
  Cells cells = data.cells;
  if (!options.center.empty()) {
    Centering(source, cells, options.center).fit(cells, fit.offsets, until_settled);
    cells.offsets = &fit.offsets;
  }
  if (!options.scale.empty()) {
    fit.scales = unit_scales(source, cells, options.scale, race.team);
    cells.scales = &fit.scales;
  }
  // Scaled data have no unit.
  race.unit = cells.scales ? 1 : cells.unit;
  for (Matrix& start : options.search.init) start *= std::pow(race.unit, 1.0 / source.n_axes());
  const double total =
      cells.offsets || cells.scales ? source.scan(cells).sum_squares : data.sum_squares;

  Problem problem(source, cells, total, options.rank, options.constraints, options.ridge,
                  race.team);
  if (cells.offsets && !cells.complete) problem.centering.emplace(source, cells, options.center);
  if (total == 0) {
    fit.model = zero_model(problem);
    fit.report = {0, 1, Ending::converged, {0.0}, {0.0}};
  } else {
    auto [winner, start_losses] = search(problem, options.search, race);
    const double before = winner->loss();
    const double loss = final_loss(problem, *winner, options.search.textbook);
    for (double& start : start_losses) start = std::max(start - before, 0.0) + winner->loss();
    fit.model = std::move(winner->model);
    fit.report = race.report(*winner, loss, total, std::move(start_losses));
    fit.redundant = winner->ending == Ending::converged && is_redundant(problem, fit.model, loss);
  }
  drop_empty_rows(problem, fit.model);
  canonicalize(fit.model, options.constraints);
  fit.opposed = most_opposed(fit.model);

  if (problem.centering) {
    if (contains(options.scale, 0)) {
      fit.scale_origin = fit.offsets;
      problem.centering->mark_unknown(fit.scale_origin);
    }
    if (total > 0) fit.offsets = std::move(fit.model.offsets);
    problem.centering->mark_unknown(fit.offsets);
  }
  fit.empty_slices.resize(source.n_axes());
  for (std::size_t axis = 0; axis < problem.counts.size(); ++axis) {
    for (Index i = 0; i < source.shape[axis]; ++i) {
      if (problem.counts[axis](i) == 0) fit.empty_slices[axis].push_back(i);
    }
  }
  restore_units(fit, cells.unit, options.scale);
  fit.all_zero = total == 0;
  fit.n_missing = data.n_missing;
  return fit;
}

}  // namespace lsfast
