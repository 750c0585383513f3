// The least squares problem of one axis of a Tucker model, whose bases need not be orthonormal.
#pragma once

#include "constraints/constraint.hpp"
#include "methods/tucker/model.hpp"
#include "source/array/source.hpp"

namespace lsfast {

// The equations for the rows of the factor of `axis`, by passes. That factor itself is ignored.
NormalEquations axis_equations(const Source& source, const Cells& cells, const TuckerModel& model,
                               int axis, Team& team);
// Their right side, and their Gram matrix for complete data.
Matrix axis_right(const Source& source, const Cells& cells, const TuckerModel& model, int axis,
                  Team& team);
Matrix axis_gram(const TuckerModel& model, int axis, Team& team);

// An anchor is an array of rank one, with a column for each axis. This gives its product with the
// model as a linear function of the factor of `axis`.
Matrix anchor_products(const TuckerModel& model, const Factors& anchor, int axis, Team& team);

// Adds `ridge` times the sum over all cells of (model - anchor)^2 to the criterion.
void add_model_ridge(NormalEquations& equations, double ridge, const Matrix& anchor_products);

// The sum of squared residuals in each slice of axis 0. They are `orthogonal` to the model if that
// axis has its least squares scores, free or non-negative.
Vector sample_residuals(const Source& source, const Cells& cells, const TuckerModel& model,
                        bool orthogonal, Team& team);

}  // namespace lsfast
