"""The passes of a multiway solver, as sums of the same passes over blocks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lsfast import _core
from lsfast._limits import default_threads
from lsfast._sources.blocks import runner_for
from lsfast._sources.sparse import Indices, Sparse, SparseInDask
from lsfast._sources.stored import FILE_MEMORY, OnDevice, loaded
from lsfast._sources.sums import Operand, Output
from lsfast._types import Floats

if TYPE_CHECKING:
    from lsfast._core import CellList, Cells, Contents, InMemory

# Every block may give a whole result, so a large one would cost more than reading the block.
_RESULT_LIMIT = 2**18
# What a cell takes while a list of them is sorted, for each axis.
_LISTED_BYTES = 32

# An array beside the data, and the value at which it hides a cell; or weights, and None.
Mask: TypeAlias = tuple[Any, bool | None]


class StoredArray:
    """Implements ``_core.Passes``. Each mask has the array's axes, some perhaps of length 1."""

    def __init__(self, array: Any, masks: Sequence[Mask], max_memory: int | None) -> None:
        self.shape = array.shape
        self.cell_bytes = array.dtype.itemsize
        self._memory = max_memory or FILE_MEMORY
        self.result_limit = min(_RESULT_LIMIT, self._memory // 128)
        self._axes = tuple(range(array.ndim))
        if isinstance(array, OnDevice):
            from lsfast._sources.device import Device

            masks = [(OnDevice(Device(array).put(m), m.dtype), hides) for m, hides in masks]
        else:
            masks = [(m.load() if isinstance(m, OnDevice) else m, hides) for m, hides in masks]
        self._array = Operand(array, self._axes)
        self._masks = [(Operand(mask, self._axes), hides) for mask, hides in masks]
        stored = [self._array, *(mask for mask, _ in self._masks)]
        self._runner = runner_for(stored, self.shape, max_memory)
        self.block_shape = self._runner.block_shape
        self.contents: Contents = ("none", 0, 0.0, any(hides is None for _, hides in masks))
        if isinstance(array, SparseInDask):
            n_listed, n_weightless, n_weighted = self._runner.total(
                _count_listed, [self._array], [Output()] * 3, default_threads()
            )
            self.contents = (array.absent, int(n_listed), float(n_weightless), bool(n_weighted))

    def list_observed(self, count: int, n_threads: int) -> "CellList | None":
        """The observed cells of a dense array, unless they would take too much memory."""
        on_device = isinstance(self._array.values, OnDevice)
        if on_device or count * len(self.shape) * _LISTED_BYTES > self._memory:
            return None
        places = _per_axis([np.arange(length, dtype=np.int32) for length in self.shape])
        n_lists = len(self.shape) + 1 + self.contents[3]
        lists = self._runner.total(
            _list_block,
            [self._array, self._masks, places],
            [Output(self._axes, combine=None)] * n_lists,
            n_threads,
        )
        values, *weights = lists[len(self.shape) :]
        return lists[: len(self.shape)], values, weights[0] if weights else None

    def scan(self, cells: "Cells", n_threads: int) -> tuple[float, float, int]:
        outputs = [Output(), Output(combine=np.maximum), Output()]
        squares, largest, n_missing = self._total("scan", cells, [], outputs, n_threads)
        return float(squares), float(largest), int(n_missing)

    def contract(self, cells: "Cells", weights: Floats, axes: list[int], n_threads: int) -> Floats:
        arguments = [Operand(weights, tuple(axes)), axes]
        return self._total("contract", cells, arguments, [self._rest(axes)], n_threads)[0]

    def contract_factors(
        self, cells: "Cells", factors: list[Floats], axes: list[int], n_threads: int
    ) -> Floats:
        # Of the other factors, only the number of columns counts.
        used = [each if axis in axes else each[:1] for axis, each in enumerate(factors)]
        arguments = [_per_axis(used), axes]
        return self._total("contract_factors", cells, arguments, [self._rest(axes)], n_threads)[0]

    def axis_products(
        self, cells: "Cells", factors: list[Floats], n_threads: int
    ) -> tuple[list[Floats], float]:
        outputs = [*(Output((axis,)) for axis in self._axes), Output()]
        *products, squares = self._total(
            "axis_products", cells, [_per_axis(factors)], outputs, n_threads
        )
        return products, float(squares)

    def project(
        self, cells: "Cells", bases: list[Floats], kept: list[int], n_threads: int
    ) -> list[Floats]:
        outputs = [Output((*[None] * axis, axis)) for axis in kept]
        return self._total("project", cells, [_per_axis(bases), kept], outputs, n_threads)

    def _rest(self, summed: list[int]) -> Output:
        return Output(tuple(axis for axis in self._axes if axis not in summed))

    def _total(
        self, name: str, cells: "Cells", arguments: list[Any], outputs: list[Output], n_threads: int
    ) -> list[Floats]:
        offsets = [None if each is None else Operand(each, self._axes) for each in cells["offsets"]]
        per_block = {key: _per_axis(cells[key]) for key in ("scales", "model")}
        given = [name, self._array, self._masks, {**cells, **per_block, "offsets": offsets}]
        return self._runner.total(_run_pass, [*given, *arguments], outputs, n_threads)


def with_masks(array: Any, masks: Sequence[Mask]) -> "InMemory":
    """An array in memory as the extension takes it: beside these masks, and its own."""
    flags = [(np.broadcast_to(_plain(mask, hides), array.shape), hides) for mask, hides in masks]
    if np.ma.is_masked(array):
        flags.append((array.mask, True))
    return np.asarray(array), flags


def _plain(mask: Any, hides: bool | None) -> Any:
    """A weight that is masked is 0."""
    return np.ma.filled(loaded(mask), 0) if hides is None else loaded(mask)


def _count_listed(block: Sparse, n_threads: int) -> list[float]:
    return list(map(float, block.listing(n_threads).contents[1:]))


def _list_block(block: Any, masks: list[Mask], places: list[Indices], n_threads: int) -> list[Any]:
    indices, values, weights = _core.list_observed(with_masks(block, masks), n_threads)
    lists = [*(along[own] for along, own in zip(places, indices, strict=True)), values]
    return lists if weights is None else [*lists, weights]


def _per_axis(arrays: Sequence[Any]) -> list[Operand]:
    return [Operand(array, (axis,)) for axis, array in enumerate(arrays)]


def _run_pass(name: str, block: Any, masks: list[Mask], cells: "Cells", *arguments: Any) -> Any:
    """One pass over one block, where that lives, with its results in a flat list."""
    if isinstance(block, OnDevice):
        from lsfast._sources.device import DeviceArray

        result = DeviceArray(block, masks).run(name, cells, *arguments[:-1])
    else:
        data = (
            block.listing(arguments[-1]) if isinstance(block, Sparse) else with_masks(block, masks)
        )
        result = getattr(_core, name)(data, cells, *arguments)
    if name == "project" and cells["single_precision"]:
        return [each.astype(np.float32) for each in result]  # The largest results that travel.
    if name == "axis_products":
        return [*result[0], result[1]]
    return [result] if isinstance(result, np.ndarray) else result
