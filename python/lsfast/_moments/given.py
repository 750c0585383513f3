"""Moments from a correlation or covariance matrix."""

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._inputs.arrays import real_array
from lsfast._inputs.checks import check_integer
from lsfast._inputs.labels import in_order
from lsfast._inputs.tables import Table, refuse_infinite, rows_by_name
from lsfast._moments.moments import Moments, check_products_fit
from lsfast._types import Floats

# What rounding, also to float32, can do to a correlation.
ROUNDING = 1e-6
_CORNER = 16
# Rounding leaves a constant column a spread of up to this share of its mean.
_CONSTANT = 16 * float(np.finfo(float).eps)
# Without the means, a spread is suspect below this share of the largest.
_SUSPECT = 1e-10


def as_correlations(covariances: Floats) -> tuple[Floats, Floats]:
    """The spreads and the correlations."""
    spread = np.sqrt(np.abs(covariances.diagonal()))
    inverse = 1 / np.where(spread > 0, spread, 1)
    correlations = covariances * inverse
    correlations *= inverse[:, None]
    return spread, correlations


def given_moments(
    table: Table, *, gaps: bool = False, means: object = None, spreads: object = None
) -> Moments:
    """From a correlation or covariance matrix, or one triangle of it.

    The matrix may be indefinite. With ``gaps``, a pair that neither triangle gives stays NaN.
    ``means`` and ``spreads`` are the user's, and default to zeros and to the matrix's own.
    """
    name, order = table.name, table.n_columns
    if table.n_rows != order:
        raise ValueError(
            f"with precomputed=True, {name} must be a square correlation or covariance matrix, "
            f"but its shape is {(table.n_rows, order)}"
        )
    check_products_fit(order, table)
    matrix = table.to_array()
    rows, columns = table.row_names, table.names
    if rows and columns and not set(rows).isdisjoint(columns):
        # Labels tell rows in another order, and a triangle that was printed without its diagonal.
        matrix = in_order(matrix, rows, columns, f"the index of {name}")
    with np.errstate(all="ignore"):
        spread, scaled = as_correlations(matrix)
        if not (scaled - scaled.T).max() <= ROUNDING:
            refuse_infinite(table)
            scaled = _from_triangle(scaled)
            _refuse_excess(scaled - scaled.T, 0, f"{name} is not symmetric, nor one triangle,")
    if not (matrix.diagonal() > 0).all():
        # NumPy and pandas give a constant column no correlation at all, not even with itself.
        spread[np.isnan(spread) & np.isnan(scaled).all(axis=1)] = 0
        covaries = (spread == 0) & (np.abs(scaled) > ROUNDING).any(axis=1)
        for faulty, fault in (
            (matrix.diagonal() < 0, "a negative variance"),
            (np.isnan(spread), "a missing variance; correlations have ones on the diagonal"),
            (covaries, "covariances but no variance; correlations have ones on the diagonal"),
        ):
            if faulty.any():
                raise ValueError(f"{name} gives {table.column(int(faulty.argmax()))} {fault}")
        scaled[spread == 0] = scaled[:, spread == 0] = 0
    _refuse_excess(scaled, 1, f"{name} implies a correlation beyond 1")
    correlations = scaled + scaled.T
    correlations *= 0.5
    spread[_only_rounding(spread, correlations)] = 0
    mean, spread = _units(table, spread, means, spreads)
    correlations[spread == 0] = correlations[:, spread == 0] = 0
    np.fill_diagonal(correlations, spread > 0)
    if not gaps:
        refuse_gaps(table, np.isnan(correlations))
    return Moments(mean, np.zeros(order), spread, correlations)


def _only_rounding(spread: Floats, correlations: Floats) -> NDArray[np.intp]:
    """The constant columns whose variance is the squared rounding error of their mean.

    Such a column deviates by the same amount in every row. So it has no correlation with a real
    variable, and a perfect one with its like. A real variable in tiny units has neither.
    """
    tiny = spread <= _SUSPECT * spread.max()
    suspects = np.flatnonzero(tiny)
    sizes = np.abs(correlations[suspects])
    telling = (sizes <= ROUNDING) | (tiny & (sizes >= 1 - ROUNDING))
    return np.asarray(suspects[telling.all(axis=1)])


def _units(table: Table, spread: Floats, means: object, spreads: object) -> tuple[Floats, Floats]:
    """The means and the spreads, with which raw rows become standard scores."""
    if means is None:
        if spreads is not None:
            raise ValueError("spreads goes with means; pass both, so that the fit can score rows")
        return np.zeros(len(spread)), spread
    mean = _per_variable(means, "means", table)
    if spreads is not None:
        given = _per_variable(spreads, "spreads", table)
        if (given < 0).any():
            raise ValueError(f"spreads is negative for {table.column(int(given.argmin()))}")
        spread = np.where(spread > 0, given, 0)
    elif np.allclose(spread[spread > 0], 1, rtol=ROUNDING, atol=0):
        raise ValueError(
            f"{table.name} holds correlations, so means needs spreads, the standard deviations"
        )
    return mean, np.where(spread > _CONSTANT * np.abs(mean), spread, 0)


def _per_variable(value: object, name: str, table: Table) -> Floats:
    vector = real_array(rows_by_name(value, table.names, name), name).astype(float)
    if vector.shape != (table.n_columns,):
        raise ValueError(
            f"{name} must have one entry for each of the {table.n_columns} variables, "
            f"but its shape is {vector.shape}"
        )
    if not (finite := np.isfinite(vector)).all():
        raise ValueError(f"{name} is missing or infinite for {table.column(int(finite.argmin()))}")
    return vector


def refuse_gaps(table: Table, gaps: NDArray[np.bool_]) -> None:
    """For a method that needs the correlation of every pair."""
    if gaps.any():
        i, j = np.argwhere(gaps)[0].tolist()
        raise ValueError(
            f"the correlation of {table.column(i)} and {table.column(j)} of {table.name} is "
            "missing; this method needs them all, but minres and uls do not"
        )


def _mirrored(matrix: Floats) -> Floats:
    return np.where(np.isnan(matrix), matrix.T, matrix)


def _from_triangle(matrix: Floats) -> Floats:
    """Fill in NaN from across the diagonal, and also a triangle that has nothing but zeros."""
    nonzero, lower = np.abs(matrix) > 0, np.tri(len(matrix), k=-1, dtype=bool)
    has_lower, has_upper = (nonzero & lower).any(), (nonzero & lower.T).any()
    if has_lower != has_upper:
        return np.where(lower if has_lower else lower.T, matrix, matrix.T)
    return _mirrored(matrix)


def _refuse_excess(matrix: Floats, limit: float, fault: str) -> None:
    """NaN passes."""
    largest = max(np.fmax.reduce(matrix, axis=None), -np.fmin.reduce(matrix, axis=None))
    if largest > limit + ROUNDING:
        i, j = divmod(int(np.nanargmax(np.abs(matrix))), len(matrix))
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
            _, scaled = as_correlations(_mirrored(matrix))
            excess = np.maximum(np.abs(scaled - scaled.T), np.abs(scaled) - 1)
        # Ones on the diagonal give correlations away, also where a typo spoils their symmetry.
        ones = order > 2 and (matrix.diagonal() == 1).all() and (np.abs(matrix) % 1 > 0).any()
        if ones and not (np.abs(matrix) > 1).any():
            continue
        if (excess > ROUNDING).any() or not (scaled.diagonal() > 0).all():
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
