"""The column space of a matrix, with a rank that does not depend on the columns' units."""

import math

import numpy as np

from lsfast._types import Floats
from lsfast.linalg._forms import singular_vectors

EPSILON = float(np.finfo(float).eps)
# In a minimum norm, a column never counts as smaller than this share of the largest. Beyond it,
# rounding in the large columns would spoil the fit.
SMALLEST_UNIT = 1e-6


def significant(
    values: Floats, directions: Floats, largest: float, noise: Floats | float = 0.0
) -> np.ndarray[tuple[int, ...], np.dtype[np.bool_]]:
    """Which singular values stand above rounding, given their right singular vectors.

    ``noise`` is the size of the error that each column had to begin with.
    """
    inherited = np.linalg.norm(directions.T * noise, axis=1)
    return np.asarray(values > 8 * EPSILON * np.sqrt(len(directions)) * largest + inherited)


class Range:
    """An orthonormal ``basis`` for the columns of ``A``, and the way back to coefficients.

    ``noise`` is the relative error that each column had to begin with. If ``A`` is the triangle of
    a longer matrix, ``n_rows`` is the length of that.
    """

    def __init__(self, A: Floats, noise: Floats | float = 0.0, n_rows: int = 0) -> None:
        largest = np.abs(A).max(axis=0)
        self._used = largest > 0
        largest[~self._used] = 1
        self.lengths: Floats = largest * np.where(
            self._used, np.linalg.norm(A / largest, axis=0), 1
        )
        left, values, right = singular_vectors(A / self.lengths, min(A.shape))
        # Householder's reflections gather rounding errors along the longer side.
        size = values[0] * max(math.log2(n_rows or len(A)) / 4, 1)
        kept = significant(values, right, size, noise)
        self.basis: Floats = left[:, kept]
        self.rank = int(kept.sum())
        self._values, self._dropped = values[kept], float(values[~kept].max(initial=0))
        self._directions = right[:, kept] * self._used[:, None]

    def solve(self, coordinates: Floats) -> Floats:
        """The ``x`` of least norm with ``A @ x == basis @ coordinates``."""
        return self.solve_times_lengths(coordinates) / self.lengths[:, None]

    def solve_times_lengths(self, coordinates: Floats) -> Floats:
        """That ``x`` with each row times its column's length, which frees it of their units."""
        x: Floats = self._directions @ (coordinates / self._values[:, None])
        if self.rank < self._used.sum():
            self._shorten(x)
        return x

    def _shorten(self, x: Floats) -> None:
        """Turn the shortest solution for unit-length columns into that for the given ones."""
        slack = 1 - np.einsum("ij,ij->i", self._directions, self._directions)
        # Errors as large as the dropped values turn the null space towards the other columns.
        turned = np.sum(np.square(self._directions * (4 * self._dropped / self._values)), axis=1)
        floor = np.minimum(turned, 1e-4) + 100 * EPSILON * np.sqrt(len(slack))
        dependent = self._used & (slack > floor)
        lengths = self.lengths[dependent, None]
        n_free = self.rank - int((self._used & ~dependent).sum())
        if n_free < 1 or np.ptp(lengths) <= 1e-12 * lengths.max():
            return
        units = np.maximum(lengths / lengths.max(), SMALLEST_UNIT)
        rows = singular_vectors(self._directions[dependent], n_free)[0]
        basis, triangle = np.linalg.qr(rows * units)
        x[dependent] = units * (basis @ np.linalg.solve(triangle.T, rows.T @ x[dependent]))
