"""Redundancy analysis, which is also regression of reduced rank."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast import _core
from lsfast._data.checks import check_flag, check_integer, check_workspace
from lsfast._data.frames import row_labels
from lsfast._data.tables import as_table, check_paired, threads_for
from lsfast._results.base import Result
from lsfast._results.leverage import leverage_of
from lsfast._results.parts import COMPONENT, Axis, Parts, parts_of
from lsfast._results.variables import Variables
from lsfast._types import Floats, Memory
from lsfast.linalg._forms import singular_vectors
from lsfast.linalg._range import Range
from lsfast.linalg._scales import sum_of_squares
from lsfast.multivariate.reduction import (
    Pair,
    padded,
    regular_whitening,
    relative_sizes,
    warn_if_short,
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RedundancyResult(Result):
    """The model ``Z2 ≈ Z1 @ weights @ loadings.T``, for preprocessed predictors and responses."""

    eigenvalues: Floats
    """The variance of the responses that each component explains, descending."""
    weights: Floats
    """Predictors by components; of least norm if ``x_rank`` falls short."""
    loadings: Floats
    """The covariances of Z2 with the scores. The largest entry of each column is positive."""
    scores: Floats
    """Samples by components, uncorrelated and of variance 1 (divisor n)."""
    x_rank: int
    """The rank of the centred predictors. Components beyond it are zero."""
    x_variables: Variables
    """The columns' names, means and scales."""
    y_variables: Variables
    """The same for the responses."""
    row_labels: NDArray[Any] | None
    """The index of a pandas frame, unless it only counts the rows."""

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self.eigenvalues)

    @property
    def coef(self) -> Floats:
        """The regression weights of reduced rank, predictors by responses: ``Z2 ≈ Z1 @ coef``."""
        return self.weights @ self.loadings.T

    @property
    def leverage(self) -> Floats:
        """Each sample's share in the components; together they sum to the rank."""
        return leverage_of(self.scores)

    def transform(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """The scores of new samples of the predictors."""
        return self.x_variables.scores(new, self.weights, threads, max_memory)

    def predict(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """The predicted responses of new samples, in the data's units."""
        scores = self.x_variables.scores(new, self.weights, threads, max_memory)
        return self.y_variables.fitted(scores, self.loadings, threads)

    def reconstruct(self) -> Floats:
        """The fitted responses, in the data's units."""
        return self.y_variables.fitted(self.scores, self.loadings)

    def _parts(self) -> Parts:
        x, y = Axis("predictor", self.x_variables.names), Axis("response", self.y_variables.names)
        return parts_of(
            self,
            eigenvalues=(COMPONENT,),
            weights=(x, COMPONENT),
            loadings=(y, COMPONENT),
            coef=(x, y),
            scores=(Axis("sample", self.row_labels), COMPONENT),
        )

    def _describe(self) -> dict[str, object]:
        sizes = {"predictors": len(self.weights), "responses": len(self.loadings)}
        return {**sizes, "rank": self.rank} | super()._describe()


def redundancy(
    X: ArrayLike,
    Y: ArrayLike,
    rank: int,
    *,
    standardize: bool = True,
    threads: int | None = None,
    max_memory: Memory = None,
) -> RedundancyResult:
    """Find the linear combinations of the predictors that best predict the responses.

    Minimises ``|Z1 B W - Z2|^2``, where the ``rank`` columns of ``Z1 B`` are standardised and
    uncorrelated.

    Parameters
    ----------
    X, Y
        Arrays or frames of predictors and responses, with no missing cell. They are read in place.
    rank
        The number of components.
    standardize
        Whether Z1 and Z2 hold standard scores (divisor n), or are only centred.
    threads
        The number of threads for the passes over the data.
    max_memory
        As for :func:`parafac`.

    Examples
    --------
    >>> redundancy([[1], [2], [3], [4]], [[2, 1], [1, 2], [4, 3], [3, 4]], 1).eigenvalues
    array([1.36])
    """
    x = as_table(X, "X", max_memory=max_memory)
    y = as_table(Y, "Y", vector=True, max_memory=max_memory)
    check_paired(x, y)
    rank = check_integer(rank, "rank", least=1, most=min(x.n_columns, y.n_columns))
    check_workspace((x.n_rows + x.n_columns + y.n_columns) * rank, f"rank={rank}")
    standardize = check_flag(standardize, "standardize")
    threads = threads_for(x.n_rows * (x.n_columns + y.n_columns), threads)
    pair = Pair(x, y, standardize, threads)
    fit = _from_correlations(pair, rank, standardize, threads) or _from_spans(pair, rank)
    warn_if_short(len(fit.values), rank)
    signs = _core.column_signs(fit.loadings)
    weights = padded(fit.weights * signs, rank)
    x_variables = Variables.of(x, pair.x, standardize=standardize)
    return RedundancyResult(
        eigenvalues=padded(np.square(fit.values * fit.unit), rank),
        weights=weights,
        loadings=padded(fit.loadings * (signs * fit.unit), rank),
        scores=x_variables.project(x, weights, threads),
        x_rank=fit.x_rank,
        x_variables=x_variables,
        y_variables=Variables.of(y, pair.y, standardize=standardize),
        row_labels=row_labels(y.index if x.index is None else x.index),
        loss=fit.rest * x.n_rows * fit.unit * fit.unit,
        explained=1 - fit.rest / fit.total if fit.total else 1.0,
    )


class _Components(NamedTuple):
    """Whitening the predictors leaves a bilinear form, whose terms are ``values``.

    All but the weights are for the responses over ``unit``, and sums of squares are per sample.
    """

    values: Floats
    weights: Floats
    loadings: Floats
    x_rank: int
    rest: float
    total: float
    unit: float


def _from_correlations(
    pair: Pair, rank: int, standardize: bool, threads: int
) -> _Components | None:
    """None unless the predictors are well conditioned, and the loss stands clear of rounding."""
    whitening = regular_whitening(pair.x.correlations, threads) if pair.tall else None
    if whitening is None:
        return None
    p = len(whitening)
    cross = _core.cross_product(whitening, pair.joint.correlations[:p, p:], threads)
    total, unit = float(cross.shape[1]), 1.0
    if not standardize:
        sizes, unit = relative_sizes(pair.y.spread)
        cross, total = cross * sizes, float(sizes @ sizes)
        whitening = whitening / pair.x.spread[:, None]
    left, values, right = singular_vectors(cross, rank)
    rest = float(total - values.dot(values))
    if rest <= 1e-3 * total:
        return None
    return _Components(values, whitening.dot(left), right * values, p, rest, total, unit)


def _from_spans(pair: Pair, rank: int) -> _Components:
    predictors, responses = pair.spans()
    space, target = Range(predictors.matrix, predictors.noise), responses.matrix
    values, residuals = np.empty(0), target
    weights, loadings = np.empty((len(pair.x.spread), 0)), np.empty((len(pair.y.spread), 0))
    if found := min(rank, space.rank, target.shape[1]):
        left, values, right = singular_vectors(space.basis.T @ target, found)
        solution = space.solve(left)
        residuals = target - predictors.matrix @ solution * values @ right.T
        weights = predictors.expand(solution) / predictors.unit
        loadings = responses.expand(right * values)
    rest, total = sum_of_squares(residuals), sum_of_squares(target)
    return _Components(values, weights, loadings, space.rank, rest, total, responses.unit)
