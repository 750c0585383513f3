#include "methods/sca/pooled.hpp"

#include "dense/cholesky.hpp"
#include "dense/svd.hpp"
#include "dense/tridiagonal.hpp"

namespace lsfast {
namespace {

// Rounding in a variance so many times the others takes three of their digits.
constexpr double dwarfing = 1e3;

}  // namespace

Pooled::Pooled(const Groups& groups, Index rank, Team& team) : rank_(rank), team_(team) {
  const Index p = groups.covariances[0].rows();
  covariances.setZero(p, p);
  for (Index i = 0; i < groups.size(); ++i) {
    kernels->f64.scale_columns(p * p, 1, groups.covariances[i].data(), 0, &groups.weights(i),
                               covariances.data(), 0, true);
  }
  Vector variances = covariances.diagonal();
  const double floor = least_variance * variances.maxCoeff();
  const Vector counted = (variances.array() > floor).cast<double>();
  root_ = factor(counted.cwiseQuotient(variances.cwiseMax(floor)), p);
  if (variances.maxCoeff() > dwarfing * variances.minCoeff())
    graded_root_ = factor(counted, span());
  if (span() < p) {
    basis_ = (std::ssize(graded_root_.pivots) == span() ? graded_root_ : root_).columns;
    orthonormalize(basis_);
  }
  const auto& pivots = graded_root_.pivots;
  const Index count = std::min(rank, std::ssize(pivots));
  for (Index r = 0; r < count; ++r) variances(pivots[r]) = 0;
  for (Index r = 0; r < count; ++r) {
    if (std::pow(graded_root_.columns(pivots[r], r), 2) <= dwarfing * variances.sum()) break;
    dominant.push_back(pivots[r]);
  }
  variances = covariances.diagonal();
  for (Index row : dominant) variances(row) = 0;
  const double usual = variances.maxCoeff() / dwarfing;
  sizes = variances.unaryExpr([&](double variance) {
    return variance > floor && variance < usual ? std::sqrt(variance / usual) : 1.0;
  });
}

Pooled::Root Pooled::factor(const Vector& priorities, Index most) const {
  const Index p = covariances.rows();
  const Eigen::ArrayXd noise = 8 * p * epsilon * covariances.diagonal();
  Eigen::ArrayXd residuals = covariances.diagonal();
  Root root{Matrix(p, most), {}};
  for (Index j = 0, pivot; j < most; ++j) {
    if (p > 200) team_.check_cancelled();
    residuals = (residuals > noise).select(residuals, 0);
    if (!((residuals * priorities.array()).maxCoeff(&pivot) > 0)) break;
    auto column = root.columns.col(j);
    column = covariances.col(pivot);
    multiply(root.columns.leftCols(j), -root.columns.row(pivot).head(j).transpose(), column, true);
    // What an exhausted variable has left is rounding, which could dwarf a small pivot.
    column = (residuals > 0).select(column.array(), 0).matrix();
    column(pivot) = residuals(pivot);
    column *= 1 / std::sqrt(residuals(pivot));
    residuals -= column.array().square(), residuals(pivot) = 0;
    root.pivots.push_back(pivot);
  }
  root.columns.conservativeResize(p, std::ssize(root.pivots));
  return root;
}

Matrix Pooled::axes() const {
  const Index count = std::min(rank_, span());
  Spectrum spectrum = leading_spectrum(covariances, count, team_);
  const bool sure = spectrum.values(count - 1) > 1e-5 * spectrum.values(0);
  if (sure || std::ssize(graded_root_.pivots) < count) return std::move(spectrum.vectors);
  // Turning the columns of a pivoted factor keeps small eigenvalues accurate (Veselic & Hari).
  return jacobi_svd(graded_root_.columns, team_).left.leftCols(count);
}

Matrix Pooled::whitening() const {
  const auto all = Eigen::seqN(0, span());
  Matrix w = Matrix::Zero(covariances.rows(), span());
  w(root_.pivots, all) = transposed_inverse(root_.columns(root_.pivots, all), team_);
  return within_span(std::move(w));
}

Matrix Pooled::within_span(Matrix weights) const {
  return basis_.size() == 0 ? weights : product(basis_, cross_product(basis_, weights));
}

}  // namespace lsfast
