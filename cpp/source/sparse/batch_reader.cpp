#include "source/sparse/batch_reader.hpp"

#include "dense/rows.hpp"

namespace lsfast {
namespace {

// Factors beyond this many bytes outgrow the second-level cache.
constexpr Index cached_bytes = 1'000'000;

}  // namespace

FactorRows::FactorRows(const Factors& factors, const Axes& axes, Team& team)
    : width_(padded(factors[axes[0]].cols())) {
  Index n_rows = 0;
  for (int axis : axes) n_rows += factors[axis].rows();
  double* rows = aligned_room(memory_, n_rows * width_);
  for (int axis : axes) {
    const Matrix& factor = factors[axis];
    first_rows_[axis] = rows;
    for_row_bands(factor.rows(), 4.0 * width_, team, [&](Index first, Index count) {
      kernels->sparse->to_rows(count, factor.cols(), &factor(first, 0), factor.rows(),
                               rows + first * width_);
    });
    rows += factor.rows() * width_;
  }
}

void Gathered::gather(const Picks& picks, const double* coefficients, Index length) {
  stride_ = std::max(picks.width, padded(length));
  first_ = aligned_room(memory_, stride_ * BatchReader::most_cells);
  kernels->sparse->gather(picks, coefficients, first_, stride_);
}

BatchReader::BatchReader(const SparsePass& pass, Range cells)
    : pass_(pass),
      sorted_(pass.sorted),
      cells_(pass.cells),
      others_(except(c_layout(static_cast<int>(sorted_.indices.size())), {sorted_.axis})),
      end_(cells.end),
      batch_{cells.begin, cells.begin},
      first_segment_(sorted_.segment_of(cells.begin)) {}

bool BatchReader::next() {
  if (batch_.end == end_) return false;
  batch_ = {batch_.end, std::min(batch_.end + most_cells, end_)};
  first_segment_ += std::max<Index>(n_segments_ - 1, 0);
  first_segment_ += sorted_.starts[first_segment_ + 1] == batch_.begin;
  const Index* starts = &sorted_.starts[first_segment_];
  starts_[0] = 0;
  for (n_segments_ = 0; starts[n_segments_] < batch_.end; ++n_segments_) {
    starts_[n_segments_ + 1] = std::min(starts[n_segments_ + 1], batch_.end) - batch_.begin;
  }
  return true;
}

Picks BatchReader::picks(const FactorRows& rows, const Axes& axes) const {
  Picks picks;
  picks.n_factors = 0;
  for (int axis : axes) {
    picks.rows[picks.n_factors] = rows.of(axis);
    picks.indices[picks.n_factors++] = indices(axis);
  }
  picks.width = rows.width();
  picks.prefetch = rows.bytes() > cached_bytes;
  picks.starts = starts_.data();
  picks.n_segments = n_segments_;
  return picks;
}

template <class Body>
void BatchReader::for_each_index(int axis, const Body& body) const {
  if (axis != sorted_.axis) {
    for (Index c = 0; c < size(); ++c) body(c, indices(axis)[c]);
    return;
  }
  for (Index s = 0; s < n_segments_; ++s) {
    for (Index c = starts_[s]; c < starts_[s + 1]; ++c) body(c, slices()[s]);
  }
}

void BatchReader::read_values_and_weights() {
  Numbers values = numbers(values_), weights = numbers(weights_);
  values = cells_.unit * sorted_.values.segment(batch_.begin, size());
  if (sorted_.weighted()) {
    weights = cells_.weight_unit * sorted_.weights.segment(batch_.begin, size());
  } else {
    weights.setOnes();
  }
  if (!cells_.scales) return;
  for (int axis = 0; axis < std::ssize(*cells_.scales); ++axis) {
    const Vector& scales = (*cells_.scales)[axis];
    if (scales.size() > 0) for_each_index(axis, [&](Index c, Index i) { values[c] *= scales[i]; });
  }
  weights = values.isNaN().select(0.0, weights);
  values = values.isNaN().select(0.0, values);
}

void BatchReader::read_zero_weights() {
  std::array<Index, most_cells> places{};
  for (int axis = 0; axis < std::ssize(sorted_.indices); ++axis) {
    const Index stride = pass_.zeros->stride(axis);
    if (stride > 0) for_each_index(axis, [&](Index c, Index i) { places[c] += i * stride; });
  }
  for (Index c = 0; c < size(); ++c) {
    zero_weights_[c] = cells_.weight_unit * pass_.zeros->weights()[places[c]];
  }
}

const double* BatchReader::coefficients(Reading reading) {
  const bool as_stored = cells_.unit == 1 && !cells_.scales && !sorted_.weighted();
  if (reading == Reading::values && as_stored && !cells_.squared && !scans) {
    return &sorted_.values[batch_.begin];
  }
  read_values_and_weights();
  Numbers z = numbers(values_), w = numbers(weights_), m = numbers(model_), out = numbers(out_);
  if (reading == Reading::observed) z.setOnes();
  if (reading == Reading::residuals) {
    kernels->sparse->dot(picks(*pass_.model, others_), pass_.model->of(sorted_.axis), slices(),
                         m.data());
    z -= m;
  }
  out = w * z;
  if (scans || reading == Reading::residuals) scan.sum_squares += (out * z).sum();
  if (scans) {
    const double largest = reading == Reading::observed ? w.maxCoeff() : z.abs().maxCoeff();
    scan.max_abs = std::max(scan.max_abs, largest);
    scan.n_missing += (w == 0).count();
  }
  if (cells_.squared) out *= z;
  if (!pass_.zeros || reading == Reading::values) return out.data();

  // A zero here would read as 1, or have the residual -m.
  read_zero_weights();
  Numbers as_zero = numbers(zero_weights_);
  if (reading == Reading::observed) {
    scan.sum_squares -= as_zero.sum();
  } else {
    as_zero *= -m;
    scan.sum_squares += (as_zero * m).sum();
    if (cells_.squared) as_zero *= -m;
  }
  out -= as_zero;
  return out.data();
}

}  // namespace lsfast
