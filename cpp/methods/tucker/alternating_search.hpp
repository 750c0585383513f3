// The starts and the ridge of a Tucker fit by sweeps.
//
// With missing cells, least squares can put any value where no data hold the model back. So the
// starts run under a small ridge, which is then taken from the winner. The plain fit is kept if it
// stays near the guarded one. Holes that are scattered evenly among plenty of data need no guard.
// Non-negative starts compete on a core of the data.
#pragma once

#include "methods/tucker/alternating.hpp"
#include "methods/tucker/tucker.hpp"

namespace lsfast {

struct AlternatingFit {
  std::unique_ptr<AlternatingDescent> winner;
  std::vector<double> start_losses;
  // Whether plain least squares grows in the missing cells.
  bool degenerate = false;
};

// The criterion must outlive the result. It gets its anchor here.
AlternatingFit search_by_sweeps(TuckerCriterion& criterion, const TuckerOptions& options,
                                Race& race);

}  // namespace lsfast
