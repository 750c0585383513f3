// Which cells are observed, in summaries that are small beside the data.
#pragma once

#include <optional>

#include "source/array/source.hpp"

namespace lsfast {

// The observed cells as two axes see them. Scatter masks and padding are patterns of this kind.
struct Pattern {
  std::array<int, 2> axes;
  // For each index of the first axis (rows) and of the second, the observed share of its cells over
  // that of the whole array.
  Matrix shares;
};

// Slices of one axis that no chain of observed cells joins through another axis. Each group's
// loadings can be multiplied by any number, if those on the other axis are divided by it.
struct SliceGroups {
  int axis, through;
  // For each slice its group, from 0; or -1 if it is never observed.
  std::vector<Index> members;
};

class Coverage {
 public:
  Coverage(const Source& source, const Cells& cells);

  // The observed share of a slice over that of the whole array: 1 on average, 0 for an empty slice.
  Vector slice_shares(int axis) const;

  // For each axis, the observed cells per slice.
  Factors counts;
  double n_observed;
  // Of the cells in slices that are not empty.
  double share;
  // The pair of axes that describes the missing cells best, unless they look random.
  std::optional<Pattern> pattern;
  std::optional<SliceGroups> groups;

 private:
  void count_weights(const Source& source, const Cells& cells);
  bool may_have_structure() const;
  void examine_pairs(const Source& source, const Cells& cells);

  // The variance of the cells' weights, zeros included, over the observed share.
  double weight_variance_ = 0;
};

}  // namespace lsfast
