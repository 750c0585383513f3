#pragma once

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
};

// Minimises ||X - G x_1 U_1 ... x_N U_N||^2 over the core G and orthonormal bases U_n, for
// complete data (Kroonenberg & de Leeuw, 1980). search.hpp finds a start, descent.hpp refines it on
// the data, and tuning.hpp has the numbers that steer both.
std::pair<TuckerModel, Report> fit_tucker(const Source& source, const TuckerOptions& options,
                                          Race& race);

}  // namespace lsfast
