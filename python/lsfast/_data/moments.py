"""Means, spreads and correlations: from one pass over a table, or from a given matrix."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import NoReturn

import numpy as np

from lsfast import _core
from lsfast._data.checks import check_integer, check_workspace
from lsfast._data.tables import Table, TableData, find_bad_cell, refuse_non_finite, side_by_side
from lsfast._types import Floats

# What rounding, also to float32, can do to a correlation.
_ROUNDING = 1e-6


@dataclass(slots=True)
class Moments:
    """Of the columns of a table, with divisor n."""

    mean: Floats
    remainder: Floats
    """What rounding took from the mean. It matters where the mean dwarfs the spread."""
    spread: Floats
    """The standard deviations, or root mean squares without centring; exactly 0 if constant."""
    correlations: Floats
    """Empty unless asked for. A constant column has zeros."""
    precision: Floats | None = None
    """What :func:`narrow_precision` gives."""

    def part(self, columns: slice) -> "Moments":
        return Moments(
            self.mean[columns],
            self.remainder[columns],
            self.spread[columns],
            self.correlations[columns, columns],
            None if self.precision is None else self.precision[columns],
        )

    @property
    def noise(self) -> Floats:
        """The rounding error of the stored values, over each column's spread."""
        ratio = np.abs(self.mean) / np.where(self.spread > 0, self.spread, np.inf)
        # The limits are for values that are far from zero but exact, such as counts.
        noise = np.minimum(2**-51 * ratio, 1e-6)
        if self.precision is None:
            return noise
        return np.maximum(noise, np.minimum(self.precision * np.hypot(ratio, 1), 1e-3))


def narrow_precision(data: TableData) -> Floats | None:
    """The epsilon of float32 for the columns of that type, and 0 for others. None if all are 0.

    Shorter floats count as exact, since their rounding is as large as real differences.
    """
    found = [_is_float32(getattr(part.dtype, "type", part.dtype)) for part in data]
    if not any(found):
        return None
    widths = [part.shape[1] if len(part.shape) == 2 else 1 for part in data]
    return np.where(np.repeat(found, widths), 2.0**-23, 0.0)


@cache
def _is_float32(scalar: Hashable) -> bool:
    """By the type's name, which all array libraries agree on."""
    return getattr(scalar, "__name__", str(scalar)).endswith("float32")


def check_products_fit(order: int, *tables: Table) -> None:
    """Refuse tables whose cross-products, and their decomposition, would not fit in memory."""
    if order > 1000:
        shapes = " and ".join(f"{t.name} of shape {(t.n_rows, t.n_columns)}" for t in tables)
        check_workspace(6 * order**2, shapes)


def find_moments(
    x: Table, y: Table | None = None, *, center: bool = True, correlations: bool, threads: int
) -> Moments:
    """Of the columns of ``x``, and then of ``y``. A missing or infinite cell is an error."""
    tables = (x,) if y is None else (x, y)
    width = sum(table.n_columns for table in tables)
    check_products_fit(width if correlations else min(width, x.n_rows), *tables)
    data = x.data if y is None else side_by_side(x, y)
    found = _core.moments(data, center, correlations, threads)
    if found is None:
        refuse_non_finite(*tables)
    return Moments(*found, narrow_precision(data))


def check_varying(table: Table, spread: Floats) -> None:
    """Refuse to standardise a constant column."""
    if table.n_rows == 1 and not spread.any():
        raise ValueError(f"{table.name} has 1 sample, and standardising needs at least 2")
    if not spread.all():
        raise ValueError(
            f"{table.column(int(spread.argmin()))} of {table.name} is constant, "
            "so it cannot be standardised; drop it"
        )


def _as_correlations(matrix: Floats) -> tuple[Floats, Floats]:
    spread = np.sqrt(np.abs(matrix.diagonal()))
    scale = np.where(spread > 0, spread, 1)
    return spread, matrix / scale / scale[:, None]


def given_moments(table: Table) -> Moments:
    """From a correlation or covariance matrix, which may be indefinite. The means are zeros."""
    name = table.name
    if table.n_rows != table.n_columns:
        raise ValueError(
            f"with precomputed=True, {name} must be a square correlation or covariance matrix, "
            f"but its shape is {(table.n_rows, table.n_columns)}"
        )
    check_products_fit(table.n_columns, table)
    # A contiguous array is read in place: in C order as its mirror image, which is as good.
    matrix = table.data[0] if isinstance(table.data, list) else np.empty(0)
    if matrix.shape != (table.n_rows, table.n_columns) or matrix.size == 1 or not matrix.flags.forc:
        matrix = table.to_array()
    found = _core.to_correlations(matrix.T if matrix.flags.c_contiguous else matrix, _ROUNDING)
    if found is None:
        _refuse_covariances(table)
    return Moments(np.zeros(table.n_rows), np.zeros(table.n_rows), *found)


def _refuse_covariances(table: Table) -> NoReturn:
    find_bad_cell(table)
    matrix, name = table.to_array(), table.name
    if matrix.diagonal().min() < 0:
        column = table.column(int(matrix.diagonal().argmin()))
        raise ValueError(f"{name} gives {column} a negative variance")
    with np.errstate(all="ignore"):
        scaled = _as_correlations(matrix)[1]
        excess, fault = np.abs(scaled - scaled.T), "is not symmetric"
    if not excess.max() > _ROUNDING:
        excess, fault = np.abs(scaled), "implies a correlation beyond 1"
    i, j = divmod(int(excess.argmax()), len(matrix))
    raise ValueError(f"{name} {fault} at index ({i}, {j})")


def check_raw_data(table: Table) -> None:
    """Refuse a correlation or covariance matrix that was passed as data."""
    if table.n_rows != table.n_columns or table.n_rows == 1:
        return
    # A corner settles it for nearly all data, without a copy of the whole.
    for order in (min(table.n_rows, 16), table.n_rows):
        check_products_fit(order, table)
        matrix = _core.table_rows(table.data, 0, 1, order)[:, :order]
        with np.errstate(all="ignore"):
            scaled = _as_correlations(matrix)[1]
            symmetric = np.abs(scaled - scaled.T).max() <= _ROUNDING
        if not (symmetric and scaled.diagonal().min() > 0 and abs(scaled).max() <= 1 + _ROUNDING):
            return
    raise ValueError(
        f"{table.name} looks like a correlation or covariance matrix, not like samples; "
        "pass precomputed=True"
    )


def check_n_samples(n_samples: object, precomputed: bool) -> int | None:
    if n_samples is None:
        return None
    if not precomputed:
        raise ValueError("n_samples goes with precomputed=True; raw data count their own rows")
    return check_integer(n_samples, "n_samples", least=2, most=10**15)
