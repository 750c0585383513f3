// Means, spreads and correlations of a table, as a rule in one pass.
#pragma once

#include "source/table_source.hpp"

namespace lsfast {

struct Moments {
  // The mean is mean + remainder, where the remainder is what rounding took from the first.
  Vector mean, remainder;
  // The root mean square about the mean: exactly 0 for a constant column.
  Vector spread;
  // Of the standard scores, over n, if asked for. A constant column has zeros.
  Matrix correlations;
  // If false, a cell is NaN or infinite, or a spread or its inverse overflows, and the rest means
  // nothing.
  bool finite = true;

  // Reads standard scores, and zeros for a constant column.
  Scaling standard_scores() const;
};

// Without `center` the means are taken to be zero.
Moments find_moments(const TableSource& source, bool center, bool with_correlations);

}  // namespace lsfast
