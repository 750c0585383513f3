#pragma once

#include "parafac/problem.hpp"

namespace lsfast {

// Whether a component has no weight, or the fit is exact and one component fewer would be too.
bool is_redundant(const Problem& problem, const Model& model, double loss);

}  // namespace lsfast
