// The first look at the data.
#pragma once

#include "source/array/source.hpp"

namespace lsfast {

struct Survey {
  // Reads the values at a size whose squares and products are safe, also in float32, and the
  // weights at a mean of 1 over the observed cells.
  Cells cells;
  double sum_squares;
  // Whole numbers, but for the rounding of more unlisted cells than a double can count.
  double n_missing, n_observed;
  double max_abs;
  double largest_weight;
};

// Throws std::invalid_argument, naming `name` and the index, if an observed cell is infinite.
Survey survey(const Source& source, const char* name);

// Throws likewise.
Scan finite_scan(const Source& source, const Cells& cells, const char* name);

// Factors of rank one, all ones: a contraction with them is a plain sum.
Factors ones(const Shape& shape);

}  // namespace lsfast
