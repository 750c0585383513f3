#include "tables/regression.hpp"

#include <algorithm>
#include <cmath>

#include "dense/decompositions.hpp"
#include "linalg/cholesky.hpp"

namespace lsfast {
namespace {

// One solve errs by epsilon times the norm of the inverse correlation matrix, and each step of
// refinement multiplies the error by as much again.
constexpr double needs_refinement = 1e3, needs_two_steps = 1e7;

}  // namespace

std::optional<Regression> regress(const TableSource& source, const Moments& moments,
                                  Index n_predictors, double limit, Team& team) {
  const Matrix& r = moments.correlations;
  const Index p = n_predictors, q = r.cols() - p;
  Matrix lower = r.topLeftCorner(p, p);
  const double amplification = factor_by_panels(lower, team);
  if (!(amplification < limit)) return {};
  const auto solve = [&](Matrix right) {
    for (Index j = 0; j < q; ++j) cholesky_solve(lower, p, &right(0, j));
    return right;
  };

  Regression fit{solve(r.topRightCorner(p, q)), {}};
  Matrix& b = fit.coefficients;
  fit.unexplained = r.diagonal().tail(q) - column_dots(b, r.topRightCorner(p, q));
  // That difference errs by about epsilon (1 + b'b).
  const bool cancels =
      (1 + column_dots(b, b).array() > 10 * needs_refinement * fit.unexplained.array()).any();
  if (amplification < needs_refinement && !cancels) return fit;

  const Scaling scaling = moments.standard_scores();
  const auto n = static_cast<double>(source.n_rows);
  Matrix to_residuals(p + q, q);
  to_residuals.bottomRows(q).setIdentity();
  for (int steps = amplification < needs_two_steps ? 1 : 2; steps > 0; --steps) {
    to_residuals.topRows(p) = -b;
    const Image image = source.image({scaling}, to_residuals);
    const Matrix gradient = image.back.topRows(p) / n, step = solve(gradient);
    b += step;
    fit.unexplained = (image.products.diagonal() / n - column_dots(step, gradient)).cwiseMax(0.0);
  }
  return fit;
}

Equations in_units(const Vector& mean, const Vector& spread, const Matrix& coefficients,
                   const Vector& unexplained, Index n_rows) {
  const Index p = coefficients.rows(), q = coefficients.cols();
  Equations fit{Matrix(p, q), Vector(q), Vector(q), 0, 1};
  const double largest = spread.tail(q).maxCoeff();
  double total = 0;
  for (Index k = 0; k < q; ++k) {
    const double size = spread(p + k);
    for (Index j = 0; j < p; ++j) {
      fit.slopes(j, k) = spread(j) > 0 ? coefficients(j, k) * size / spread(j) : 0;
    }
    fit.intercepts(k) = mean(p + k) - mean.head(p).dot(fit.slopes.col(k));
    fit.correlations(k) = size > 0 ? std::sqrt(std::clamp(1 - unexplained(k), 0.0, 1.0)) : 0;
    const double weight = size > 0 ? (size / largest) * (size / largest) : 0;
    fit.loss += weight * unexplained(k);
    total += weight;
  }
  if (total > 0) fit.explained = 1 - fit.loss / total;
  fit.loss = fit.loss * static_cast<double>(n_rows) * largest * largest;
  return fit;
}

}  // namespace lsfast
