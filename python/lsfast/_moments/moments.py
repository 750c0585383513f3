"""The means, spreads and correlations of a table's columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.checks import check_workspace
from lsfast._inputs.tables import Table, some_of
from lsfast._types import Floats
from lsfast._warnings import warn

# The cross-products and their decomposition take up to this many square matrices.
_SQUARES_HELD = 6


@dataclass(slots=True)
class Moments:
    """Of the columns of a table, with divisor n, or the sum of its weights."""

    mean: Floats
    remainder: Floats
    """What rounding took from the mean. It matters where the mean dwarfs the spread."""
    spread: Floats
    """The standard deviations, or root mean squares without centring.

    Exactly 0 for a column that is constant, or constant but for rounding.
    """
    correlations: Floats
    """Empty unless asked for. A constant column has zeros, also on the diagonal."""

    def part(self, columns: slice) -> "Moments":
        return Moments(
            self.mean[columns],
            self.remainder[columns],
            self.spread[columns],
            self.correlations[columns, columns],
        )


def scaling_of(mean: Floats, remainder: Floats, scale: Floats | float) -> Floats:
    """Tells a pass to read ``(x - mean - remainder) / scale``, or 0 where the scale is 0.

    Its columns are a shift, a factor and an offset, which apply in that order.
    """
    scaling = np.empty((len(mean), 3), order="F")
    scaling[:, 0] = mean
    scaling[:, 1] = 1 / np.where(scale > 0, scale, np.inf)
    scaling[:, 2] = -remainder * scaling[:, 1]
    return scaling


def check_products_fit(order: int, *tables: Table) -> None:
    """Refuse tables whose cross-products, and their decomposition, would not fit in memory."""
    shapes = " and ".join(f"{t.name} of shape {(t.n_rows, t.n_columns)}" for t in tables)
    check_workspace(_SQUARES_HELD * order**2, shapes)


def warn_if_constant(
    table: Table, spread: Floats, standardize: bool = True, unseen: NDArray[np.bool_] | bool = False
) -> None:
    """Name the constant columns, which the methods leave out. To standardise, one must vary.

    The ``unseen`` columns have no observed cell, and are not named.
    """
    if spread.all():
        return
    if standardize and table.n_counted == 1:
        raise ValueError(f"{table.name} has 1 sample, and standardising needs at least 2")
    if standardize and not spread.any():
        raise ValueError(f"every column of {table.name} is constant, so there is nothing to fit")
    constant = np.flatnonzero((spread == 0) > unseen).tolist()
    if not constant:
        return
    names = constant if table.names is None else [table.names[j] for j in constant]
    warn(
        f"{table.name} is constant, at least up to rounding, in the columns {names}; "
        "they are left out of the fit, and get zeros"
    )


def warn_of_idle_columns(table: Table, moments: Moments, standardize: bool = True) -> None:
    """Those that are never observed, and those that are constant."""
    unseen = np.isnan(moments.mean)
    warn_if_constant(table, moments.spread, standardize, unseen)
    if unseen.any():
        warn(
            f"{table.name} is missing throughout the columns {some_of(unseen, table.names)}; they "
            "have no effect on the fit, and get zeros and a mean of NaN"
        )
