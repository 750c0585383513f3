#include "indscal/slices.hpp"

#include <stdexcept>
#include <string>

#include "dense/decompositions.hpp"
#include "runtime/random.hpp"
#include "source/survey.hpp"

namespace lsfast {

Vector Slices::residual_squares(const Matrix& coordinates, const Matrix& saliences) const {
  constexpr Index band = 16;
  const Index n = n_stimuli;
  Vector squares = Vector::Zero(n_subjects);
  for (Index first = 0; first < n; first += band) {
    const Index width = std::min(band, n - first);
    Matrix residuals = times(Matrix::Identity(n, n).middleCols(first, width));
    for (Index k = 0; k < n_subjects; ++k) {
      const Matrix weights =
          (-coordinates.middleRows(first, width) * saliences.row(k).asDiagonal()).transpose();
      auto own = residuals.middleRows(k * n, n);
      multiply(coordinates, weights, own, true);
      squares(k) += column_dots(own, own).sum();
    }
  }
  return squares;
}

SourceSlices::SourceSlices(const Source& source, bool distances, const char* name, Team& team)
    : source_(source), distances_(distances), team_(team) {
  n_subjects = source.shape[0], n_stimuli = source.shape[1];
  const Survey data = survey(source, name);
  require_complete(source, data, name);
  cells_ = data.cells, total = data.sum_squares;
  cells_.squared = distances;
  check_symmetry(name);
  if (!distances) return;
  // |J Q J|^2 = |Q|^2 - 2 |Q 1|^2 / n + (1'Q 1)^2 / n^2
  const double n = static_cast<double>(n_stimuli);
  const Matrix sums = contract(Matrix::Ones(n_stimuli, 1), 2);
  // A scan of plain values does not square them, so they are read as residuals from zero.
  Factors zero = ones(source.shape);
  zero[0].setZero();
  total = source.scan(cells_.as(Reading::residuals, &zero)).sum_squares -
          2 * sums.squaredNorm() / n +
          by_subject(sums, n_stimuli, 0).colwise().sum().squaredNorm() / (n * n);
  total = std::max(total / 4, 0.0);
}

Matrix SourceSlices::contract(const Matrix& a, int axis) const {
  team_.check_cancelled();
  Stack out;
  source_.contract(cells_, Stack{{axis}, {n_stimuli}, a}, out);
  if (out.axes[0] == 0) out = permute(out, {3 - axis, 0});
  return std::move(out.values);
}

// X v = X'v for a random v only if X is symmetric (Freivalds), which takes no transposed copy.
void SourceSlices::check_symmetry(const char* name) const {
  const Matrix probes = Random(0).centred(n_stimuli, 3);
  const Matrix rows = contract(probes, 2), excess = rows - contract(probes, 1);
  for (Index k = 0; k < n_subjects; ++k) {
    const auto size = [&](const Matrix& m) {
      return m.middleRows(k * n_stimuli, n_stimuli).norm();
    };
    if (size(excess) <= 1e-5 * size(rows)) continue;
    throw std::invalid_argument(std::string(name) + "[" + std::to_string(k) +
                                "] is not symmetric; subjects must run along the first axis, and "
                                "asymmetric judgements can be averaged with their transpose");
  }
}

Matrix SourceSlices::times(const Matrix& a) const {
  const int axis = among(source_.layout, {1, 2})[0];
  if (!distances_) return contract(a, axis);
  Matrix products = contract(-0.5 * (a.rowwise() - a.colwise().mean()), axis);
  Eigen::Map<Matrix> vectors(products.data(), n_stimuli, products.size() / n_stimuli);
  for (auto vector : vectors.colwise()) vector.array() -= vector.mean();
  return products;
}

ProjectedSlices::ProjectedSlices(const Slices& full, const Matrix& basis) {
  n_subjects = full.n_subjects, n_stimuli = basis.cols(), total = full.total;
  const Matrix products = full.times(basis);
  stacked_ = cross_product(basis, by_subject(products, full.n_stimuli, 0, n_stimuli));
  stacked_.resize(n_stimuli * n_subjects, n_stimuli);
}

// Each pass gives Y = (X_1 V, X_2 V, ...), whose leading left singular vectors are the next V.
Matrix leading_basis(const Slices& slices, Index width, std::uint64_t seed) {
  const Index n = slices.n_stimuli;
  Matrix basis = Random(seed).centred(n, width), scores;
  for (int pass = 0; pass < (width == n ? 1 : 2); ++pass) {
    orthonormalize(basis);
    const Matrix products = slices.times(basis);
    const auto y = by_subject(products, n, 0, width);
    for (int step = 0; step < 2 && width < n; ++step) {
      basis = product(y, cross_product(y, basis));
      orthonormalize(basis);
    }
    scores = cross_product(y, basis);
  }
  return product(basis, symmetric_eigen(gram(scores)).vectors);
}

}  // namespace lsfast
