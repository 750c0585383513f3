"""Parallel analysis (Horn, 1965): how many eigenvalues exceed those of random data?"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from lsfast._data.checks import check_choice, check_integer, check_share, check_workspace
from lsfast._data.iteration import check_seed, progress_steps
from lsfast._data.pairwise import pairwise_moments
from lsfast._data.tables import as_table
from lsfast._results.choice import RankChoice
from lsfast._types import Floats, Seed
from lsfast.multivariate.factor_problem import FactorProblem, factor_table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParallelAnalysis(RankChoice):
    """The data's eigenvalues beside those of independent variables. ``best`` may be 0."""

    method: str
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
    rng, threads, progress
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
    table, _ = factor_table(X, 0, 0)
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
    missing = None
    if not (precomputed or problem.gramian):
        missing = np.concatenate([np.isnan(block) for _, block in table.blocks()])

    draws = np.empty((n_draws, min(p, n - 1)))
    with progress_steps(n_draws, progress) as step:
        for draw in draws:
            if missing is None:
                matrix = _random_correlations(n, p, random)
            else:
                noise = np.where(missing, np.nan, random.standard_normal(missing.shape, np.float32))
                matrix = pairwise_moments(as_table(noise, "X")).correlations
            draw[:] = _eigenvalues(matrix, common)[: len(draw)]
            step()
    thresholds = np.quantile(draws, quantile, axis=0)
    eigenvalues = _eigenvalues(problem.correlations, common)[: len(thresholds)]
    # A factor must also have positive variance.
    exceeds = eigenvalues > np.maximum(thresholds, 0) + 1e-12
    return ParallelAnalysis(
        best=int(np.cumprod(exceeds).sum()),
        ranks=np.arange(1, len(thresholds) + 1),
        method=method,
        eigenvalues=eigenvalues,
        thresholds=thresholds,
    )


def _random_correlations(n: int, p: int, random: np.random.Generator) -> Floats:
    """Those of n normal samples, or for p >= n a smaller matrix with their nonzero eigenvalues.

    The triangular factor of the centred table has a known law (Bartlett), so n costs nothing.
    """
    order = min(n - 1, p)
    root = np.triu(random.standard_normal((order, p)))
    np.fill_diagonal(root, np.sqrt(random.chisquare(n - 1 - np.arange(order))))
    root /= np.linalg.norm(root, axis=0)
    return root.T @ root if order == p else root @ root.T


def _eigenvalues(correlations: Floats, common: bool) -> Floats:
    """In descending order. A pair that was never observed counts as uncorrelated."""
    matrix = np.nan_to_num(correlations)
    if common:
        # One step of principal axes from the squared multiple correlations, 1 - 1 / diag(R^-1).
        # Those themselves, on the diagonal, would keep too many factors.
        values, vectors = np.linalg.eigh(matrix)
        np.fill_diagonal(matrix, 1 - 1 / (vectors**2 @ (1 / np.maximum(values, 1e-12))))
        values, vectors = np.linalg.eigh(matrix)
        np.fill_diagonal(matrix, values[-1] * vectors[:, -1] ** 2)
    return np.asarray(np.linalg.eigvalsh(matrix)[::-1])
