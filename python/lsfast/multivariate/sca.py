"""Simultaneous components analysis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._data.arrays import finite_matrix, real_array
from lsfast._data.checks import check_choice, check_flag, check_integer, check_workspace
from lsfast._data.frames import in_order, row_labels, rows_by_name
from lsfast._data.iteration import check_starts, iteration_options
from lsfast._data.moments import check_n_samples
from lsfast._data.tables import Table, as_table
from lsfast._results.base import iterative_fields
from lsfast._types import Callback, Floats, Seed
from lsfast.linalg._range import EPSILON
from lsfast.multivariate.reduction import padded, warn_if_short
from lsfast.multivariate.sca_groups import Group, own_bounds, regress_on_components, spectrum
from lsfast.multivariate.sca_result import ScaResult, group_table

if TYPE_CHECKING:
    from lsfast._core import Report


def sca(
    groups: Sequence[ArrayLike],
    rank: int,
    *,
    common: Literal["weights", "pattern"] = "weights",
    group_weights: ArrayLike | None = None,
    standardize: bool = True,
    precomputed: bool = False,
    n_samples: Sequence[int] | None = None,
    solver: Literal["auto", "als"] = "auto",
    init: ScaResult | ArrayLike | None = None,
    n_starts: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-14,
    rng: Seed = 0,
    threads: int | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> ScaResult:
    """Find components that are defined alike in several groups and explain most in all of them.

    Minimises the sum over groups of ``w_i |Z_i - Z_i B P_i'|^2``, over common weights ``B`` and a
    pattern ``P_i`` per group. Over all groups the components are standardised and uncorrelated.

    Parameters
    ----------
    groups
        A list of arrays or frames with the same variables and no missing cell.
    rank
        The number of components.
    common
        ``"pattern"`` also makes all ``P_i`` equal, which has a closed form.
    group_weights
        The ``w_i``, all 1 by default. Groups then count by their size; ``1 / n_i`` makes them
        count equally. A group of weight 0 only cross-validates the weights of the others.
    standardize
        Whether each ``Z_i`` holds standard scores within its group, or is only centred there.
    precomputed
        Whether the groups are correlation or covariance matrices.
    n_samples
        The sizes of the groups behind those matrices. Without them, losses are per sample.
    solver
        ``"als"`` alternates between patterns and weights. ``"auto"`` eliminates the patterns.
    init
        A result, or weights.
    n_starts, max_iter, tol, rng, threads, progress, callback
        As for :func:`parafac`. There are 10 starts by default, and 20 for up to 30 variables.

    Examples
    --------
    >>> matrices = [[[1, 0.6], [0.6, 1]], [[1, 0.2], [0.2, 1]]]
    >>> sca(matrices, 1, precomputed=True).group_explained.round(3)
    array([0.8, 0.6])
    """
    shared = check_choice(common, "common", ("weights", "pattern"))
    textbook = check_choice(solver, "solver", ("auto", "als")) == "als"
    standardize = check_flag(standardize, "standardize")
    precomputed = check_flag(precomputed, "precomputed")
    tables = _check_groups(groups, precomputed)
    m, p = len(tables), tables[0].n_columns
    rank = check_integer(rank, "rank", least=1, most=p)
    sizes = _check_sizes(n_samples, tables, precomputed)
    given_weights = _check_group_weights(group_weights, m)
    starts = check_starts(n_starts, init is not None, default=20 if p <= 30 else 10)
    workspace = (m + 8) * p * p + (40 * starts + 6 * m) * p * rank
    check_workspace(workspace, f"rank={rank} on {m} groups of {p} variables")
    start = None if init is None else _check_init(init, tables[0], rank)
    with iteration_options(
        n_starts=starts,
        max_iter=max_iter,
        tol=tol,
        rng=rng,
        threads=threads,
        progress=progress,
        callback=callback,
    ) as options:
        n_threads = options["n_threads"]
        parts = [
            Group.of(table, standardize=standardize, precomputed=precomputed, threads=n_threads)
            for table in tables
        ]
        matrices, bounds = [g.matrix for g in parts], own_bounds(parts, rank, n_threads)

        # Losses are found in units in which the pooled matrix is a weighted mean.
        unit = _common_unit(parts, given_weights)
        relative = np.array([g.unit / unit for g in parts]) ** 2
        counts = np.array(sizes or [1] * m, dtype=float)
        mass = float(given_weights @ counts)
        shares = given_weights * counts / mass * relative
        pooled = np.zeros((p, p))
        for share, matrix in zip(shares, matrices, strict=True):
            pooled += share * matrix
        values, axes = spectrum(pooled)
        _check_spreads(pooled.diagonal(), float(values[rank:].sum()), rank, tables[0])
        span = int(np.sum(values > 8 * p * EPSILON * values[0]))
        found, to_loss = min(rank, span), mass**0.5 * unit
        basis = axes[:, :found]
        if shared == "pattern" or found == span:
            report = _closed_form(float(values[found:span].sum()), pooled.trace(), to_loss)
        else:
            whitening, used = axes[:, :span] / np.sqrt(values[:span]), np.flatnonzero(shares)
            basis, report = _core.fit_sca(
                [matrices[i] for i in used],
                shares[used],
                whitening,
                basis if start is None else start,
                1 / to_loss,
                textbook,
                **options,
            )
            # Directions in which no group varies add nothing to the components.
            if span < p:
                basis = axes[:, :span] @ (axes[:, :span].T @ basis)
    warn_if_short(found, rank)

    weights = padded(_principal_weights(basis, pooled), rank)
    phis, patterns, explained = regress_on_components(matrices, weights)
    traces = np.array([matrix.trace() for matrix in matrices])
    if shared == "pattern":
        pattern = pooled @ weights
        patterns = np.repeat(pattern[None], m, axis=0)
        explained = np.sum(phis * (pattern.T @ pattern), axis=(1, 2)) / traces
    weights /= unit
    variables = tuple(replace(g.variables, names=tables[0].names) for g in parts)
    return ScaResult(
        common=shared,
        weights=weights,
        patterns=patterns * unit,
        group_phi=phis * relative[:, None, None],
        transformation=np.eye(rank),
        group_losses=np.maximum(1 - explained, 0) * traces * counts * relative * unit * unit,
        group_explained=explained,
        group_bounds=bounds,
        group_weights=given_weights,
        n_samples=sizes,
        standardize=standardize,
        variables=variables,
        row_labels=tuple(None if precomputed else row_labels(table.index) for table in tables),
        _scores=None
        if precomputed
        else tuple(g.variables.project(g.table, weights, n_threads) for g in parts),
        **iterative_fields(report, tol),
    )


def _common_unit(groups: list[Group], weights: Floats) -> float:
    """The largest unit among the groups that count."""
    unit = max(g.unit for g, weight in zip(groups, weights, strict=True) if weight)
    for group in groups:
        if group.unit > 1e150 * unit:
            raise ValueError(
                f"{group.table.name} has over 1e150 times the spread of the groups that count; "
                "rescale it, or use standardize=True"
            )
    return unit


def _check_spreads(variances: Floats, unexplained: float, rank: int, table: Table) -> None:
    """Refuse a fit that hinges on variables which are lost in the rounding of larger ones."""
    floor = 1e-12 * variances.sum()
    lost = (variances > 0) & (variances < floor)
    if rank < len(variances) and unexplained < floor and lost.any():
        raise ValueError(
            f"{table.column(int(variances.argmax()))} has so much more spread than "
            f"{table.column(int(lost.argmax()))} that rounding would decide the fit at "
            f"rank={rank}; rescale the columns, or use standardize=True"
        )


def _closed_form(loss: float, total: float, to_loss: float) -> "Report":
    losses = np.array([loss * to_loss * to_loss])
    return {
        "loss": float(losses[0]),
        "explained": 1 - loss / total,
        "ending": "converged",
        "history": losses,
        "start_losses": losses,
    }


def _principal_weights(basis: Floats, pooled: Floats) -> Floats:
    """Weights in that span whose pooled components are orthonormal and explain ever less."""
    values, axes = spectrum(basis.T @ pooled @ basis)
    weights = basis @ axes / np.sqrt(np.maximum(values, EPSILON * values[0]))
    structure = pooled @ weights
    turn = spectrum(structure.T @ structure)[1]
    return np.asarray(weights @ turn * _core.column_signs(structure @ turn))


def _check_groups(groups: object, precomputed: bool) -> list[Table]:
    if not (isinstance(groups, list | tuple) or getattr(groups, "ndim", 0) == 3):
        raise TypeError(
            f"groups must be a list with one table per group, not {type(groups).__name__}"
        )
    tables: list[Table] = []
    for i, group in enumerate(groups):  # type: ignore[arg-type, var-annotated]
        table = as_table(group, f"groups[{i}]")
        if tables and table.n_columns != tables[0].n_columns:
            raise ValueError(
                f"{table.name} has {table.n_columns} columns, but groups[0] has "
                f"{tables[0].n_columns}"
            )
        names = next((t.names for t in tables if t.names is not None), table.names)
        if table.names != names:
            table = group_table(group, table.name, names, precomputed)
        tables.append(table)
    if not tables:
        raise ValueError("groups is empty")
    return tables


def _check_sizes(
    n_samples: object, tables: list[Table], precomputed: bool
) -> tuple[int, ...] | None:
    if n_samples is None:
        return None if precomputed else tuple(table.n_rows for table in tables)
    given = np.asarray(n_samples, dtype=object)
    sizes = tuple(check_n_samples(size, precomputed) or 0 for size in given.flat)
    if given.shape != (len(tables),) or not all(sizes):
        raise ValueError(f"n_samples must have one size for each of {len(tables)} groups")
    return sizes


def _check_group_weights(group_weights: object, m: int) -> Floats:
    if group_weights is None:
        return np.ones(m)
    weights = real_array(group_weights, "group_weights").astype(float)
    if weights.shape != (m,):
        raise ValueError(f"group_weights must have one entry for each of {m} groups")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("group_weights must be finite and non-negative, and not all zero")
    return weights


def _check_init(init: object, table: Table, rank: int) -> Floats:
    if isinstance(init, ScaResult):
        init = in_order(init.weights, init.names, table.names, "init")
    given = rows_by_name(init, table.names, "init")
    start = finite_matrix(given, "init", (table.n_columns, rank))
    return np.asarray(start / (np.abs(start).max() or 1))
