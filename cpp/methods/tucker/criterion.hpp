// What a Tucker fit with missing cells, a ridge or non-negativity minimises:
//
//   sum over observed cells of (z - model)^2
//     +  ridge * observed share * sum over all cells of (model - anchor)^2,
//
// on the data or on a core that stands in for them. With an anchor of zero, the model would spend
// its spare directions on painting the holes of an image black.
#pragma once

#include "methods/parafac/preprocessing.hpp"
#include "methods/tucker/model.hpp"

namespace lsfast {

struct TuckerCriterion {
  const Source& source;
  Cells cells;
  double total;  // the loss of the zero model
  bool nonnegative = false;
  double observed_share = 1;
  // The size of the largest observed cell.
  double largest = 0;
  // For each axis, the observed cells in each slice; and 1 where there are any, else 0.
  Factors counts = {};
  std::vector<Vector> live = {};
  // The same typical sample for all samples, as a column for each axis. Empty until there is a
  // ridge.
  Factors anchor = {};
  // Unless null, offsets are fitted with the model.
  const Centering* centering = nullptr;
  // If the source is a core, its bases. The model's factors keep their full lengths.
  Factors bases = {};
};

}  // namespace lsfast
