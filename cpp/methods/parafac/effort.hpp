// What the search counts as effort. It depends on the shape, the rank and the missing cells, and on
// nothing that differs between machines, so the same call does the same work everywhere.
#pragma once

#include "methods/parafac/problem.hpp"

namespace lsfast {

// About the multiply-adds in one iteration, with its overheads counted as such.
inline double iteration_work(const Problem& problem) {
  const double rank = problem.rank;
  const bool uniform = problem.criterion.uniform();
  // Each axis gathers rows for a listed cell, and sums their products in pairs if cells are
  // missing.
  const double per_listed = problem.n_axes() * (4 * (rank + 4) + (uniform ? 0 : rank * rank));
  const double per_cell =
      problem.criterion.source.is_sparse() ? per_listed : (uniform ? 2 : 4) * (rank + 4);
  const double pass = per_cell * problem.criterion.source.size();
  const double on_factors = 30 * rank * problem.n_parameters();
  const double on_grams = 100 * problem.n_axes() * rank * rank * rank;
  const double overhead = 3e5;
  const Pattern* pattern = problem.criterion.pattern();
  const double on_pattern = pattern ? 50 * rank * rank * pattern->shares.size() : 0;
  return pass + on_pattern + on_factors + on_grams + overhead;
}

}  // namespace lsfast
