"""The least squares framework: three trace maxima, and matrix regression under constraints."""

from lsfast.linalg._forms import (
    BilinearMaximum,
    Maximum,
    max_bilinear_form,
    max_linear_form,
    max_quadratic_form,
)
from lsfast.linalg._regression import (
    LinearSolution,
    Solution,
    least_squares,
    reduced_rank,
    unit_regression,
)
from lsfast.linalg._roots import inverse_sqrt, sqrt

__all__ = [
    "BilinearMaximum",
    "LinearSolution",
    "Maximum",
    "Solution",
    "inverse_sqrt",
    "least_squares",
    "max_bilinear_form",
    "max_linear_form",
    "max_quadratic_form",
    "reduced_rank",
    "sqrt",
    "unit_regression",
]
