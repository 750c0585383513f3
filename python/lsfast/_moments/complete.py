"""The moments of a table without missing cells, as a rule from one pass."""

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._inputs.tables import Table, refuse_non_finite
from lsfast._moments.moments import Moments, check_products_fit
from lsfast._moments.rounding import constant_but_for_rounding
from lsfast._types import Floats

# The rows from which shifts and units are guessed. Beside a wide table the sample must stay small.
_SAMPLE_ROWS = 12
_FEWEST_SAMPLE_ROWS = 4
_ROWS_PER_WIDE_SAMPLE = 40
_MOST_PASSES = 5
# A guess is mended if the squares come near overflow, or if centring cancels this share of them.
_HUGE = 1e300
_CANCELLING = 0.99
# Powers of two. Zeros tell nothing of a column's size, so it is guessed to be tiny: overflow
# shows, where underflow would not.
_POWER_OF_ZEROS = 400
_POWER_STEP = 480
_POWER_LIMIT = 1000


def find_moments(table: Table, *, center: bool = True, correlations: bool, threads: int) -> Moments:
    """A missing or infinite cell is an error."""
    moments = summed_moments(table, center, correlations, threads)
    if not np.isfinite(moments.spread).all():
        refuse_non_finite(table)
    return moments


def summed_moments(
    table: Table,
    center: bool,
    correlations: bool,
    threads: int,
    hidden: NDArray[np.bool_] | bool = False,
) -> Moments:
    """A missing or infinite cell, or a column out of range, leaves a spread that is not finite.

    The ``hidden`` columns of a weighted table get the mean NaN and the spread 0.
    """
    n, p = table.n_rows, table.n_columns
    check_products_fit(p if correlations else min(n, p), table)
    with np.errstate(all="ignore"):
        shift, power = _guess_scaling(table, center)
        if (np.isnan(shift) > hidden).any():
            # The sample has shown a missing cell, which spares the pass.
            return Moments(shift, shift, np.full(p, np.nan), np.empty((0, 0)))
        scaled = _scaled_sums(table, shift, power, hidden, center, correlations, threads)
        shift, unit, (sums, squares, products) = scaled
        offset = sums / n if center else np.zeros(p)
        if correlations:
            squares = products.diagonal()
        lengths = np.sqrt(np.maximum(squares - offset * sums, 0))
        mean = shift + offset / unit
        remainder = (shift - mean) + offset / unit
        spread = np.where(hidden, 0, lengths / n**0.5 / unit)
        spread[(lengths > 0) & (spread < np.finfo(float).tiny)] = np.nan
        spread[constant_but_for_rounding(table, mean, spread)] = 0
        if correlations:
            inverse = np.where(spread > 0, 1 / lengths, 0)
            _centre_and_scale(products, offset * n**0.5, inverse)
    return Moments(mean, remainder, spread, products)


def _scaled_sums(
    table: Table,
    shift: Floats,
    power: np.ndarray,
    hidden: NDArray[np.bool_] | bool,
    center: bool,
    with_products: bool,
    threads: int,
) -> tuple[Floats, Floats, tuple[Floats, Floats, Floats]]:
    """Shifts and units, and the sums, squares and products of ``(x - shift) * unit``."""
    for remaining in reversed(range(_MOST_PASSES)):
        unit = np.where(hidden, 0, np.ldexp(1.0, power))
        scaling = np.array([shift, unit, np.zeros(len(unit))]).T
        totals = _core.column_sums(table.data, scaling, with_products, threads, roots=table.roots)
        sums, squares, _ = totals
        overflows = squares > _HUGE
        cancels = center & ~overflows & (sums * sums > _CANCELLING * table.n_rows * squares)
        if not (remaining and (overflows | cancels).any()) or np.isnan(squares).any():
            break
        shift = np.where(cancels, shift + sums / table.n_rows / unit, shift)
        power = np.maximum(power - _POWER_STEP * overflows, -_POWER_LIMIT)
    return shift, unit, totals


def _guess_scaling(table: Table, center: bool) -> tuple[Floats, np.ndarray]:
    """A shift near each mean, and the power of two nearest to each inverse spread.

    The shift is one of the values, so that a constant column becomes exactly zero.
    """
    n, p = table.n_rows, table.n_columns
    wanted = max(n // _ROWS_PER_WIDE_SAMPLE, _FEWEST_SAMPLE_ROWS) if p > n else _SAMPLE_ROWS
    count = min(wanted, _SAMPLE_ROWS, table.n_counted)
    sample = _sample(table, count)
    shift = np.zeros(p)
    if center:
        nearest = np.abs(sample - (sample / count).sum(axis=0)).argmin(axis=0)
        shift = sample[nearest, np.arange(p)]
    extent = np.abs(sample - shift).max(axis=0)
    size = np.where(extent > 0, extent, np.abs(shift))
    power = np.where(size > 0, 1 - np.frexp(size)[1], _POWER_OF_ZEROS)
    return shift, np.minimum(np.maximum(power, -_POWER_LIMIT), _POWER_LIMIT)


def _sample(table: Table, count: int) -> Floats:
    """Evenly spaced rows, of those that count."""
    step = table.n_counted // count
    if table.n_counted == table.n_rows:
        return _core.table_rows(table.data, 0, step, count)
    rows = np.flatnonzero(table.row_weights)[::step][:count]
    return np.vstack([_core.table_rows(table.data, row, 1, 1) for row in rows.tolist()])


def _centre_and_scale(products: Floats, sums: Floats, inverse_lengths: Floats) -> None:
    """Turn cross-products into correlations, in place and by bands, to spare a second matrix."""
    band = 64
    for first in range(0, len(products), band):
        own = slice(first, first + band)
        rows = products.T[own]
        rows -= sums[own, None] * sums
        rows *= inverse_lengths[own, None] * inverse_lengths
    np.fill_diagonal(products, inverse_lengths > 0)
