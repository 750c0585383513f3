// Regression by the normal equations, refined on the data until it is as accurate as by QR.
#pragma once

#include <optional>

#include "runtime/team.hpp"
#include "tables/moments.hpp"

namespace lsfast {

// In standard scores: a column of coefficients, and the unexplained share, for each response.
struct Regression {
  Matrix coefficients;
  Vector unexplained;
};

// Regresses the later columns of the table on the first `n_predictors`. Gives nothing if the
// inverse of their correlations has a norm beyond `limit`. Refinement converges up to 1e10.
std::optional<Regression> regress(const TableSource& source, const Moments& moments,
                                  Index n_predictors, double limit, Team& team);

// A regression in the data's units.
struct Equations {
  Matrix slopes;
  Vector intercepts, correlations;
  double loss, explained;
};

// `mean` and `spread` are those of the predictors, then of the responses.
Equations in_units(const Vector& mean, const Vector& spread, const Matrix& coefficients,
                   const Vector& unexplained, Index n_rows);

}  // namespace lsfast
