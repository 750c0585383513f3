"""The PARAFAC2 fits behind ``select_rank``."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lsfast.multiway.diagnostics.core_consistency import core_consistency
from lsfast.multiway.diagnostics.options import Fitted, ParafacOptions
from lsfast.multiway.diagnostics.search import CHECKING, COMPARING, EXACT, GLANCING, Search
from lsfast.multiway.diagnostics.slice_core import cells_of, preprocessed
from lsfast.multiway.diagnostics.slice_request import AMPLE_SLICES, LEAST_SLICES, SliceRequest
from lsfast.multiway.parafac2_result import Parafac2Result

# A degenerate fit needs all its iterations to show itself, and a rank's verdict all its starts.
_COMPARING: ParafacOptions = {"tol": COMPARING["tol"]}
# The bound on a gain from noise is nearly attained, and the variance is only estimated.
_MARGIN = 1.2


class SliceSearch(Search[Parafac2Result]):
    """The models of one set of slices, and their diagnostics, by rank."""

    request: SliceRequest

    def __init__(self, request: SliceRequest, holdout: float) -> None:
        super().__init__(request)
        self.has_few_samples = request.n_samples < 2 * AMPLE_SLICES
        self._held = _held_out_cells(request, holdout)
        if not any(cells.any() for cells in self._held):
            raise ValueError("X has too few observed cells to hold any out; raise holdout")

    def survey(self, ranks: Sequence[int]) -> None:
        for rank in ranks:
            self.fit(rank)

    def can_fit(self, rank: int) -> bool:
        return 1 <= rank <= self.request.highest_rank

    def fit(self, rank: int) -> Parafac2Result:
        if rank not in self._fits:
            limits = GLANCING if self._is_past_noise(rank) else _COMPARING
            self._fits[rank] = self.request.fit(rank, limits | self.request.options)
        return self._fits[rank].model

    def fits_noise(self, rank: int) -> bool:
        """Whether this or a lower rank gains no more than it would on noise or rounding errors."""
        if self._is_past_noise(rank):
            return True
        below = self.unexplained(rank - 1) if rank > 1 else 1.0
        left = self.unexplained(rank)
        return left > EXACT and below - left <= _MARGIN * self._chance_share(rank) * left

    def held_out_error(self, rank: int) -> float:
        if rank not in self._errors:
            training = self.request.without(self._held)
            limits = GLANCING if self._is_past_noise(rank) else CHECKING
            fit = training.fit(rank, limits | training.options).model
            self._errors[rank] = self._missed_share(fit)
        return self._errors[rank]

    def _fit_fully(self, rank: int) -> Fitted[Parafac2Result]:
        return self.request.fit(rank, self.request.options)

    def _find_consistency(self, rank: int) -> float:
        return core_consistency(self.request.members, self.fit(rank))  # type: ignore[arg-type]

    def _can_split(self, rank: int) -> bool:
        return self.request.n_samples >= 2 * (LEAST_SLICES if rank > 1 else 1)

    def _is_past_noise(self, rank: int) -> bool:
        return rank > 1 and (self.fits_noise(rank - 1) or self.unexplained(rank - 1) <= EXACT)

    def _chance_share(self, rank: int) -> float:
        """What the last component could gain on noise, as a share of the loss.

        The slices below each other are one matrix, of which PARAFAC2 is a constrained model of low
        rank. The largest singular value of noise is about the sum of the roots of its two lengths.
        """
        whole = self.request.whole
        n_rows, n_columns = whole.observed_rows.sum(), np.count_nonzero(whole.counts)
        n_constraints = (self.request.n_samples - 1) * rank * (rank - 1) / 2
        freedom = whole.counts.sum() - rank * (n_rows + n_columns - rank) + n_constraints
        largest = math.sqrt(n_rows - rank + 1) + math.sqrt(n_columns - rank + 1)
        return float(largest**2 / max(freedom, 1))

    def _missed_share(self, fit: Parafac2Result) -> float:
        a, profiles, c = fit.factors
        # In units of the largest weight, the squares are safe.
        unit = fit.weights[0] or 1.0
        missed = total = 0.0
        for k, held in enumerate(self._held):
            values = preprocessed(cells_of(self.request.members[k], "X"), fit)[held] / unit
            model = (profiles[k] * (a[k] * fit.weights / unit)) @ c.T
            missed += float(np.sum((values - model[held]) ** 2))
            total += float(values @ values)
        return missed / total if total > 0 else 0.0


def _held_out_cells(request: SliceRequest, share: float) -> list[NDArray[np.bool_]]:
    """Random observed cells of each slice, but never all those of a row, or of a column."""
    random = np.random.default_rng([request.seed, 1])
    masks, n_kept = [], np.zeros(request.whole.n_columns, int)
    for member in request.members:
        observed = ~np.isnan(cells_of(member, "X"))
        held = observed & (random.random(observed.shape) < share)
        held[(held == observed).all(axis=1)] = False
        n_kept += np.count_nonzero(observed & ~held, axis=0)
        masks.append(held)
    return [held & (n_kept > 0) for held in masks]
