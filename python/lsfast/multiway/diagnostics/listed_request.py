"""A request whose array is sparse. Its sets of cells are flags along the list."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lsfast import _core
from lsfast._inputs.labelled import Labelled
from lsfast._sources.sparse import Indices, Sparse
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
        values = np.where(cells, np.nan, self.values.values)
        return replace(self, values=replace(self.values, values=values))

    def training(self, held: Flags, share: float) -> "ListedRequest":
        """Unlisted zeros are too many to hold any out, so the listed cells weigh more instead."""
        cells = self.without(held).values
        if cells.absent == "zero":
            weights = np.ones(cells.size) if cells.weights is None else cells.weights
            cells = replace(cells, weights=weights / (1 - share))
        return replace(self, values=cells)

    def data(self) -> "Data":
        return self.values.listing(self.threads)

    def within(self, cells: Flags) -> "Data":
        """With the unlisted zeros, if there are any."""
        if self.values.absent == "zero":
            return self.without(~cells).data()
        return self.values.only(cells).listing(self.threads)

    def held_out_ss(self, held: "Data", share: float, cells: "Cells") -> float:
        """Of the squares over the unlisted zeros, ``share`` counts as held out."""
        squares = _core.scan(held, cells, self.threads)[0]
        if self.values.absent == "missing" or cells["reading"] == "values":
            return squares
        zeros = self.within(np.zeros(self.values.size, bool))
        return squares - (1 - share) * _core.scan(zeros, cells, self.threads)[0]

    def part(self, rows: Indices) -> tuple[Labelled, dict[str, Any]]:
        return Labelled(self.values.slices({0: rows})), {}
