"""Reducing tables to small matrices that pose the same least squares problems."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from lsfast._inputs.tables import Table
from lsfast._moments.moments import Moments
from lsfast._moments.rounding import relative_noise
from lsfast._types import Floats
from lsfast.linalg.support import EPSILON, SURE, Noise, Range, Triangle, exact
from lsfast.multivariate.scaled_table import ScaledTable

# The least share of the largest spread whose square is safe.
SAFE_SIZE = 1e-100
_MOST_CORRECTIONS = 8
# The relative error of a root of cross-products.
_ROOT_ERROR = 8 * EPSILON / SURE


@dataclass(slots=True)
class ReducedTable:
    """A :class:`ScaledTable` as ``F @ matrix @ B.T``, with orthonormal F and B.

    Tables that are reduced together share F. B is the identity unless the table is wide.
    """

    matrix: Floats
    noise: Noise = exact
    expand: Callable[[Floats], Floats] = np.asarray
    """Multiplies by B."""
    removed: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """What :meth:`without` took from the columns, in the basis of that space."""

    def range(self) -> Range:
        return Range(self.matrix, self.noise)

    def without(self, space: Range) -> "ReducedTable":
        """The residuals of the regression on ``space``. Where only rounding is left, zeros."""
        basis = space.basis
        removed = basis.T @ self.matrix
        rest = self.matrix - basis @ removed
        # The basis is orthonormal only up to rounding, which a second step takes out.
        rest -= basis @ (basis.T @ rest)
        errors = (_ROOT_ERROR + self.noise()) * np.linalg.norm(self.matrix, axis=0)
        lengths = np.linalg.norm(rest, axis=0)
        real = lengths > errors
        noise = errors / np.where(real, lengths, np.inf)
        return ReducedTable(rest * real, lambda: noise, self.expand, removed)


def column_triangle(
    table: Table, moments: Moments, threads: int, noise: Noise = exact, sure: float = SURE
) -> Triangle:
    """Of the standard scores of a table whose moments hold its correlations."""
    scores = ScaledTable(table, moments, np.ones(table.n_columns), threads)
    return Triangle(moments.correlations, scores.image, noise, sure)


def row_triangle(rows: ScaledTable, gram: Floats) -> Triangle:
    """Of a transposed table, whose columns are the samples."""

    def noise() -> Floats:
        stored = np.linalg.norm(relative_noise(rows.table, rows.moments) * rows.sizes)
        lengths = np.sqrt(gram.diagonal())
        # Centring leaves the same error in each sample, however near that lies to the mean.
        error = stored / len(gram) ** 0.5 + EPSILON * lengths.max()
        return np.asarray(error / np.where(lengths > 0, lengths, np.inf))

    return Triangle(gram, rows.image, noise)


def reduced_alone(scaled: ScaledTable) -> ReducedTable:
    """With the identity for F: for when there are too few rows to compress them."""
    table = scaled.table
    if table.n_columns < table.n_rows or not scaled.moments.spread.any():
        return ReducedTable(scaled.to_array(), partial(relative_noise, table, scaled.moments))
    rows = scaled.transpose()
    triangle = row_triangle(rows, rows.gram())

    def expand(coordinates: Floats) -> Floats:
        if not coordinates.size:
            return np.empty((table.n_columns, 0))
        weights = rows.times(triangle.combination(coordinates))
        # Rounding leaks the large directions into the small, by the square of their ratio. Each
        # correction shrinks that error by epsilon times the ratio.
        error = np.inf
        for _ in range(_MOST_CORRECTIONS if triangle.n_looks > 1 else 0):
            residuals = coordinates - triangle.coordinates(scaled.times(weights))
            before, error = error, float(np.abs(residuals).max())
            if error >= before / 2:
                break
            weights += rows.times(triangle.combination(residuals))
        return weights

    return ReducedTable(triangle.root.T, exact, expand)
