"""Multiple linear regression, for one response or many."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._data.checks import check_flag
from lsfast._data.moments import Moments, check_products_fit, find_moments, narrow_precision
from lsfast._data.tables import (
    Table,
    as_table,
    check_paired,
    new_table,
    refuse_non_finite,
    side_by_side,
    threads_for,
)
from lsfast._results.base import Result
from lsfast._results.parts import Axis, Parts, parts_of
from lsfast._results.variables import multiply_table, scaling_of
from lsfast._types import Floats, Label, Memory
from lsfast.linalg._range import SMALLEST_UNIT, Range
from lsfast.multivariate.reduction import (
    WELL_POSED,
    Span,
    dense_span,
    joint_spans,
    own_span,
    relative_sizes,
)

if TYPE_CHECKING:
    from lsfast._core import Equations

# Up to this norm of the inverse correlations, refining the normal equations converges.
_REFINABLE = 1e10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionResult(Result):
    """The model ``y ≈ X @ coef + intercept``. A vector ``y`` drops the axis of the responses."""

    coef: Floats
    """Predictors by responses, in the data's units; of least norm if ``rank`` falls short."""
    intercept: Floats | float
    """One per response; zero if none was fitted."""
    multiple_r: Floats | float
    """Each response's correlation with its fitted values (the cosine, without an intercept)."""
    rank: int
    """The rank of the predictors, after centring if there is an intercept."""
    x_names: tuple[Label, ...] | None
    """The names of the predictors, if they came in a frame."""
    y_names: tuple[Label, ...] | None
    """The same for the responses."""

    def predict(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """The predicted responses of new samples."""
        table = new_table(new, self.x_names, len(self.coef), max_memory)
        fitted = multiply_table(table, self._as_stored, self.coef, threads)
        fitted += self.intercept
        return fitted[:, 0] if self.coef.ndim == 1 else fitted

    @cached_property
    def _as_stored(self) -> Floats:
        return scaling_of(np.zeros(len(self.coef)), np.zeros(len(self.coef)), 1.0)

    def _parts(self) -> Parts:
        y = () if self.coef.ndim == 1 else (Axis("response", self.y_names),)
        return parts_of(self, coef=(Axis("predictor", self.x_names), *y), intercept=y, multiple_r=y)

    def _describe(self) -> dict[str, object]:
        return {"predictors": len(self.coef), "rank": self.rank} | super()._describe()


def regression(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    threads: int | None = None,
    max_memory: Memory = None,
) -> RegressionResult:
    """Estimate each response by a linear combination of the predictors.

    Minimises ``|y - X b - intercept|^2``, as accurately as a QR decomposition would.

    Parameters
    ----------
    X
        An array or a frame of samples by predictors, with no missing cell. It is read in place.
    y
        One response as a vector, or several as a table.
    intercept
        Whether to fit a constant too. Without one, ``explained`` is a share of the uncentred sum
        of squares.
    threads
        The number of threads for the passes over the data.
    max_memory
        As for :func:`parafac`.

    Examples
    --------
    >>> fit = regression([[0], [1], [2]], [1, 3, 5])
    >>> fit.predict([[10]]).round(6)
    array([21.])
    """
    x = as_table(X, "X", max_memory=max_memory)
    responses = as_table(y, "y", vector=True, max_memory=max_memory)
    check_paired(x, responses)
    center = check_flag(intercept, "intercept")
    threads = threads_for(x.n_rows * (x.n_columns + responses.n_columns), threads)
    if x.n_columns >= x.n_rows:
        fit, rank = _fit_wide(x, responses, center, threads)
    elif responses.n_columns > 2 * _batch_size(x) and isinstance(responses.data, list):
        fit, rank = _fit_in_batches(x, responses, center, threads)
    else:
        fit, rank = _fit_tall(x, responses, center, threads)
    coef, constant, multiple_r, loss, explained = fit
    return RegressionResult(
        coef=coef,
        intercept=constant,
        multiple_r=multiple_r,
        rank=rank,
        x_names=x.names,
        y_names=responses.names,
        loss=loss,
        explained=explained,
    )


def _fit_tall(x: Table, y: Table, center: bool, threads: int) -> tuple["Equations", int]:
    p = x.n_columns
    check_products_fit(p + y.n_columns, x, y)
    data = side_by_side(x, y)
    # In float32, columns may be dependent but for rounding, which the other route judges.
    limit = _REFINABLE if narrow_precision(x.data) is None else WELL_POSED
    fit, found = _core.fit_regression(data, p, center, y.is_vector, limit, threads)
    if fit is not None:
        return fit, p
    if found is None:
        refuse_non_finite(x, y)
    moments = Moments(*found, narrow_precision(data))
    predictors, responses = joint_spans(x, y, moments, threads)
    # The norm to minimise is that of the coefficients in the data's units.
    predictors.matrix = predictors.matrix * moments.spread[:p]
    return _solve(predictors, responses, moments.spread[:p], moments, y)


def _fit_wide(x: Table, y: Table, center: bool, threads: int) -> tuple["Equations", int]:
    p = x.n_columns
    moments = find_moments(x, y, center=center, correlations=False, threads=threads)
    sizes = np.maximum(relative_sizes(moments.spread[:p])[0], SMALLEST_UNIT)
    predictors = own_span(x, moments.part(slice(p)), sizes, threads)
    responses = dense_span(y, moments.part(slice(p, None)), np.ones(y.n_columns))
    return _solve(predictors, responses, sizes, moments, y)


def _solve(
    predictors: Span, responses: Span, sizes: Floats, moments: Moments, y: Table
) -> tuple["Equations", int]:
    """For predictors that are standard scores times ``sizes``."""
    space = Range(predictors.matrix, predictors.noise)
    coordinates = space.basis.T @ responses.matrix
    solution = space.solve(coordinates)
    # The way to the least norm is null only up to the rounding of the stored values.
    dependent = space.rank < min(predictors.matrix.shape)
    fitted = predictors.matrix @ solution if dependent else space.basis @ coordinates
    unexplained = np.sum((responses.matrix - fitted) ** 2, axis=0)
    standard = predictors.expand(solution) * sizes[:, None]
    fit = _core.regression_in_units(
        moments.mean, moments.spread, standard, unexplained, y.n_rows, y.is_vector
    )
    return fit, space.rank


def _batch_size(x: Table) -> int:
    return max(x.n_columns, 64)


def _fit_in_batches(x: Table, y: Table, center: bool, threads: int) -> tuple["Equations", int]:
    """Spares most cross-products of the responses with each other, which nothing needs."""
    step = _batch_size(x)
    spread = find_moments(y, center=center, correlations=False, threads=threads).spread
    fits, ranks = zip(
        *(
            _fit_tall(x, y.columns(j, j + step), center, threads)
            for j in range(0, y.n_columns, step)
        ),
        strict=True,
    )
    coef, constant, multiple_r, losses, _ = zip(*fits, strict=True)
    weights, multiple = relative_sizes(spread)[0] ** 2, np.hstack(multiple_r)
    explained = float(weights @ multiple**2 / weights.sum()) if weights.any() else 1.0
    return (np.hstack(coef), np.hstack(constant), multiple, sum(losses), explained), ranks[0]
