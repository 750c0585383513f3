"""The passes over a block on a GPU, through the array API. Only their results come back."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import array_api_compat
import numpy as np

from lsfast import _core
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

    def __init__(self, block: OnDevice, masks: Sequence[tuple[Any, bool | None]]) -> None:
        super().__init__(block)
        self._block, self._n_axes = block, block.ndim
        self._masks = [(mask, hides) for mask, hides in masks if hides is not None]
        self._weights = next((self.floats(mask) for mask, hides in masks if hides is None), None)

    def scan(self, cells: "Cells") -> tuple[float, float, int]:
        xp, z = self.xp, self._values(cells)
        counts = cells["reading"] == "values" or self._weights is not None
        n_missing = int(xp.count_nonzero(xp.isnan(z))) if counts else 0
        is_complete = n_missing == 0 and self._weights is None
        z, weights = self._unweighted(cells | {"complete": is_complete}, z)
        sizes = weights if weights is not None and cells["reading"] == "observed" else z
        largest = max(float(xp.max(sizes)), -float(xp.min(sizes)))
        return self._inner(z, _weigh(z, weights)), largest, n_missing

    def contract(self, cells: "Cells", weights: Floats, axes: list[int]) -> Floats:
        pairs = (tuple(axes), tuple(range(len(axes))))
        return self.get(self.xp.tensordot(self._read(cells), self.put(weights), axes=pairs))

    def contract_factors(self, cells: "Cells", factors: list[Floats], axes: list[int]) -> Floats:
        first = max(axes, key=lambda axis: self._block.shape[axis])
        matrices = {axis: self.put(factors[axis]) for axis in axes}
        partial = self._times(self._read(cells), first, matrices[first])
        return self.get(self._finish(partial, first, matrices))

    def axis_products(self, cells: "Cells", factors: list[Floats]) -> tuple[list[Floats], float]:
        plain, weights = self._unweighted(cells, self._values(cells))
        z = _weigh(plain * plain if cells["squared"] else plain, weights)
        matrices = dict(enumerate(map(self.put, factors)))
        products = []
        for axis, (first, partial) in enumerate(self._partials(z, matrices, list(matrices))):
            others = {other: matrix for other, matrix in matrices.items() if other != axis}
            products.append(self.get(self._finish(partial, first, others)))
        return products, self._inner(plain, z) if cells["reading"] == "residuals" else 0.0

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
        if self._weights is not None:
            z = self.xp.where(self._weights == 0, math.nan, z)
        for offsets in cells["offsets"]:
            z = z if offsets is None else z - self.put(offsets)
        for axis, scales in enumerate(cells["scales"]):
            if len(scales):
                z = z * self.put(scales.reshape(-1, *[1] * (self._n_axes - 1 - axis)))
        return z

    def _unweighted(self, cells: "Cells", z: Any) -> tuple[Any, Any]:
        """The reading of the values ``z``, and the weights that are still to multiply it."""
        xp, reading, weights = self.xp, cells["reading"], None
        if reading == "values" and cells["complete"]:
            return z, None
        missing = xp.isnan(z)
        if self._weights is not None:
            weights = xp.where(missing, 0.0, cells["weight_unit"] * self._weights)
            if not (float(xp.min(weights)) >= 0 and math.isfinite(float(xp.max(weights)))):
                raise ValueError(_core.invalid_weights)
        if reading == "observed":
            return xp.astype(~missing, xp.float64), weights
        if reading == "values":
            return xp.where(missing, 0.0, z), weights
        model = self._model(cells["model"])
        z = xp.where(missing, 0.0, z - model)
        if reading == "imputed":
            return model + cells["gain"] * _weigh(z, weights), None
        return z, weights

    def _read(self, cells: "Cells") -> Any:
        z, weights = self._unweighted(cells, self._values(cells))
        return _weigh(z * z if cells["squared"] else z, weights)

    def _model(self, factors: Sequence[Floats]) -> Any:
        left, *middle, last = map(self.put, factors)
        for factor in middle:
            left = self.xp.reshape(left[:, None, :] * factor, (-1, factor.shape[1]))
        return self.xp.reshape(left @ last.T, tuple(self._block.shape))

    def _inner(self, first: Any, second: Any) -> float:
        return float(self.xp.reshape(first, (-1,)) @ self.xp.reshape(second, (-1,)))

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


def _weigh(z: Any, weights: Any) -> Any:
    return z if weights is None else z * weights
