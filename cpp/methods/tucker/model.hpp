// A Tucker model, and what can be done to it without the data.
#pragma once

#include "source/array/stack.hpp"

namespace lsfast {

struct TuckerModel {
  Factors bases;
  Stack core;  // one array, in C order
};

Shape ranks_of(const TuckerModel& model);
Stack zero_core(const Shape& ranks);

// The core's slices along `axis`, as a stack whose other axes follow `layout`.
Stack slices_along(const Stack& core, int axis, const Axes& layout);
// The same, each taken to the full lengths of the other axes.
Stack full_slices(const TuckerModel& model, int axis, const Axes& layout, Team& team);

// Rotates each basis so that the core's slices are orthogonal and of descending size.
void rotate_to_principal_axes(TuckerModel& model, Team& team);

// The model of a core that keeps its first `ranks` slices along each axis.
TuckerModel leading_part(const Stack& core, const Shape& ranks, Team& team);

// The least sum of squares that the model has along one direction of a basis, over the axes that
// it shrinks. Infinite if it shrinks none.
double weakest_direction(const TuckerModel& model, Team& team);

// The same array as a sum of outer products: one for each core fibre along the axis of most rank.
Factors as_outer_products(const TuckerModel& model);

}  // namespace lsfast
