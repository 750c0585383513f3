#pragma once

#include <optional>

#include "methods/parafac/prepared.hpp"
#include "methods/tucker/model.hpp"
#include "optimize/starts.hpp"
#include "source/array/survey.hpp"

namespace lsfast {

struct TuckerOptions {
  Shape ranks;
  Factors init;   // empty for none
  Search search;  // 0 starts for the default
  // Whether a fit may end short of its tolerance where only a flat tail of the spectrum is left.
  bool stop_in_tail;
  bool nonnegative;
  // None to choose one where the plain fit grows in the missing cells.
  std::optional<double> ridge;
  Axes center, scale;
};

struct TuckerFit {
  TuckerModel model;
  Report report;
  Preprocessed preprocessing = {};
  Index n_missing = 0;
  double observed_share = 1;
  std::vector<std::vector<Index>> empty_slices = {};
  double ridge = 0;
  bool degenerate = false;
  // Under a ridge, the typical sample towards which it shrinks: a column for each axis but 0.
  Factors anchor = {};
};

// Minimises ||X - G x_1 U_1 ... x_N U_N||^2 over the core G and orthonormal bases U_n (Kroonenberg
// & de Leeuw, 1980). For complete data, search.hpp finds a start and descent.hpp refines it.
// Missing cells, a ridge and non-negativity go to alternating_search.hpp. tuning.hpp steers them
// all.
TuckerFit fit_tucker(const Source& source, const TuckerOptions& options, Race& race);

}  // namespace lsfast
