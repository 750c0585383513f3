"""Sums over one block after another, for an array in a file or on a device."""

import math
import mmap
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from resource import RUSAGE_SELF, getrusage
from typing import Any

import numpy as np

from lsfast._sources import kinds
from lsfast._sources.sums import Block, Operand, Output, Pieces, assemble, pieces_of, substitute
from lsfast._types import Floats

# Larger blocks are no faster to read, and the first has nothing to overlap with.
_FILE_BLOCK = 2**26
# A pass on a device may hold this many float64 arrays of a block's size.
_DEVICE_COPIES = 5
# The cells of a mapped block that are tried, to learn whether it is cached.
_PROBES = 8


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
            most = budget // 2 // cell_bytes
            # The blocks of a memory map are not copied.
            wanted = most if kinds.is_mapped(main) else min(most // 4, _FILE_BLOCK // cell_bytes)
        order = list(range(len(shape)))
        if isinstance(main, np.ndarray) and main.ndim == len(shape):
            order.sort(key=lambda axis: -abs(main.strides[axis]))
        self._shape, self._order = shape, order
        self.block_shape = _block_shape(shape, chunk, order, whole, wanted, most)

    def total(
        self,
        function: Callable[..., Sequence[Any]],
        arguments: Sequence[Any],
        outputs: Sequence[Output],
        n_threads: int,
    ) -> list[Floats]:
        # One block is read while the other is worked on.
        buffers: list[dict[Operand, Any]] = [{}, {}]

        def read(count: int, block: Block) -> tuple[Block, Any]:
            part = partial(self._read, block, buffers[count % 2])
            return block, substitute(arguments, Operand, part)

        def parts() -> Iterator[Pieces]:
            reads = (reader.submit(read, *numbered) for numbered in enumerate(self._blocks()))
            coming = next(reads, None)
            while coming is not None:
                block, given = coming.result()
                coming = next(reads, None)
                yield pieces_of(function(*given, n_threads), outputs, block)

        with ThreadPoolExecutor(1, "lsfast-read") as reader:
            return assemble(parts(), outputs, self._shape)

    def _read(self, block: Block, buffers: dict[Operand, Any], operand: Operand) -> Any:
        array, index = operand.values, operand.index(block)
        if hasattr(array, "read_direct"):
            # h5py is several times faster with memory that has been used before.
            shape = [span.stop - span.start for span in index]
            if operand not in buffers:
                most = math.prod(span.stop for span in operand.index(next(self._blocks())))
                buffers[operand] = np.empty(most, array.dtype)
            part = buffers[operand][: math.prod(shape)].reshape(shape)
            array.read_direct(part, index)
            return part
        part = array[index]
        if kinds.is_mapped(part) and part.size:
            _page_in(np.asarray(part))
        elif kinds.home_of(array) == "file":
            part = np.asanyarray(part)
            check_part(part, index)
        return part

    def _blocks(self) -> Iterator[Block]:
        """In the order in which they are stored."""
        cuts = [
            [slice(first, min(first + step, length)) for first in range(0, length, step)]
            for length, step in zip(self._shape, self.block_shape, strict=True)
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


def _block_shape(
    shape: Sequence[int],
    chunk: Sequence[int],
    order: Sequence[int],
    whole: Collection[int],
    wanted: int,
    most: int,
) -> tuple[int, ...]:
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
    return tuple(block)


def _page_in(part: Any) -> None:
    """Have the system read a part of a memory map, by looking at one cell of each page.

    That would slow the passes over a cached file by a third, so a few pages are tried first.
    """
    part = part.transpose(np.argsort(np.abs(part.strides))[::-1])
    n_faults = getrusage(RUSAGE_SELF).ru_majflt
    part[np.unravel_index(range(0, part.size, part.size // _PROBES + 1), part.shape)].max()
    if getrusage(RUSAGE_SELF).ru_majflt > n_faults:
        part = part.reshape(-1) if part.flags.c_contiguous else part
        part[..., :: max(mmap.PAGESIZE // max(abs(part.strides[-1]), 1), 1)].max()


def check_part(part: Any, index: Sequence[slice]) -> None:
    """The compiled passes trust the shape of what they are given."""
    expected = tuple(span.stop - span.start for span in index)
    if tuple(part.shape) != expected:
        raise ValueError(f"a block of the data should have shape {expected}, not {part.shape}")
