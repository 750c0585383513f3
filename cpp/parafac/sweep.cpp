#include "parafac/sweep.hpp"

namespace lsfast {
namespace {

// Centring leaves a lone cell of a fibre at 0, and so puts rounding errors in place of zeros into
// the factors. A row that sees a component (of unit length) only through those must leave it out:
// it would take a weight so large that the offsets cancel it and all digits of the data.
void drop_unseen_components(NormalEquations& equations, Index rank) {
  for (Index r = 0; r < rank; ++r) {
    for (Index i = 0; i < equations.right.rows(); ++i) {
      if (equations.row_grams(i, equations.entry(r, r)) > 1e-16) continue;
      equations.right(i, r) = 0;
      for (Index s = 0; s < rank; ++s) {
        if (s != r) equations.row_grams(i, equations.entry(std::max(r, s), std::min(r, s))) = 0;
      }
    }
  }
}

}  // namespace

Matrix column_pairs(const Matrix& factor) {
  const Index rank = factor.cols();
  Matrix pairs(factor.rows(), rank * (rank + 1) / 2);
  for (Index s = 0, column = 0; s < rank; ++s) {
    for (Index r = s; r < rank; ++r)
      pairs.col(column++) = factor.col(r).cwiseProduct(factor.col(s));
  }
  return pairs;
}

Sweeper::Sweeper(const Problem& problem, bool single_precision)
    : problem_(problem),
      single_precision_(single_precision),
      solves_weights_apart_(std::ranges::none_of(problem.constraints,
                                                 [](const auto& constraint) {
                                                   return dynamic_cast<const ConeConstraint*>(
                                                       constraint.get());
                                                 })),
      data_(problem.source, problem.plan, problem.team),
      mask_(problem.source, problem.mask_plan, problem.team) {}

void Sweeper::forget() {
  grams_.clear();
  data_.forget();
  mask_.forget();
}

void Sweeper::release_memory() {
  grams_ = mapped_ = pairs_ = {};
  data_.release_memory();
  mask_.release_memory();
}

void Sweeper::note_factor(const Matrix& factor, int axis) {
  if (!problem_.bases.empty()) mapped_[axis] = problem_.in_source(factor, axis);
  grams_[axis] = gram(factor);
  if (!problem_.cells.complete) pairs_[axis] = column_pairs(factor);
}

NormalEquations Sweeper::equations_for(int axis, const Cells& cells, const Model& model) {
  const Factors& factors = problem_.bases.empty() ? model.factors : mapped_;
  NormalEquations equations{data_.product(cells, factors, axis),
                            problem_.with_ridge(hadamard(grams_, axis))};
  if (problem_.has_basis(axis)) equations.right = product(problem_.bases[axis], equations.right);
  if (cells.complete) return equations;
  equations.row_grams = mask_.product(cells.as(Reading::observed), pairs_, axis);
  for (Index r = 0; r < problem_.rank && problem_.ridge > 0; ++r) {
    equations.row_grams.col(equations.entry(r, r)) +=
        problem_.ridge * problem_.counts[axis].cwiseSign();
  }
  if (problem_.centering) drop_unseen_components(equations, problem_.rank);
  if (problem_.centering && contains(problem_.centering->axes, axis)) {
    equations.absorbed = problem_.absorbed_direction(axis);
  }
  return equations;
}

Sweeper::Outcome Sweeper::sweep(Model& model) {
  if (grams_.empty()) {
    for (Factors* list : {&mapped_, &grams_, &pairs_}) list->resize(problem_.n_axes());
    for (int axis = 0; axis < problem_.n_axes(); ++axis) note_factor(model.factors[axis], axis);
  }
  Cells cells = problem_.cells_of(model.offsets);
  cells.single_precision = single_precision_;
  if (problem_.centering) data_.forget();  // The offsets have moved.

  Outcome outcome{0, 0};
  for (int axis : problem_.cycle) {
    const NormalEquations equations = equations_for(axis, cells, model);
    Matrix& factor = model.factors[axis];
    Matrix change = factor * model.weights.asDiagonal();
    problem_.constraints[axis]->update(equations, factor, model.weights);
    if (solves_weights_apart_) model.weights = best_weights(equations, factor);
    note_factor(factor, axis);

    // With B the new rows and D = old - new, the gain is tr D G D' + 2 tr D (B G - M)'.
    const Matrix rows = factor * model.weights.asDiagonal();
    add_scaled(change, -1, rows);
    outcome.gain += equations.form(change, change) +
                    2 * (equations.form(change, rows) - inner(change, equations.right));
    if (axis != problem_.cycle.back()) continue;
    const double fitted = 2 * inner(rows, equations.right) - equations.form(rows, rows);
    outcome.criterion = std::max(problem_.total - fitted, 0.0);
  }
  return outcome;
}

Sweeper::Measure Sweeper::measure(Model& model, double expanded) const {
  const double squared_weights = model.weights.squaredNorm();
  if (!problem_.needs_residuals(expanded, squared_weights)) {
    return {expanded, problem_.expansion_error(squared_weights)};
  }
  const double criterion =
      problem_.residual_ss(model.absorbed(), model.offsets) + problem_.ridge * squared_weights;
  return {criterion, problem_.residual_error(criterion, squared_weights)};
}

}  // namespace lsfast
