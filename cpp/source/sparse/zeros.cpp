#include "source/sparse/zeros.hpp"

#include "dense/large.hpp"

namespace lsfast {

Zeros::Zeros(const Stack& weights, int n_axes, Team& team)
    : ones_{c_layout(n_axes), Shape(n_axes, 1), Matrix::Ones(1, 1)},
      weights_(weights.values.size() > 0 ? weights : ones_),
      source_(weights_, n_axes, team),
      strides_(strides_of(weights_, n_axes).strides),
      team_(team) {
  for (int axis = 0; axis < n_axes; ++axis) {
    strides_[axis] = varies(axis) ? strides_[axis] / Index{sizeof(double)} : 0;
  }
}

// `reduced` has the factors summed along the axes where the weights are constant.
Matrix Zeros::contracted(const Factors& reduced, int axis) const {
  Stack sums;
  source_.contract({.complete = true}, reduced, except(source_.layout, {axis}), sums);
  return std::move(sums.values);
}

Matrix Zeros::sums(const Factors& factors, int axis) const {
  Factors reduced;
  for (int other = 0; other < source_.n_axes(); ++other) {
    reduced.push_back(varies(other) ? factors[other] : Matrix(factors[other].colwise().sum()));
  }
  return contracted(reduced, axis);
}

template <class Use>
void Zeros::cross_sums(const Factors& left, const Factors& factors, int axis,
                       const Use& use) const {
  const Axes others = except(source_.layout, {axis});
  Factors crossed(source_.n_axes());
  for (int other : others) {
    if (!varies(other)) crossed[other] = cross_product(left[other], factors[other], team_);
  }
  Factors reduced(source_.n_axes(), Matrix::Zero(1, factors[0].cols()));
  for (Index r = 0; r < left[0].cols(); ++r) {
    for (int other : others) {
      reduced[other] = varies(other) ? Matrix(left[other].col(r).asDiagonal() * factors[other])
                                     : Matrix(crossed[other].row(r));
    }
    use(r, contracted(reduced, axis));
  }
}

Matrix Zeros::model_sums(const Factors& model, const Factors& factors, int axis) const {
  const Matrix& own = model[axis];
  Matrix result = Matrix::Zero(varies(axis) ? own.rows() : own.cols(), factors[0].cols());
  cross_sums(model, factors, axis, [&](Index r, const Matrix& sums) {
    if (varies(axis)) {
      result += own.col(r).asDiagonal() * sums;
    } else {
      result.row(r) = sums;
    }
  });
  return varies(axis) ? result : product(own, result, team_);
}

Matrix Zeros::model_squares(const Factors& model, const Factors& factors, int axis) const {
  Matrix result(model[axis].rows(), factors[0].cols());
  for (Index s = 0; s < result.cols(); ++s) {
    Factors scaled = model;
    for (int other : except(source_.layout, {axis})) {
      scaled[other].array().colwise() *= factors[other].col(s).array();
    }
    result.col(s) = model_sums(model, scaled, axis).cwiseProduct(model[axis]).rowwise().sum();
  }
  return result;
}

Matrix Zeros::grams(const Factors& factors, int axis) const {
  const Index rank = factors[0].cols();
  Matrix result(source_.shape[axis], rank * (rank + 1) / 2);
  Index column = 0;
  cross_sums(factors, factors, axis, [&](Index r, const Matrix& sums) {
    result.middleCols(column, rank - r) = sums.rightCols(rank - r);
    column += rank - r;
  });
  return result;
}

}  // namespace lsfast
