#include "methods/parafac/noise.hpp"

#include <numeric>

namespace lsfast {

double chance_share(const Shape& shape) {
  double roots = 0;
  for (Index length : shape) roots += std::sqrt(length);
  return std::min(roots * roots / volume(shape), 1.0);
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
  return noise_variance(criterion, rank, loss) * chance_share(source.shape) * source.n_cells();
}

Index count_spare_components(const Criterion& criterion, const Model& model, double loss) {
  // The bound is nearly attained on a tall array, and the variance is only estimated.
  constexpr double margin = 1.2;
  const double limit =
      margin * noise_gain(criterion, model.rank(), loss) / criterion.observed_share();
  if (std::ranges::max(criterion.source.shape) < model.rank()) {
    return (unique_contributions(model).array() < limit).count();
  }
  // The unfoldings also show two components that share the work of one.
  return (unfolding_spectrum(model).array() < limit).count();
}

std::vector<Index> noise_components(const Criterion& criterion, const Model& model, double loss) {
  std::vector<Index> kept(model.rank()), spare;
  std::iota(kept.begin(), kept.end(), 0);
  for (Index left = count_spare_components(criterion, model, loss); left > 0; --left) {
    Model rest{.factors = {}, .weights = model.weights(kept)};
    for (const Matrix& factor : model.factors)
      rest.factors.push_back(factor(Eigen::indexing::all, kept));
    Index weakest;
    unique_contributions(rest).minCoeff(&weakest);
    spare.push_back(kept[weakest]);
    kept.erase(kept.begin() + weakest);
  }
  std::ranges::sort(spare);
  return spare;
}

}  // namespace lsfast
