"""The least squares framework: three trace maxima, and matrix regression under constraints."""

from lsfast.linalg._consensus import Consensus, superimpose_all
from lsfast.linalg._forms import (
    BilinearMaximum,
    Maximum,
    max_bilinear_form,
    max_linear_form,
    max_quadratic_form,
)
from lsfast.linalg._procrustes import ProcrustesSolution, procrustes
from lsfast.linalg._regression import (
    LinearSolution,
    Solution,
    least_squares,
    reduced_rank,
    unit_regression,
)
from lsfast.linalg._roots import inverse_sqrt, sqrt
from lsfast.linalg._superimpose import Superimposition, superimpose
from lsfast.linalg._trace import TraceMinimum, minimize_trace

__all__ = [
    "BilinearMaximum",
    "Consensus",
    "LinearSolution",
    "Maximum",
    "ProcrustesSolution",
    "Solution",
    "Superimposition",
    "TraceMinimum",
    "inverse_sqrt",
    "least_squares",
    "max_bilinear_form",
    "max_linear_form",
    "max_quadratic_form",
    "minimize_trace",
    "procrustes",
    "reduced_rank",
    "sqrt",
    "superimpose",
    "superimpose_all",
    "unit_regression",
]
