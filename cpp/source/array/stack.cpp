#include "source/array/stack.hpp"

#include "dense/large.hpp"
#include "source/array/khatri_rao.hpp"

namespace lsfast {
namespace {

using ConstMap = Eigen::Map<const Matrix>;
using Map = Eigen::Map<Matrix>;

// A stack seen as `after` matrices of shape before x length.
struct Slabs {
  Slabs(const Stack& stack, int axis) : data(stack.values.data()) {
    for (; stack.axes[position] != axis; ++position) before *= stack.lengths[position];
    length = stack.lengths[position];
    after = stack.values.size() / (before * length);
  }
  ConstMap slab(Index i) const { return {data + i * before * length, before, length}; }
  // With before = 1, the fibres from `first` on as the columns of one matrix.
  ConstMap fibres(Index first, Index count) const { return {data + first * length, length, count}; }
  // Some slabs, one below the other.
  Matrix stacked(Index first, Index count) const {
    Matrix rows(count * before, length);
    for (Index i = 0; i < count; ++i) rows.middleRows(i * before, before) = slab(first + i);
    return rows;
  }

  const double* data;
  Index position = 0, before = 1, length, after;
};

// Slabs are handled in groups of about this many cells.
Index slabs_per_task(const Slabs& slabs) { return ceil_div(16384, slabs.before * slabs.length); }

// A product over the rows of slabs is efficient for about this many. Longer slabs are cut into
// bands, and those under `few_rows` are stacked.
constexpr Index band = 240, few_rows = 16;

// Writes matrix' x to `out`, for fibres x that are contiguous.
void multiply_fibres(const Slabs& in, const Matrix& matrix, double* out, Team& team) {
  const Index length = matrix.cols(), group = std::max<Index>(slabs_per_task(in), 48);
  if (in.length > 512 && in.after <= 4 * group) {
    Map(out, length, in.after) = cross_product(matrix, in.fibres(0, in.after), team);
    return;
  }
  // Short dot products spend their time on summing across lanes.
  const bool is_short = in.length < 64 && length > 2;
  const Matrix transposed = is_short ? Matrix(matrix.transpose()) : Matrix();
  team.run(ceil_div(in.after, group), 1.0 * in.after * matrix.size(), [&](Index task) {
    const Index first = task * group, count = std::min(group, in.after - first);
    Map result(out + first * length, length, count);
    if (is_short) return multiply(transposed, in.fibres(first, count), result);
    cross_multiply(matrix, in.fibres(first, count), result);
  });
}

// Writes each slab times `matrix` to `out`.
void multiply_slabs(const Slabs& in, const Matrix& matrix, double* out, Team& team) {
  const bool stack = in.before < few_rows && matrix.size() > 400;
  const Index group = stack ? band / in.before : slabs_per_task(in);
  const Index n_bands = ceil_div(in.before, band), length = matrix.cols();
  const auto result = [&](Index i) { return Map(out + i * in.before * length, in.before, length); };
  const double work = 1.0 * in.after * in.before * matrix.size();
  team.run(ceil_div(in.after, group) * n_bands, work, [&](Index task) {
    const Index first = task / n_bands * group, count = std::min(group, in.after - first);
    const Index top = task % n_bands * band, n_rows = std::min(band, in.before - top);
    const Matrix all = stack ? product(in.stacked(first, count), matrix) : Matrix();
    for (Index i = 0; i < count; ++i) {
      if (stack) {
        result(first + i) = all.middleRows(i * in.before, in.before);
      } else {
        multiply(in.slab(first + i).middleRows(top, n_rows), matrix,
                 result(first + i).middleRows(top, n_rows));
      }
    }
  });
}

}  // namespace

Index cell_count(const Shape& shape) {
  Index count = 1;
  for (Index length : shape) count *= length;
  return count;
}

Index cell_count(const Shape& shape, const Axes& axes) {
  Index count = 1;
  for (int axis : axes) count *= shape[axis];
  return count;
}

double volume(const Shape& shape) {
  double count = 1;
  for (Index length : shape) count *= length;
  return count;
}

Shape lengths_of(const Shape& shape, const Axes& axes) {
  Shape lengths(axes.size());
  std::ranges::transform(axes, lengths.begin(), [&](int axis) { return shape[axis]; });
  return lengths;
}

Axes among(const Axes& order, const Axes& set) {
  Axes axes = order;
  std::erase_if(axes, [&](int axis) { return !contains(set, axis); });
  return axes;
}

Axes except(const Axes& order, const Axes& set) {
  Axes axes = order;
  std::erase_if(axes, [&](int axis) { return contains(set, axis); });
  return axes;
}

Axes c_layout(int n_axes) {
  Axes axes(n_axes);
  for (int i = 0; i < n_axes; ++i) axes[i] = n_axes - 1 - i;
  return axes;
}

Stack permute(const Stack& stack, const Axes& order) {
  Stack result{order, {}, Matrix(stack.values.rows(), stack.width())};
  Shape strides, index(order.size());
  for (int axis : order) {
    const Slabs slabs(stack, axis);
    result.lengths.push_back(slabs.length);
    strides.push_back(slabs.before);
  }
  const Index run = order.empty() ? 1 : result.lengths[0], step = order.empty() ? 1 : strides[0];
  for (Index to = 0, from = 0; to < result.values.rows(); to += run) {
    for (Index j = 0; j < stack.width(); ++j) {
      const double* source = &stack.values(from, j);
      double* target = &result.values(to, j);
      for (Index i = 0; i < run; ++i) target[i] = source[i * step];
    }
    for (std::size_t i = 1; i < order.size(); ++i) {
      from += strides[i];
      if (++index[i] < result.lengths[i]) break;
      from -= std::exchange(index[i], 0) * strides[i];
    }
  }
  return result;
}

Matrix unfold(const Stack& stack, const Axes& rows) {
  Axes order = rows;
  for (int axis : except(stack.axes, rows)) order.push_back(axis);
  Matrix matrix = permute(stack, order).values;
  Index n_rows = 1;
  for (int axis : rows) n_rows *= stack.length(axis);
  matrix.resize(n_rows, matrix.size() / n_rows);
  return matrix;
}

Stack mode_product(const Stack& stack, int axis, const Matrix& matrix, Team& team) {
  const Slabs in(stack, axis);
  Stack result{stack.axes, stack.lengths,
               Matrix(stack.values.rows() / in.length * matrix.cols(), stack.width())};
  result.lengths[in.position] = matrix.cols();
  if (in.before == 1) {
    multiply_fibres(in, matrix, result.values.data(), team);
  } else {
    multiply_slabs(in, matrix, result.values.data(), team);
  }
  return result;
}

void add_slab(Stack& sum, const Stack& slab, int axis, Index length, Index first) {
  const Slabs in(slab, axis);
  if (sum.axes.empty()) {
    sum = {slab.axes, slab.lengths,
           Matrix::Zero(slab.values.rows() / in.length * length, slab.width())};
    sum.lengths[in.position] = length;
  }
  for (Index i = 0; i < in.after; ++i) {
    Map(sum.values.data() + (i * length + first) * in.before, in.before, in.length) += in.slab(i);
  }
}

Matrix unfolding_product(const Stack& a, const Stack& b, int axis, Team& team) {
  const Slabs left(a, axis), right(b, axis);
  const bool symmetric = &a == &b;
  if (left.before == 1 || left.after == 1) {
    const auto fibres_as_rows = [](const Slabs& slabs) {
      if (slabs.before > 1) return Operand(slabs.slab(0));
      return Operand(slabs.fibres(0, slabs.after)).transpose();
    };
    if (symmetric) return gram(fibres_as_rows(left), team);
    return cross_product(fibres_as_rows(left), fibres_as_rows(right), team);
  }
  // Each task has its own sum, which must stay small beside the stack.
  const Index group = std::max({slabs_per_task(left), ceil_div(left.after, 8),
                                ceil_div((symmetric ? 2 : 16) * right.length, left.before)});
  const Index step = left.before < 4 * few_rows && right.length >= 12 ? band / left.before : 1;
  std::vector<Matrix> sums(ceil_div(left.after, group));
  team.run(std::ssize(sums), 1.0 * a.values.size() * right.length, [&](Index task) {
    Matrix& sum = sums[task] = Matrix::Zero(left.length, right.length);
    const Index end = std::min((task + 1) * group, left.after);
    for (Index i = task * group; i < end; i += step) {
      if (sum.size() > 10'000) team.check_cancelled();
      const Index count = std::min(step, end - i);
      if (step == 1 && symmetric) {
        add_gram(left.slab(i), sum, team);
      } else if (step == 1) {
        cross_multiply(left.slab(i), right.slab(i), sum, true);
      } else if (symmetric) {
        add_gram(left.stacked(i, count), sum, team);
      } else {
        cross_multiply(left.stacked(i, count), right.stacked(i, count), sum, true);
      }
    }
  });
  return symmetric ? mirror_lower(sum_in_order(sums)) : sum_in_order(sums);
}

Matrix contract_to_axis(const Stack& stack, const Factors& factors, int axis, Team& team) {
  const Slabs in(stack, axis);
  const Index after = in.after / stack.width();
  const auto position = stack.axes.begin() + in.position;
  const Matrix faster = khatri_rao(factors, {stack.axes.begin(), position});
  const Matrix slower = khatri_rao(factors, {position + 1, stack.axes.end()});
  Matrix result(in.length, stack.width());
  // Every cell is read for one multiply-add, which costs as much as eight in a wide product.
  team.run(stack.width(), 8.0 * stack.values.size(), [&](Index r) {
    const double* array = &stack.values(0, r);
    if (in.before == 1) {
      return multiply(ConstMap(array, in.length, after), slower.col(r), result.col(r));
    }
    Matrix partial(in.length, after);
    cross_multiply(ConstMap(array, in.before, partial.size()), faster.col(r),
                   Map(partial.data(), partial.size(), 1));
    multiply(partial, slower.col(r), result.col(r));
  });
  return result;
}

}  // namespace lsfast
