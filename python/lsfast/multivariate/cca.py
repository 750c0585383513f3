"""Canonical correlation analysis."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lsfast._inputs.checks import check_integer, check_nonnegative
from lsfast._inputs.iteration import check_threads
from lsfast._inputs.tables import as_table, check_paired
from lsfast._limits import limits_blas
from lsfast._moments.moments import warn_if_constant
from lsfast._results.base import Result
from lsfast._results.parts import COMPONENT, Axis, Parts, parts_of
from lsfast._results.variables import Variables
from lsfast._results.variance import variance_held
from lsfast._types import Floats, Memory
from lsfast._warnings import warn
from lsfast.linalg import max_bilinear_form
from lsfast.linalg.support import Range, column_signs
from lsfast.multivariate.components import padded, warn_if_short
from lsfast.multivariate.reduction import ReducedTable, TablePair


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CcaResult(Result):
    """Pairs of canonical variates, each of variance 1 (divisor n).

    ``loss`` is the sum of squared differences between paired variates, and ``explained`` is the
    share of the variance of both standardised sets that their own variates hold.
    """

    correlations: Floats
    """Between the variates of each pair. They descend, unless there is a ridge."""
    penalized_correlations: Floats
    """What a ridge maximises, descending. Without one, the same as ``correlations``."""
    x_weights: Floats
    """Variables by variates, for standard scores."""
    y_weights: Floats
    """The same for Y."""
    x_loadings: Floats
    """The variables' correlations with their own variates. The largest of each is positive."""
    y_loadings: Floats
    """The same for Y, with the signs that make the correlations positive."""
    x_rank: int
    """The rank of the centred X. The weights are of least norm if it falls short."""
    y_rank: int
    """The same for Y."""
    x_variables: Variables
    """The columns' names, means and scales."""
    y_variables: Variables
    """The same for Y."""

    @property
    def rank(self) -> int:
        """The number of pairs."""
        return len(self.correlations)

    @property
    def mean_correlation(self) -> float:
        """Of the pairs that the data support."""
        return float(self.correlations[: min(self.x_rank, self.y_rank)].mean())

    def transform(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """The variates of new samples of X."""
        return self.x_variables.scores(new, self.x_weights, threads, max_memory)

    def transform_y(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """The variates of new samples of Y."""
        return self.y_variables.scores(new, self.y_weights, threads, max_memory)

    def _parts(self) -> Parts:
        x = Axis("x_variable", self.x_variables.names), COMPONENT
        y = Axis("y_variable", self.y_variables.names), COMPONENT
        return parts_of(
            self, correlations=(COMPONENT,), x_loadings=x, y_loadings=y, x_weights=x, y_weights=y
        )

    def _describe(self) -> dict[str, object]:
        shown = np.array2string(self.correlations, precision=3, threshold=6, separator=", ")
        return {"rank": self.rank, "correlations": shown}


@limits_blas
def cca(
    X: ArrayLike,
    Y: ArrayLike,
    rank: int,
    *,
    ridge: float | tuple[float, float] = 0.0,
    threads: int | None = None,
    max_memory: Memory = None,
) -> CcaResult:
    """Find the most highly correlated linear combinations of two sets of variables.

    Maximises ``tr B1' R12 B2`` subject to ``B1' (R1 + ridge I) B1 = B2' (R2 + ridge I) B2 = I``,
    for correlation matrices R. The weights are then scaled to give variates of variance 1.

    Parameters
    ----------
    X, Y
        Arrays or frames about the same samples, with no missing cell. They are read in place.
    rank
        The number of pairs of variates.
    ridge
        One number for both sets, or one for each. Needed where samples are few.
    threads
        The number of threads for the passes over the data.
    max_memory
        As for :func:`parafac`.

    Examples
    --------
    >>> cca([[1], [2], [3], [4]], [[2], [1], [4], [3]], 1).correlations
    array([0.6])
    """
    x = as_table(X, "X", vector=True, max_memory=max_memory)
    y = as_table(Y, "Y", vector=True, max_memory=max_memory)
    check_paired(x, y)
    rank = check_integer(rank, "rank", least=1, most=min(x.n_columns, y.n_columns))
    ridges = ridge if isinstance(ridge, tuple | list) and len(ridge) == 2 else (ridge, ridge)
    x_ridge, y_ridge = (check_nonnegative(value, "ridge") for value in ridges)
    threads = check_threads(threads)
    pair = TablePair(x, y, threads)
    warn_if_constant(x, pair.x.spread)
    warn_if_constant(y, pair.y.spread)
    first, second = pair.reduced(np.ones(x.n_columns), np.ones(y.n_columns))

    # Whitening turns both constraints into orthonormality, which leaves a bilinear form.
    x_whitening, y_whitening = _whitening(first, x_ridge), _whitening(second, y_ridge)
    x_rank, y_rank = x_whitening.shape[1], y_whitening.shape[1]
    found = min(rank, x_rank, y_rank)
    warn_if_short(found, rank)
    _warn_if_artefact(x_rank, y_rank, x_ridge, y_ridge, x.n_rows)
    cross = (first.matrix @ x_whitening).T @ (second.matrix @ y_whitening)
    best = max_bilinear_form(cross, found)

    x_weights, x_loadings, x_spread = _standardized(first, x_whitening @ best.x)
    y_weights, y_loadings, y_spread = _standardized(second, y_whitening @ best.y)
    signs = column_signs(x_loadings)
    correlations = np.minimum(best.terms / (x_spread * y_spread), 1)
    held = variance_held(x_weights, x_loadings) + variance_held(y_weights, y_loadings)
    n_varying = np.count_nonzero(pair.x.spread) + np.count_nonzero(pair.y.spread)
    return CcaResult(
        correlations=padded(correlations, rank),
        penalized_correlations=padded(np.minimum(best.terms, 1), rank),
        x_weights=padded(x_weights * signs, rank),
        y_weights=padded(y_weights * signs, rank),
        x_loadings=padded(x_loadings * signs, rank),
        y_loadings=padded(y_loadings * signs, rank),
        x_rank=x_rank,
        y_rank=y_rank,
        x_variables=Variables.of(x, pair.x),
        y_variables=Variables.of(y, pair.y),
        loss=2 * x.n_rows * (found - float(correlations.sum())),
        explained=min(held / int(n_varying), 1.0),
    )


def _whitening(table: ReducedTable, ridge: float) -> Floats:
    """Weights B of least norm that span a table, with ``B'(R + ridge I)B = I``."""
    space = table.range()
    identity = np.eye(space.rank)
    if not ridge:
        return space.weights(identity)
    # Within the span of the rows, the ridge is that many more samples.
    axes, upper = np.linalg.qr(space.root.T)
    penalized = Range(np.vstack([upper.T, ridge**0.5 * identity]) / max(ridge**0.5, 1))
    weights = axes @ penalized.weights(identity) / max(ridge**0.5, 1)
    return np.asarray(weights * table.matrix.any(axis=0, keepdims=True).T)


def _standardized(table: ReducedTable, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The weights and loadings of variates of variance 1, and the spreads that these had."""
    variates = table.matrix @ weights
    spread = np.linalg.norm(variates, axis=0)
    both = table.expand(np.hstack([weights / spread, table.matrix.T @ (variates / spread)]))
    return both[:, : len(spread)], both[:, len(spread) :], spread


def _warn_if_artefact(x_rank: int, y_rank: int, x_ridge: float, y_ridge: float, n: int) -> None:
    # Two subspaces that together exceed the n - 1 contrasts must meet, and a set without a ridge
    # that fills them all matches any variate of the other.
    free = (0 if x_ridge else x_rank) + (0 if y_ridge else y_rank)
    if free + bool(x_ridge or y_ridge) >= n:
        warn(
            f"with {n} samples for sets of rank {x_rank} and {y_rank}, correlations of 1 are an "
            "artefact that any data would show; pass a positive ridge, such as ridge=1"
        )
