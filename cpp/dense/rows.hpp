// Work on a long, thin matrix, shared between threads by bands of rows. The number of rows alone
// fixes the bands, and so the order of each sum.
#pragma once

#include "dense/large.hpp"

namespace lsfast {

inline constexpr Index band_rows = 1024;

// Calls body(first row, number of rows) for each band. `row_work` is in multiply-adds.
template <class Body>
void for_row_bands(Index n_rows, double row_work, Team& team, const Body& body) {
  // Thin products are bound by memory, which costs about this much for each row.
  constexpr double traffic = 100;
  if (n_rows <= band_rows) return body(0, n_rows);
  team.run(ceil_div(n_rows, band_rows), n_rows * (row_work + traffic), [&](Index band) {
    body(band * band_rows, std::min(band_rows, n_rows - band * band_rows));
  });
}

// c = a b, or c += a b, for a small b.
inline void multiply_rows(const Matrix& a, const Matrix& b, Matrix& c, bool accumulate,
                          Team& team) {
  for_row_bands(a.rows(), b.size(), team, [&](Index first, Index count) {
    multiply(a.middleRows(first, count), b, c.middleRows(first, count), accumulate);
  });
}

}  // namespace lsfast
