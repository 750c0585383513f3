#include "methods/sca/groups.hpp"

#include "dense/decompositions.hpp"

namespace lsfast {

// C_i is symmetric, and a large matrix is best read down its columns.
Matrix Groups::times(Index i, const Matrix& side) const {
  return side.rows() > 128 ? cross_product(covariances[i], side) : product(covariances[i], side);
}

double Groups::work(Index rank) const {
  return size() * (1.0 * covariances[0].size() * rank + 200.0 * rank * rank);
}

double Groups::ordinary_variance(Index i) const {
  Matrix variances = covariances[i].diagonal();
  clear_dominant_rows(variances);
  return variances.sum();
}

void Groups::clear_dominant_rows(Matrix& matrix) const {
  for (Index row : dominant) matrix.row(row).setZero();
}

Matrix Groups::in_standard_form(Matrix b) const {
  b = sizes.asDiagonal() * b;
  orthonormalize(b);
  const Index q = n_dominant(), k = b.cols();
  if (q == 0) return sizes.cwiseInverse().asDiagonal() * b;
  for (Index r = 0; r < q; ++r) {
    const Index row = dominant[r];
    Index pivot;
    const double size = b.row(row).tail(k - r).cwiseAbs().maxCoeff(&pivot);
    b.col(r).swap(b.col(r + pivot));
    // A start that all but leaves out a dominant variable gives way to it.
    if (size < 1e-3) b.col(r) = Vector::Unit(b.rows(), row);
    b.col(r) /= double{b(row, r)};
    for (Index j = 0; j < k; ++j) {
      if (j != r) b.col(j) -= double{b(row, j)} * b.col(r);
    }
  }
  Matrix others = b.rightCols(k - q);
  orthonormalize(others);
  clear_dominant_rows(others);
  b.leftCols(q) -= product(others, cross_product(others, b.leftCols(q)));
  b.rightCols(k - q) = others;
  return sizes.cwiseInverse().asDiagonal() * b;
}

Components::Components(const Groups& groups, const Matrix& weights)
    : weights(weights), ordinary(weights) {
  groups.clear_dominant_rows(ordinary);
  Matrix variances(weights.rows(), groups.size());
  for (Index i = 0; i < groups.size(); ++i) variances.col(i) = groups.covariances[i].diagonal();
  scales = cross_product(weights.cwiseAbs2(), variances);
  // Weights are known only to rounding, also where they fall on a group's constant variables.
  if (groups.sizes.size() > 0) {
    const Vector squares = (groups.sizes.asDiagonal() * weights).colwise().squaredNorm();
    for (Index i = 0; i < groups.size(); ++i) {
      scales.col(i) += 1e-4 * groups.ordinary_variance(i) * squares;
    }
  }
  scales =
      scales.unaryExpr([](double variance) { return variance > 0 ? 1 / std::sqrt(variance) : 0; });
}

GroupRegression::GroupRegression(const Groups& groups, Index i, const Components& components) {
  const Index q = groups.n_dominant(), k = components.weights.cols();
  const auto x = components.ordinary.leftCols(q);
  Matrix structure = groups.times(i, components.ordinary);
  loss = groups.ordinary_variance(i);
  for (Index r = 0; r < q; ++r) {
    loss += x.col(r).dot(structure.col(r));
    structure.col(r) += groups.covariances[i].col(groups.dominant[r]);
  }
  covariances = cross_product(components.weights, structure);
  const auto scales = components.scales.col(i).asDiagonal();
  groups.clear_dominant_rows(structure);
  const Matrix scaled = scales * covariances * scales;
  root = inverse_root(scaled);
  if (root.col(k - 1).isZero(0) || inner(root, root) > 1e6) {
    // A direction that all but cancels in this group explains what rounding makes of it. It is
    // left out unless that error is slight, or the search would be drawn to it.
    const Spectrum axes = symmetric_eigen(scaled);
    const Vector squares = product(structure, scales * axes.vectors).colwise().squaredNorm();
    for (Index j = 0; j < k; ++j) {
      const double value = axes.values(j);
      const bool null = value <= 8 * k * epsilon;
      const bool sure = epsilon * squares(j) <= 1e-8 * value * value * groups.ordinary_variance(i);
      root.col(j) = axes.vectors.col(j) * (sure && !null ? 1 / std::sqrt(value) : 0);
      n_null += null;
    }
  }
  root = scales * root;
  const Matrix loadings = product(structure, root);
  pattern = product(loadings, root.transpose());
  loss -= inner(loadings, loadings);
  if (q == 0) return;
  loss -= cross_product(x, loadings).squaredNorm();
  dominant_rows = Matrix::Identity(q, k) - cross_product(x, pattern);
}

}  // namespace lsfast
