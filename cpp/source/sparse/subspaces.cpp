// The passes over listed cells that take bases: Tucker's projection, and a spectral start.
#include "source/sparse/sparse_source.hpp"

namespace lsfast {
namespace {

// The Kronecker products of the columns of two matrices.
Matrix kronecker_columns(const MatrixView& fast, const MatrixView& slow) {
  Matrix products(fast.rows() * slow.rows(), fast.cols());
  for (Index c = 0; c < fast.cols(); ++c) {
    products.col(c).reshaped(fast.rows(), slow.rows()) = fast.col(c) * slow.col(c).transpose();
  }
  return products;
}

// Factors whose components are all combinations of the bases' columns on `axes`, the first fastest.
Factors combinations(const Factors& bases, const Axes& axes, Index count) {
  Factors factors(bases.size(), Matrix::Zero(1, count));
  Index run = 1;
  for (int axis : axes) {
    factors[axis].resize(bases[axis].rows(), count);
    for (Index c = 0; c < count; ++c) {
      factors[axis].col(c) = bases[axis].col(c / run % bases[axis].cols());
    }
    run *= bases[axis].cols();
  }
  return factors;
}

}  // namespace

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
  rows.reserve(others.size());
  Shape ranks;
  for (int other : others) {
    rows.emplace_back(bases, Axes{other}, team_);
    ranks.push_back(bases[other].cols());
  }
  const Index width = cell_count(ranks);
  const auto write = [&, picked = std::vector<Gathered>(others.size())](BatchReader& reader,
                                                                        Matrix& out) mutable {
    const auto gathered = [&](std::size_t i) {
      picked[i].gather(reader.picks(rows[i], {others[i]}),
                       i == 0 ? reader.coefficients() : nullptr);
      return picked[i].part(ranks[i], {0, reader.size()});
    };
    const Panel<double> fast = gathered(0), second = gathered(1);
    Matrix products;
    for (std::size_t i = 2; i < others.size(); ++i) {
      products = kronecker_columns(i == 2 ? MatrixView(second) : MatrixView(products), gathered(i));
    }
    const MatrixView slow = others.size() == 2 ? MatrixView(second) : MatrixView(products);
    for (Index s = 0; s < reader.n_segments(); ++s) {
      const auto [first, end] = reader.segment(s);
      kernels->f64.a_bt(operands(end - first, fast.middleCols(first, end - first),
                                 slow.middleCols(first, end - first),
                                 Eigen::Map<Matrix>(&out(0, s), fast.rows(), slow.rows()), false));
    }
  };
  Matrix sums = sum_slices(cells, axis, width, width, pointer_to(model), write).sums;
  if (zeros_ && cells.reading != Reading::values) {
    add_zeros(cells, combinations(bases, others, width), axis, sums);
  }
  Stack result{{axis}, {shape[axis]}, std::move(sums)};
  result.values.resize(result.values.size(), 1);
  result.axes.insert(result.axes.end(), others.begin(), others.end());
  result.lengths.insert(result.lengths.end(), ranks.begin(), ranks.end());
  return permute(result, layout);
}

// In the list of the next axis, the cells of each fibre along this one are adjacent. A cell gains
// its value times the sum of the others' terms. Fibres that span two batches count as two.
Matrix SparseSource::hollow_gram_times(const Cells& cells, const Matrix& basis, int axis) const {
  constexpr Index n_tasks = 4;
  const int next = (axis + 1) % n_axes();
  const Axes across = except(layout, {axis, next});
  const SparsePass pass = pass_along(next, cells, nullptr);
  Factors bases(n_axes());
  bases[axis] = basis;
  const FactorRows rows(bases, {axis}, team_);
  const Index width = basis.cols();
  Factors parts(n_tasks);
  team_.run(n_tasks, 20.0 * width * size(), [&](Index task) {
    Matrix& image = parts[task] = Matrix::Zero(width, shape[axis]);
    Gathered gathered;
    Vector total(width);
    for (BatchReader reader(pass, share_of(size(), task, n_tasks)); reader.next();) {
      team_.check_cancelled();
      const double* values = reader.coefficients();
      gathered.gather(reader.picks(rows, {axis}), values);
      const Panel<double> terms = gathered.part(width, {0, reader.size()});
      const auto in_one_fibre = [&](Index a, Index b) {
        return std::ranges::all_of(across, [&](int other) {
          return reader.indices(other)[a] == reader.indices(other)[b];
        });
      };
      for (Index s = 0, first = 0, end; s < reader.n_segments(); ++s) {
        for (; first < reader.segment(s).end; first = end) {
          for (end = first + 1; end < reader.segment(s).end && in_one_fibre(first, end);) ++end;
          if (end == first + 1) continue;
          total = terms.col(first);
          for (Index c = first + 1; c < end; ++c) total += terms.col(c);
          for (Index c = first; c < end; ++c) {
            image.col(reader.indices(axis)[c]) += values[c] * (total - terms.col(c));
          }
        }
      }
    }
  });
  return sum_in_order(parts).transpose();
}

}  // namespace lsfast
