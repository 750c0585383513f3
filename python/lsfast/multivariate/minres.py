"""Factor analysis by least squares on the correlations: MINRES and ULS."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._inputs.checks import check_choice, check_workspace
from lsfast._inputs.iteration import check_starts, iteration_options
from lsfast._inputs.tables import Table
from lsfast._moments.given import ROUNDING
from lsfast._results.base import iterative_fields
from lsfast._types import Callback, Floats, Memory, Seed
from lsfast._warnings import warn
from lsfast.linalg.support import is_definite, largest_entry
from lsfast.multivariate.factor_problem import FactorProblem, factor_table
from lsfast.multivariate.factor_result import FactorResult


def minres(
    X: ArrayLike,
    rank: int,
    *,
    precomputed: bool = False,
    n_samples: int | None = None,
    solver: Literal["auto", "als"] = "auto",
    init: FactorResult | ArrayLike | None = None,
    n_starts: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-13,
    rng: Seed = 0,
    threads: int | None = None,
    max_memory: Memory = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> FactorResult:
    """Find the loadings that best reproduce the correlations between different variables.

    Minimises the sum over ``i < j`` of ``(r[i, j] - a[i] @ a[j]) ** 2``, subject to communalities
    ``a[i] @ a[i]`` of at most 1.

    Parameters
    ----------
    X
        An array or a frame of samples by variables. With missing cells, each correlation comes
        from the rows that have both values, and a pair with fewer than 3 such rows is left out.
    rank
        The number of factors.
    precomputed
        Whether ``X`` is a correlation or covariance matrix. Covariances are standardised.
    n_samples
        The number of samples behind that matrix.
    solver
        ``"als"`` solves each row in turn, and ``"auto"`` also extrapolates between those sweeps.
    init
        A result, or loadings.
    n_starts, max_iter, tol, rng, threads, max_memory, progress, callback
        As for :func:`parafac`. There are 10 starts by default, and 30 for up to 50 variables.

    Examples
    --------
    >>> R = [[1, 0.72, 0.63], [0.72, 1, 0.56], [0.63, 0.56, 1]]
    >>> minres(R, 1, precomputed=True).loadings.round(4).ravel()
    array([0.9, 0.8, 0.7])
    """
    table, rank = factor_table(X, rank, 1, max_memory)
    problem, start, starts = _prepare(table, rank, precomputed, n_samples, init, n_starts, threads)
    textbook = check_choice(solver, "solver", ("auto", "als")) == "als"
    with iteration_options(starts, max_iter, tol, rng, threads, progress, callback) as options:
        loadings, report = _core.fit_minres(
            problem.correlations, problem.rank, start, True, textbook, **options
        )
    _warn_about_correlations(problem, options["n_threads"])
    communalities = np.minimum(np.sum(loadings**2, axis=1), 1)
    return problem.result("minres", loadings, communalities, iterative_fields(report, tol))


def uls(
    X: ArrayLike,
    rank: int,
    *,
    precomputed: bool = False,
    n_samples: int | None = None,
    init: FactorResult | ArrayLike | None = None,
    n_starts: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-13,
    rng: Seed = 0,
    threads: int | None = None,
    max_memory: Memory = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> FactorResult:
    """Fit the whole correlation matrix by loadings and non-negative uniquenesses.

    Minimises ``|R - A A' - diag(psi)|^2 / 2`` subject to ``psi >= 0``. That is :func:`minres`,
    whose arguments it takes, unless a uniqueness reaches 0: the communality then exceeds 1.
    """
    table, rank = factor_table(X, rank, 1, max_memory)
    problem, start, starts = _prepare(table, rank, precomputed, n_samples, init, n_starts, threads)
    with iteration_options(starts, max_iter, tol, rng, threads, progress, callback) as options:
        loadings, report = _core.fit_minres(
            problem.correlations, problem.rank, start, False, False, **options
        )
    _warn_about_correlations(problem, options["n_threads"])
    communalities = np.sum(loadings**2, axis=1)
    _warn_about_communalities(problem, communalities)
    return problem.result("uls", loadings, communalities, iterative_fields(report, tol))


def _prepare(
    table: Table,
    k: int,
    precomputed: object,
    n_samples: object,
    init: object,
    n_starts: object,
    threads: object,
) -> tuple[FactorProblem, Floats, int]:
    p = table.n_columns
    starts = check_starts(n_starts, init is not None, default=30 if p <= 50 else 10)
    check_workspace(24 * starts * p * k, f"rank={k} with {starts} starts on {p} variables")
    problem = FactorProblem.of(table, k, precomputed, n_samples, threads)
    if not (problem.gramian or precomputed):
        partners = np.sum(~np.isnan(problem.correlations), axis=0) - 1
        if not partners.all():
            raise ValueError(
                f"{table.column(int(partners.argmin()))} of X has no correlation, since it shares "
                "fewer than 3 varying rows with every other column; drop it"
            )
    start = problem.start(init)
    if start.size and not start.any(axis=0).all():
        raise ValueError(f"column {start.any(axis=0).argmin()} of init is zero, and would stay so")
    return problem, start, starts


def _warn_about_correlations(problem: FactorProblem, threads: int) -> None:
    R = problem.correlations
    if problem.gramian or math.isnan(largest_entry(R)):
        return
    if not is_definite(R, ROUNDING * len(R) ** 0.5):
        warn("the correlation matrix is indefinite, so no complete samples have these correlations")


def _warn_about_communalities(problem: FactorProblem, communalities: Floats) -> None:
    if communalities.max() > 1 + ROUNDING:
        warn(
            f"{problem.table.column(int(communalities.argmax()))} has the communality "
            f"{communalities.max():.6g}, above 1 (a Heywood case); minres keeps to that bound"
        )
