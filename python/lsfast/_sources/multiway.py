"""The passes of a multiway solver, as sums of the same passes over blocks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lsfast import _core
from lsfast._sources.blocks import runner_for
from lsfast._sources.stored import FILE_MEMORY, OnDevice, Stored, loaded
from lsfast._sources.sums import Operand, Output
from lsfast._types import Floats

if TYPE_CHECKING:
    from lsfast._core import Cells, InMemory

# Every block may give a whole result, so a large one would cost more than reading the block.
_RESULT_LIMIT = 2**18


class StoredArray:
    """Implements ``_core.Passes``. Each mask has the array's axes, some perhaps of length 1."""

    def __init__(
        self, array: Stored, masks: Sequence[tuple[Any, bool]], max_memory: int | None
    ) -> None:
        self.shape = array.shape
        self.cell_bytes = array.dtype.itemsize
        self.result_limit = min(_RESULT_LIMIT, (max_memory or FILE_MEMORY) // 128)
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


def with_masks(array: Any, masks: Sequence[tuple[Any, bool]]) -> "InMemory":
    """An array in memory as the extension takes it: beside these masks, and its own."""
    flags = [(np.broadcast_to(loaded(mask), array.shape), hides) for mask, hides in masks]
    if np.ma.is_masked(array):
        flags.append((array.mask, True))
    return np.asarray(array), flags


def _per_axis(arrays: Sequence[Floats]) -> list[Operand]:
    return [Operand(array, (axis,)) for axis, array in enumerate(arrays)]


def _run_pass(
    name: str, block: Any, masks: list[tuple[Any, bool]], cells: "Cells", *arguments: Any
) -> Any:
    """One pass over one block, where that lives, with its results in a flat list."""
    if isinstance(block, OnDevice):
        from lsfast._sources.device import DeviceArray

        result = DeviceArray(block, masks).run(name, cells, *arguments[:-1])
    else:
        result = getattr(_core, name)(with_masks(block, masks), cells, *arguments)
    if name == "project" and cells["single_precision"]:
        return [each.astype(np.float32) for each in result]  # The largest results that travel.
    if name == "axis_products":
        return [*result[0], result[1]]
    return [result] if isinstance(result, np.ndarray) else result
