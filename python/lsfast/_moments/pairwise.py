"""Correlations of a table with missing cells, each from the rows that have both values."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.tables import Table, refuse_infinite
from lsfast._moments.moments import Moments
from lsfast._sources.sums import Output
from lsfast._sources.tables import SUM
from lsfast._types import Floats

# Two points always lie on a line, so they say nothing about a correlation.
_LEAST_PAIRS = 3


def _survey(n_rows: int, block: Floats) -> tuple[Floats, ...]:
    sums = np.sum(block / n_rows, axis=0, where=np.isfinite(block))
    return np.fmin.reduce(block), np.fmax.reduce(block), np.sum(~np.isnan(block), axis=0), sums


def pair_sums(values: Floats, missing: NDArray[np.bool_]) -> Floats:
    """Four matrices, whose entry (i, j) sums over the rows in which both i and j are observed.

    They hold the counts, the values and the squares of i, and the products.
    """
    seen, z = 1.0 - missing, np.where(missing, 0, values)
    return np.array([seen.T @ seen, z.T @ seen, (z * z).T @ seen, z.T @ z])


def from_pair_sums(sums: Floats) -> tuple[Floats, Floats, Floats]:
    """The means, the spreads, and the correlations, with NaN for one that is not determined."""
    n, first, second, cross = sums
    means = first / np.maximum(n, 1)
    squares = second - first * means
    varies = (n >= _LEAST_PAIRS) & (squares > 1e-12 * second)
    lengths: Floats = np.sqrt(np.where(varies, squares, np.nan))
    correlations = np.clip((cross - first * means.T) / (lengths * lengths.T), -1, 1)
    correlations = (correlations + correlations.T) / 2
    np.fill_diagonal(correlations, 1)
    return means.diagonal(), np.sqrt(np.maximum(squares.diagonal(), 0) / n.diagonal()), correlations


def _scaled_pair_sums(shift: Floats, unit: Floats, block: Floats) -> list[Floats]:
    return [pair_sums((block - shift) / unit, np.isnan(block))]


def pairwise_moments(table: Table) -> Moments:
    """Over the observed cells. A correlation that the data do not determine is NaN."""
    extremes = [Output(combine=np.fmin), Output(combine=np.fmax)]
    low, high, counts, sums = table.reduce(partial(_survey, table.n_rows), [*extremes, SUM, SUM])
    if np.isinf([low, high]).any():
        refuse_infinite(table)
    if not counts.all():
        raise ValueError(f"{table.column(int(counts.argmin()))} of {table.name} is all missing")
    shift = np.clip(sums * (table.n_rows / counts), low, high)
    unit = np.where(high > low, high / 2 - low / 2, 1)

    (totals,) = table.reduce(partial(_scaled_pair_sums, shift, unit), [SUM])
    offset, spread, correlations = from_pair_sums(totals)
    offset = offset * unit
    mean = shift + offset
    return Moments(mean, offset - (mean - shift), spread * unit, correlations)
