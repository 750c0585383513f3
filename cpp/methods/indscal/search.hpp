// The race between INDSCAL's starts, under one rule for the saliences.
#pragma once

#include "methods/indscal/descent.hpp"
#include "optimize/starts.hpp"

namespace lsfast {

struct Finalists {
  Starts<IndscalDescent> starts;  // on the full data
  // The criterion of every start, those that fell out before included.
  std::vector<double> losses;
};

Finalists search_slices(const Slices& slices, Index rank, SalienceRule rule, const Search& search,
                        Race& race);

}  // namespace lsfast
