"""Correlations of a table with missing cells, each from the rows that have both values."""

from functools import partial

import numpy as np

from lsfast._inputs.tables import Table, refuse_infinite
from lsfast._moments.moments import Moments
from lsfast._moments.rounding import constant_but_for_rounding
from lsfast._sources.sums import Output
from lsfast._sources.tables import SUM
from lsfast._types import Floats

# Two points always lie on a line, so they say nothing about a correlation.
_LEAST_PAIRS = 3
# Centring that leaves less than this share of a sum of squares has left only rounding.
_CANCELLED = 1e-12


def pairwise_moments(table: Table) -> tuple[Moments, Floats]:
    """The moments of the observed cells, and the number of rows that each pair shares.

    A correlation that the data do not determine is NaN.
    """
    shift, unit = _shift_and_unit(table)
    ((counts, sums, squares, products),) = table.reduce(partial(_pair_sums, shift, unit), [SUM])
    means = sums / np.maximum(counts, 1)
    centred = np.maximum(squares - sums * means, 0)
    varies = (counts >= _LEAST_PAIRS) & (centred > _CANCELLED * squares)
    lengths = np.sqrt(np.where(varies, centred, np.nan))
    correlations = np.clip((products - sums * means.T) / (lengths * lengths.T), -1, 1)
    correlations = (correlations + correlations.T) / 2

    offset = means.diagonal() * unit
    mean = shift + offset
    spread = np.sqrt(centred.diagonal() / counts.diagonal()) * unit
    spread[constant_but_for_rounding(table, mean, spread)] = 0
    correlations[spread == 0] = correlations[:, spread == 0] = 0
    np.fill_diagonal(correlations, spread > 0)
    return Moments(mean, offset - (mean - shift), spread, correlations), counts


def standard_scores(table: Table) -> tuple[Floats, Floats]:
    """The spreads, and the standardised columns that vary, with NaN where a cell is missing."""
    shift, unit = _shift_and_unit(table)
    values = (table.to_array() - shift) / unit
    values -= np.nanmean(values, axis=0)
    deviations = np.nanstd(values, axis=0)
    spread = deviations * unit
    spread[constant_but_for_rounding(table, shift, spread)] = 0
    return spread, values[:, spread > 0] / deviations[spread > 0]


def _shift_and_unit(table: Table) -> tuple[Floats, Floats]:
    """About each column's mean, and half its range. They make a constant column exactly zero."""
    extremes = [Output(combine=np.fmin), Output(combine=np.fmax)]
    low, high, counts, sums = table.reduce(partial(_survey, table.n_rows), [*extremes, SUM, SUM])
    if np.isinf([low, high]).any():
        refuse_infinite(table)
    if not counts.all():
        raise ValueError(f"{table.column(int(counts.argmin()))} of {table.name} is all missing")
    shift = np.clip(sums * (table.n_rows / counts), low, high)
    return shift, np.where(high > low, high / 2 - low / 2, 1)


def _survey(n_rows: int, block: Floats) -> tuple[Floats, ...]:
    sums = np.sum(block / n_rows, axis=0, where=np.isfinite(block))
    return np.fmin.reduce(block), np.fmax.reduce(block), np.sum(~np.isnan(block), axis=0), sums


def _pair_sums(shift: Floats, unit: Floats, block: Floats) -> list[Floats]:
    """Four matrices, whose entry (i, j) sums over the rows in which both i and j are observed.

    They hold the counts, the values and the squares of i, and the products.
    """
    missing = np.isnan(block)
    seen, z = 1.0 - missing, np.where(missing, 0, (block - shift) / unit)
    return [np.array([seen.T @ seen, z.T @ seen, (z * z).T @ seen, z.T @ z])]
