"""The fits behind ``select_rank``, each made once and only when it is asked for.

A rank has three kinds: to all cells, to all but the held-out cells, and to halves of the samples.
They share no starts, so that the second never sees the held-out cells and the halves are
independent. ``parafac`` does all the searching; this module only sets its effort.
"""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._types import Floats
from lsfast.multiway.core_consistency import core_consistency
from lsfast.multiway.halves import dealt_samples, fit_halves
from lsfast.multiway.options import Fitted, ParafacOptions, Request
from lsfast.multiway.parafac import MAX_RANK
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.passes import plain_cells, residual_cells
from lsfast.multiway.spikes import Cell, find_spike, mask_of

# A share of the sum of squares that counts as nothing, even for data rounded to float32.
EXACT = 1e-12
# From this many cells on, a pass over the data is worth avoiding.
LARGE = 500_000

# The limits below yield to those that the user gives.
# Enough to compare ranks, without the slow last digits of components that fit noise.
_COMPARING: ParafacOptions = {"tol": 1e-6, "max_iter": 300}
# One component of noise gains a share of about 1e-4 of the loss on a large array.
_COMPARING_LARGE: ParafacOptions = {"tol": 1e-5, "max_iter": 300}
# Held-out errors and congruences are read to two or three digits.
_CHECKING: ParafacOptions = {"tol": 1e-4, "max_iter": 50, "n_starts": 4}
# For a rank that its model of all cells has ruled out.
_GLANCING: ParafacOptions = {"tol": 1e-3, "max_iter": 20, "n_starts": 1}
# For a model that only fills its row of the table: one iteration from the model below it.
_SKETCHING: ParafacOptions = {"tol": 0, "max_iter": 1}

# Splits for one rank. The mean of ten has a standard error of 0.1 at worst, and near 0.02 for a
# model that is stable.
_MOST_SPLITS = 10
# Two or more splits settle the matter if all reach the first similarity, or none the second.
_SURELY_STABLE = 0.98
_SURELY_UNSTABLE = 0.6
# With more spikes than this, the noise has heavy tails, and the search for them ends.
_MOST_SPIKES = 10
# The most flags that are drawn for the held-out cells, per axis.
_MOST_FLAGS = 2**21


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


class RankSearch:
    """The models of one array, and their diagnostics, by rank."""

    def __init__(self, request: Request, holdout: float) -> None:
        shape = request.values.shape
        self.request = request
        self.spikes: list[Cell] = []
        self.is_large = request.values.size >= LARGE
        self._held = held_out_cells(shape, holdout, np.random.default_rng([request.seed, 1]))
        n_others = _core.scan(request.within(self._held), plain_cells(len(shape)), request.threads)
        if n_others[2] == request.values.size:
            raise ValueError("X has too few observed cells to hold any out; raise holdout")
        self._held_total: float | None = None
        self._fits: dict[int, Fitted] = {}
        self._training_fits: dict[int, ParafacResult] = {}
        self._errors: dict[int, float] = {}
        self._consistencies: dict[int, float] = {}
        self._similarities: dict[int, list[float]] = {}
        self._sketched: set[int] = set()
        self._spiked: set[int] = set()

    def survey(self, ranks: Sequence[int]) -> None:
        """Fit these ranks, and leave out the spikes that they show. Do this before all else."""
        pending = [rank for rank in ranks if rank not in self._fits]
        while pending:
            rank = pending.pop(0)
            fit = self.fit(rank)
            if self.is_sketched(rank):
                continue
            spike = find_spike(self.request, fit, _CHECKING | self.request.options)
            if spike is not None and len(self.spikes) < _MOST_SPIKES:
                self._leave_out(spike)
                pending = list(ranks)
            elif spike is not None:
                self._spiked.add(rank)

    def can_fit(self, rank: int) -> bool:
        """Whether the constraints allow this rank, which need not be among the user's."""
        any_fit = next(iter(self._fits.values())).model
        if "fixed" in any_fit.constraints:
            return rank == any_fit.rank
        axes = zip(any_fit.constraints, any_fit.shape, strict=True)
        limits = [length for constraint, length in axes if constraint == "orthogonal"]
        return 1 <= rank <= min([MAX_RANK, *limits])

    def fit(self, rank: int) -> ParafacResult:
        """The model of all cells."""
        if rank not in self._fits:
            below = max((each for each in self._fits if each < rank), default=None)
            if below is not None and self._is_exhausted(below):
                self._sketched.add(rank)
                self._fits[rank] = self._sketch(self.request, self.fit(below), rank)
            else:
                limits = _COMPARING_LARGE if self.is_large else _COMPARING
                self._fits[rank] = self.request.fit(rank, limits | self.request.options)
        return self._fits[rank].model

    def finish(self, rank: int) -> Fitted:
        """Replace the model of all cells by the one that ``parafac`` gives the user."""
        self._fits[rank] = self.request.fit(rank, self.request.options)
        self._consistencies.pop(rank, None)
        self._sketched.discard(rank)
        return self._fits[rank]

    def unexplained(self, rank: int) -> float:
        return max(1 - self.fit(rank).explained, 0)

    def is_sketched(self, rank: int) -> bool:
        self.fit(rank)
        return rank in self._sketched

    def fits_noise(self, rank: int) -> bool:
        """Whether a component has nothing to fit but noise, a spike or rounding errors."""
        if self.fit(rank).noise_components or rank in self._spiked or rank in self._sketched:
            return True
        if self.unexplained(rank) > EXACT:
            return False
        return self.can_fit(rank - 1) and self.unexplained(rank - 1) <= EXACT

    def held_out_error(self, rank: int) -> float:
        """The share of the held-out cells' sum of squares that a fit to the others misses."""
        if rank not in self._errors:
            held, threads = self.request.within(self._held), self.request.threads
            cells = residual_cells(self._training_fit(rank))
            if self._held_total is None:
                values = cells | {"reading": "values", "model": []}
                self._held_total = _core.scan(held, values, threads)[0]  # type: ignore[arg-type]
            missed = _core.scan(held, cells, threads)[0]
            self._errors[rank] = missed / self._held_total if self._held_total > 0 else 0.0
        return self._errors[rank]

    def core_consistency(self, rank: int) -> float:
        if rank not in self._consistencies:
            request = self.request
            self._consistencies[rank] = core_consistency(
                request.values,
                self.fit(rank),
                observed=request.options["observed"],
                threads=request.threads,
            )
        return self._consistencies[rank]

    def split_half(self, rank: int, goal: float | None) -> float:
        """The mean similarity of halves, over as many splits as show whether it reaches ``goal``.

        With no goal, one split serves. It is NaN where the samples cannot be split, and for the
        ranks of a large array that fit noise.
        """
        found = self._similarities.setdefault(rank, [])
        if len(self.request.values) < 2 or (self.is_large and self.fits_noise(rank)):
            return math.nan
        for samples in islice(dealt_samples(self.request), len(found), _MOST_SPLITS):
            if found and (goal is None or _is_settled(found, goal)):
                break
            try:
                split = fit_halves(self.request, samples, rank, self._effort_for_halves(rank))
                found.append(split.match.similarity)
            except ValueError:
                # The whole array took these options, so the half has too few samples or cells.
                found.append(0.0)
        return float(np.mean(found))

    def _effort_for_halves(self, rank: int) -> ParafacOptions:
        is_ruled_out = self.fit(rank).degenerate or self.fits_noise(rank)
        return (_GLANCING if is_ruled_out else _CHECKING) | self.request.options

    def _leave_out(self, spike: Cell) -> None:
        self.spikes.append(spike)
        self.request = self.request.without(mask_of(spike, self.request.values.shape))
        self._fits.clear()
        self._sketched.clear()

    def _is_exhausted(self, rank: int) -> bool:
        """Whether higher ranks cannot be chosen, and would be dear to fit properly."""
        return self.is_large and (self.unexplained(rank) <= EXACT or self.fits_noise(rank))

    def _training_fit(self, rank: int) -> ParafacResult:
        if rank not in self._training_fits:
            training = self.request.without(self._held)
            below = max((each for each in self._training_fits if each < rank), default=None)
            if below is not None and self.is_large and self.fits_noise(rank):
                fitted = self._sketch(training, self._training_fits[below], rank)
            else:
                fitted = training.fit(rank, _CHECKING | training.options)
            self._training_fits[rank] = fitted.model
        return self._training_fits[rank]

    def _sketch(self, request: Request, below: ParafacResult, rank: int) -> Fitted:
        start = _grown(below, rank, np.random.default_rng([request.seed, 2, rank]))
        return request.fit(rank, _SKETCHING | request.options | {"n_starts": None}, start)


def _is_settled(similarities: list[float], goal: float) -> bool:
    """Whether more splits could not, or would hardly, bring the mean to the other side of goal."""
    shortfall = len(similarities) - sum(similarities)
    if shortfall > _MOST_SPLITS * (1 - goal):
        return True
    if len(similarities) < 2:
        return False
    return min(similarities) >= _SURELY_STABLE or max(similarities) < _SURELY_UNSTABLE


def _grown(fit: ParafacResult, rank: int, random: np.random.Generator) -> list[Floats]:
    """A start of higher rank: the fit, and random components a hundredth of its weakest."""
    n_new = rank - fit.rank
    first, *others = (
        np.hstack([factor, random.random((len(factor), n_new)) / math.sqrt(len(factor))])
        for factor in map(np.nan_to_num, fit.factors)
    )
    weights = np.append(fit.weights, np.full(n_new, 0.01 * fit.weights.min()))
    return [first * weights, *others]
