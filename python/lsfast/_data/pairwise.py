"""Correlations of a table with missing cells, each from the rows that have both values."""

import numpy as np

from lsfast._data.moments import Moments
from lsfast._data.tables import Table, refuse_infinite
from lsfast._types import Floats

# Two points always lie on a line, so they say nothing about a correlation.
_LEAST_PAIRS = 3


def pairwise_moments(table: Table) -> Moments:
    """Over the observed cells. A correlation that the data do not determine is NaN."""
    p = table.n_columns
    low, high = np.full(p, np.nan), np.full(p, np.nan)
    counts, sums = np.zeros(p), np.zeros(p)
    for rows, block in table.blocks():
        refuse_infinite(table, rows, block)
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
        counts += np.sum(~np.isnan(block), axis=0)
        sums += np.nansum(block / table.n_rows, axis=0)
    if not counts.all():
        raise ValueError(f"{table.column(int(counts.argmin()))} of {table.name} is all missing")
    shift = np.clip(sums * (table.n_rows / counts), low, high)
    unit = np.where(high > low, high / 2 - low / 2, 1)

    # Entry (i, j) of each sum runs over the rows in which both i and j are observed.
    n, first, second, cross = np.zeros((4, p, p))
    for _, block in table.blocks():
        missing = np.isnan(block)
        seen, z = 1.0 - missing, (block - shift) / unit
        np.putmask(z, missing, 0)
        n += seen.T @ seen
        first += z.T @ seen
        second += (z * z).T @ seen
        cross += z.T @ z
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
