"""The correlations of the normal variables that ordinal items are taken to be cut from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._inputs.categories import weight_column
from lsfast._inputs.checks import check_workspace
from lsfast._inputs.items import Items
from lsfast._inputs.tables import Table
from lsfast._moments.moments import Moments
from lsfast._types import Floats

# The answers that are moved into empty cells, where these would make a correlation perfect.
_CORRECTION = 0.5
# Two rows always agree or disagree perfectly.
_LEAST_PAIRS = 3
# The matrices of categories by categories that are held at once.
_TABLES_HELD = 3


@dataclass(slots=True)
class ItemMoments(Moments):
    """The means and spreads are those of the numbers that stand for the answers."""

    shares: tuple[Floats, ...]
    """For each item, those of its categories that occur."""
    thresholds: tuple[Floats, ...]
    """For each item, the standard normal values between these categories."""
    open_ends: Floats
    """1 or -1 where empty cells would also suit any higher, or any lower, correlation. Else 0."""


def polychoric_moments(table: Table, items: Items, threads: int) -> tuple[ItemMoments, Floats]:
    """The moments, and the number of rows that each pair shares, as in ``pairwise_moments``."""
    from scipy.special import ndtri

    n_categories = len(items.values)
    check_workspace(_TABLES_HELD * n_categories**2, f"a table with {n_categories:,} categories")
    tables = _core.two_way_tables(table.data, items.coding, weight_column(table), threads)
    tables *= table.n_samples / table.total_weight
    owners, values = np.repeat(np.arange(table.n_columns), items.sizes), items.values
    if not (occurs := tables.diagonal() > 0).all():
        tables, owners, values = tables[np.ix_(occurs, occurs)], owners[occurs], values[occurs]
    sizes = np.bincount(owners, minlength=table.n_columns)
    if not sizes.all():
        raise ValueError(f"{table.column(int(sizes.argmin()))} of {table.name} is all missing")
    starts = np.concatenate([[0], sizes.cumsum()])
    firsts = starts[:-1]
    counts = np.add.reduceat(np.add.reduceat(tables, firsts, axis=1), firsts)

    shares = tables.diagonal() / counts.diagonal()[owners]
    below, above = _tails(shares, owners, np.arange(len(owners)) - firsts[owners])
    # The smaller tail has all its digits.
    thresholds = np.where(below < above, 1, -1) * ndtri(np.minimum(below, above))
    R, open_ends = _core.fit_polychoric(
        tables, starts.tolist(), shares, thresholds, _CORRECTION, threads
    )
    R[counts < _LEAST_PAIRS], open_ends[counts < _LEAST_PAIRS] = np.nan, 0
    R[sizes == 1] = R[:, sizes == 1] = 0
    np.fill_diagonal(R, sizes > 1)

    lowest = values[firsts]
    steps = values - lowest[owners]
    offset = np.bincount(owners, shares * steps)
    spread = np.sqrt(np.bincount(owners, shares * (steps - offset[owners]) ** 2))
    mean = lowest + offset
    spans = list(zip(firsts.tolist(), starts[1:].tolist(), strict=True))
    moments = ItemMoments(
        mean=mean,
        remainder=offset - (mean - lowest),
        spread=spread,
        correlations=R,
        shares=tuple(shares[first:end] for first, end in spans),
        thresholds=tuple(thresholds[first : end - 1] for first, end in spans),
        open_ends=open_ends,
    )
    return moments, counts


def _tails(
    shares: Floats, owners: NDArray[np.intp], places: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """The shares of an item's answers up to each category, and beyond it."""
    grid = np.zeros((owners[-1] + 1, places.max() + 2))
    grid[owners, places] = shares
    from_the_top = grid[:, ::-1].cumsum(axis=1)[:, ::-1]
    return grid.cumsum(axis=1)[owners, places], from_the_top[owners, places + 1]
