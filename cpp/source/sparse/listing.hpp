// The listed cells of a sparse array, sorted once along each axis.
#pragma once

#include <functional>
#include <string>

#include "source/array/source.hpp"

namespace lsfast {

// Cells in the order of one axis, and within its slices in that of the following axes, cyclically.
// Their indices along the first are in `slices`.
struct SortedCells : CellList {
  using CellList::CellList;

  // The number in `slices` of the slice that holds a cell.
  Index segment_of(Index cell) const;

  int axis = -1;
  // The slices that have a cell, and where each starts. The last start is `size`.
  std::vector<CellIndex> slices;
  std::vector<Index> starts;
};

// Says where a cell is in the user's own array, from its index in the list's.
using CellNamer = std::function<std::string(const Shape& index)>;
std::string index_text(const Shape& index);

struct Listing {
  // Repeated cells add up if unlisted ones are zero. Otherwise they are an error, like an infinite
  // value or an invalid weight; the message calls the array `name`, and the cell by `place`.
  Listing(CellList cells, Shape shape, Unlisted unlisted, Stack zero_weights,
          const std::string& name, Team& team, const CellNamer& place = index_text);

  Index size() const { return by_axis[0].size; }
  Contents contents() const;

  const Shape shape;
  const Unlisted unlisted;
  // The weights of unlisted zeros: an array in C order, of length 1 along the axes where they are
  // constant. Empty if they are all 1. No cell may be listed where they are 0.
  const Stack zero_weights;
  // No value is NaN. A missing cell is left out, or among zeros has the weight 0.
  std::vector<SortedCells> by_axis;
  // Whether weights were given, and not made up for missing cells.
  bool weighted;
};

}  // namespace lsfast
