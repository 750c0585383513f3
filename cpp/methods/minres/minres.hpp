// Least squares factor analysis of a correlation matrix.
#pragma once

#include "methods/minres/sweep.hpp"
#include "optimize/starts.hpp"

namespace lsfast {

// Gives loadings in any orientation. `init` may be empty. `textbook` allows plain sweeps only.
std::pair<Matrix, Report> fit_minres(const OffDiagonal& problem, Index rank, const Matrix& init,
                                     bool textbook, const Search& search, Race& race);

}  // namespace lsfast
