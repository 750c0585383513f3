#include "tables/moments.hpp"

#include <algorithm>
#include <cmath>

namespace lsfast {
namespace {

constexpr Index sample_size = 12;
constexpr int most_passes = 5;

// A shift near each mean and a power of two near each inverse spread, from a few rows. The shift
// is one of the values, so that a constant column becomes exactly zero.
Scaling guess_scaling(const TableSource& source, bool center) {
  // The sample must stay small beside a wide table.
  const bool wide = source.n_columns > source.n_rows;
  const Index wanted = wide ? std::clamp<Index>(source.n_rows / 40, 4, sample_size) : sample_size;
  const Index count = std::min(wanted, source.n_rows);
  const Matrix sample = source.rows(0, source.n_rows / count, count);
  Scaling scaling = Scaling::Zero(source.n_columns, 3);
  for (Index j = 0; j < source.n_columns; ++j) {
    const auto values = sample.col(j).array();
    Index nearest = 0;
    (values - (values / static_cast<double>(count)).sum()).abs().minCoeff(&nearest);
    const double shift = center ? values(nearest) : 0, range = (values - shift).abs().maxCoeff();
    const double size = range > 0 ? range : std::abs(shift);
    scaling(j, shift_column) = shift;
    // Zeros tell nothing. Guess small: overflow shows, and underflow would not.
    scaling(j, unit_column) =
        size > 0 ? std::ldexp(1.0, -std::clamp(std::ilogb(size), -1000, 1000)) : 0x1p400;
  }
  return scaling;
}

// Mends the guess for columns whose sums overflowed, or would cancel when centred.
bool mend(Scaling& scaling, const ColumnSums& totals, double n, bool center) {
  bool mended = false;
  for (Index j = 0; j < scaling.rows(); ++j) {
    const double mean = totals.sums(j) / n, squares = totals.squares(j);
    if (squares > 1e300) {
      scaling(j, unit_column) = std::max(scaling(j, unit_column) * 0x1p-480, 0x1p-1000);
      mended = true;
    } else if (center && mean * totals.sums(j) > 0.99 * squares) {
      scaling(j, shift_column) += mean / scaling(j, unit_column);
      mended = true;
    }
  }
  return mended;
}

}  // namespace

Scaling Moments::standard_scores() const {
  Scaling scaling(mean.size(), 3);
  for (Index j = 0; j < mean.size(); ++j) {
    const double unit = spread(j) > 0 ? 1 / spread(j) : 0;
    scaling.row(j) << mean(j), unit, -remainder(j) * unit;
  }
  return scaling;
}

Moments find_moments(const TableSource& source, bool center, bool with_correlations) {
  const auto n = static_cast<double>(source.n_rows);
  const Index p = source.n_columns;
  Scaling scaling = guess_scaling(source, center);
  ColumnSums totals = source.column_sums(scaling, with_correlations);
  for (int pass = 1; pass < most_passes; ++pass) {
    if (totals.squares.hasNaN() || !mend(scaling, totals, n, center)) break;
    totals = source.column_sums(scaling, with_correlations);
  }

  Moments moments{Vector(p), Vector(p), Vector(p), std::move(totals.products),
                  totals.squares.allFinite()};
  Matrix& products = moments.correlations;
  if (!center) totals.sums.setZero();
  // From here on `squares` holds the inverse length of each centred column.
  for (Index j = 0; j < p; ++j) {
    const double shift = scaling(j, shift_column), unit = scaling(j, unit_column);
    const double mean = totals.sums(j) / n, excess = mean / unit;
    const double squares = with_correlations ? products(j, j) : totals.squares(j);
    const double centred = std::max(squares - mean * totals.sums(j), 0.0);
    moments.mean(j) = shift + excess;
    moments.remainder(j) = (shift - moments.mean(j)) + excess;
    moments.spread(j) = std::sqrt(centred / n) / unit;
    if (centred > 0 && !std::isnormal(moments.spread(j))) moments.finite = false;
    totals.squares(j) = centred > 0 ? 1 / std::sqrt(centred) : 0;
    totals.sums(j) /= std::sqrt(n);
  }
  for (Index j = 0; j < products.cols(); ++j) {
    products.col(j).array() = (products.col(j) - totals.sums(j) * totals.sums).array() *
                              (totals.squares(j) * totals.squares).array();
    products(j, j) = totals.squares(j) > 0;
  }
  return moments;
}

}  // namespace lsfast
