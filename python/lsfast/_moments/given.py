"""Moments from a correlation or covariance matrix."""

import numpy as np

from lsfast import _core
from lsfast._inputs.checks import check_integer
from lsfast._inputs.tables import Table, find_bad_cell
from lsfast._moments.moments import Moments, check_products_fit
from lsfast._types import Floats

# What rounding, also to float32, can do to a correlation.
ROUNDING = 1e-6
_CORNER = 16


def as_correlations(covariances: Floats) -> tuple[Floats, Floats]:
    """The spreads and the correlations."""
    spread = np.sqrt(np.abs(covariances.diagonal()))
    scale = np.where(spread > 0, spread, 1)
    return spread, covariances / scale / scale[:, None]


def given_moments(table: Table) -> Moments:
    """From a correlation or covariance matrix, which may be indefinite. The means are zeros."""
    name, order = table.name, table.n_columns
    if table.n_rows != order:
        raise ValueError(
            f"with precomputed=True, {name} must be a square correlation or covariance matrix, "
            f"but its shape is {(table.n_rows, order)}"
        )
    check_products_fit(order, table)
    matrix = table.to_array()
    if not np.isfinite(matrix).all():
        find_bad_cell(table)
    if matrix.diagonal().min() < 0:
        column = table.column(int(matrix.diagonal().argmin()))
        raise ValueError(f"{name} gives {column} a negative variance")
    with np.errstate(all="ignore"):
        spread, scaled = as_correlations(matrix)
        _refuse_excess(np.abs(scaled - scaled.T), f"{name} is not symmetric")
        _refuse_excess(np.abs(scaled) - 1, f"{name} implies a correlation beyond 1")
    correlations = (scaled + scaled.T) / 2
    np.fill_diagonal(correlations, spread > 0)
    return Moments(np.zeros(order), np.zeros(order), spread, correlations)


def _refuse_excess(excess: Floats, fault: str) -> None:
    if not excess.max() <= ROUNDING:
        i, j = divmod(int(excess.argmax()), len(excess))
        raise ValueError(f"{fault} at index ({i}, {j})")


def check_raw_data(table: Table) -> None:
    """Refuse a correlation or covariance matrix that was passed as data."""
    if table.n_rows != table.n_columns or table.n_rows == 1:
        return
    # A corner settles it for nearly all data, without a copy of the whole.
    for order in (min(table.n_rows, _CORNER), table.n_rows):
        check_products_fit(order, table)
        matrix = _core.table_rows(table.data, 0, 1, order)[:, :order]
        with np.errstate(all="ignore"):
            scaled = as_correlations(matrix)[1]
            symmetric = np.abs(scaled - scaled.T).max() <= ROUNDING
        if not (symmetric and scaled.diagonal().min() > 0 and abs(scaled).max() <= 1 + ROUNDING):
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
