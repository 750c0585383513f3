#include "methods/sca/groups.hpp"

#include "dense/decompositions.hpp"

namespace lsfast {
namespace {

// Beyond this order, a symmetric matrix is best read down its columns.
constexpr Index large_order = 128;
// What a group's small products cost, for each pair of components.
constexpr double pair_work = 200;
// Up to this trace of the inverse of their scaled covariances, no components come near cancelling.
constexpr double well_conditioned = 1e6;
// The share of a group's variance by which rounding may change what a direction explains.
constexpr double tolerated_error = 1e-8;

// A direction that all but cancels in a group explains what rounding makes of it. It is left out
// of the inverse root unless that error is slight, or the search would be drawn to it.
Matrix root_of_sure_directions(const Matrix& phi, const Matrix& structure, double variance) {
  Spectrum axes = symmetric_eigen(phi);
  const Vector squares = product(structure, axes.vectors).colwise().squaredNorm();
  for (Index j = 0; j < phi.cols(); ++j) {
    const double value = axes.values(j);
    const bool sure = value > 8 * phi.cols() * epsilon &&
                      epsilon * squares(j) <= tolerated_error * value * value * variance;
    axes.vectors.col(j) *= sure ? 1 / std::sqrt(value) : 0;
  }
  return axes.vectors;
}

}  // namespace

Matrix Groups::times(Index i, const Matrix& side) const {
  if (side.rows() > large_order) return cross_product(covariances[i], side);
  return product(covariances[i], side);
}

double Groups::work(Index rank) const {
  return size() * (1.0 * covariances[0].size() * rank + pair_work * rank * rank);
}

GroupRegression regress_group(const Groups& groups, Index i, const Matrix& weights) {
  const double variance = groups.covariances[i].trace();
  const Vector scales =
      cross_product(weights.cwiseAbs2(), groups.rounding_variances.col(i)).array().rsqrt();
  Matrix structure = groups.times(i, weights);
  scale_columns(structure, scales);
  const Matrix phi = scales.asDiagonal() * cross_product(weights, structure);
  Matrix root = inverse_root(phi);
  const bool singular = root.rightCols(1).isZero(0);
  if (singular || inner(root, root) > well_conditioned) {
    root = root_of_sure_directions(phi, structure, variance);
  }
  const Matrix loadings = product(structure, root);
  return {product(loadings, root.transpose() * scales.asDiagonal()),
          variance - inner(loadings, loadings)};
}

}  // namespace lsfast
