"""What the rule of ``select_rank`` may ask about the models of some data, whatever their kind."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice
from typing import Generic

import numpy as np

from lsfast.multiway.diagnostics.halves import dealt_samples, fit_halves
from lsfast.multiway.diagnostics.options import Fit_co, Fitted, ParafacOptions, Request
from lsfast.multiway.diagnostics.slice_request import SliceRequest
from lsfast.multiway.diagnostics.spikes import Cell

# A share of the sum of squares that counts as nothing, even for data rounded to float32.
EXACT = 1e-12

# The limits below yield to those that the user gives.
# Enough to compare ranks, without the slow last digits of components that fit noise.
COMPARING: ParafacOptions = {"tol": 1e-6, "max_iter": 300}
# Held-out errors and congruences are read to two or three digits.
CHECKING: ParafacOptions = {"tol": 1e-4, "max_iter": 50, "n_starts": 4}
# For a rank that its model of all cells has ruled out.
GLANCING: ParafacOptions = {"tol": 1e-3, "max_iter": 20, "n_starts": 1}

# Splits for one rank. The mean of ten has a standard error of 0.1 at worst, and near 0.02 for a
# model that is stable.
MOST_SPLITS = 10
# The mean split-half similarity from which components count as found again. It is that of the
# worst component, and asks for a cosine of 0.9 on each of two axes.
REPRODUCED = 0.8
# Two or more splits settle the matter if all reach the first similarity, or none the second.
_SURELY_STABLE = 0.98
_SURELY_UNSTABLE = 0.6


class Search(ABC, Generic[Fit_co]):
    """Models and their diagnostics by rank, each made once and only when it is asked for."""

    is_large = False
    """Whether fits are so dear that the samples are split only once."""
    has_few_samples = False
    """Whether halves may disagree only because each is too small to have one best model."""

    def __init__(self, request: Request | SliceRequest) -> None:
        self.request = request
        self.spikes: list[Cell] = []
        self._fits: dict[int, Fitted[Fit_co]] = {}
        self._errors: dict[int, float] = {}
        self._consistencies: dict[int, float] = {}
        self._similarities: dict[int, list[float]] = {}

    @abstractmethod
    def survey(self, ranks: Sequence[int]) -> None:
        """Fit these ranks. Do this before all else."""

    @abstractmethod
    def can_fit(self, rank: int) -> bool:
        """Whether the data and the options allow this rank, which need not be among the user's."""

    @abstractmethod
    def fit(self, rank: int) -> Fit_co:
        """The model of all cells."""

    @abstractmethod
    def fits_noise(self, rank: int) -> bool:
        """Whether a component has nothing real to fit."""

    @abstractmethod
    def held_out_error(self, rank: int) -> float:
        """The share of the held-out cells' sum of squares that a fit to the others misses."""

    @abstractmethod
    def _fit_fully(self, rank: int) -> Fitted[Fit_co]: ...

    @abstractmethod
    def _find_consistency(self, rank: int) -> float: ...

    @abstractmethod
    def _can_split(self, rank: int) -> bool: ...

    def finish(self, rank: int) -> Fitted[Fit_co]:
        """Replace the model of all cells by the one that the method itself gives the user."""
        self._fits[rank] = self._fit_fully(rank)
        self._consistencies.pop(rank, None)
        return self._fits[rank]

    def unexplained(self, rank: int) -> float:
        return max(1 - self.fit(rank).explained, 0)

    def core_consistency(self, rank: int) -> float:
        if rank not in self._consistencies:
            self._consistencies[rank] = self._find_consistency(rank)
        return self._consistencies[rank]

    def split_half(self, rank: int, n_splits: int) -> float:
        """The mean similarity of halves, over the splits so far and new ones up to ``n_splits``.

        It is NaN where the samples are not split.
        """
        found = self._similarities.setdefault(rank, [])
        if not self._can_split(rank):
            return math.nan
        for samples in islice(dealt_samples(self.request), len(found), n_splits):
            if _is_settled(found):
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
        return (GLANCING if is_ruled_out else CHECKING) | self.request.options


def _is_settled(similarities: list[float]) -> bool:
    """Whether more splits could not, or would hardly, carry the mean across REPRODUCED."""
    shortfall = len(similarities) - sum(similarities)
    if shortfall > MOST_SPLITS * (1 - REPRODUCED):
        return True
    if len(similarities) < 2:
        return False
    return min(similarities) >= _SURELY_STABLE or max(similarities) < _SURELY_UNSTABLE
