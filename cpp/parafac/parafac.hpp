#pragma once

#include "parafac/search.hpp"

namespace lsfast {

struct ParafacOptions {
  Index rank;
  Constraints constraints;
  Axes center, scale;
  double ridge;
  SearchOptions search;
};

// The model is of the data less the offsets, divided by the scales.
struct ParafacFit {
  Model model;
  Report report;
  double unit;  // as in Cells
  Index n_missing;
  // NaN marks a fibre without observed cells.
  Offsets offsets;
  Scales scales;
  // The means of the observed cells, where the offsets differ from them and samples are scaled.
  Offsets scale_origin;
  std::vector<std::vector<Index>> empty_slices;
  Opposition opposed;
  // Whether fewer components would fit as well.
  bool redundant;
  bool all_zero;
};

// Preprocesses and fits. Throws std::invalid_argument for infinite or wholly missing data.
ParafacFit fit_parafac(const Source& source, ParafacOptions options, Race& race);

}  // namespace lsfast
