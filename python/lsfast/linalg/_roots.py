"""Symmetric square roots of Gramian matrices, and their pseudo-inverses."""

import numpy as np
from numpy.typing import ArrayLike

from lsfast._data.checks import check_nonnegative
from lsfast._types import Floats
from lsfast.linalg._arguments import as_square
from lsfast.linalg._forms import max_quadratic_form
from lsfast.linalg._range import EPSILON

# Asymmetry and negative eigenvalues up to this share of the largest pass for rounding.
_ROUNDING = 1e-6


def gramian_spectrum(
    A: object, name: str, rtol: float | None, rtol_name: str = "rtol"
) -> tuple[Floats, Floats]:
    """The eigenvalues, descending and exactly 0 where negligible, and the eigenvectors."""
    matrix = as_square(A, name)
    cutoff = 8 * len(matrix) * EPSILON if rtol is None else check_nonnegative(rtol, rtol_name)
    if np.abs(matrix - matrix.T).max() > _ROUNDING * np.abs(matrix).max():
        raise ValueError(f"{name} must be symmetric")
    spectrum = max_quadratic_form(matrix, len(matrix))
    values = spectrum.terms
    if values[-1] < -max(_ROUNDING, cutoff) * values[0]:
        raise ValueError(
            f"{name} must be positive semidefinite, but it has the eigenvalue {values[-1]:.3g}"
        )
    # A negative eigenvalue shows how large the rounding errors are.
    floor = max(cutoff * values[0], -4 * values[-1] if rtol is None else 0)
    return np.where(values > floor, values, 0), spectrum.x


def sqrt(A: ArrayLike, *, rtol: float | None = None) -> Floats:
    """The symmetric square root of a positive semidefinite matrix.

    Eigenvalues up to ``rtol`` times the largest count as zero; by default, those within rounding.

    Examples
    --------
    >>> sqrt([[2.92, 1.44], [1.44, 2.08]])
    array([[1.64, 0.48],
           [0.48, 1.36]])
    """
    values, vectors = gramian_spectrum(A, "A", rtol)
    half = vectors * values**0.25
    return half @ half.T


def inverse_sqrt(A: ArrayLike, *, rtol: float | None = None) -> Floats:
    """The Moore-Penrose inverse of :func:`sqrt`, which takes the same ``rtol``."""
    values, vectors = gramian_spectrum(A, "A", rtol)
    half = vectors[:, values > 0] * values[values > 0] ** -0.25
    return half @ half.T
