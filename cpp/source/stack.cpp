#include "source/stack.hpp"

#include "source/khatri_rao.hpp"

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

  const double* data;
  Index position = 0, before = 1, length, after;
};

// Slabs are handled in groups of about this many cells.
Index slabs_per_task(const Slabs& slabs) { return ceil_div(16384, slabs.before * slabs.length); }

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
  for (Index to = 0, from = 0; to < result.values.rows(); ++to) {
    result.values.row(to) = stack.values.row(from);
    for (std::size_t i = 0; i < order.size(); ++i) {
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
  const Index length = matrix.cols(), group = slabs_per_task(in);
  Stack result{stack.axes, stack.lengths,
               Matrix(stack.values.rows() / in.length * length, stack.width())};
  result.lengths[in.position] = length;
  team.run(ceil_div(in.after, group), 1.0 * stack.values.size() * length, [&](Index task) {
    const Index first = task * group, count = std::min(group, in.after - first);
    double* out = result.values.data() + first * in.before * length;
    if (in.before == 1)
      return cross_multiply(matrix, in.fibres(first, count), Map(out, length, count));
    for (Index i = 0; i < count; ++i) {
      multiply(in.slab(first + i), matrix, Map(out + i * in.before * length, in.before, length));
    }
  });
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
  // Each task has its own sum, which must stay small beside the stack.
  const Index group = std::max(
      {slabs_per_task(left), ceil_div(left.after, 8), ceil_div(16 * right.length, left.before)});
  std::vector<Matrix> sums(ceil_div(left.after, group));
  team.run(std::ssize(sums), 1.0 * a.values.size() * right.length, [&](Index task) {
    Matrix& sum = sums[task] = Matrix::Zero(left.length, right.length);
    const Index end = std::min((task + 1) * group, left.after), step = left.before == 1 ? 32 : 1;
    for (Index i = task * group; i < end; i += step) {
      if (left.before == 1) {
        kernels->f64.a_bt({left.length, right.length, std::min(step, end - i), left.slab(i).data(),
                           left.length, right.slab(i).data(), right.length, sum.data(), left.length,
                           true});
      } else {
        cross_multiply(left.slab(i), right.slab(i), sum, true);
      }
    }
  });
  for (std::size_t task = 1; task < sums.size(); ++task) add_scaled(sums[0], 1, sums[task]);
  return std::move(sums[0]);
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
