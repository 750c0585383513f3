"""Parallel analysis (Horn, 1965): how many eigenvalues exceed those of random data?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from lsfast._inputs.checks import check_choice, check_integer, check_share, check_workspace
from lsfast._inputs.iteration import check_seed, progress_steps
from lsfast._inputs.tables import Table
from lsfast._moments.pairwise import from_pair_sums, pair_sums
from lsfast._results.choice import RankChoice
from lsfast._types import Floats, Memory, Seed
from lsfast.multivariate.factor_problem import FactorProblem, factor_table

_BATCH_CELLS = 2**16


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParallelAnalysis(RankChoice):
    """The data's eigenvalues beside those of independent variables. ``best`` may be 0."""

    method: str
    """The method whose rank was asked."""
    eigenvalues: Floats
    """Of the correlations; for factors, with the communalities of one factor on the diagonal."""
    thresholds: Floats
    """The chosen quantile of each eigenvalue among the random tables."""

    _columns = ("eigenvalues", "thresholds")


def parallel_analysis(
    X: ArrayLike,
    *,
    method: Literal["pca", "minres", "uls", "mrfa"] = "pca",
    n_draws: int = 200,
    quantile: float = 0.95,
    precomputed: bool = False,
    n_samples: int | None = None,
    rng: Seed = 0,
    threads: int | None = None,
    max_memory: Memory = None,
    progress: bool = False,
) -> ParallelAnalysis:
    """Count the leading eigenvalues that exceed those of independent normal variables.

    Parameters
    ----------
    X
        An array or a frame of samples by variables. With missing cells the correlations are
        pairwise, and the random tables lack the same cells.
    method
        The method whose rank is wanted. The three factor methods share one analysis.
    n_draws
        The number of random tables.
    quantile
        The quantile of the random eigenvalues that an eigenvalue must exceed.
    precomputed, n_samples
        Whether ``X`` is a correlation or covariance matrix, and the number of samples behind it.
    rng, threads, max_memory, progress
        As for :func:`parafac`.

    Examples
    --------
    >>> R = np.kron(np.eye(2), np.full((4, 4), 0.5)) + 0.5 * np.eye(8)
    >>> parallel_analysis(R, precomputed=True, n_samples=300).best
    2
    """
    common = check_choice(method, "method", ("pca", "minres", "uls", "mrfa")) != "pca"
    n_draws = check_integer(n_draws, "n_draws", least=1, most=10**6)
    quantile, random = check_share(quantile, "quantile"), np.random.default_rng(check_seed(rng))
    table, _ = factor_table(X, 0, 0, max_memory)
    problem = FactorProblem.of(table, 0, precomputed, n_samples, threads)
    n, p = problem.n_samples, table.n_columns
    if n is None:
        raise ValueError("with precomputed=True, parallel_analysis needs n_samples")
    if common and n <= p:
        raise ValueError(
            f"method={method!r} needs more samples than variables, but X has {n} for {p}; "
            "use method='pca'"
        )
    check_workspace(2 * n_draws * p, f"n_draws={n_draws} for {p} variables")
    complete = precomputed or problem.gramian
    batches = _complete_draws(n, p, n_draws, random) if complete else _gappy_draws(table, random)

    draws, done = np.empty((n_draws, min(p, n - 1))), 0
    with progress_steps(n_draws, progress) as step:
        while done < n_draws:
            for values in _eigenvalues(next(batches), common):
                draws[done] = values[: draws.shape[1]]
                done += 1
                step()
    thresholds = np.quantile(draws, quantile, axis=0)
    eigenvalues = _eigenvalues(problem.correlations[None], common)[0, : len(thresholds)]
    # A factor must also have positive variance.
    exceeds = eigenvalues > np.maximum(thresholds, 0) + 1e-12
    return ParallelAnalysis(
        best=int(np.cumprod(exceeds).sum()),
        ranks=np.arange(1, len(thresholds) + 1),
        method=method,
        eigenvalues=eigenvalues,
        thresholds=thresholds,
    )


def _complete_draws(n: int, p: int, n_draws: int, random: np.random.Generator) -> Iterator[Floats]:
    """Stacks of the correlations of n normal samples.

    The triangular factor of the centred table has a known law (Bartlett), so n costs nothing. For
    p >= n, smaller matrices have the same nonzero eigenvalues.
    """
    order = min(n - 1, p)
    batch, diagonal = max(_BATCH_CELLS // (order * p), 1), np.arange(order)
    above = ~np.tri(order, p, dtype=bool)
    for first in range(0, n_draws, batch):
        count = min(batch, n_draws - first)
        roots = np.zeros((count, order, p))
        roots[:, above] = random.standard_normal((count, np.count_nonzero(above)))
        roots[:, diagonal, diagonal] = np.sqrt(random.chisquare(n - 1 - diagonal, (count, order)))
        roots /= np.sqrt(np.einsum("dij,dij->dj", roots, roots))[:, None]
        yield roots.mT @ roots if order == p else roots @ roots.mT


def _gappy_draws(table: Table, random: np.random.Generator) -> Iterator[Floats]:
    """The same, one at a time, for tables that lack the same cells. It keeps a bit for each."""
    gaps = [np.packbits(np.isnan(block), axis=1) for _, block in table.blocks()]
    while True:
        masks = (np.unpackbits(bits, axis=1, count=table.n_columns).view(bool) for bits in gaps)
        sums = sum(pair_sums(random.standard_normal(mask.shape), mask) for mask in masks)
        yield from_pair_sums(np.asarray(sums))[2][None]


def _eigenvalues(correlations: Floats, common: bool) -> Floats:
    """Of a stack, in descending order. A pair that was never observed counts as uncorrelated."""
    matrices = np.where(np.isnan(correlations), 0, correlations)
    if common:
        # One step of principal axes from the squared multiple correlations, 1 - 1 / diag(R^-1).
        # Those themselves, on the diagonal, would keep too many factors.
        diagonals = np.einsum("dii->di", matrices)
        values, vectors = np.linalg.eigh(matrices)
        diagonals[:] = 1 - 1 / np.einsum("dij,dj->di", vectors**2, 1 / np.maximum(values, 1e-12))
        values, vectors = np.linalg.eigh(matrices)
        diagonals[:] = values[:, -1:] * vectors[:, :, -1] ** 2
    return np.asarray(np.linalg.eigvalsh(matrices)[:, ::-1])
