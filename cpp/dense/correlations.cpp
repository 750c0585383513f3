#include "dense/correlations.hpp"

#include <cmath>

namespace lsfast {

std::optional<std::pair<Vector, Matrix>> to_correlations(const MatrixView& covariances,
                                                         double tolerance) {
  const Index n = covariances.rows();
  Vector spreads = covariances.diagonal().cwiseSqrt();
  if (!spreads.allFinite()) return {};
  const Vector scales = (spreads.array() > 0).select(spreads.cwiseInverse(), 1);
  Matrix correlations(n, n);
  bool valid = true;
  // Bands of a few columns keep their mirror images in cache.
  constexpr Index band = 16;
  for (Index first = 0; first < n; first += band) {
    for (Index i = first + 1; i < n; ++i) {
      for (Index j = first; j < std::min(first + band, i); ++j) {
        const double below = covariances(i, j) * scales(i) * scales(j);
        const double above = covariances(j, i) * scales(i) * scales(j), mean = (below + above) / 2;
        valid &= (std::abs(below - above) <= tolerance) & (std::abs(mean) <= 1 + tolerance);
        correlations(i, j) = correlations(j, i) = mean;
      }
    }
  }
  if (!valid) return {};
  correlations.diagonal() = (spreads.array() > 0).cast<double>();
  return std::pair(std::move(spreads), std::move(correlations));
}

}  // namespace lsfast
