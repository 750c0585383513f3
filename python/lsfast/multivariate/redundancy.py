"""Redundancy analysis, which is also regression of reduced rank."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast._inputs.checks import check_flag, check_integer, check_workspace
from lsfast._inputs.tables import as_table, check_paired, threads_for
from lsfast._limits import limits_blas
from lsfast._moments.moments import warn_if_constant
from lsfast._results.base import Result
from lsfast._results.leverage import leverage_of
from lsfast._results.parts import COMPONENT, Axis, Parts, parts_of
from lsfast._results.variables import Variables
from lsfast._types import Floats, Memory
from lsfast.linalg.support import column_signs, singular_vectors, sum_of_squares
from lsfast.multivariate.components import padded, warn_if_short
from lsfast.multivariate.reduction import TablePair, warn_if_saturated
from lsfast.multivariate.scaled_table import preprocessed_sizes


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

    @limits_blas
    def predict(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """The predicted responses of new samples, in the data's units."""
        scores = self.x_variables.scores(new, self.weights, threads, max_memory)
        return self.y_variables.fitted(scores, self.loadings)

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


@limits_blas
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
    pair = TablePair(x, y, threads)
    warn_if_constant(x, pair.x.spread, standardize)
    warn_if_constant(y, pair.y.spread, standardize)
    x_sizes = pair.predictor_sizes(standardize)
    y_sizes, unit = preprocessed_sizes(pair.y.spread, standardize)
    predictors, responses = pair.reduced(x_sizes, y_sizes)

    # In an orthonormal basis for the predictors, the components maximise a bilinear form.
    space, target = predictors.range(), responses.matrix
    warn_if_saturated(x, space.rank)
    found = min(rank, space.rank, target.shape[1], int(np.count_nonzero(pair.y.spread)))
    warn_if_short(found, rank)
    left, values, right = singular_vectors(space.coordinates(target), found)
    solution = space.weights(left)
    pattern = right * values
    total = sum_of_squares(target)
    rest = sum_of_squares(target - predictors.matrix @ solution @ pattern.T)

    x_variables = Variables.of(x, pair.x, standardize=standardize)
    loadings = responses.expand(pattern) * unit * (pair.y.spread > 0)[:, None]
    signs = column_signs(loadings)
    per_unit = x_sizes * x_variables.scale / np.where(pair.x.spread > 0, pair.x.spread, np.inf)
    weights = padded(predictors.expand(solution) * per_unit[:, None] * signs, rank)
    return RedundancyResult(
        eigenvalues=padded(np.square(values * unit), rank),
        weights=weights,
        loadings=padded(loadings * signs, rank),
        scores=x_variables.project(x, weights, threads),
        x_rank=space.rank,
        x_variables=x_variables,
        y_variables=Variables.of(y, pair.y, standardize=standardize),
        row_labels=(y if x.index is None else x).row_labels,
        loss=rest * x.n_rows * unit * unit,
        explained=1 - rest / total if total else 1.0,
    )
