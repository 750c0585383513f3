// Starting points. They have the signs that the constraints ask for, but need not be feasible:
// the first sweep makes them so.
#pragma once

#include "methods/parafac/problem.hpp"
#include "runtime/random.hpp"

namespace lsfast {

Model random_start(const Problem& problem, Random& random);
Model positive_start(const Problem& problem, Random& random);

// The leading columns of each basis, completed at random where there are too few.
Model rational_start(const Problem& problem, const Factors& bases, Random& random);

// A start from any factors, weights included.
Model start_from(const Problem& problem, Factors factors);

// A start near a known minimum, with some components drawn anew. A poor minimum usually wastes
// a component, so the ones that contribute least are the likeliest to go.
Model shaken_start(const Problem& problem, Model model, Random& random);

// Redraws the components of weight zero, which leaves the loss as it is, and says if there were
// any.
bool revive(const Problem& problem, Model& model, Random& random);

}  // namespace lsfast
