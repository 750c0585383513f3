"""A fitted Tucker model, and the scoring of new samples on it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._inputs.iteration import check_threads
from lsfast._limits import limits_blas
from lsfast._results.base import IterativeResult
from lsfast._results.labels import Labels
from lsfast._results.leverage import leverage_of
from lsfast._results.parts import Parts, parts_of
from lsfast._types import Floats, Memory
from lsfast.multiway.passes import multiply, plain_cells
from lsfast.multiway.samples import new_samples

if TYPE_CHECKING:
    from lsfast._core import Cells, Data

_MOST_WEIGHTS = 2**16


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TuckerResult(IterativeResult):
    """The model ``core`` multiplied by ``factors[n]`` along each axis ``n``."""

    core: Floats
    """Along each axis its slices are orthogonal and of descending size."""
    factors: tuple[Floats, ...]
    """One matrix per axis, with orthonormal columns whose largest entries are positive."""
    labels: Labels
    """The names of the axes, and the labels along them."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the fitted array."""
        return tuple(len(factor) for factor in self.factors)

    @property
    def leverage(self) -> Floats:
        """Each fitted sample's share in the basis of axis 0; they sum to that axis's rank."""
        return leverage_of(self.factors[0])

    def reconstruct(self) -> Floats:
        """The fitted array."""
        return multiply(self.core, [factor.T for factor in self.factors])

    @limits_blas
    def transform(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """Least squares scores of new, complete samples, on the scale of ``factors[0]``."""
        return self._score(new, threads, max_memory, False)[0]

    @limits_blas
    def residual_ss(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """Each new sample's sum of squared residuals at its scores, on the scale of ``loss``."""
        return self._score(new, threads, max_memory, True)[1]

    def to_tensorly(self) -> Any:
        """A copy as TensorLy's ``TuckerTensor``."""
        import tensorly as tl

        factors = list(map(tl.tensor, self.factors))
        return tl.tucker_tensor.TuckerTensor((tl.tensor(self.core), factors))

    def _score(
        self, new: object, threads: object, max_memory: Memory, with_residuals: bool
    ) -> tuple[Floats, Floats]:
        n_threads = check_threads(threads)
        data, shape = new_samples(new, None, self.labels, self.shape, max_memory)
        # Most samples are complete, so assume that they are: any NaN or infinity will show.
        cells: Cells = plain_cells(len(shape)) | {"complete": True}
        if self._weights is not None:
            scores = _core.contract(data, cells, self._weights, range(1, len(shape)), n_threads)
        else:
            (cores,) = _core.project(
                data, cells, [np.ones((1, 1)), *self.factors[1:]], [0], n_threads
            )
            scores = cores.reshape(shape[0], -1) @ self._inverse
        if not np.isfinite(scores).all():
            _core.require_complete(data, "new", n_threads)
        if not with_residuals:
            return scores, np.empty(0)

        fitted = scores @ self.core.reshape(len(self.core), -1)
        total = _sample_squares(data, shape, cells, n_threads)
        with np.errstate(all="ignore"):
            rest = total - np.einsum("ij,ij->i", fitted, fitted)
        # That difference has no digits left for a sample that is fitted almost exactly.
        if (unsure := ~(rest >= 1e-6 * total)).any():
            columns = np.indices(self.core.shape[1:]).reshape(len(shape) - 1, -1)
            model = [fitted, *(U[:, j] for U, j in zip(self.factors[1:], columns, strict=True))]
            cells |= {"reading": "residuals", "model": model}
            rest[unsure] = _sample_squares(data, shape, cells, n_threads)[unsure]
        return scores, rest

    @cached_property
    def _inverse(self) -> Floats:
        """Takes a sample's own core, flattened, to its scores."""
        return np.asarray(np.linalg.pinv(self.core.reshape(len(self.core), -1), rtol=1e-13), float)

    @cached_property
    def _weights(self) -> Floats | None:
        """Each cell's weight in each score, unless they are too many to keep."""
        if math.prod(self.shape[1:]) * len(self.core) > _MOST_WEIGHTS:
            return None
        cores = self._inverse.reshape(*self.core.shape[1:], -1)
        weights = multiply(cores, [factor.T for factor in self.factors[1:]])
        return np.asfortranarray(np.moveaxis(weights, 0, -1))

    def _is_consistent(self) -> bool:
        ranks = tuple(factor.shape[1] for factor in self.factors)
        return self.core.shape == ranks and self.labels._fit_shape(self.shape)

    def _parts(self) -> Parts:
        columns = tuple(
            self.labels._new_axis(f"{axis.name}_component") for axis in self.labels._axes()
        )
        return self.labels._factor_parts(self.factors, columns) | parts_of(self, core=columns)

    def _describe(self) -> dict[str, object]:
        return {"shape": self.shape, "ranks": self.core.shape} | super()._describe()


def _sample_squares(data: "Data", shape: tuple[int, ...], cells: "Cells", n_threads: int) -> Floats:
    ones, others = [np.ones((length, 1)) for length in shape], range(1, len(shape))
    return _core.contract_factors(data, cells | {"squared": True}, ones, others, n_threads)[:, 0]
