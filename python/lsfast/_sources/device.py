"""The passes over a block on a GPU, through the array API. Only their results come back."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import array_api_compat
import numpy as np

from lsfast._sources.stored import OnDevice, loaded, nan_where_masked, to_host
from lsfast._types import Floats

if TYPE_CHECKING:
    from lsfast._core import Cells


class Device:
    """The namespace and the device of an array."""

    def __init__(self, array: OnDevice) -> None:
        self.xp = array_api_compat.array_namespace(array.array)
        self._device = array_api_compat.device(array.array)

    def check(self, name: str) -> None:
        if "float64" not in self.xp.__array_namespace_info__().dtypes(device=self._device):
            raise TypeError(
                f"{name} is on the device {self._device}, which lacks the float64 that sums need; "
                "move it to the CPU"
            )

    def run(self, name: str, *arguments: Any) -> Any:
        # The solvers expect overflow and NaN in a sum, and a namespace may be built on NumPy.
        with self._current(), np.errstate(all="ignore"):
            return getattr(self, name)(*arguments)

    def put(self, array: Any) -> Any:
        if isinstance(array, OnDevice):
            array = array.array.detach() if hasattr(array.array, "detach") else array.array
        else:
            # PyTorch takes no array that is read-only, byte-swapped or reversed.
            array = np.array(nan_where_masked(loaded(array)), order="C")
            array = array.astype(array.dtype.newbyteorder("="), copy=False)
        return self.xp.asarray(array, device=self._device)

    def floats(self, array: Any) -> Any:
        with self._current():
            return self.xp.astype(self.put(array), self.xp.float64, copy=False)

    def get(self, array: Any) -> Floats:
        return np.array(to_host(array))

    def _current(self) -> Any:
        """CuPy computes on the thread's current device, wherever the operands are."""
        return self._device if array_api_compat.is_cupy_namespace(self.xp) else nullcontext()


class DeviceArray(Device):
    """The passes of ``_core.Passes``."""

    def __init__(self, block: OnDevice, masks: Sequence[tuple[Any, bool]]) -> None:
        super().__init__(block)
        self._block, self._masks, self._n_axes = block, masks, block.ndim

    def scan(self, cells: "Cells") -> tuple[float, float, int]:
        xp, n_missing = self.xp, 0
        z = self._values(cells) if cells["reading"] == "values" else self._read(cells)
        if math.isnan(squares := self._sum_squares(z)):
            missing = xp.isnan(z)
            z, n_missing = xp.where(missing, 0.0, z), int(xp.count_nonzero(missing))
            squares = self._sum_squares(z)
        return squares, max(float(xp.max(z)), -float(xp.min(z))), n_missing

    def contract(self, cells: "Cells", weights: Floats, axes: list[int]) -> Floats:
        pairs = (tuple(axes), tuple(range(len(axes))))
        return self.get(self.xp.tensordot(self._read(cells), self.put(weights), axes=pairs))

    def contract_factors(self, cells: "Cells", factors: list[Floats], axes: list[int]) -> Floats:
        first = max(axes, key=lambda axis: self._block.shape[axis])
        matrices = {axis: self.put(factors[axis]) for axis in axes}
        partial = self._times(self._read(cells), first, matrices[first])
        return self.get(self._finish(partial, first, matrices))

    def axis_products(self, cells: "Cells", factors: list[Floats]) -> tuple[list[Floats], float]:
        z, matrices = self._read(cells), dict(enumerate(map(self.put, factors)))
        products = []
        for axis, (first, partial) in enumerate(self._partials(z, matrices, list(matrices))):
            others = {other: matrix for other, matrix in matrices.items() if other != axis}
            products.append(self.get(self._finish(partial, first, others)))
        return products, self._sum_squares(z) if cells["reading"] == "residuals" else 0.0

    def project(self, cells: "Cells", bases: list[Floats], kept: list[int]) -> list[Floats]:
        matrices, results = dict(enumerate(map(self.put, bases))), []
        partials = self._partials(self._read(cells), matrices, kept)
        for axis, (first, partial) in zip(kept, partials, strict=True):
            for other in sorted(matrices.keys() - {axis, first}, reverse=True):
                partial = self._times(partial, other, matrices[other])
            results.append(self.get(partial))
        return results

    def _values(self, cells: "Cells") -> Any:
        """Preprocessed, with NaN for missing cells. Plain float64 data are not copied."""
        z = self.floats(self._block)
        if cells["unit"] != 1:
            z = z * cells["unit"]
        for mask, hides in self._masks:
            z = self.xp.where(self.put(mask) == hides, math.nan, z)
        for offsets in cells["offsets"]:
            z = z if offsets is None else z - self.put(offsets)
        for axis, scales in enumerate(cells["scales"]):
            if len(scales):
                z = z * self.put(scales.reshape(-1, *[1] * (self._n_axes - 1 - axis)))
        return z

    def _read(self, cells: "Cells") -> Any:
        xp, z, reading = self.xp, self._values(cells), cells["reading"]
        if reading == "observed":
            return xp.astype(~xp.isnan(z), xp.float64)
        if reading == "values":
            z = z if cells["complete"] else xp.where(xp.isnan(z), 0.0, z)
        else:
            model = self._model(cells["model"])
            z = xp.where(xp.isnan(z), 0.0, z - model)
            z = model + cells["gain"] * z if reading == "imputed" else z
        return z * z if cells["squared"] else z

    def _model(self, factors: Sequence[Floats]) -> Any:
        left, *middle, last = map(self.put, factors)
        for factor in middle:
            left = self.xp.reshape(left[:, None, :] * factor, (-1, factor.shape[1]))
        return self.xp.reshape(left @ last.T, tuple(self._block.shape))

    def _sum_squares(self, z: Any) -> float:
        flat = self.xp.reshape(z, (-1,))
        return float(flat @ flat)

    def _times(self, z: Any, axis: int, matrix: Any) -> Any:
        """Each fibre along ``axis`` times the matrix. Unlike tensordot, it does not transpose."""
        before, after = tuple(z.shape[:axis]), tuple(z.shape[axis + 1 :])
        if after:
            product = matrix.T @ self.xp.reshape(z, (-1, z.shape[axis], math.prod(after)))
        else:
            product = self.xp.reshape(z, (-1, z.shape[axis])) @ matrix
        return self.xp.reshape(product, (*before, matrix.shape[1], *after))

    def _partials(self, z: Any, matrices: dict[int, Any], kept: list[int]) -> list[tuple[int, Any]]:
        """For each kept axis, another axis and the product along it: at most two reads in all."""
        order = sorted(matrices, key=lambda axis: (axis in kept, -z.shape[axis]))
        firsts = [order[axis == order[0]] for axis in kept]
        partials = {first: self._times(z, first, matrices[first]) for first in set(firsts)}
        return [(first, partials[first]) for first in firsts]

    def _finish(self, partial: Any, first: int, matrices: dict[int, Any]) -> Any:
        """Contract component r, which lies along ``first``, with column r of each other matrix."""
        partial = self.xp.moveaxis(partial, first, -1)
        remaining = [axis for axis in range(self._n_axes) if axis != first]
        for axis in sorted(matrices.keys() - {first}, reverse=True):
            place = remaining.index(axis)
            partial = self.xp.sum(self.xp.moveaxis(partial, place, -2) * matrices[axis], axis=-2)
        return partial
