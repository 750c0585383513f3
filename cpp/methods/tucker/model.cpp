#include "methods/tucker/model.hpp"

#include <limits>

#include "dense/large.hpp"
#include "dense/tridiagonal.hpp"

namespace lsfast {

Shape ranks_of(const TuckerModel& model) {
  return {model.core.lengths.rbegin(), model.core.lengths.rend()};
}

Stack zero_core(const Shape& ranks) {
  const Axes axes = c_layout(static_cast<int>(ranks.size()));
  return {axes, lengths_of(ranks, axes), Matrix::Zero(cell_count(ranks), 1)};
}

Stack slices_along(const Stack& core, int axis, const Axes& layout) {
  Stack slices{except(layout, {axis}), {}, {}};
  for (int other : slices.axes) slices.lengths.push_back(core.length(other));
  slices.values = unfold(core, slices.axes);
  return slices;
}

Stack full_slices(const TuckerModel& model, int axis, const Axes& layout, Team& team) {
  Stack slices = slices_along(model.core, axis, layout);
  for (int other : except(layout, {axis})) {
    slices = mode_product(slices, other, model.bases[other].transpose(), team);
  }
  return slices;
}

void rotate_to_principal_axes(TuckerModel& model, Team& team) {
  for (int axis : Axes(model.core.axes)) {
    const Matrix products = unfolding_product(model.core, model.core, axis, team);
    const Matrix rotation = leading_spectrum(products, products.rows(), team).vectors;
    model.bases[axis] = product(model.bases[axis], rotation, team);
    model.core = mode_product(model.core, axis, rotation, team);
  }
}

TuckerModel leading_part(const Stack& core, const Shape& ranks, Team& team) {
  TuckerModel model{.bases = Factors(ranks.size()), .core = core};
  for (int axis : core.axes) {
    model.bases[axis].setIdentity(core.length(axis), ranks[axis]);
    model.core = mode_product(model.core, axis, model.bases[axis], team);
  }
  return model;
}

double weakest_direction(const TuckerModel& model, Team& team) {
  double weakest = std::numeric_limits<double>::infinity();
  for (int axis : model.core.axes) {
    if (model.bases[axis].cols() == model.bases[axis].rows()) continue;
    const Matrix products = unfolding_product(model.core, model.core, axis, team);
    weakest = std::min(weakest, spectrum_ends(products, 1, team).second);
  }
  return weakest;
}

Factors as_outer_products(const TuckerModel& model) {
  const Stack& core = model.core;
  const int widest = core.axes[std::ranges::max_element(core.lengths) - core.lengths.begin()];
  const Matrix fibres = unfold(core, {widest});
  Factors factors(model.bases.size());
  factors[widest] = product(model.bases[widest], fibres);
  Index repeat = 1;
  for (int axis : except(core.axes, {widest})) {
    const Matrix& basis = model.bases[axis];
    factors[axis].resize(basis.rows(), fibres.cols());
    for (Index j = 0; j < fibres.cols(); ++j) {
      factors[axis].col(j) = basis.col(j / repeat % basis.cols());
    }
    repeat *= basis.cols();
  }
  return factors;
}

}  // namespace lsfast
