#include "dense/orthonormal.hpp"

#include <cmath>
#include <stdexcept>

#include "dense/large.hpp"
#include "runtime/random.hpp"

namespace lsfast {
namespace {

// So many columns at a time lose their part along the earlier ones, in two matrix products.
constexpr Index panel = 12;
// Cancellation leaves a trace of the earlier columns, so a projection that keeps less than this
// share of a column's length is repeated.
constexpr double safe_share = 0.5;
// A column that keeps no more than this share is dependent.
constexpr double least_share = 64 * epsilon;

// Makes the columns orthonormal one by one. `lengths` holds those that they had before any
// projection. Returns the least share of its length that a column kept.
double orthonormalize_panel(MatrixSpan columns, const Vector& lengths, Random& random) {
  Vector overlaps(columns.cols());
  double least_kept = 1;
  for (Index j = 0; j < columns.cols(); ++j) {
    auto column = columns.middleCols(j, 1);
    const auto length = [&] { return std::sqrt(column_dots(column, column)(0)); };
    double original = lengths(j);
    for (double before = length();;) {
      cross_multiply(columns.leftCols(j), column, overlaps.head(j));
      overlaps.head(j) *= -1;
      multiply(columns.leftCols(j), overlaps.head(j), column, true);
      const double after = length();
      if (!(after > least_share * original)) {
        column = random.centred(columns.rows(), 1);
        before = original = length();
        least_kept = 0;
      } else if (after < safe_share * before) {
        before = after;
      } else {
        column *= 1 / after;
        least_kept = std::min(least_kept, after / original);
        break;
      }
    }
  }
  return least_kept;
}

}  // namespace

void orthonormalize(Matrix& columns, Team& team) {
  if (columns.cols() > columns.rows()) throw std::logic_error("more columns than directions");
  Random random(0);
  for (Index first = 0; first < columns.cols(); first += panel) {
    const auto earlier = columns.leftCols(first);
    auto own = columns.middleCols(first, std::min(panel, columns.cols() - first));
    double kept;
    do {
      const Vector lengths = column_dots(own, own).cwiseSqrt();
      if (first > 0) own -= product(earlier, cross_product(earlier, own, team), team);
      kept = orthonormalize_panel(own, lengths, random);
    } while (first > 0 && kept < safe_share);
  }
}

}  // namespace lsfast
