"""Sums over one block after another, for an array in a file or on a device."""

import math
import mmap
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import numpy as np

from lsfast._sources import kinds
from lsfast._sources.sums import Block, Operand, Output, Pieces, assemble, pieces_of, substitute
from lsfast._types import Floats

# Larger blocks are no faster to read, and the first has nothing to overlap with.
_FILE_BLOCK = 2**26
# A pass on a device may hold this many float64 arrays of a block's size.
_DEVICE_COPIES = 5


class BlockRunner:
    """Reads the next block while the last is worked on. Blocks span the ``whole`` axes."""

    def __init__(
        self,
        main: Any,
        stored: Sequence[Operand],
        shape: tuple[int, ...],
        whole: Collection[int],
        max_memory: int | None,
    ) -> None:
        chunk = (*kinds.chunk_shape(main), 1)[: len(shape)]
        if any(kinds.home_of(operand.values) == "device" for operand in stored):
            most = wanted = (max_memory or kinds.DEVICE_MEMORY) // (8 * _DEVICE_COPIES)
        else:
            n_bytes = sum(math.prod(o.values.shape) * o.values.dtype.itemsize for o in stored)
            cell_bytes = math.ceil(n_bytes / math.prod(shape))
            budget = _checked_budget(max_memory, math.prod(chunk) * main.dtype.itemsize)
            most, wanted = budget // 2 // cell_bytes, min(budget // 8, _FILE_BLOCK) // cell_bytes
        order = list(range(len(shape)))
        if isinstance(main, np.ndarray) and main.ndim == len(shape):
            order.sort(key=lambda axis: -abs(main.strides[axis]))
        self._shape, self._order = shape, order
        self._steps = block_shape(shape, chunk, order, whole, wanted, most)

    def total(
        self,
        function: Callable[..., Sequence[Any]],
        arguments: Sequence[Any],
        outputs: Sequence[Output],
        n_threads: int,
    ) -> list[Floats]:
        def read(block: Block) -> tuple[Block, Any]:
            return block, substitute(arguments, Operand, lambda operand: _read(operand, block))

        def parts() -> Iterator[Pieces]:
            reads = (reader.submit(read, block) for block in self._blocks())
            coming = next(reads, None)
            while coming is not None:
                block, given = coming.result()
                coming = next(reads, None)
                yield pieces_of(function(*given, n_threads), outputs, block)

        with ThreadPoolExecutor(1, "lsfast-read") as reader:
            return assemble(parts(), outputs, self._shape)

    def _blocks(self) -> Iterator[Block]:
        """In the order in which they are stored."""
        cuts = [
            [slice(first, min(first + step, length)) for first in range(0, length, step)]
            for length, step in zip(self._shape, self._steps, strict=True)
        ]
        places = np.argsort(self._order)
        for block in product(*(cuts[axis] for axis in self._order)):
            yield tuple(block[place] for place in places)


def _checked_budget(max_memory: int | None, chunk_bytes: int) -> int:
    if max_memory is None:
        return max(kinds.FILE_MEMORY, 4 * chunk_bytes)
    if chunk_bytes > max_memory:
        raise ValueError(
            f"max_memory is {max_memory:,} bytes, but one chunk of the file takes {chunk_bytes:,}"
        )
    return max_memory


def block_shape(
    shape: Sequence[int],
    chunk: Sequence[int],
    order: Sequence[int],
    whole: Collection[int],
    wanted: int,
    most: int,
) -> list[int]:
    """As many whole chunks as make ``wanted`` cells, or a part of one that is over ``most``.

    ``order`` runs from the slowest axis to the fastest.
    """
    block = [shape[axis] if axis in whole else chunk[axis] for axis in range(len(shape))]
    free = [axis for axis in order if axis not in whole]
    for axis in free:
        block[axis] = min(block[axis], max(most * block[axis] // math.prod(block), 1))
    for axis in reversed(free):
        if block[axis] == chunk[axis]:
            block[axis] = min(block[axis] * max(wanted // math.prod(block), 1), shape[axis])
    return block


def _read(operand: Operand, block: Block) -> Any:
    index = operand.index(block)
    part = operand.values[index]
    if kinds.is_mapped(part):
        _touch_pages(np.asarray(part))
    elif kinds.home_of(operand.values) == "file":
        part = np.asanyarray(part)
        check_part(part, index)
    return part


def _touch_pages(part: Any) -> None:
    """Have the system read a part of a memory map, by looking at one cell of each page."""
    part = part.transpose(np.argsort(np.abs(part.strides))[::-1])
    if part.flags.c_contiguous:
        part = part.reshape(-1)
    part[..., :: max(mmap.PAGESIZE // max(abs(part.strides[-1]), 1), 1)].max()


def check_part(part: Any, index: Sequence[slice]) -> None:
    """The compiled passes trust the shape of what they are given."""
    expected = tuple(span.stop - span.start for span in index)
    if tuple(part.shape) != expected:
        raise ValueError(f"a block of the data should have shape {expected}, not {part.shape}")
