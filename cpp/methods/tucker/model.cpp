#include "methods/tucker/model.hpp"

#include <limits>

#include "dense/large.hpp"
#include "dense/signs.hpp"
#include "dense/tridiagonal.hpp"

namespace lsfast {

void rotate_to_principal_axes(TuckerModel& model, Team& team) {
  for (int axis : Axes(model.core.axes)) {
    const Matrix products = unfolding_product(model.core, model.core, axis, team);
    const Matrix rotation = leading_spectrum(products, products.rows(), team).vectors;
    model.bases[axis] = product(model.bases[axis], rotation, team);
    model.core = mode_product(model.core, axis, rotation, team);
  }
}

TuckerModel leading_part(const Stack& core, const Shape& ranks) {
  TuckerModel model{.bases = Factors(ranks.size()), .core = core};
  Matrix& values = model.core.values;
  Index stride = 1;
  for (std::size_t i = 0; i < core.axes.size(); ++i) {
    const Index length = core.lengths[i], rank = ranks[core.axes[i]];
    model.bases[core.axes[i]].setIdentity(length, rank);
    model.core.lengths[i] = rank;
    values.resize(stride * length, values.size() / (stride * length));
    stride *= rank;
    values = Matrix(values.topRows(stride));
  }
  values.resize(values.size(), 1);
  return model;
}

void fix_signs(TuckerModel& model) {
  Index stride = 1;
  for (int axis : model.core.axes) {
    const Vector signs = column_signs(model.bases[axis]);
    scale_columns(model.bases[axis], signs);
    for (Index first = 0; first < model.core.values.size(); first += stride * signs.size()) {
      Matrix::Map(&model.core.values(first), stride, signs.size()) *= signs.asDiagonal();
    }
    stride *= signs.size();
  }
}

double weakest_direction(const TuckerModel& model, Team& team) {
  double weakest = std::numeric_limits<double>::infinity();
  for (int axis : model.core.axes) {
    if (model.bases[axis].cols() == model.bases[axis].rows()) continue;
    const Matrix products = unfolding_product(model.core, model.core, axis, team);
    weakest = std::min(weakest, smallest_eigenvalue(products, team));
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
