"""A request whose array is sparse. Its sets of cells are flags along the list."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lsfast import _core
from lsfast._inputs.labelled import Labelled
from lsfast._sources.sparse import Indices, Sparse
from lsfast._types import Floats
from lsfast.multiway.diagnostics.options import Flags, Request

if TYPE_CHECKING:
    from lsfast._core import Cells, Data

# A listed cell costs a pass about as much as this many of a dense array.
_CELL_COST = 5
# Odd constants that mix the bits of an index (Steele, Lea and Flood, 2014).
_MIXERS = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


@dataclass(frozen=True, slots=True)
class ListedRequest(Request):
    """Its mask and weights are part of the list."""

    values: Sparse

    @property
    def size(self) -> int:
        return _CELL_COST * self.values.size

    @property
    def has_spikes(self) -> bool:
        """Among zeros, single large cells are what the data consist of."""
        return self.values.absent == "missing"

    @property
    def copies_halves(self) -> bool:
        return True

    def draw_cells(self, share: float, random: np.random.Generator) -> Flags:
        """By a hash of its indices, so that a cell's order and its repeats do not matter."""
        hashes = np.full(self.values.size, random.integers(2**63), np.uint64)
        for along in self.values.indices:
            hashes ^= along.astype(np.uint64)
            for mixer in _MIXERS:
                hashes *= mixer
                hashes ^= hashes >> np.uint64(31)
        return hashes < np.uint64(share * 2.0**64)

    def mask_of(self, cell: tuple[int, ...]) -> Flags:
        places = zip(self.values.indices, cell, strict=True)
        return np.asarray(np.logical_and.reduce([along == place for along, place in places]))

    def without(self, cells: Flags) -> "ListedRequest":
        return self._with_values(np.where(cells, np.nan, self.values.values))

    def training(self, held: Flags, share: float) -> "ListedRequest":
        """Too many zeros would have to be held out, so the array is thinned instead.

        The held cells become zeros, and the rest grow so that each cell keeps its expectation.
        """
        if self.values.absent == "missing":
            return self.without(held)
        return self._with_values(self.values.values * (~held / (1 - share)))

    def data(self) -> "Data":
        return self.values.listing(self.threads)

    def within(self, cells: Flags) -> "Data":
        """Among zeros the others are zeros too, so that repeated cells still add up."""
        return self.values.only(cells).listing(self.threads)

    def held_out_ss(self, held: "Data", share: float, cells: "Cells") -> float:
        """Among zeros, the model's squares over the held cells count at their expectation.

        The sum over them of (x - m)^2 is that of x^2 - 2 x m, and ``share`` of all m^2.
        """
        squares = _core.scan(held, cells, self.threads)[0]
        if self.values.absent == "missing" or cells["reading"] == "values":
            return squares
        model: Cells = cells | {"unit": 0.0}
        return squares - (1 - share) * _core.scan(held, model, self.threads)[0]

    def part(self, rows: Indices) -> tuple[Labelled, dict[str, Any]]:
        return Labelled(self.values.slices({0: rows})), {}

    def _with_values(self, values: Floats) -> "ListedRequest":
        return replace(self, values=replace(self.values, values=values))
