"""Multiple linear regression, for one response or many."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lsfast._inputs.checks import check_flag
from lsfast._inputs.tables import Table, as_table, check_paired, new_table, threads_for
from lsfast._limits import limits_blas
from lsfast._moments.moments import scaling_of, warn_if_constant
from lsfast._moments.rounding import relative_noise
from lsfast._results.base import Result
from lsfast._results.parts import Axis, Parts, parts_of
from lsfast._results.variables import multiply_table
from lsfast._types import Floats, Label, Memory
from lsfast.linalg.support import Range
from lsfast.multivariate.reduction import TablePair, column_triangle, warn_if_saturated
from lsfast.multivariate.scaled_table import ScaledTable, relative_sizes

# Many responses are taken this many at a time, or as many as there are predictors. That spares
# most of their cross-products with each other, which nothing needs.
_RESPONSE_BATCH = 64
# Down to this pivot of cross-products, a regression can be refined to full accuracy.
_REFINABLE = 1e-9
# It takes one more step of refinement below each of these diagonal entries of the triangle.
_REFINEMENTS = (3e-2, 1e-3, 1e-7)
# A smaller unexplained share has lost digits, as the difference of two sums of squares.
_CANCELLED = 1e-4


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
    x_dim: str | None = None
    """The dimension name of the predictors, if they came in a ``DataArray``."""
    y_names: tuple[Label, ...] | None
    """The same for the responses."""

    def predict(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """The predicted responses of new samples."""
        table = new_table(new, self.x_names, len(self.coef), max_memory, self.x_dim)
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


@limits_blas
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
    fits = [_regress(x, batch, center, threads) for batch in _batches(responses, x.n_columns)]
    rank, x_spread = fits[0].rank, fits[0].x_spread
    warn_if_constant(x, x_spread, standardize=False)
    warn_if_saturated(x, rank, center)

    coef = np.hstack([fit.coef for fit in fits])
    constant = np.concatenate([fit.intercept for fit in fits])
    unexplained = np.minimum(np.concatenate([fit.unexplained for fit in fits]), 1)
    sizes, unit = relative_sizes(np.concatenate([fit.y_spread for fit in fits]))
    multiple_r = np.sqrt(1 - unexplained) * (sizes > 0)
    rest, total = float(sizes**2 @ unexplained), float(sizes @ sizes)
    single = responses.is_vector
    return RegressionResult(
        coef=coef[:, 0] if single else coef,
        intercept=float(constant[0]) if single else constant,
        multiple_r=float(multiple_r[0]) if single else multiple_r,
        rank=rank,
        x_names=x.names,
        x_dim=x.dim,
        y_names=responses.names,
        loss=rest * x.n_rows * unit * unit,
        explained=max(1 - rest / total, 0.0) if total else 1.0,
    )


class _Equations(NamedTuple):
    coef: Floats
    intercept: Floats
    unexplained: Floats
    """The share of each response's variance that is left."""
    rank: int
    x_spread: Floats
    y_spread: Floats


def _regress(x: Table, y: Table, center: bool, threads: int) -> _Equations:
    pair = TablePair(x, y, threads, center)
    sizes = pair.predictor_sizes(standardize=False)
    standard, unexplained, rank = (_regress_tall if pair.tall else _regress_wide)(pair, sizes)
    x_spread, y_spread = pair.x.spread, pair.y.spread
    coef = standard * y_spread / np.where(x_spread > 0, x_spread, np.inf)[:, None]
    intercept = pair.y.mean - pair.x.mean @ coef
    return _Equations(coef, intercept, unexplained, rank, x_spread, y_spread)


def _regress_tall(pair: TablePair, sizes: Floats) -> tuple[Floats, Floats, int]:
    """The coefficients for standard scores, the unexplained shares, and the predictors' rank.

    Where the cross-products have lost digits, passes with the residuals restore them.
    """
    x, y = pair.tables
    p, q = x.n_columns, y.n_columns
    noise = partial(relative_noise, x, pair.x)
    triangle = column_triangle(x, pair.x, pair.threads, noise, _REFINABLE)
    coordinates = triangle.coordinates(pair.joint.correlations[:p, p:])
    total = pair.y.correlations.diagonal()
    unexplained = total - np.sum(coordinates**2, axis=0)
    dependent = triangle.rank < np.count_nonzero(pair.x.spread)
    space = Range(triangle.root * sizes, noise) if dependent else None

    def coefficients() -> Floats:
        if space is None:
            return triangle.combination(coordinates)
        return space.regress(coordinates) * sizes[:, None]

    least = triangle.upper.diagonal().min(initial=1)
    n_steps = sum(bool(least < limit) for limit in _REFINEMENTS)
    if dependent or (unexplained < _CANCELLED * total).any():
        n_steps = max(n_steps, 1)
    both = ScaledTable(pair.both, pair.joint, np.ones(p + q), pair.threads)
    for _ in range(n_steps):
        back, products = both.image(np.vstack([-coefficients(), np.eye(q)]))
        step = triangle.coordinates(back[:p])
        coordinates += step
        unexplained = products.diagonal() - np.sum(step**2, axis=0)
    return coefficients(), np.maximum(unexplained, 0), triangle.rank


def _regress_wide(pair: TablePair, sizes: Floats) -> tuple[Floats, Floats, int]:
    """The same, where a table has no fewer columns than rows."""
    predictors, responses = pair.reduced(sizes, np.ones(len(pair.y.spread)))
    space = predictors.range()
    solution = space.regress(responses.matrix)
    residuals = responses.expand((responses.matrix - predictors.matrix @ solution).T)
    standard = responses.expand(predictors.expand(solution).T).T * sizes[:, None]
    return standard, np.sum(residuals**2, axis=1), space.rank


def _batches(y: Table, n_predictors: int) -> list[Table]:
    step = max(n_predictors, _RESPONSE_BATCH)
    if y.n_columns <= 2 * step or n_predictors >= y.n_rows or not isinstance(y.data, list):
        return [y]
    return [y.columns(first, first + step) for first in range(0, y.n_columns, step)]
