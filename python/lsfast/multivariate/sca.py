"""Simultaneous components analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._inputs.arrays import finite_matrix, real_array
from lsfast._inputs.checks import check_choice, check_flag, check_integer, check_workspace
from lsfast._inputs.iteration import check_starts, iteration_options
from lsfast._inputs.labels import in_order
from lsfast._inputs.readers import read
from lsfast._inputs.tables import Table, rows_by_name
from lsfast._limits import limits_blas, serial_blas
from lsfast._moments.given import check_n_samples
from lsfast._results.base import closed_form_report, final_report, iterative_fields
from lsfast._types import Callback, Floats, Memory, Seed
from lsfast.multivariate.components import padded, warn_if_short
from lsfast.multivariate.sca_algebra import Pooled, regress_groups, rounding_variances
from lsfast.multivariate.sca_groups import (
    Group,
    checked_bounds,
    group_table,
    warn_of_constant_columns,
)
from lsfast.multivariate.sca_result import ScaResult

# A loss below this share of the total variance has fewer than four sure digits.
_RESOLUTION = 1e-12
# Squared, a larger ratio of two groups' spreads would be out of range.
_MOST_UNIT_RATIO = 1e150


@limits_blas
def sca(
    groups: Sequence[ArrayLike],
    rank: int,
    *,
    common: Literal["weights", "pattern"] = "weights",
    group_weights: ArrayLike | Mapping[int, float] | None = None,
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
    max_memory: Memory = None,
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
        count equally. A group of weight 0 only cross-validates the weights of the others. The
        labels of a Series or dict must be the groups' positions.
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
    n_starts, max_iter, tol, rng, threads, max_memory, progress, callback
        As for :func:`parafac`. There are 10 starts by default, and 20 for up to 30 variables.

    Examples
    --------
    >>> matrices = [[[1, 0.6], [0.6, 1]], [[1, 0.2], [0.2, 1]]]
    >>> sca(matrices, 1, precomputed=True).group_explained.round(3)
    array([0.8, 0.6])
    """
    shared = check_choice(common, "common", ("weights", "pattern"))
    method = check_choice(solver, "solver", ("auto", "als"))
    standardize = check_flag(standardize, "standardize")
    precomputed = check_flag(precomputed, "precomputed")
    tables = _check_groups(groups, precomputed, max_memory)
    m, p = len(tables), tables[0].n_columns
    rank = check_integer(rank, "rank", least=1, most=p)
    sizes = _check_sizes(n_samples, tables, precomputed)
    given_weights = _check_group_weights(group_weights, m)
    starts = check_starts(n_starts, init is not None, default=20 if p <= 30 else 10)
    workspace = (m + 8) * p * p + (40 * starts + 6 * m) * p * rank
    check_workspace(workspace, f"rank={rank} on {m} groups of {p} variables")
    start = None if init is None else _check_init(init, tables[0], rank)
    with iteration_options(starts, max_iter, tol, rng, threads, progress, callback) as options:
        n_threads = options["n_threads"]
        parts = [Group.of(table, standardize, precomputed, n_threads) for table in tables]
        bounds = checked_bounds(parts, rank, n_threads)
        warn_of_constant_columns(parts)

        # Losses are found in units in which the pooled matrix is a weighted mean.
        unit = _common_unit(parts, given_weights)
        relative = np.array([g.unit / unit for g in parts]) ** 2
        counts = np.array(sizes or [1] * m, dtype=float)
        mass = float(given_weights @ counts)
        shares = given_weights * counts / mass * relative
        matrices = [g.matrix for g in parts]
        serial_blas(p)
        pooled = Pooled(matrices, shares)
        iterates = shared == "weights" and rank < pooled.span
        basis = start if iterates and start is not None else pooled.principal_weights(rank)
        rounding = rounding_variances(matrices, pooled.spreads)

        # A closed form counts as one iteration.
        report = closed_form_report(0.0) | {"history": np.zeros(1)}
        if iterates:
            basis, report = _core.fit_sca(
                [matrices[i] for i in np.flatnonzero(shares)],
                shares[shares > 0],
                rounding[shares > 0].T,
                pooled.spreads,
                pooled.inverse_correlations,
                basis,
                1 / (mass**0.5 * unit),
                method == "als",
                **options,
            )
    weights, pattern = (padded(part, rank) for part in pooled.standard_form(basis))
    patterns, phis, losses = regress_groups(
        matrices, weights, rounding, pattern if shared == "pattern" else None
    )
    traces = np.array([matrix.trace() for matrix in matrices])
    loss = float(shares @ losses) if rank < pooled.span else 0.0
    if not standardize and rank < p:
        counted = [g for g, weight in zip(parts, given_weights, strict=True) if weight]
        _check_spreads(counted, pooled.matrix.diagonal(), loss, rank)
    warn_if_short(pooled.span, rank)
    weights /= unit
    report = final_report(report, loss * mass * unit * unit, 1 - loss / float(shares @ traces))
    return ScaResult(
        common=shared,
        weights=weights,
        patterns=patterns * unit,
        group_phi=phis * relative[:, None, None],
        transformation=np.eye(rank),
        group_losses=losses * counts * relative * unit * unit,
        group_explained=1 - losses / traces,
        group_bounds=bounds,
        group_weights=given_weights,
        n_samples=sizes,
        standardize=standardize,
        variables=tuple(replace(g.variables, names=tables[0].names) for g in parts),
        row_labels=tuple(None if precomputed else table.row_labels for table in tables),
        _scores=None if precomputed else tuple(g.scores(weights, n_threads) for g in parts),
        **iterative_fields(report, tol),
    )


def _common_unit(groups: list[Group], weights: Floats) -> float:
    """The largest unit among the groups that count."""
    unit = max(g.unit for g, weight in zip(groups, weights, strict=True) if weight)
    for group in groups:
        if group.unit > _MOST_UNIT_RATIO * unit:
            raise ValueError(
                f"{group.table.name} has over 1e150 times the spread of the groups that count; "
                "rescale it, or use standardize=True"
            )
    return unit


def _check_spreads(groups: list[Group], variances: Floats, loss: float, rank: int) -> None:
    """Refuse a fit that hinges on variables which the covariances lose beside larger ones."""
    floor = _RESOLUTION * variances.sum()
    lost = np.any([g.spread for g in groups], axis=0) & (variances <= floor)
    if loss < floor and lost.any():
        table = groups[0].table
        raise ValueError(
            f"{table.column(int(variances.argmax()))} has so much more spread than "
            f"{table.column(int(lost.argmax()))} that rounding would decide the fit at "
            f"rank={rank}; give the columns comparable units, or use standardize=True"
        )


def _check_groups(groups: object, precomputed: bool, max_memory: Memory) -> list[Table]:
    if not (isinstance(groups, list | tuple) or getattr(groups, "ndim", 0) == 3):
        raise TypeError(
            f"groups must be a list with one table per group, not {type(groups).__name__}"
        )
    tables: list[Table] = []
    names = None
    for i, group in enumerate(groups):  # type: ignore[arg-type, var-annotated]
        dim = tables[0].dim if tables else None
        arrange = partial(group_table, group, f"groups[{i}]", dim, precomputed, max_memory)
        table = arrange(None)
        if tables and table.n_columns != tables[0].n_columns:
            raise ValueError(
                f"{table.name} has {table.n_columns} columns, but groups[0] has "
                f"{tables[0].n_columns}"
            )
        names = names or table.names
        tables.append(table if table.names == names else arrange(names))
    if not tables:
        raise ValueError("groups is empty")
    return tables


def _in_group_order(values: Any, name: str) -> Any:
    """One value for each group. If they have labels, those must be the groups' positions."""
    if isinstance(values, Mapping):
        labels, values = list(values), list(values.values())
    else:
        given = read(values, name)
        if not given.coords or given.coords[0] is None:
            return values
        labels, values = given.coords[0].tolist(), given.in_memory(name)
    if set(labels) != set(range(len(labels))):
        raise ValueError(
            f"{name} has the labels {labels}, but the groups are known only by their positions, "
            f"from 0; pass {name} as a list in the order of groups"
        )
    return [values[labels.index(position)] for position in range(len(labels))]


def _check_sizes(
    n_samples: object, tables: list[Table], precomputed: bool
) -> tuple[int, ...] | None:
    if n_samples is None:
        return None if precomputed else tuple(table.n_rows for table in tables)
    given = np.asarray(_in_group_order(n_samples, "n_samples"), dtype=object)
    sizes = tuple(check_n_samples(size, precomputed) or 0 for size in given.flat)
    if given.shape != (len(tables),) or not all(sizes):
        raise ValueError(f"n_samples must have one size for each of {len(tables)} groups")
    return sizes


def _check_group_weights(group_weights: object, m: int) -> Floats:
    if group_weights is None:
        return np.ones(m)
    given = _in_group_order(group_weights, "group_weights")
    weights = real_array(given, "group_weights").astype(float)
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
