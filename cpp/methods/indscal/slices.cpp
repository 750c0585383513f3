#include "methods/indscal/slices.hpp"

#include <stdexcept>
#include <string>

#include "dense/decompositions.hpp"
#include "dense/orthonormal.hpp"
#include "methods/indscal/incomplete.hpp"
#include "optimize/subspace_iteration.hpp"
#include "runtime/random.hpp"

namespace lsfast {
namespace {

// Symmetry is tested with so many random vectors.
constexpr Index symmetry_probes = 4;
// A leading basis takes so many passes over the slices, and so many power steps after each.
constexpr int basis_passes = 2;
constexpr int steps_per_pass = 2;

}  // namespace

NormalEquations Slices::salience_equations(const Matrix& a, const Matrix& products) const {
  NormalEquations equations{.right = Matrix(n_subjects, a.cols()), .gram = gram(a).cwiseAbs2()};
  for (Index h = 0; h < a.cols(); ++h) {
    cross_multiply(by_subject(products, a.rows(), h), a.col(h), equations.right.col(h));
  }
  return equations;
}

Matrix Slices::model_products(const Matrix& a, const Matrix& saliences) const {
  return product(a, gram(saliences).cwiseProduct(gram(a)));
}

// A subject whose slice is zero stays so.
Vector DataSlices::equalize(const Vector& squares) {
  const Vector norms = (squares.array() > 0).select(squares.cwiseSqrt(), unit);
  scales = norms / std::exchange(unit, 1);
  return norms.cwiseInverse();
}

std::unique_ptr<DataSlices> open_slices(const Source& source, const SliceOptions& options,
                                        Team& team) {
  const Survey data = survey(source, options.name);
  if (data.n_missing > 0) return std::make_unique<IncompleteSlices>(source, data, options, team);
  return std::make_unique<SourceSlices>(source, data, options, team);
}

void refuse_asymmetry(const char* name, Index subject) {
  throw std::invalid_argument(std::string(name) + "[" + std::to_string(subject) +
                              "] is not symmetric; subjects must run along the first axis. Add "
                              "its transpose to a triangle, or average asymmetric judgements "
                              "with theirs");
}

SourceSlices::SourceSlices(const Source& source, const Survey& data, const SliceOptions& options,
                           Team& team)
    : source_(source),
      distances_(options.distances),
      name_(options.name),
      team_(team),
      cells_(data.cells) {
  n_subjects = source.shape[0];
  n_stimuli = source.shape[1];
  unit = distances_ ? cells_.unit * cells_.unit : cells_.unit;
  total = data.sum_squares;
  cells_.squared = distances_;
  if (!distances_ && !options.scale) return;
  if (!options.scale) {
    total = centred_total();
    return;
  }
  const Vector squares = residual_squares(Matrix::Zero(n_stimuli, 1), Matrix::Zero(n_subjects, 1));
  const Vector multipliers = equalize(squares);
  total = squares.dot(multipliers.cwiseAbs2());
  multipliers_ = {distances_ ? Vector(multipliers.cwiseSqrt()) : multipliers, {}, {}};
  cells_.scales = &multipliers_;
}

// For squared distances Q, |J Q J|^2 = |Q|^2 - 2 |Q 1|^2 / n + (1'Q 1)^2 / n^2.
double SourceSlices::centred_total() const {
  const double n = static_cast<double>(n_stimuli);
  const Matrix sums = contract(Matrix::Ones(n_stimuli, 1));
  // A scan of plain values does not square them, so they are read as residuals from zero.
  Factors zero = ones(source_.shape);
  zero[0].setZero();
  const double squares = source_.scan(cells_.as(Reading::residuals, &zero)).sum_squares -
                         2 * sums.squaredNorm() / n +
                         by_subject(sums, n_stimuli, 0).colwise().sum().squaredNorm() / (n * n);
  return std::max(squares / 4, 0.0);
}

// Either axis serves, and the faster one is read. The first product takes the probes along.
Matrix SourceSlices::contract(const Matrix& a) const {
  team_.check_cancelled();
  const int axis = among(source_.layout, {1, 2})[0];
  const Index n_probes = std::exchange(checked_, true) ? 0 : symmetry_probes;
  Stack weights{{axis}, {n_stimuli}, Matrix(n_stimuli, a.cols() + n_probes)};
  Stack out;
  weights.values.leftCols(a.cols()) = a;
  weights.values.rightCols(n_probes) = Random(0).centred(n_stimuli, n_probes);
  source_.contract(cells_, weights, out);
  const int other_axis = axis == 1 ? 2 : 1;
  if (out.axes[0] == 0) out = permute(out, {other_axis, 0});
  if (n_probes > 0) {
    check_symmetry(weights.values.rightCols(n_probes), out.values.rightCols(n_probes));
    out.values.conservativeResize(Eigen::NoChange, a.cols());
  }
  return std::move(out.values);
}

// V'X V is symmetric for a random V only if X is (Freivalds), which takes no transposed copy.
void SourceSlices::check_symmetry(const MatrixView& probes, const MatrixView& images) const {
  Matrix corner(probes.cols(), probes.cols());
  for (Index k = 0; k < n_subjects; ++k) {
    const auto own = images.middleRows(k * n_stimuli, n_stimuli);
    cross_multiply(probes, own, corner);
    const double rounding = symmetry_rounding * std::sqrt(column_dots(own, own).sum());
    if ((corner - corner.transpose()).norm() <= rounding) continue;
    refuse_asymmetry(name_, k);
  }
}

Matrix SourceSlices::times(const Matrix& a) const {
  if (!distances_) return contract(a);
  Matrix products = contract(-0.5 * (a.rowwise() - a.colwise().mean()));
  Eigen::Map<Matrix> vectors(products.data(), n_stimuli, products.size() / n_stimuli);
  for (auto vector : vectors.colwise()) vector.array() -= vector.mean();
  return products;
}

Vector SourceSlices::residual_squares(const Matrix& coordinates, const Matrix& saliences) const {
  if (!distances_) {
    const Factors model{saliences, coordinates, coordinates};
    Cells residuals = cells_.as(Reading::residuals, &model);
    residuals.squared = true;
    Stack sums;
    source_.contract(residuals, ones(source_.shape), except(source_.layout, {0}), sums);
    return sums.values;
  }
  // No pass double-centres, so the slices are drawn out as products with the identity.
  constexpr Index band = 24;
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

ProjectedSlices::ProjectedSlices(const Slices& full, const Matrix& basis) {
  n_subjects = full.n_subjects;
  n_stimuli = basis.cols();
  total = full.total;
  const Matrix products = full.times(basis);
  stacked_ = cross_product(basis, by_subject(products, full.n_stimuli, 0, n_stimuli));
  stacked_.resize(n_stimuli * n_subjects, n_stimuli);
}

// Each pass gives Y = (X_1 V, X_2 V, ...), whose leading left singular vectors are the next V.
Matrix leading_basis(const Slices& slices, Index width, std::uint64_t seed) {
  const Index n = slices.n_stimuli;
  Matrix basis = Random(seed).centred(n, width);
  Matrix scores;
  for (int pass = 0; pass < (width == n ? 1 : basis_passes); ++pass) {
    orthonormalize(basis);
    const Matrix products = slices.times(basis);
    const auto y = by_subject(products, n, 0, width);
    const auto times = [&](const Matrix& v) { return product(y, cross_product(y, v)); };
    if (width < n) iterate_subspace(basis, times, steps_per_pass);
    scores = cross_product(y, basis);
  }
  return product(basis, symmetric_eigen(gram(scores)).vectors);
}

}  // namespace lsfast
