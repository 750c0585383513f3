// Dense arrays over some of the data's axes: what passes return, and Tucker cores.
#pragma once

#include <algorithm>

#include "dense/matrix.hpp"
#include "runtime/team.hpp"

namespace lsfast {

using Shape = std::vector<Index>;
using Axes = std::vector<int>;

Index cell_count(const Shape& shape);
Index cell_count(const Shape& shape, const Axes& axes);
// The same as a real number, which cannot overflow.
double volume(const Shape& shape);
Shape lengths_of(const Shape& shape, const Axes& axes);
inline bool contains(const Axes& axes, int axis) { return std::ranges::count(axes, axis) > 0; }
// The axes of `order` that are in `set`, and those that are not.
Axes among(const Axes& order, const Axes& set);
Axes except(const Axes& order, const Axes& set);
// n - 1, ..., 0: the layout of a C-ordered array.
Axes c_layout(int n_axes);

// One array per column of `values`, all over the same axes.
struct Stack {
  Axes axes;  // from the fastest-varying to the slowest
  Shape lengths;
  Matrix values;

  Index width() const { return values.cols(); }
  Index length(int axis) const { return lengths[std::ranges::find(axes, axis) - axes.begin()]; }
};

// Reorders the axes to `order`.
Stack permute(const Stack& stack, const Axes& order);

// One array as a matrix, with the axes `rows` down and the others across.
Matrix unfold(const Stack& stack, const Axes& rows);

// Replaces each fibre x along `axis` by matrix' x.
Stack mode_product(const Stack& stack, int axis, const Matrix& matrix, Team& team);

// Adds `slab` to `sum` from index `first` of `axis` on. An empty sum starts as zeros, with `length`
// along that axis.
void add_slab(Stack& sum, const Stack& slab, int axis, Index length, Index first);

// A B', for A and B the unfoldings of two stacks that differ only in the length of `axis`.
Matrix unfolding_product(const Stack& a, const Stack& b, int axis, Team& team);

// Column r of the result contracts array r with column r of every factor but that of `axis`.
Matrix contract_to_axis(const Stack& stack, const Factors& factors, int axis, Team& team);

}  // namespace lsfast
