#include "methods/polychoric/likelihood.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

namespace lsfast {
namespace {

struct Node {
  double place, weight;
};

// Gauss-Legendre's rules on [0, 1]. The rate is analytic within pi / 4 of the real axis, so each
// gives about 12 digits on a panel of its width.
constexpr std::array long_rule{
    Node{0.04691007703066800, 0.11846344252809454}, Node{0.23076534494715845, 0.23931433524968323},
    Node{0.5, 0.28444444444444444}, Node{0.76923465505284155, 0.23931433524968323},
    Node{0.95308992296933200, 0.11846344252809454}};
constexpr double panel_width = 0.2;
constexpr std::array short_rule{Node{0.21132486540518712, 0.5}, Node{0.78867513459481288, 0.5}};
constexpr double short_width = 0.01;
// A cell that has kept less than this share of its probability at z = 0 has lost too many digits.
constexpr double remote_share = 1e-4;
// Such a cell's rate is followed until its logarithm has fallen so far.
constexpr double negligible_fall = 30;

// What the rates of all corners share at one z.
struct Point {
  explicit Point(double z)
      : rising(std::exp(2 * z)),
        falling(1 / rising),
        height(1 / (std::numbers::pi * std::sqrt(2 + rising + falling))) {}

  // These take a and b as numbers or as arrays.
  auto exponent(const auto& a, const auto& b) const { return a * (1 + rising) + b * (1 + falling); }
  auto log_slope(const auto& a, const auto& b) const {
    return b * (2 * falling) - a * (2 * rising) - (rising - 1) / (rising + 1);
  }

  const double rising, falling, height;
};

}  // namespace

void TableLikelihood::reset(const Item& down, const Item& across) {
  down_ = &down;
  across_ = &across;
  z_ = 0;
  const Index m = down.thresholds.size(), n = across.thresholds.size();
  apart_.resize(m * n);
  together_.resize(m * n);
  for (Index j = 0; j < n; ++j) {
    apart_.segment(j * m, m) = (down.thresholds - across.thresholds(j)).square() / 8;
    together_.segment(j * m, m) = (down.thresholds + across.thresholds(j)).square() / 8;
  }
  gained_.setZero(m * n);
}

template <class Visit>
void TableLikelihood::for_each_corner(Index i, Index j, Visit visit) const {
  const Index m = down_->thresholds.size(), n = across_->thresholds.size();
  if (i < m && j < n) visit(i + j * m, 1.0);
  if (i > 0 && j < n) visit(i - 1 + j * m, -1.0);
  if (i < m && j > 0) visit(i + (j - 1) * m, -1.0);
  if (i > 0 && j > 0) visit(i - 1 + (j - 1) * m, 1.0);
}

void TableLikelihood::set_rates(double z) {
  const Point point(z);
  rates_ = point.height * (-point.exponent(apart_, together_)).exp();
}

TableLikelihood::Slopes TableLikelihood::move_to(double z, const Matrix& counts) {
  const double n_panels = std::ceil(std::abs(z - z_) / panel_width);
  const auto rule = std::abs(z - z_) < short_width ? std::span<const Node>(short_rule) : long_rule;
  for (int panel = 0; panel < n_panels; ++panel) {
    const double width = (z - z_) / n_panels;
    for (const auto& [place, weight] : rule) {
      set_rates(z_ + (panel + place) * width);
      gained_ += weight * width * rates_;
    }
  }
  z_ = z;
  set_rates(z);
  bends_ = rates_ * Point(z).log_slope(apart_, together_);

  Slopes slopes;
  for (Index j = 0; j < counts.cols(); ++j) {
    for (Index i = 0; i < counts.rows(); ++i) {
      if (counts(i, j) == 0) continue;
      const double independent = down_->shares(i) * across_->shares(j);
      Cell cell{.probability = independent};
      for_each_corner(i, j, [&](Index corner, double sign) {
        cell.probability += sign * gained_(corner);
        cell.first += sign * rates_(corner);
        cell.second += sign * bends_(corner);
      });
      if (cell.probability < remote_share * independent) cell = remote_cell(i, j);
      const double inverse = 1 / cell.probability, score = cell.first * inverse;
      slopes.first += counts(i, j) * score;
      slopes.second += counts(i, j) * (cell.second * inverse - score * score);
    }
  }
  return slopes;
}

// Far from the ridge of the density, where one careless answer can fall, a cell's probability is
// what it has still to lose on the way to a perfect correlation. That sum does not cancel.
TableLikelihood::Cell TableLikelihood::remote_cell(Index i, Index j) const {
  const auto least_exponent = [&](const Point& point) {
    double least = std::numeric_limits<double>::infinity();
    for_each_corner(i, j, [&](Index corner, double) {
      least = std::min(least, point.exponent(apart_(corner), together_(corner)));
    });
    return least;
  };
  // All is relative to the rate of the nearest corner, which may underflow.
  const double nearest = least_exponent(Point(z_));
  const auto slopes_at = [&](const Point& point) {
    Cell cell;
    for_each_corner(i, j, [&](Index corner, double sign) {
      const double a = apart_(corner), b = together_(corner);
      const double rate = sign * point.height * std::exp(nearest - point.exponent(a, b));
      cell.first += rate;
      cell.second += rate * point.log_slope(a, b);
    });
    return cell;
  };
  Cell cell = slopes_at(Point(z_));
  for (double z = z_, exponent = nearest;
       exponent - nearest + std::abs(z - z_) < negligible_fall;) {
    // The exponent grows at most as e^2z, so it gains at most about 2 in a panel.
    const double width = std::copysign(std::min(panel_width, 1 / exponent), z_);
    for (const auto& [place, weight] : long_rule) {
      cell.probability -= weight * width * slopes_at(Point(z + place * width)).first;
    }
    z += width;
    exponent = least_exponent(Point(z));
  }
  return cell;
}

}  // namespace lsfast
