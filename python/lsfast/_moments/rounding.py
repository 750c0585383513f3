"""How much of a column's variation may be the rounding of its stored values."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast._inputs.tables import Table
from lsfast._moments.moments import Moments
from lsfast._sources.sums import Output
from lsfast._types import Floats

_DOUBLE = float(np.finfo(np.float64).eps)
_SINGLE = float(np.finfo(np.float32).eps)
# A spread up to this share of the mean is what a sum of many shares leaves of a constant total.
# In float32 real measurements come so close that the margin has to be narrow.
_DOUBLE_CONSTANT = 16 * _DOUBLE
_SINGLE_CONSTANT = 2 * _SINGLE
# Columns are often centred in float32, and keep the rounding of a mean of this many spreads.
_LOST_MEAN = 16
# Rounding is never blamed for more than this share of a column's spread.
_MOST_DOUBLE_NOISE = 1e-6
_MOST_SINGLE_NOISE = 1e-3


def stored_precision(table: Table) -> Floats:
    """The epsilon of float32 for the columns that were rounded to that type, and 0 for others.

    Shorter floats count as exact, since their rounding is as large as real differences.
    """
    single = table.single_precision()
    if single.any():
        single = single & ~_holds_exact_integers(table)
    return np.where(single, _SINGLE, 0.0)


def relative_noise(table: Table, moments: Moments) -> Floats:
    """The rounding error of the stored values, over each column's spread."""
    varies = moments.spread > 0
    ratio = np.abs(np.where(varies, moments.mean, 0)) / np.where(varies, moments.spread, 1)
    double = np.minimum(2 * _DOUBLE * ratio, _MOST_DOUBLE_NOISE)
    single = np.minimum(stored_precision(table) * np.hypot(ratio, _LOST_MEAN), _MOST_SINGLE_NOISE)
    return np.maximum(double, single)


def constant_but_for_rounding(table: Table, mean: Floats, spread: Floats) -> NDArray[np.bool_]:
    """Which columns vary only in their last digits, as a total of shares does."""
    size = np.abs(mean)
    suspect = (spread > 0) & (spread <= _SINGLE_CONSTANT * size)
    if suspect.any():
        suspect &= table.single_precision() | (spread <= _DOUBLE_CONSTANT * size)
    if suspect.any():
        suspect &= ~_holds_exact_integers(table)
    return suspect


def _holds_exact_integers(table: Table) -> NDArray[np.bool_]:
    """Which columns hold only whole numbers, in the range where their type has every one."""
    outputs = [Output(combine=np.maximum), Output(combine=np.fmax)]
    fractional, largest = table.reduce(_fractions_and_sizes, outputs, table.row_weights)
    limit = 2 / np.where(table.single_precision(), _SINGLE, _DOUBLE)
    return np.asarray((fractional == 0) & (largest <= limit))


def _fractions_and_sizes(block: Floats, weights: Floats) -> tuple[ArrayLike, ArrayLike]:
    block = block if weights.all() else block[weights > 0]
    return (block > np.floor(block)).any(axis=0), np.fmax.reduce(np.abs(block), initial=0)
