"""Reducing tables to small matrices that pose the same least squares problems."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lsfast._inputs.tables import Table, find_bad_cell, side_by_side
from lsfast._limits import serial_blas
from lsfast._moments.complete import find_moments
from lsfast._moments.moments import Moments
from lsfast._moments.rounding import relative_noise
from lsfast._types import Floats
from lsfast._warnings import warn
from lsfast.linalg.support import EPSILON, SMALLEST_UNIT, SURE, Noise, Range, Triangle, exact
from lsfast.multivariate.scaled_table import ScaledTable, preprocessed_sizes

# The least share of the largest spread whose square is safe.
SAFE_SIZE = 1e-100


@dataclass(slots=True)
class ReducedTable:
    """A :class:`ScaledTable` as ``F @ matrix @ B.T``, with orthonormal F and B.

    Tables that are reduced together share F. B is the identity unless the table is wide.
    """

    matrix: Floats
    noise: Noise = exact
    expand: Callable[[Floats], Floats] = np.asarray
    """Multiplies by B."""

    def range(self) -> Range:
        return Range(self.matrix, self.noise)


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


def _reduced_alone(scaled: ScaledTable) -> ReducedTable:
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
        for _ in range(triangle.n_looks - 1):
            residuals = coordinates - triangle.coordinates(scaled.times(weights))
            weights += rows.times(triangle.combination(residuals))
        return weights

    return ReducedTable(triangle.root.T, exact, expand)


class TablePair:
    """Two tables about the same samples, with their moments: ``x``, ``y`` and ``joint``."""

    def __init__(self, x: Table, y: Table, threads: int, center: bool = True) -> None:
        self.tables = x, y
        self.both = side_by_side(x, y)
        self.threads = threads
        self.tall = max(x.n_columns, y.n_columns) < x.n_rows
        serial_blas(min(x.n_rows, self.both.n_columns))
        try:
            self.joint = find_moments(
                self.both, center=center, correlations=self.tall, threads=threads
            )
        except ValueError:
            find_bad_cell(x, y)  # It names the cell in its own table.
            raise
        self.x = self.joint.part(slice(x.n_columns))
        self.y = self.joint.part(slice(x.n_columns, None))

    def predictor_sizes(self, standardize: bool) -> Floats:
        """Sizes for the first table under which weights have least norm after preprocessing."""
        sizes, _ = preprocessed_sizes(self.x.spread, standardize)
        return np.maximum(sizes, SAFE_SIZE if self.tall else SMALLEST_UNIT)

    def reduced(self, x_sizes: Floats, y_sizes: Floats) -> tuple[ReducedTable, ReducedTable]:
        x, y = self.tables
        if not self.tall:
            return (
                _reduced_alone(ScaledTable(x, self.x, x_sizes, self.threads)),
                _reduced_alone(ScaledTable(y, self.y, y_sizes, self.threads)),
            )
        root = column_triangle(self.both, self.joint, self.threads).root
        if not len(root):
            root = np.zeros((1, self.both.n_columns))
        return (
            ReducedTable(root[:, : x.n_columns] * x_sizes, partial(relative_noise, x, self.x)),
            ReducedTable(root[:, x.n_columns :] * y_sizes, partial(relative_noise, y, self.y)),
        )


def warn_if_saturated(x: Table, rank: int, center: bool = True) -> None:
    if rank + center >= x.n_rows:
        warn(
            f"{x.name} has rank {rank} with {x.n_rows} samples, so it would fit any responses "
            "exactly, and explained says nothing; use fewer predictors, such as a few scores of "
            "pca, or judge the fit on new samples"
        )
