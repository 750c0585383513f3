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

// From the leading eigenvectors of the unfoldings of listed cells in memory. Where few are
// observed, components of mixed sign are all but invisible from a random start (Montanari & Sun,
// 2018).
bool has_spectral_start(const Problem& problem);
Model spectral_start(const Problem& problem, Random& random);

// A start from any factors, weights included.
Model start_from(const Problem& problem, Factors factors);

// A start near a known minimum, with some components drawn anew. A poor minimum usually wastes
// a component, so the ones that contribute least are the likeliest to go.
Model shaken_start(const Problem& problem, Model model, Random& random);

// The model with more components, which are small and random, for a problem of that higher rank.
Model grown_start(const Problem& problem, const Model& model, Random& random);

// The model without the components that add least to the others. What each adds is first multiplied
// by its entry of `favour`.
Model pruned(Model model, Index rank, Vector favour);

// Redraws the components of weight zero, which leaves the loss as it is, and says if there were
// any.
bool revive(const Problem& problem, Model& model, Random& random);

}  // namespace lsfast
