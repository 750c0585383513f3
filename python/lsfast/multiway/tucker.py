"""The Tucker model: a core array, and an orthonormal basis for each axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._data.arrays import multiway_source
from lsfast._data.checks import check_integer, check_workspace
from lsfast._data.iteration import check_starts, check_threads, iteration_options
from lsfast._data.labels import align_rows, labelled
from lsfast._results.base import IterativeResult, iterative_fields
from lsfast._results.labels import Labels
from lsfast._results.leverage import leverage_of
from lsfast._results.parts import Parts, parts_of
from lsfast._types import Callback, Floats, Memory, Seed
from lsfast._warnings import warn
from lsfast.multiway.factors import check_factors, split_model
from lsfast.multiway.passes import plain_cells
from lsfast.multiway.samples import new_samples

if TYPE_CHECKING:
    from lsfast._core import Cells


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
        model = self.core
        for factor in self.factors:
            model = np.tensordot(model, factor, axes=(0, 1))
        return model

    def transform(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """Least squares scores of new, complete samples, on the scale of ``factors[0]``."""
        return self._score(new, threads, max_memory, False)[0]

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
        unused = np.ones((1, 1))
        (cores,) = _core.project(data, cells, [unused, *self.factors[1:]], [0], n_threads)
        cores, slices = cores.reshape(shape[0], -1), self.core.reshape(len(self.core), -1)
        if not np.isfinite(cores).all():
            _core.require_complete(data, "new", n_threads)
        scores = cores @ self._inverse
        if not with_residuals:
            return scores, np.empty(0)

        def squares(cells: "Cells") -> Floats:
            ones, axes = [np.ones((length, 1)) for length in shape], range(1, len(shape))
            return _core.contract_factors(data, cells | {"squared": True}, ones, axes, n_threads)[
                :, 0
            ]

        fitted, total = scores @ slices, squares(cells)
        with np.errstate(all="ignore"):
            rest = total - np.einsum("ij,ij->i", fitted, fitted)
        # That difference has no digits left for a sample that is fitted almost exactly.
        if (unsure := ~(rest >= 1e-6 * total)).any():
            columns = np.indices(self.core.shape[1:]).reshape(len(shape) - 1, -1)
            model = [fitted, *(U[:, j] for U, j in zip(self.factors[1:], columns, strict=True))]
            rest[unsure] = squares(cells | {"reading": "residuals", "model": model})[unsure]
        return scores, rest

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.pinv(self.core.reshape(len(self.core), -1), rtol=1e-13), float)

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


def tucker(
    X: ArrayLike,
    ranks: int | Sequence[int],
    *,
    init: TuckerResult | Sequence[ArrayLike] | None = None,
    n_starts: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-10,
    rng: Seed = 0,
    threads: int | None = None,
    max_memory: Memory = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> TuckerResult:
    """Fit an array by a small core in one orthonormal basis per axis.

    Minimises ``sum((X - einsum("pqr,ip,jq,kr->ijk", G, A, B, C)) ** 2)``, and likewise for more
    axes.

    Parameters
    ----------
    X
        Real numbers on three or more axes, with no missing cell. It is read where it lives.
    ranks
        The core's length on each axis, or one length for all.
    init, n_starts, max_iter, tol, rng, threads, max_memory, progress, callback
        As for :func:`parafac`. There are 10 starts by default. ``init`` also takes TensorLy's
        ``TuckerTensor``.

    Examples
    --------
    >>> tucker(np.arange(24).reshape(2, 3, 4), (2, 2, 2)).explained > 0.999999
    True
    """
    given = labelled(X, "X")
    data, shape = multiway_source(given.values, "X", None, max_memory)
    lengths = _check_ranks(ranks, shape)
    starts = check_starts(n_starts, init is not None, default=10)
    per_start = math.prod(lengths) + sum(map(math.prod, zip(shape, lengths, strict=True)))
    check_workspace((starts + 4) * per_start, f"ranks={tuple(lengths)} on shape {shape}")
    init = align_rows(split_model(init, "core")[1], given.coords, "init")
    with iteration_options(
        n_starts=starts,
        max_iter=max_iter,
        tol=tol,
        rng=rng,
        threads=threads,
        progress=progress,
        callback=callback,
    ) as options:
        start = [] if init is None else check_factors(init, shape, lengths)
        fit = _core.fit_tucker(data, lengths, init=start, **options)
    if fit["report"]["loss"] == 0 and not fit["core"].any():
        warn("X is zero, so the core is zero", stacklevel=2)
    return TuckerResult(
        core=fit["core"],
        factors=tuple(fit["factors"]),
        labels=Labels(**given.axes(len(shape))),
        **iterative_fields(fit["report"], tol),
    )


def _check_ranks(ranks: object, shape: tuple[int, ...]) -> list[int]:
    if isinstance(ranks, np.ndarray):
        ranks = ranks.tolist()
    if not isinstance(ranks, Sequence) or isinstance(ranks, str):
        return [check_integer(ranks, "ranks", least=1, most=min(shape))] * len(shape)
    if len(ranks) != len(shape):
        raise ValueError(
            f"ranks must have one entry for each of {len(shape)} axes, not {len(ranks)}"
        )
    return [
        check_integer(rank, f"ranks[{axis}]", least=1, most=length)
        for axis, (rank, length) in enumerate(zip(ranks, shape, strict=True))
    ]
