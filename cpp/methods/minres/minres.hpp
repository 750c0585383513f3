// Least squares factor analysis of a correlation matrix.
#pragma once

#include "methods/minres/sweep.hpp"
#include "optimize/starts.hpp"

namespace lsfast {

struct FactorFit {
  Matrix loadings;  // in any orientation
  Report report;
};

// `init` may be empty. `textbook` allows plain sweeps only.
FactorFit fit_minres(const OffDiagonal& problem, Index rank, const Matrix& init, bool textbook,
                     const Search& search, Race& race);

}  // namespace lsfast
