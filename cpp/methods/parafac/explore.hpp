// The first half of the default solver: which minimum to take.
//
// Starts compete under a penalty, which keeps them from chasing components that diverge. They begin
// on a narrow core. Only if the outcome is in doubt do they go on to a wider core and to the data,
// and are joined by more, as far as a budget of work allows.
#pragma once

#include "methods/parafac/arena.hpp"

namespace lsfast {

struct Explored {
  Model model;
  // Its loss on the data, roughly.
  double loss;
  // What became of it on a core without the penalty.
  Flaw flaw;
  // By how much each independent start trailed it; 0 for those that found it.
  std::vector<double> gaps;
  // Whether starts of equal loss had different components.
  bool ambiguous;
};

// `n_starts` is 0 to decide from how well the starts agree.
Explored explore(const Problem& problem, Index n_starts, Stopping stopping, Race& race,
                 Random& random);

}  // namespace lsfast
