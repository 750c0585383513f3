"""Where the missing cells of a file are, at a bit a cell, for the passes that need no more."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lsfast._sources.stored import Stored

if TYPE_CHECKING:
    from lsfast._core import InMemory

# The share of max_memory that the bits may take.
_MEMORY_SHARE = 0.25


class Holes(Stored):
    """Zeros, masked at the missing cells. It is read in the blocks in which it was noted."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(np.broadcast_to(np.uint8(0), shape), np.dtype(np.uint8))
        self._bits: dict[tuple[int, ...], NDArray[np.uint8]] = {}

    @staticmethod
    def fit_in(shape: tuple[int, ...], memory: int) -> bool:
        return math.prod(shape) / 8 <= _MEMORY_SHARE * memory

    def note(self, corner: tuple[int, ...], block: "InMemory") -> None:
        values, masks = block
        missing = values != values
        for mask, hides in masks:
            missing |= mask == hides
        self._bits[corner] = np.packbits(missing)

    def __getitem__(self, index: Any) -> Any:
        shape = self.array[index].shape
        bits = self._bits.get(tuple(span.start for span in index))
        if bits is None:
            return np.zeros(shape, np.uint8)
        missing = np.unpackbits(bits, count=math.prod(shape)).reshape(shape)
        return np.ma.MaskedArray(missing, missing.view(bool))
