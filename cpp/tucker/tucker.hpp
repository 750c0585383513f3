#pragma once

#include "runtime/starts.hpp"
#include "source/survey.hpp"
#include "tucker/projection.hpp"

namespace lsfast {

struct TuckerOptions {
  Shape ranks;
  Factors init;   // empty for none
  Search search;  // 0 starts for the default
};

struct TuckerFit {
  TuckerModel model;
  Report report;
};

// Minimises ||X - G x_1 U_1 ... x_N U_N||^2 over the core G and orthonormal bases U_n, for
// complete data (Kroonenberg & de Leeuw, 1980). The starts run on a wider core where that pays.
TuckerFit fit_tucker(const Source& source, const TuckerOptions& options, Race& race);

}  // namespace lsfast
