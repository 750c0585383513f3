"""Canonical correlation analysis."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._data.checks import check_integer, check_nonnegative
from lsfast._data.iteration import check_threads
from lsfast._data.tables import as_table, check_paired
from lsfast._results.base import Result
from lsfast._results.variables import Variables
from lsfast._types import Floats
from lsfast._warnings import FitWarning
from lsfast.linalg import max_bilinear_form
from lsfast.linalg._range import Range
from lsfast.multivariate.reduction import Span, padded, reduce_pair, warn_if_short


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CcaResult(Result):
    """Pairs of canonical variates, each of variance 1 (divisor n).

    ``loss`` is the sum of squared differences between paired variates, and ``explained`` is the
    mean correlation.
    """

    correlations: Floats
    """Between the variates of each pair. They descend, unless there is a ridge."""
    penalized_correlations: Floats
    """What a ridge maximises, descending. Without one, the same as ``correlations``."""
    x_weights: Floats
    """Variables by variates, for standard scores."""
    y_weights: Floats
    x_loadings: Floats
    """The variables' correlations with their own variates. The largest of each is positive."""
    y_loadings: Floats
    x_rank: int
    """The rank of the centred X. The weights are of least norm if it falls short."""
    y_rank: int
    x_variables: Variables
    """The columns' names, means and scales."""
    y_variables: Variables

    @property
    def rank(self) -> int:
        """The number of pairs."""
        return len(self.correlations)

    def transform(self, new: ArrayLike, *, threads: int | None = None) -> Floats:
        """The variates of new samples of X."""
        return self.x_variables.project(self.x_variables.align(new), self.x_weights, threads)

    def transform_y(self, new: ArrayLike, *, threads: int | None = None) -> Floats:
        """The variates of new samples of Y."""
        return self.y_variables.project(self.y_variables.align(new), self.y_weights, threads)

    def _describe(self) -> dict[str, object]:
        shown = np.array2string(self.correlations, precision=3, threshold=6, separator=", ")
        return {"rank": self.rank, "correlations": shown}


def cca(
    X: ArrayLike,
    Y: ArrayLike,
    rank: int,
    *,
    ridge: float | tuple[float, float] = 0.0,
    threads: int | None = None,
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

    Examples
    --------
    >>> cca([[1], [2], [3], [4]], [[2], [1], [4], [3]], 1).correlations
    array([0.6])
    """
    x, y = as_table(X, "X", vector=True), as_table(Y, "Y", vector=True)
    check_paired(x, y)
    rank = check_integer(rank, "rank", least=1, most=min(x.n_columns, y.n_columns))
    ridges = ridge if isinstance(ridge, tuple | list) and len(ridge) == 2 else (ridge, ridge)
    x_ridge, y_ridge = (check_nonnegative(value, "ridge") for value in ridges)
    x_side, y_side = reduce_pair(x, y, True, check_threads(threads))

    # Whitening turns both constraints into orthonormality, which leaves a bilinear form.
    first, second = _Whitening(x_side.span, x_ridge), _Whitening(y_side.span, y_ridge)
    found = min(rank, first.rank, second.rank)
    warn_if_short(found, rank)
    _warn_if_artefact(first.rank, second.rank, x_ridge, y_ridge, x.n_rows)
    best = max_bilinear_form(first.variates.T @ second.variates, found)
    x_weights, x_loadings, x_spread = first.standardized(best.x)
    y_weights, y_loadings, y_spread = second.standardized(best.y)
    signs = _core.column_signs(x_loadings)
    correlations = np.minimum(best.terms / x_spread / y_spread, 1)
    return CcaResult(
        correlations=padded(correlations, rank),
        penalized_correlations=padded(np.minimum(best.terms, 1), rank),
        x_weights=padded(x_weights * signs, rank),
        y_weights=padded(y_weights * signs, rank),
        x_loadings=padded(x_loadings * signs, rank),
        y_loadings=padded(y_loadings * signs, rank),
        x_rank=first.rank,
        y_rank=second.rank,
        x_variables=Variables.of(x, x_side.moments),
        y_variables=Variables.of(y, y_side.moments),
        loss=2 * x.n_rows * float(np.sum(1 - correlations)),
        explained=float(correlations.mean()),
    )


class _Whitening:
    """Weights B with ``B'(R + ridge I)B = I`` that span a table, and their variates."""

    def __init__(self, span: Span, ridge: float) -> None:
        space = Range(span.matrix, span.noise)
        self.rank, self._span = space.rank, span
        if ridge:
            axes = max_bilinear_form(space.basis.T @ span.matrix, space.rank)
            lengths = np.sqrt(axes.terms**2 + ridge)
            self._weights = axes.y / lengths
            self.variates = space.basis @ axes.x * (axes.terms / lengths)
        else:
            self._weights, self.variates = space.solve(np.eye(space.rank)), space.basis

    def standardized(self, directions: Floats) -> tuple[Floats, Floats, Floats]:
        """Weights and loadings for variates of variance 1, and the spreads that those had."""
        variates = self.variates @ directions
        spread = np.linalg.norm(variates, axis=0)
        both = np.hstack([self._weights @ directions, self._span.matrix.T @ variates])
        weights, loadings = np.hsplit(self._span.expand(both), 2)
        return weights / spread, loadings / spread, spread


def _warn_if_artefact(x_rank: int, y_rank: int, x_ridge: float, y_ridge: float, n: int) -> None:
    # Two subspaces that together exceed the n - 1 contrasts must meet, and a set without a ridge
    # that fills them all matches any variate of the other.
    free = (0 if x_ridge else x_rank) + (0 if y_ridge else y_rank)
    if free + bool(x_ridge or y_ridge) >= n:
        warnings.warn(
            f"with {n} samples for sets of rank {x_rank} and {y_rank}, correlations of 1 are an "
            "artefact that any data would show; pass a positive ridge, such as ridge=1",
            FitWarning,
            stacklevel=3,
        )
