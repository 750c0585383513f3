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
from lsfast._results.parts import COMPONENT, Axis, Parts, parts_of
from lsfast._results.variables import Variables
from lsfast._types import Floats, Memory
from lsfast._warnings import FitWarning
from lsfast.linalg._forms import bilinear_maximum
from lsfast.linalg._range import Range
from lsfast.multivariate.reduction import Pair, Span, padded, regular_whitening, warn_if_short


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
    pair = Pair(x, y, True, threads)

    # Whitening turns both constraints into orthonormality, which leaves a bilinear form.
    first, second, cross = _whiten(pair, x_ridge, y_ridge, threads)
    x_rank, y_rank = cross.shape
    found = min(rank, x_rank, y_rank)
    warn_if_short(found, rank)
    _warn_if_artefact(x_rank, y_rank, x_ridge, y_ridge, x.n_rows)
    best = bilinear_maximum(cross, found)
    x_both, x_spread = first.standardized(best.x)
    y_both, y_spread = second.standardized(best.y)
    signs = _core.column_signs(x_both[1])
    (x_weights, x_loadings), (y_weights, y_loadings) = (
        padded(both * signs, rank) for both in (x_both, y_both)
    )
    correlations = np.minimum(best.terms / (x_spread * y_spread), 1)
    total = float(correlations.sum())
    return CcaResult(
        correlations=padded(correlations, rank),
        penalized_correlations=padded(np.minimum(best.terms, 1), rank),
        x_weights=x_weights,
        y_weights=y_weights,
        x_loadings=x_loadings,
        y_loadings=y_loadings,
        x_rank=x_rank,
        y_rank=y_rank,
        x_variables=Variables.of(x, pair.x),
        y_variables=Variables.of(y, pair.y),
        loss=2 * x.n_rows * (found - total),
        explained=total / found,
    )


@dataclass(slots=True)
class _Whitening:
    """Weights B with ``B'(R + ridge I)B = I`` that span a table."""

    both: Floats
    """B on top of the covariances R B."""
    ridge: float
    span: Span | None = None

    def standardized(self, directions: Floats) -> tuple[Floats, Floats | float]:
        """Weights on top of loadings for variates of variance 1, and the spreads these had."""
        both = self.both @ directions
        spread = 1.0
        if self.ridge:
            spread = np.sqrt(np.sum(both[0] * both[1], axis=0))
            both /= spread
        if self.span is not None:
            both = np.array(np.hsplit(self.span.expand(np.hstack(list(both))), 2))
        return both, spread


def _whiten(
    pair: Pair, x_ridge: float, y_ridge: float, threads: int
) -> tuple[_Whitening, _Whitening, Floats]:
    """Of both tables, and the covariances between their whitened variates."""
    if pair.tall:
        first = _from_correlations(pair.x.correlations, x_ridge, threads)
        second = first and _from_correlations(pair.y.correlations, y_ridge, threads)
        if first and second:
            p = len(pair.x.spread)
            return first, second, first.both[0].T @ pair.joint.correlations[:p, p:] @ second.both[0]
    x_span, y_span = pair.spans()
    first, x_variates = _from_span(x_span, x_ridge)
    second, y_variates = _from_span(y_span, y_ridge)
    return first, second, x_variates.T @ y_variates


def _from_correlations(R: Floats, ridge: float, threads: int) -> _Whitening | None:
    """None unless R is well conditioned."""
    weights = regular_whitening(R, threads)
    if weights is not None and ridge:
        weights = _core.cholesky_root(R + ridge * np.eye(len(R)), np.inf, True, threads)
    return None if weights is None else _Whitening(np.array([weights, R @ weights]), ridge)


def _from_span(span: Span, ridge: float) -> tuple[_Whitening, Floats]:
    space = Range(span.matrix, span.noise)
    if ridge:
        axes = bilinear_maximum(space.basis.T @ span.matrix, space.rank)
        lengths = np.sqrt(axes.terms**2 + ridge)
        weights, variates = axes.y / lengths, space.basis @ axes.x * (axes.terms / lengths)
    else:
        weights, variates = space.solve(np.eye(space.rank)), space.basis
    return _Whitening(np.array([weights, span.matrix.T @ variates]), ridge, span), variates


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
