#pragma once

#include "constraints/constraint.hpp"
#include "source/array/source.hpp"

namespace lsfast {

// The sum over r of weights(r) times the outer product of the factors' columns r.
struct Model {
  Factors factors;  // columns of unit length
  Vector weights;
  Offsets offsets = {};  // only where they are fitted with the model

  Index rank() const { return weights.size(); }

  // Factors that include the weights, in the first.
  Factors absorbed() const;
  // Factors that include the weights, shared equally among the axes that are not fixed.
  Factors balanced(const Constraints& constraints) const;
  // The inverse. A zero column keeps its direction in this model.
  void assign(const Factors& scaled);
};

Factors grams_of(const Factors& factors, Team& team = no_team());

// The elementwise product of the Gram matrices of all axes but `skip` and `also_skip`.
Matrix hadamard(const Factors& grams, int skip = -1, int also_skip = -1);

// For each component, how much the loss would rise if it were dropped and the best axis refitted.
Vector unique_contributions(const Model& model);

// Entry r is the largest r-th squared singular value among the model's unfoldings.
Vector unfolding_spectrum(const Model& model);

// A lower bound on the squared distance to any model with fewer components: the last of those. It
// is 0 if the rank exceeds every axis's length.
double distance_to_lower_rank(const Model& model);

// The congruence of the component of either model that is least like any of the other's.
double least_congruence(const Model& a, const Model& b);
// Whether two models have nearly the same components, in any order.
bool same_components(const Model& a, const Model& b);

// Orders components by weight, unless a factor is fixed. Each column's largest entry becomes
// positive, except on the first axis that allows either sign, which takes what sign is left.
void canonicalize(Model& model, const Constraints& constraints);

}  // namespace lsfast
