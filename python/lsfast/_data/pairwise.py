"""Correlations of a table with missing cells, each from the rows that have both values."""

from functools import partial

import numpy as np

from lsfast._data.moments import Moments
from lsfast._data.tables import Table, refuse_infinite
from lsfast._sources.sums import Output
from lsfast._sources.tables import SUM
from lsfast._types import Floats

# Two points always lie on a line, so they say nothing about a correlation.
_LEAST_PAIRS = 3


def _survey(n_rows: int, block: Floats) -> tuple[Floats, ...]:
    sums = np.sum(block / n_rows, axis=0, where=np.isfinite(block))
    return np.fmin.reduce(block), np.fmax.reduce(block), np.sum(~np.isnan(block), axis=0), sums


def _pair_sums(shift: Floats, unit: Floats, block: Floats) -> tuple[Floats, ...]:
    """Entry (i, j) of each sum runs over the rows in which both i and j are observed."""
    missing = np.isnan(block)
    seen, z = 1.0 - missing, (block - shift) / unit
    np.putmask(z, missing, 0)
    return seen.T @ seen, z.T @ seen, (z * z).T @ seen, z.T @ z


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

    n, first, second, cross = table.reduce(partial(_pair_sums, shift, unit), [SUM] * 4)
    means = first / np.maximum(n, 1)
    squares = second - first * means
    varies = (n >= _LEAST_PAIRS) & (squares > 1e-12 * second)
    lengths: Floats = np.sqrt(np.where(varies, squares, np.nan))
    correlations = np.clip((cross - first * means.T) / (lengths * lengths.T), -1, 1)
    correlations = (correlations + correlations.T) / 2
    np.fill_diagonal(correlations, 1)
    spread = np.sqrt(np.maximum(squares.diagonal(), 0) / counts) * unit
    offset = means.diagonal() * unit
    mean = shift + offset
    return Moments(mean, offset - (mean - shift), spread, correlations)
