// Polychoric correlations by the two-step estimator (Olsson, 1979): with the thresholds fixed, each
// maximises the likelihood of one two-way table.
#pragma once

#include "dense/matrix.hpp"
#include "runtime/team.hpp"

namespace lsfast {

struct Polychoric {
  Matrix correlations;
  // 1 or -1 where a corrected table would also suit any higher, or any lower, correlation. Else 0.
  Matrix open_ends;
};

// Item j has the categories from starts[j] up to starts[j + 1], in their order, and none is empty.
// Each category has its share of the item's answers, and its upper threshold.
//
// Where empty cells would drive a correlation to 1 or -1, `correction` answers are moved into them.
// A pair gets NaN unless both items vary in its table. The diagonal is 1.
Polychoric fit_polychoric(const MatrixView& tables, const std::vector<Index>& starts,
                          const Vector& shares, const Vector& thresholds, double correction,
                          Team& team);

}  // namespace lsfast
