// How many starts an arena gets, and how many of its minima go on: effort where it can change the
// answer.
#pragma once

#include "methods/parafac/arena.hpp"

namespace lsfast {

Index first_starts(const Arena& arena);

// Whether another batch should join. `n_independent` counts the starts in all arenas so far.
bool wants_starts(const Arena& arena, Index n_independent);

// Whether one more batch on `problem` fits the budget, of which `spent` is gone.
bool can_afford(const Arena& arena, const Problem& problem, double spent);

// Whether the doubt is only about which noise to fit, and the loss hardly depends on that.
bool only_noise(const Arena& arena);

// How many of the minima might still win on `next`, and can be afforded there.
Index n_finalists(const Arena& arena, const Problem& next);

}  // namespace lsfast
