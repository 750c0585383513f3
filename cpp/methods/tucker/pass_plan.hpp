// Which products the passes of a Projector form. That decides their time and memory.
#pragma once

#include <array>

#include "source/array/source.hpp"

namespace lsfast {

// Passes alternate between two sets of summed axes, and update the bases of the axes that they
// keep.
//
// A wide pass contracts the summed axes with `width` arrays that span the core's fibres over them.
// Those weights have width * (summed cells) entries, and the result width * (kept cells).
//
// A lean pass gives, for each kept axis, the data in the bases of all other axes. Each result has
// only (the axis's length) * (the other ranks) entries, but no update sees those of the same pass.
struct PassPlan {
  std::array<Axes, 2> summed;
  bool lean;
};

// `link` is the most that the width of a wide pass may be.
PassPlan plan_passes(const Source& source, const Shape& ranks, Index link);

// The widest pass that the source's workspace allows for every axis to be updated.
Index widest_link(const Source& source);

}  // namespace lsfast
