"""The fits behind ``select_rank`` for a stored array, on cores that take a few passes in all.

A spike leaves a missing cell, and so ends that: the fits then read the array.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from lsfast.multiway.diagnostics.core_consistency import consistency_of
from lsfast.multiway.diagnostics.options import Fitted
from lsfast.multiway.diagnostics.rank_search import TOO_FEW_CELLS, RankSearch
from lsfast.multiway.diagnostics.stored_request import CoreRequest
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.passes import residual_cells
from lsfast.multiway.preprocessing import Preprocessing

if TYPE_CHECKING:
    from lsfast._core import Cells

_AS_THEY_ARE = Preprocessing(center=(), offsets=(), scale=(), scales=())


class CoreSearch(RankSearch):
    """Its request starts as a ``CoreRequest``."""

    def held_out_error(self, rank: int) -> float:
        """One pass measures the errors of all ranks so far, and of those just below them."""
        request = self.request
        if not isinstance(request, CoreRequest) or rank in self._errors:
            return super().held_out_error(rank)
        wanted = {each - step for each in (rank, *self._fits) for step in (0, 1)}
        ranks = sorted(each for each in wanted - set(self._errors) if self.can_fit(each))
        if self._training is request:
            real = [each for each in self._fits if not self.fits_noise(each)]
            known = self.fit(max(real, default=min(self._fits)))
            self._training = request.training_core(self._held, self._share, known)
        readings = [residual_cells(self._training_fit(each)) for each in ranks]
        values: Cells = readings[0] | {"reading": "values", "model": []}
        present: Cells = values | {"reading": "observed"}
        count, total, *missed = request.within(self._held).sums_of_squares(
            [present, values, *readings], request.threads
        )
        if count == 0:
            raise ValueError(TOO_FEW_CELLS)
        for each, squares in zip(ranks, missed, strict=True):
            self._errors[each] = squares / total if total > 0 else 0.0
        return self._errors[rank]

    def _hold_out(self) -> None:
        if isinstance(self.request, CoreRequest):
            # The other cells get their core once there is a model to fill in the held ones.
            self._training = self.request
        else:
            super()._hold_out()

    def _is_exhausted(self, rank: int) -> bool:
        if isinstance(self.request, CoreRequest):
            return self.is_large and self.fits_noise(rank)
        return super()._is_exhausted(rank)

    def _find_consistency(self, rank: int) -> float:
        request = self.request
        if not isinstance(request, CoreRequest):
            return super()._find_consistency(rank)
        fit = replace(self.fit(rank), preprocessing=_AS_THEY_ARE, _unit=request.unit)
        return consistency_of(request.data(), fit, request.threads)

    def _fit_fully(self, rank: int) -> Fitted[ParafacResult]:
        """The starts compete on the core, and only the winner goes on to the array."""
        request = self.request
        fitted = super()._fit_fully(rank)
        if not isinstance(request, CoreRequest):
            return fitted
        rough, whole = fitted.model, request.whole
        start = [rough.factors[0] * rough.weights, *rough.factors[1:]]
        model, warnings = whole.fit(rank, whole.options | {"n_starts": None}, start)
        losses = rough.start_losses - rough.start_losses.min() + model.start_losses.min()
        return Fitted(replace(model, start_losses=losses), warnings)
