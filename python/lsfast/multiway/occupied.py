"""Fitting only the slices of a sparse array that list a cell, so that its shape costs no time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lsfast._inputs.labelled import Labelled
from lsfast._sources.sparse import Indices, Sparse
from lsfast._types import Floats
from lsfast.multiway.factors import Constraint

if TYPE_CHECKING:
    from lsfast._core import Diagnosis, ParafacFit, TuckerFit

# An axis is shortened if at most this share of its slices lists a cell.
_MOST_OCCUPIED = 0.75


class Occupied:
    """The slices that take part in a fit. The rows of the others are zero, or are not known."""

    def __init__(
        self, data: Labelled, constraints: Sequence[Constraint], scaled: bool, least: int = 1
    ) -> None:
        """Each axis keeps at least ``least`` slices."""
        self.data = data
        self._shape = data.values.shape
        self._kept: dict[int, Indices] = {}
        cells = data.values
        # Unlisted zeros count in the mean square of a slice, and in the mean of the weights.
        if not isinstance(cells, Sparse) or cells.size == 0 or cells.zero_weights is not None:
            return
        if scaled:
            return
        for axis, constraint in enumerate(constraints):
            # The other constraints tie a row to its neighbours.
            if isinstance(constraint, str | None) and constraint in (None, "nonnegative"):
                occupied = np.zeros(cells.shape[axis], bool)
                occupied[cells.indices[axis]] = True
                occupied[:least] |= np.count_nonzero(occupied) < least
                if occupied.mean() <= _MOST_OCCUPIED:
                    self._kept[axis] = np.flatnonzero(occupied)
        self._are_missing = cells.absent == "missing"
        if self._kept:
            self.data = replace(data, values=cells.slices(self._kept), indexes=())

    def rows_of(self, factors: list[Floats]) -> list[Floats]:
        return [each[self._kept.get(axis, ...)] for axis, each in enumerate(factors)]

    def restore(self, fit: "ParafacFit | TuckerFit") -> None:
        """Put the other slices back into a fit."""
        for axis, kept in self._kept.items():
            factor = np.zeros((self._shape[axis], fit["factors"][axis].shape[1]))
            factor[kept] = fit["factors"][axis]
            fit["factors"][axis] = factor
            is_empty = np.full(len(factor), self._are_missing)
            is_empty[kept] = False
            is_empty[kept[fit["empty_slices"][axis]]] = True
            fit["empty_slices"][axis] = np.flatnonzero(is_empty).tolist()

    def restore_groups(self, diagnosis: "Diagnosis") -> None:
        if diagnosis["groups"] and diagnosis["groups"][0] in self._kept:
            axis, through, own = diagnosis["groups"]
            members = np.full(self._shape[axis], -1)
            members[self._kept[axis]] = own
            diagnosis["groups"] = (axis, through, members.tolist())
