// The MTTKRPs (matricised tensor times Khatri-Rao products) of successive updates, from few passes.
//
// A pass that keeps several axes serves the update of each, since none of them changes the
// factors that were contracted. Passes run on across sweeps, so that a three-way array is read
// three times in two sweeps (the multi-sweep dimension tree of Ma & Solomonik, 2022).
#pragma once

#include "source/array/source.hpp"

namespace lsfast {

// For each axis in `cycle`, the order of the updates, the axes to contract if it needs a pass.
std::vector<Axes> plan_passes(const Source& source, const Axes& cycle, Index width);

class DimensionTree {
 public:
  DimensionTree(const Source& source, const std::vector<Axes>& plan, Team& team)
      : source_(source), plan_(plan), team_(team) {}

  // Between calls, only the factor of the axis last asked for may change, unless forget() is
  // called.
  Matrix mttkrp(const Cells& cells, const Factors& factors, int axis);
  void forget() { partial_.axes.clear(); }
  void release_memory() { partial_ = {}; }

 private:
  const Source& source_;
  const std::vector<Axes>& plan_;
  Team& team_;
  Stack partial_;
};

}  // namespace lsfast
