// What a component can fit of pure noise.
#pragma once

#include "methods/parafac/criterion.hpp"

namespace lsfast {

// The share of a white array's sum of squares that one component can fit. The spectral norm of such
// an array is at most sigma times the sum of the roots of its lengths.
double chance_share(const Shape& shape);

// The most that one component would gain if the residuals, whose sum of squares is `loss`, were
// independent noise.
double noise_gain(const Criterion& criterion, Index rank, double loss);

// How many components the model could do without, at no more than that cost each.
Index count_spare_components(const Criterion& criterion, const Model& model, double loss);

// That many components, those that add least to the others, in ascending order.
std::vector<Index> noise_components(const Criterion& criterion, const Model& model, double loss);

// The residuals' sum of squares per degree of freedom.
double noise_variance(const Criterion& criterion, Index rank, double loss);

}  // namespace lsfast
