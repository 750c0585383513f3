"""The passes over a block of a table on a GPU, through the array API."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lsfast._sources.device import Device
from lsfast._sources.stored import OnDevice
from lsfast._types import Floats


class DeviceTable(Device):
    """The numeric passes over a table, under their names in ``_core``."""

    def __init__(self, parts: Sequence[Any], roots: Floats | None = None) -> None:
        super().__init__(next(part for part in parts if isinstance(part, OnDevice)))
        matrices = [self.xp.reshape(self.floats(part), (part.shape[0], -1)) for part in parts]
        self._table = self.xp.concat(matrices, axis=1) if len(parts) > 1 else matrices[0]
        self._roots = None if roots is None else self.floats(roots[:, None])

    def column_sums(self, scaling: Floats, with_products: bool) -> tuple[Floats, Floats, Floats]:
        z = self._view(scaling, False)
        weighted = z if self._roots is None else z * self._roots
        sums, squares = (self.get(self.xp.sum(each, axis=0)) for each in (weighted, z * z))
        return sums, squares, self.get(z.T @ z) if with_products else np.empty((0, 0))

    def cross_products(self, scaling: Floats, transposed: bool) -> Floats:
        m = self._view(scaling, transposed)
        return self.get(m.T @ m)

    def table_times(self, scaling: Floats, transposed: bool, v: Floats) -> Floats:
        return self.get(self._view(scaling, transposed) @ self.put(v))

    def table_image(self, scaling: Floats, transposed: bool, v: Floats) -> tuple[Floats, Floats]:
        m = self._view(scaling, transposed)
        image = m @ self.put(v)
        return self.get(m.T @ image), self.get(image.T @ image)

    def _view(self, scaling: Floats, transposed: bool) -> Any:
        shift, unit, offset = map(self.put, scaling.T)
        z = (self._table - shift) * unit + offset
        if self._roots is not None:
            z = self.xp.where((self._roots > 0) & (unit != 0), z, 0.0) * self._roots
        return z.T if transposed else z
