"""Fitting many ranks to the training cells of an array, with the work shared between them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._data.arrays import PassSource, multiway_data
from lsfast._types import Floats
from lsfast.multiway.options import ParafacOptions, Request
from lsfast.multiway.parafac import parafac
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.passes import plain_cells, residual_cells
from lsfast.multiway.tucker import tucker
from lsfast.multiway.tucker_result import TuckerResult

if TYPE_CHECKING:
    from lsfast._core import Cells, Data

N_STARTS = 6
# A share of the sum of squares that counts as nothing, even for data rounded to float32.
EXACT = 1e-12
# The core is this much wider than the highest rank.
_MARGIN = 5
# From this size on, a pass over the data is worth avoiding.
LARGE = 500_000
# From this size on, fits to a core save more than finding the core costs.
_COMPRESSIBLE = 100_000
# The most flags that are drawn for the held-out cells, per axis.
_MOST_FLAGS = 2**21


@dataclass(frozen=True, slots=True)
class Trial:
    """The best model of one rank on the training cells."""

    fit: ParafacResult
    error: float
    """The share of the held-out cells' sum of squares that it fails to predict."""
    agreement: float
    """The share of starts that found it."""


def held_out_cells(
    shape: Sequence[int], share: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """A random mask. For a large shape its slices are overlapping windows on one row of flags."""
    strides = [
        min(math.prod(shape[axis + 1 :]), _MOST_FLAGS // length | 1)
        for axis, length in enumerate(shape)
    ]
    count = 1 + sum(stride * (length - 1) for stride, length in zip(strides, shape, strict=True))
    flags = random.integers(2**16, size=count, dtype=np.uint16) < share * 2**16
    return np.lib.stride_tricks.as_strided(flags, shape, strides, writeable=False)


def bounded(options: ParafacOptions, max_iter: int) -> ParafacOptions:
    """Unless the user set limits, ones that spare the slow convergence on noise."""
    limits: ParafacOptions = {"tol": 1e-6, "max_iter": max_iter}
    return limits | options


def grown(fit: ParafacResult, rank: int, random: np.random.Generator) -> list[Floats]:
    """A start of higher rank: the fit, and small random components."""
    first, *others = (
        np.hstack([factor, random.random((len(factor), rank - fit.rank)) / len(factor) ** 0.5])
        for factor in map(np.nan_to_num, fit.factors)
    )
    return [first * np.append(fit.weights, [0.01 * fit.weights.min()] * (rank - fit.rank)), *others]


class RankSearch:
    """Fits that never see the held-out cells, not even through their starts."""

    def __init__(self, request: Request, holdout: float, random: np.random.Generator) -> None:
        values, self._request, self._random = request.values, request, random
        held, hidden = held_out_cells(values.shape, holdout, random), np.ma.getmask(values)
        self._training = np.ma.MaskedArray(
            values.data, held if hidden is np.ma.nomask else held | hidden
        )
        self._kept, self._held = request.data(held, hides=True), request.data(held, hides=False)
        self.n_held = values.size - self._scan(self._held, plain_cells(values.ndim))[2]
        if self.n_held == 0:
            raise ValueError("X has too few observed cells to hold any out; raise holdout")
        self._total: float | None = None

    def trials(self, ranks: Sequence[int]) -> Iterator[Trial]:
        values, options = self._request.values, self._request.options
        widths = [min(length, ranks[-1] + _MARGIN) for length in values.shape]
        # Constraints and offsets do not survive a compression, and only the held-out cells have
        # values against which their filling can be checked.
        if (
            values.size >= max(_COMPRESSIBLE, 20 * math.prod(widths))
            and options["constraints"] is None
            and not (options["center"] or options["scale"])
            and options.get("solver", "auto") == "auto"
            and not self._has_missing()
        ):
            return self._compressed_trials(ranks, widths)
        return self._ascend(self._training, ranks, options, lambda fit: fit)

    def _scan(self, data: "Data", cells: "Cells") -> tuple[float, float, int]:
        return _core.scan(data, cells, self._request.threads)

    def _has_missing(self) -> bool:
        data, shape = multiway_data(self._request.values, "X", self._request.options["observed"])
        return self._scan(data, plain_cells(len(shape)))[2] > 0

    def _error(self, fit: ParafacResult) -> float:
        cells = residual_cells(fit)
        if self._total is None:
            self._total = self._scan(self._held, cells | {"reading": "values", "model": []})[0]
        # An infinite cell is left for the fit to all cells to name.
        return self._scan(self._held, cells)[0] / self._total if 0 < self._total < math.inf else 0

    def _ascend(
        self,
        X: Any,
        ranks: Sequence[int],
        options: ParafacOptions,
        expand: Callable[[ParafacResult], ParafacResult],
    ) -> Iterator[Trial]:
        """For each rank, the best of new starts and of one from the rank below."""
        best, errors = None, [math.inf]
        for rank in ranks:
            # On a large array, the ranks beyond one that failed to help get little effort.
            brief = X.size >= LARGE and errors[-1] > min(errors)
            effort = bounded(options, 5 if brief else 30 if X.size >= LARGE else 100)
            effort["n_starts"] = options.get("n_starts") or (1 if brief else N_STARTS)
            fits = [parafac(X, rank, **effort)]
            if best is not None:
                fits.append(parafac(X, rank, init=grown(best, rank, self._random), **warm(effort)))
            best = max(fits, key=lambda fit: fit.explained)
            model = expand(best)
            errors.append(self._error(model))
            yield Trial(model, errors[-1], _agreement(fits))

    def _compressed_trials(self, ranks: Sequence[int], widths: list[int]) -> Iterator[Trial]:
        """All ranks on one Tucker core of the training cells.

        The held-out cells are filled in from a model, and compression and fit alternate until that
        settles. Its rank rises only while the error falls: a spare component would fit the errors
        of the filling, and so preserve them.
        """
        request, size = self._request, self._training.size
        options = request.options | {"observed": None}
        ones = [np.ones((length, 1)) for length in self._training.shape]
        model = parafac(
            self._training, 1, init=ones, solver="als", max_iter=2, threads=request.threads
        )
        gain, error = size / (size - self.n_held), math.inf
        while True:
            # From a new sketch: the last bases would hide a component that they missed.
            compressed = tucker(
                _Filled(self._kept, model, gain),  # type: ignore[arg-type]
                widths,
                n_starts=1,
                max_iter=1,
                tol=0,
                rng=request.seed,
                threads=request.threads,
            )
            expand = partial(_expanded, compressed=compressed, like=model)
            rising = range(1, ranks[-1] + 1)
            quick: ParafacOptions = options | {"n_starts": 2, "callback": None}
            before, lowest = error, math.inf
            for trial in self._ascend(compressed.core, rising, quick, expand):
                if trial.error >= lowest - EXACT:
                    break
                model, lowest = trial.fit, trial.error
            error = lowest
            if error + EXACT > 0.9 * before:
                return self._ascend(compressed.core, ranks, options, expand)


def _agreement(fits: Sequence[ParafacResult]) -> float:
    """The share of starts that trail the best by less than half of what one cell of noise adds."""
    if any(fit.loss in (0, math.inf) and fit.explained < 1 - EXACT for fit in fits):
        return math.nan
    shares = np.concatenate([(1 - f.explained) * (f.start_losses / (f.loss or 1)) for f in fits])
    slack = max(0.5 / math.prod(fits[0].shape), 1e-5)
    return float(np.mean(shares <= shares.min() * (1 + slack) + EXACT))


def warm(options: ParafacOptions) -> ParafacOptions:
    """The options for a fit that has an ``init``."""
    return options | {"n_starts": None}


def _expanded(fit: ParafacResult, compressed: TuckerResult, like: ParafacResult) -> ParafacResult:
    """A model of the core, whose unit is that of ``like``, as a model of the data."""
    factors = tuple(U @ F for U, F in zip(compressed.factors, fit.factors, strict=True))
    return replace(like, factors=factors, weights=fit.weights / like._unit)


class _Filled(PassSource):
    """``model + gain * residuals``, with no residual at a missing cell, in the model's unit.

    A gain of 1 over the observed share makes it unbiased for cells missing at random.
    """

    def __init__(self, data: "Data", model: ParafacResult, gain: float) -> None:
        self.shape, self._data = model.shape, data
        self._cells: Cells = plain_cells(len(self.shape), model._unit) | {
            "reading": "imputed",
            "model": residual_cells(model)["model"],
            "gain": gain,
        }

    def _in_unit(self, cells: "Cells") -> "Cells":
        unit, (first, *others) = cells["unit"], self._cells["model"]
        return self._cells | {"unit": self._cells["unit"] * unit, "model": [first * unit, *others]}

    def scan(self, cells: "Cells", n_threads: int) -> tuple[float, float, int]:
        return *_core.scan(self._data, self._in_unit(cells), n_threads)[:2], 0

    def contract(self, cells: "Cells", weights: Floats, axes: list[int], n_threads: int) -> Floats:
        return _core.contract(self._data, self._in_unit(cells), weights, axes, n_threads)

    def contract_factors(
        self, cells: "Cells", factors: list[Floats], axes: list[int], n_threads: int
    ) -> Floats:
        read = self._in_unit(cells)
        return _core.contract_factors(self._data, read, factors, axes, n_threads)

    def axis_products(
        self, cells: "Cells", factors: list[Floats], n_threads: int
    ) -> tuple[list[Floats], float]:
        return _core.axis_products(self._data, self._in_unit(cells), factors, n_threads)
