#include "source/sparse/sparse_source.hpp"

#include <stdexcept>

#include "source/array/survey.hpp"

namespace lsfast {
namespace {

constexpr Index batch_cells = BatchReader::most_cells;
// In multiply-adds, about what a cell costs beside its arithmetic.
constexpr double cell_overhead = 16;

Partition tasks_for(Index n_cells) {
  constexpr Index least_cells = 8192, most_cells = 262144, wanted_tasks = 32;
  const Index step = std::clamp(ceil_div(n_cells, wanted_tasks), least_cells, most_cells);
  return {std::max<Index>(n_cells, 1), step, batch_cells};
}

template <class T>
const T* pointer_to(const std::optional<T>& maybe) {
  return maybe ? &*maybe : nullptr;
}

// `sums` may have one row for all.
void add_rows(Matrix& to, double scale, const Matrix& sums) {
  if (sums.rows() == to.rows()) return add_scaled(to, scale, sums);
  to.rowwise() += scale * sums.row(0);
}

// Some of the rows that a kernel wrote, each as a column.
Panel<double> written_rows(Matrix& buffer, Index length, Range rows) {
  return {&buffer(0, rows.begin), length, rows.size(), Eigen::OuterStride<>(buffer.rows())};
}

}  // namespace

SparseSource::SparseSource(const Listing& listing, Team& team)
    : Source(listing.shape, c_layout(static_cast<int>(listing.shape.size())), sizeof(double),
             listing.contents()),
      listing_(listing),
      team_(team) {
  if (listing.unlisted == Unlisted::zero) zeros_.emplace(listing.zero_weights, n_axes(), team);
}

SparsePass SparseSource::pass_along(int axis, const Cells& cells, const FactorRows* model) const {
  if (cells.offsets || cells.reading == Reading::imputed) {
    throw std::logic_error("this pass would make sparse data dense");
  }
  return {listing_.by_axis[axis], cells, model, pointer_to(zeros_)};
}

std::optional<FactorRows> SparseSource::model_rows(const Cells& cells) const {
  if (cells.reading != Reading::residuals) return {};
  return std::make_optional<FactorRows>(*cells.model, layout, team_);
}

// A task's first slice may have begun in the task before, so it is added after all have ended.
template <class Make>
SparseSource::SliceSums SparseSource::sum_slices(const Cells& cells, int axis, Index width,
                                                 Index stride, const FactorRows* model,
                                                 const Make& make) const {
  const SparsePass pass = pass_along(axis, cells, model);
  const SortedCells& sorted = pass.sorted;
  SliceSums result{.sums = Matrix(shape[axis], width), .scan = {}};
  Matrix& sums = result.sums;
  if (size() == 0) return {Matrix::Zero(shape[axis], width), {}};
  const Partition tasks = tasks_for(size());
  const auto first_slice = [&](Index task) -> Index {
    return task < tasks.count() ? sorted.slices[sorted.segment_of(tasks[task].begin)]
                                : shape[axis] - 1;
  };
  Matrix firsts = Matrix::Zero(width, tasks.count());
  std::vector<Scan> scans(tasks.count());
  team_.run(tasks.count(), (2 * width + cell_overhead) * size(), [&](Index task) {
    const Index first = first_slice(task);
    const Index top = task == 0 ? 0 : first + 1;
    sums.middleRows(top, first_slice(task + 1) + 1 - top).setZero();
    BatchReader reader(pass, tasks[task]);
    auto write = make();
    Matrix rows(stride, std::min<Index>(batch_cells, std::ssize(sorted.slices)));
    while (reader.next()) {
      write(reader, rows);
      const CellIndex* slices = reader.slices();
      const Index n_shared = slices[0] == first;
      if (n_shared > 0) firsts.col(task) += rows.col(0).head(width);
      for (Index r = 0; r < width; ++r) {
        double* column = &sums(0, r);
        for (Index s = n_shared; s < reader.n_segments(); ++s) column[slices[s]] += rows(r, s);
      }
    }
    scans[task] = reader.scan;
  });
  for (Index task = 0; task < tasks.count(); ++task) {
    sums.row(first_slice(task)) += firsts.col(task);
    result.scan += scans[task];
  }
  return result;
}

void SparseSource::add_zeros(const Cells& cells, const Factors& factors, int axis,
                             Matrix& sums) const {
  if (!zeros_ || cells.reading == Reading::values) return;
  if (cells.reading == Reading::observed) {
    add_rows(sums, cells.weight_unit, zeros_->sums(factors, axis));
  } else if (cells.squared) {
    add_rows(sums, cells.weight_unit, zeros_->model_squares(*cells.model, factors, axis));
    sums = sums.cwiseMax(0.0);
  } else {
    add_rows(sums, -cells.weight_unit, zeros_->model_sums(*cells.model, factors, axis));
  }
}

double SparseSource::zeros_sum_squares(const Cells& cells) const {
  if (!zeros_ || cells.reading == Reading::values) return 0;
  const int axis = static_cast<int>(std::ranges::min_element(shape) - shape.begin());
  if (cells.reading == Reading::observed) {
    return cells.weight_unit * shape[axis] * zeros_->sums(ones(shape), axis).mean();
  }
  const Factors& model = *cells.model;
  return cells.weight_unit * inner(zeros_->model_sums(model, model, axis), model[axis]);
}

SparseSource::SliceSums SparseSource::mttkrp(const Cells& cells, const Factors& factors,
                                             const FactorRows& rows, const FactorRows* model,
                                             int axis) const {
  const Axes others = except(layout, {axis});
  SliceSums result = sum_slices(cells, axis, factors[0].cols(), rows.width(), model, [&] {
    return [&](BatchReader& reader, Matrix& out) {
      kernels->sparse->sum(reader.picks(rows, others), reader.coefficients(), out.data());
    };
  });
  add_zeros(cells, factors, axis, result.sums);
  return result;
}

Scan SparseSource::scan(const Cells& cells) const {
  const std::optional<FactorRows> model = model_rows(cells);
  // The longest factor is then read in order.
  const int axis = static_cast<int>(std::ranges::max_element(shape) - shape.begin());
  const SparsePass pass = pass_along(axis, cells, pointer_to(model));
  const Partition tasks = tasks_for(size());
  std::vector<Scan> scans(size() > 0 ? tasks.count() : 0);
  team_.run(std::ssize(scans), 2 * cell_overhead * size(), [&](Index task) {
    BatchReader reader(pass, tasks[task]);
    reader.scans = true;
    while (reader.next()) reader.coefficients();
    scans[task] = reader.scan;
  });
  Scan total{.sum_squares = zeros_sum_squares(cells)};
  for (const Scan& part : scans) total += part;
  total.sum_squares = std::max(total.sum_squares, 0.0);
  if (zeros_ && cells.reading == Reading::observed) {
    total.max_abs = std::max(total.max_abs, cells.weight_unit * zeros_->largest_weight());
  }
  return total;
}

void SparseSource::contract(const Cells&, const Stack&, Stack&) const {
  throw std::logic_error("sparse data are contracted with factors only");
}

void SparseSource::contract(const Cells& cells, const Factors& factors, const Axes& axes,
                            Stack& out) const {
  const Axes kept = except(layout, axes);
  if (kept.size() != 1) {
    out = contract_to_table(cells, factors, axes);
    return;
  }
  out = {kept, lengths_of(shape, kept), {}};
  const std::optional<FactorRows> model = model_rows(cells);
  const FactorRows rows(factors, axes, team_);
  out.values = mttkrp(cells, factors, rows, pointer_to(model), kept[0]).sums;
}

// This serves the summaries that are made once, so it is plain and runs on one thread.
Stack SparseSource::contract_to_table(const Cells& cells, const Factors& factors,
                                      const Axes& axes) const {
  const Axes kept = except(layout, axes);
  const Index rank = factors[0].cols();
  Stack table{kept, lengths_of(shape, kept), Matrix::Zero(cell_count(shape, kept), rank)};
  const std::optional<FactorRows> model = model_rows(cells);
  const SparsePass pass = pass_along(kept.back(), cells, pointer_to(model));
  const FactorRows rows(factors, axes, team_);
  Matrix terms(rows.width(), batch_cells);
  for (BatchReader reader(pass, {0, size()}); reader.next();) {
    kernels->sparse->gather(reader.picks(rows, axes), reader.coefficients(), terms.data());
    for (Index s = 0; s < reader.n_segments(); ++s) {
      for (Index c = reader.segment(s).begin; c < reader.segment(s).end; ++c) {
        Index place = reader.slices()[s];
        for (auto axis = kept.rbegin() + 1; axis != kept.rend(); ++axis) {
          place = place * shape[*axis] + reader.indices(*axis)[c];
        }
        for (Index r = 0; r < rank; ++r) table.values(place, r) += terms(r, c);
      }
    }
  }
  return table;
}

AxisProducts SparseSource::axis_products(const Cells& cells, const Factors& factors) const {
  const FactorRows rows(factors, layout, team_);
  const bool shares_rows = cells.model == &factors;
  const std::optional<FactorRows> own = shares_rows ? std::nullopt : model_rows(cells);
  AxisProducts result;
  for (int axis = 0; axis < n_axes(); ++axis) {
    SliceSums pass = mttkrp(cells, factors, rows, shares_rows ? &rows : pointer_to(own), axis);
    result.products.push_back(std::move(pass.sums));
    result.sum_squares = pass.scan.sum_squares;
  }
  if (cells.reading != Reading::residuals) return {std::move(result.products), 0};
  result.sum_squares = std::max(result.sum_squares + zeros_sum_squares(cells), 0.0);
  return result;
}

// Each segment's Gram matrix is one small product, of its cells' rows with and without weights.
Matrix SparseSource::slice_grams(const Cells& given, const Factors& factors, int axis) const {
  const Cells cells = given.as(Reading::observed);
  const Axes others = except(layout, {axis});
  const FactorRows rows(factors, others, team_);
  const Index rank = factors[0].cols(), n_entries = rank * (rank + 1) / 2;
  const bool all_ones = !zeros_ && !listing_.by_axis[axis].weighted() && !cells.scales;
  const auto make = [&] {
    Matrix plain(rows.width(), batch_cells), weighted(rows.width(), all_ones ? 0 : batch_cells);
    Matrix gram(rank, rank);
    return [&, plain, weighted, gram](BatchReader& reader, Matrix& out) mutable {
      const Picks picks = reader.picks(rows, others);
      kernels->sparse->gather(picks, nullptr, plain.data());
      if (!all_ones) kernels->sparse->gather(picks, reader.coefficients(), weighted.data());
      for (Index s = 0; s < reader.n_segments(); ++s) {
        const Range segment = reader.segment(s);
        kernels->f64.a_bt(operands(segment.size(),
                                   written_rows(all_ones ? plain : weighted, rank, segment),
                                   written_rows(plain, rank, segment), gram, false));
        double* entry = &out(0, s);
        for (Index j = 0; j < rank; ++j) {
          for (Index i = j; i < rank; ++i) *entry++ = gram(i, j);
        }
      }
    };
  };
  Matrix grams = sum_slices(cells, axis, n_entries, n_entries, nullptr, make).sums;
  if (zeros_) add_rows(grams, cells.weight_unit, zeros_->grams(factors, axis));
  return grams;
}

std::vector<Stack> SparseSource::project(const Cells& cells, const Factors& bases,
                                         const Axes& kept) const {
  std::vector<Stack> results;
  for (int axis : kept) results.push_back(project_along(cells, bases, axis));
  return results;
}

// A slice's projection is the sum of its cells' Kronecker products. That is a product of two
// matrices: of the rows on the fastest axis, and of the Kronecker products on the rest.
Stack SparseSource::project_along(const Cells& cells, const Factors& bases, int axis) const {
  const Axes others = except(layout, {axis});
  const std::optional<FactorRows> model = model_rows(cells);
  std::vector<FactorRows> rows;
  Shape ranks;
  for (int other : others) {
    rows.emplace_back(bases, Axes{other}, team_);
    ranks.push_back(bases[other].cols());
  }
  const Index width = cell_count(ranks), n_slow = width / ranks[0];
  const auto make = [&] {
    Factors picked;
    for (const FactorRows& each : rows) picked.emplace_back(each.width(), batch_cells);
    picked[1].resize(std::max(n_slow, rows[1].width()), batch_cells);
    Matrix second(rows[1].width(), others.size() > 2 ? batch_cells : 0);
    return [&, picked, second](BatchReader& reader, Matrix& out) mutable {
      for (std::size_t i = 0; i < others.size(); ++i) {
        Matrix& to = i == 1 && second.size() > 0 ? second : picked[i];
        kernels->sparse->gather(reader.picks(rows[i], {others[i]}),
                                i == 0 ? reader.coefficients() : nullptr, to.data());
      }
      for (Index c = 0; c < reader.size() && second.size() > 0; ++c) {
        auto slow = picked[1].col(c);
        slow.head(ranks[1]) = second.col(c).head(ranks[1]);
        for (Index i = 2, done = ranks[1]; i < std::ssize(others); done *= ranks[i++]) {
          for (Index r = ranks[i] - 1; r >= 0; --r) {
            slow.segment(r * done, done) = picked[i](r, c) * slow.head(done);
          }
        }
      }
      for (Index s = 0; s < reader.n_segments(); ++s) {
        const Range segment = reader.segment(s);
        kernels->f64.a_bt(operands(segment.size(), written_rows(picked[0], ranks[0], segment),
                                   written_rows(picked[1], n_slow, segment),
                                   Eigen::Map<Matrix>(&out(0, s), ranks[0], n_slow), false));
      }
    };
  };
  Stack result{{axis}, {shape[axis]}, {}};
  result.values = sum_slices(cells, axis, width, width, pointer_to(model), make).sums;
  result.values.resize(result.values.size(), 1);
  result.axes.insert(result.axes.end(), others.begin(), others.end());
  result.lengths.insert(result.lengths.end(), ranks.begin(), ranks.end());
  return permute(result, layout);
}

}  // namespace lsfast
