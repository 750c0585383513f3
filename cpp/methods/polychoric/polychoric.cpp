#include "methods/polychoric/polychoric.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "methods/polychoric/likelihood.hpp"

namespace lsfast {
namespace {

// Beyond this z, a correlation is within 3e-8 of 1.
constexpr double largest_z = 9;
constexpr double largest_start = 0.95;
constexpr double longest_step = 1;
// Newton's step leaves an error of about its square.
constexpr double last_step = 1e-5;
constexpr int most_steps = 100;
// Cumulative shares that differ by less are the same.
constexpr double share_rounding = 1e-13;
// What one cell of a table costs, in multiply-adds.
constexpr double cell_work = 2000;

// The mean of the normal variable in each category.
Vector normal_scores(const Item& item) {
  const Index n = item.thresholds.size();
  const Eigen::ArrayXd densities =
      (-item.thresholds.square() / 2).exp() / std::sqrt(2 * std::numbers::pi);
  Eigen::ArrayXd moments = Eigen::ArrayXd::Zero(n + 1);
  moments.head(n) -= densities;
  moments.tail(n) += densities;
  return moments / item.shares;
}

// Whether a correlation of `sign` leaves room for every answer in the table.
bool allows_perfect(const Matrix& counts, const Item& down, const Item& across, int sign) {
  double left = 0;
  for (Index place = 0; place < counts.cols(); ++place) {
    const Index j = sign > 0 ? place : counts.cols() - 1 - place;
    const double right = left + across.shares(j);
    double top = 0;
    for (Index i = 0; i < counts.rows(); ++i) {
      const double bottom = top + down.shares(i);
      const double overlap = std::min(right, bottom) - std::max(left, top);
      if (counts(i, j) > 0 && overlap < share_rounding) return false;
      top = bottom;
    }
    left = right;
  }
  return true;
}

// The rows, or the columns, that have answers.
std::vector<Index> occupied(const Vector& totals) {
  std::vector<Index> places;
  for (Index i = 0; i < totals.size(); ++i) {
    if (totals(i) > 0) places.push_back(i);
  }
  return places;
}

// The answers of such a table lie along a staircase. Each of its bends is a 2 x 2 table with one
// empty cell, and gets its part of the correction. The margins stay as they are, and no bend goes
// past independence. Says whether there is a bend.
bool fill_bends(Matrix& counts, double correction) {
  const std::vector<Index> rows = occupied(counts.rowwise().sum());
  const std::vector<Index> columns = occupied(counts.colwise().sum());
  Matrix change = zeros_like(counts);
  int n_bends = 0;
  for (std::size_t j = 1; j < columns.size(); ++j) {
    for (std::size_t i = 1; i < rows.size(); ++i) {
      const std::array down{rows[i - 1], rows[i]}, across{columns[j - 1], columns[j]};
      const Eigen::Matrix2d block = counts(down, across);
      if ((block.array() == 0).count() != 1) continue;
      const double excess = (block(0, 0) * block(1, 1) - block(0, 1) * block(1, 0)) / block.sum();
      change(down, across) +=
          std::clamp(excess, -correction, correction) * Eigen::Matrix2d{{-1, 1}, {1, -1}};
      ++n_bends;
    }
  }
  if (n_bends > 0) counts += change / n_bends;
  return n_bends > 0;
}

// Newton's method on the score, within a bracket.
double most_likely(TableLikelihood& likelihood, const Matrix& counts, double start) {
  double z = std::atanh(std::clamp(start, -largest_start, largest_start));
  double low = -largest_z, high = largest_z;
  for (int iteration = 0; iteration < most_steps; ++iteration) {
    const auto [first, second] = likelihood.move_to(z, counts);
    const double step = second < 0 ? -first / second : std::copysign(longest_step, first);
    if (std::abs(step) < last_step) return std::tanh(z + step);
    (first > 0 ? low : high) = z;
    if (high - low < last_step * last_step) break;
    z += std::clamp(step, -longest_step, longest_step);
    if (!(low < z && z < high)) z = (low + high) / 2;
  }
  return std::tanh(z);
}

}  // namespace

Polychoric fit_polychoric(const MatrixView& tables, const std::vector<Index>& starts,
                          const Vector& shares, const Vector& thresholds, double correction,
                          Team& team) {
  const Index p = std::ssize(starts) - 1;
  std::vector<Item> items(p);
  std::vector<Vector> scores(p);
  for (Index j = 0; j < p; ++j) {
    const Index size = starts[j + 1] - starts[j];
    if (size < 2) continue;
    items[j] = {.shares = shares.segment(starts[j], size),
                .thresholds = thresholds.segment(starts[j], size - 1)};
    // Near 0, the mean product of these scores is the correlation.
    scores[j] = normal_scores(items[j]);
    scores[j] /= (items[j].shares * scores[j].array().square()).sum();
  }
  Matrix correlations = Matrix::Constant(p, p, std::numeric_limits<double>::quiet_NaN());
  Matrix open_ends = Matrix::Zero(p, p);
  team.run(p, cell_work * tables.size() / 2, [&](Index j) {
    TableLikelihood likelihood;
    Matrix counts;
    const Item& across = items[j];
    correlations(j, j) = 1;
    for (Index i = j + 1; i < p; ++i) {
      const Item& down = items[i];
      counts = tables.block(starts[i], starts[j], down.shares.size(), across.shares.size());
      if (counts.size() == 0 || (counts.rowwise().sum().array() > 0).count() < 2 ||
          (counts.colwise().sum().array() > 0).count() < 2) {
        continue;
      }
      // With missing answers, the empty cell of a 2 x 2 table need not suit the thresholds.
      const bool has_gap = counts.size() == 4 && counts.minCoeff() == 0;
      const bool rising =
          has_gap ? counts(0, 0) > 0 && counts(1, 1) > 0 : allows_perfect(counts, down, across, 1);
      const bool perfect = has_gap || rising || allows_perfect(counts, down, across, -1);
      if (perfect && !fill_bends(counts, correction)) {
        correlations(i, j) = rising ? 1 : -1;
        continue;
      }
      if (perfect) open_ends(i, j) = rising ? 1 : -1;
      likelihood.reset(down, across);
      const double start = scores[i].dot(counts.lazyProduct(scores[j])) / counts.sum();
      correlations(i, j) = most_likely(likelihood, counts, start);
    }
  });
  return {.correlations = mirror_lower(std::move(correlations)),
          .open_ends = mirror_lower(std::move(open_ends))};
}

}  // namespace lsfast
