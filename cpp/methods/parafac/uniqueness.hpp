// Whether other components would fit as well as those that were found.
#pragma once

#include "methods/parafac/problem.hpp"

namespace lsfast {

// Whether a component has no weight or is a copy of another, or the fit is exact and one component
// fewer would be too.
bool is_redundant(const Problem& problem, const Model& model, double loss);

// Two components whose loadings are proportional, to within the noise, on all axes but two. On
// those two they are a matrix of rank 2, whose factors can be mixed at no cost.
struct FreePair {
  std::array<Index, 2> components;
  Axes proportional;
};

// The first such pair, among the components not in `ignored`.
std::optional<FreePair> find_free_pair(const Problem& problem, const Model& model, double loss,
                                       const std::vector<Index>& ignored);

}  // namespace lsfast
