#include "methods/parafac2/eliminated.hpp"

#include "dense/decompositions.hpp"

namespace lsfast {
namespace {

// In multiply-adds per slice, over the cube of the rank.
constexpr double svd_work = 100, turning_work = 20;

double work_of(const Problem& problem, double per_slice) {
  return per_slice * problem.length(slice_axis) * std::pow(problem.rank, 3);
}

Batch rows_in(const Projection::Band& band, const Matrix& factor) {
  return Batch::of_rows(factor.middleRows(band.first, band.count));
}

Matrix penalty_factors(const Problem& problem) {
  Matrix factors = Matrix::Ones(problem.rank, problem.rank);
  factors.diagonal().array() += problem.criterion.ridge;
  return factors;
}

// Calls body(band, rows of A, T C, the SVD of T G') for each band, and sums what it returns.
template <class Body>
Matrix sum_procrustes(const Projection& data, const Problem& problem, const Factors& point,
                      const Body& body) {
  const Batch mixing = Batch::shared(point[mixing_axis]);
  const Batch columns = Batch::shared(problem.criterion.in_source(point[column_axis], column_axis));
  return data.sum_bands(work_of(problem, svd_work), [&](Index i) {
    const Projection::Band& band = data.bands[i];
    const Batch a = rows_in(band, point[slice_axis]);
    const Batch along = product(band.roots, columns);
    return body(band, a, along, BatchSvd(product(times_columns(along, a), mixing.transpose())));
  });
}

}  // namespace

Evaluation evaluate(const Projection& data, const Problem& problem, const Factors& point) {
  const Index rank = problem.rank;
  const Index width = data.basis.cols();
  const Batch mixing = Batch::shared(point[mixing_axis]);
  // The MTTKRP of each axis. Those of F and C are summed as one matrix.
  Factors products{Matrix(point[slice_axis].rows(), rank), {}, {}};
  const Matrix sums = sum_procrustes(
      data, problem, point,
      [&](const Projection::Band& band, const Batch& a, const Batch& along, const BatchSvd& svd) {
        const Batch turn = product(svd.left, svd.right.transpose());
        const Batch scores = product(turn, mixing);
        products[slice_axis].middleRows(band.first, band.count) =
            column_dots(scores, along).to_rows(band.count);
        Matrix both(rank + width, rank);
        both << times_columns(product(turn.transpose(), along), a).sum(),
            times_columns(product(band.roots.transpose(), scores), a).sum();
        return both;
      });
  products[mixing_axis] = sums.topRows(rank);
  products[column_axis] = sums.bottomRows(width);
  if (problem.criterion.has_basis(column_axis)) {
    products[column_axis] = product(data.basis, products[column_axis]);
  }

  Evaluation at{.criterion = 0, .resolution = 0, .gradient = {}, .grams = grams_of(point)};
  const Matrix penalised = penalty_factors(problem);
  const Matrix overlaps = hadamard(at.grams);
  const double fitted = inner(products[slice_axis], point[slice_axis]);
  at.criterion = std::max(problem.criterion.total - 2 * fitted + inner(overlaps, penalised), 0.0);
  at.resolution = problem.criterion.expansion_error(overlaps.trace());
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    at.gradient.push_back(product(point[axis], hadamard(at.grams, axis).cwiseProduct(penalised)));
    add_scaled(at.gradient[axis], -1, products[axis]);
  }
  return at;
}

Vector sign_losses(const Projection& data, const Problem& problem, const Factors& point) {
  const Matrix& a = point[slice_axis];
  const Matrix overlaps = gram(point[mixing_axis]).cwiseProduct(gram(point[column_axis]));
  Vector losses = product(a, overlaps).cwiseProduct(a).rowwise().sum();
  sum_procrustes(
      data, problem, point,
      [&](const Projection::Band& band, const Batch&, const Batch&, const BatchSvd& svd) {
        losses.segment(band.first, band.count) -=
            2 * svd.values.to_rows(band.count).rowwise().sum();
        return Matrix();
      });
  return losses;
}

double least_sign_gain(const Projection& data, const Evaluation& at) {
  constexpr double variances = 25;
  // The variance is that of the residuals after the change.
  return variances * at.criterion / (data.n_cells + variances) + at.resolution;
}

ReducedMatrix::ReducedMatrix(const Projection& data, const Problem& problem, const Factors& point,
                             const Factors& grams)
    : data_(data),
      point_(point),
      grams_(grams),
      penalised_(penalty_factors(problem)),
      turns_(data.bands.size()) {
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    blocks_.push_back(hadamard(grams, axis).cwiseProduct(penalised_));
  }
  const Index rank = problem.rank;
  Spectrum columns = symmetric_eigen(grams[column_axis]);
  scale_columns(columns.vectors, columns.values.cwiseMax(0.0).cwiseSqrt());
  const Batch root = Batch::shared(columns.vectors.transpose());
  const Batch column_gram = Batch::shared(grams[column_axis]);
  const Batch mixing = Batch::shared(point[mixing_axis]);
  const Batch ones = Batch::shared(Matrix::Ones(1, rank));
  data.sum_bands(work_of(problem, svd_work), [&](Index i) {
    Turns& own = turns_[i];
    own.a = rows_in(data.bands[i], point[slice_axis]);
    BatchSvd svd(product(times_columns(root, own.a), mixing.transpose()));
    own.axes = std::move(svd.right);
    own.mixing = product(own.axes.transpose(), mixing);
    own.scaled = times_columns(own.mixing, own.a);
    own.back = product(column_gram, own.scaled.transpose());
    svd.values.entries() = svd.values.entries().square();
    own.gap_gains = product(ones.transpose(), svd.values);
    add_product(own.gap_gains, 1, svd.values.transpose(), ones);
    auto gains = own.gap_gains.entries();
    gains = (gains > 0).select(gains.inverse(), 0.0);
    return Matrix();
  });
}

void ReducedMatrix::times(const Factors& change, Factors& out) const {
  const Problem& problem = *data_.problem;
  const Index rank = problem.rank;
  Factors crossed;  // the change of each factor, transposed, times the factor
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    crossed.push_back(cross_product(change[axis], point_[axis]));
    multiply(change[axis], blocks_[axis], out[axis]);
  }

  const Batch mixing_change = Batch::shared(change[mixing_axis]);
  const Batch column_change = Batch::shared(crossed[column_axis]);
  const Matrix taken_up = data_.sum_bands(work_of(problem, turning_work), [&](Index i) {
    const Projection::Band& band = data_.bands[i];
    const Turns& own = turns_[i];
    Batch moved = times_columns(product(own.axes.transpose(), mixing_change), own.a);
    const Batch a_change = rows_in(band, change[slice_axis]);
    add_cells(moved, 1, own.mixing, a_change.view().repeated(rank));
    Batch image = product(moved, own.back);
    add_product(image, 1, product(own.scaled, column_change), own.scaled.transpose());
    Batch turn = times_cells(image, own.gap_gains);
    add_cells(turn, -1, image.transpose(), own.gap_gains);

    const Batch turned = product(turn, own.back.transpose());
    out[slice_axis].middleRows(band.first, band.count) -=
        column_dots(own.mixing, turned).to_rows(band.count);
    Matrix both(2 * rank, rank);
    both << times_columns(product(own.axes, turned), own.a).sum(),
        product(product(turn, own.scaled).transpose(), own.scaled).sum();
    return both;
  });
  out[mixing_axis] -= taken_up.topRows(rank);

  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    const int next = (axis + 1) % 3, last = (axis + 2) % 3;
    Matrix coupling = crossed[next].cwiseProduct(grams_[last]);
    coupling += crossed[last].cwiseProduct(grams_[next]);
    multiply_cells(coupling, penalised_);
    if (axis == column_axis) coupling -= taken_up.bottomRows(rank);
    multiply(point_[axis], coupling, out[axis], true);
  }
}

}  // namespace lsfast
