// The criterion that PARAFAC minimises,
//
//   sum over observed cells of (z - model)^2  +  ridge * sum of squared weights,
//
// on the data or on a core that stands in for them.
#pragma once

#include <optional>

#include "parafac/model.hpp"
#include "parafac/preprocessing.hpp"

namespace lsfast {

struct Evaluation {
  double criterion;
  // Gains below this are lost in the rounding of `criterion`.
  double resolution;
  Factors gradient;  // half of it
  Factors grams;
};

struct Problem {
  // `total` is the sum of squares of the data, also where `source` is their core.
  Problem(const Source& source, const Cells& cells, double total, Index rank,
          Constraints constraints, double ridge, Team& team, Factors known_counts = {});

  int n_axes() const { return source.n_axes(); }
  bool has_basis(int axis) const { return !bases.empty() && bases[axis].size() > 0; }
  Index length(int axis) const { return has_basis(axis) ? bases[axis].rows() : source.shape[axis]; }
  Index n_parameters() const;
  // About the multiply-adds in one iteration.
  double iteration_work() const;
  // The same if starts should run on different threads, else 0.
  double start_work() const;

  // The cells with a model's own offsets, if it has any.
  Cells cells_of(const Offsets& offsets) const;
  // A factor in the coordinates of the source.
  Matrix in_source(const Matrix& factor, int axis) const;
  // Multiplies the diagonal by 1 + ridge, which is all that the penalty does to a Gram matrix.
  Matrix with_ridge(Matrix gram) const;

  // The unit vector along a centred axis whose multiples the offsets absorb.
  Vector absorbed_direction(int axis) const;
  // Brings offsets that are fitted with the model up to date.
  void refit_offsets(const Factors& scaled, Offsets& offsets, int max_rounds = 3) const;

  // These two take factors that include the weights, and first refit the offsets.
  Evaluation evaluate(const Factors& scaled, Offsets& offsets, double expected) const;
  double residual_ss(const Factors& scaled, Offsets& offsets) const;

  // The rounding error of a criterion found as total - 2 <data, model> + <model, model>, and of
  // one summed from the residuals.
  double expansion_error(double squared_weights) const;
  double residual_error(double criterion, double squared_weights) const;
  // Whether the residuals are worth a pass, because the expansion would keep too few digits.
  bool needs_residuals(double criterion, double squared_weights) const;

  const Source& source;
  const Cells cells;
  const double total;
  const Index rank;
  const Constraints constraints;
  double ridge;
  Team& team;

  // The axes that a sweep visits, and the passes that serve it.
  Axes cycle;
  std::vector<Axes> plan, mask_plan;

  bool is_core = false;
  // On a core, constrained factors keep their full length, and these map them into it.
  Factors bases;

  // With missing cells: the observed cells per slice, and the offsets to fit with the model.
  Factors counts;
  double observed_share = 1;
  std::optional<Centering> centering;
};

}  // namespace lsfast
