// What a component can fit of pure noise.
#pragma once

#include "parafac/criterion.hpp"

namespace lsfast {

// The share of a white array's sum of squares that one component can fit. The spectral norm of such
// an array is at most sigma times the sum of the roots of its lengths (Tomioka & Suzuki, 2014).
double chance_share(const Shape& shape);

// The most that one component would gain if the residuals, whose sum of squares is `loss`, were
// independent noise.
double noise_gain(const Criterion& criterion, Index rank, double loss);

// The components that contribute no more than that.
std::vector<Index> noise_components(const Criterion& criterion, const Model& model, double loss);

// The residuals' sum of squares per degree of freedom.
double noise_variance(const Criterion& criterion, Index rank, double loss);

}  // namespace lsfast
