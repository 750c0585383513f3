#include "parafac/noise.hpp"

namespace lsfast {

double chance_share(const Shape& shape) {
  double roots = 0;
  for (Index length : shape) roots += std::sqrt(length);
  return std::min(roots * roots / cell_count(shape), 1.0);
}

double noise_variance(const Criterion& criterion, Index rank, double loss) {
  // Where the parameters nearly use up the cells, the count of those left is no guide.
  constexpr double least_free_share = 0.25;
  double freedom = criterion.n_observed();
  for (Index length : criterion.source.shape) freedom -= rank * (length - 1);
  return loss / std::max(freedom, least_free_share * criterion.n_observed());
}

double noise_gain(const Criterion& criterion, Index rank, double loss) {
  const Source& source = criterion.source;
  return noise_variance(criterion, rank, loss) * chance_share(source.shape) * source.size();
}

std::vector<Index> noise_components(const Criterion& criterion, const Model& model, double loss) {
  // The bound is nearly attained on a tall array, and the variance is only estimated.
  constexpr double margin = 1.2;
  const double limit = margin * noise_gain(criterion, model.rank(), loss);
  const Vector gains = criterion.observed_share() * unique_contributions(model);
  std::vector<Index> components;
  for (Index r = 0; r < model.rank(); ++r) {
    if (gains(r) < limit) components.push_back(r);
  }
  return components;
}

}  // namespace lsfast
