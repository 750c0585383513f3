"""A centred and scaled table as a matrix that is only multiplied, never formed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lsfast import _core
from lsfast._inputs.tables import Table
from lsfast._moments.moments import Moments, scaling_of
from lsfast._types import Floats


@dataclass
class ScaledTable:
    """The matrix M: standard scores times ``sizes``, over the root of n; or its transpose.

    The rows of a weighted table are multiplied by its ``roots``.
    """

    table: Table
    moments: Moments
    sizes: Floats
    threads: int
    transposed: bool = False

    @cached_property
    def _scaling(self) -> Floats:
        scaling = scaling_of(self.moments.mean, self.moments.remainder, self.moments.spread)
        scaling[:, 1:] *= self.sizes[:, None] / self.table.n_rows**0.5
        return scaling

    def transpose(self) -> "ScaledTable":
        return replace(self, transposed=not self.transposed)

    def gram(self) -> Floats:
        """M'M, not to be written to."""
        if self.transposed:
            data, roots = self.table.data, self.table.roots
            return _core.cross_products(data, self._scaling, True, self.threads, roots=roots)
        if np.all(self.sizes == 1):
            return self.moments.correlations
        return self.moments.correlations * np.outer(self.sizes, self.sizes)

    def times(self, v: Floats) -> Floats:
        """M V"""
        data, roots = self.table.data, self.table.roots
        return _core.table_times(data, self._scaling, self.transposed, v, self.threads, roots=roots)

    def image(self, v: Floats) -> tuple[Floats, Floats]:
        """M'(M V) and (M V)'(M V), from one pass."""
        data, roots = self.table.data, self.table.roots
        return _core.table_image(data, self._scaling, self.transposed, v, self.threads, roots=roots)

    def to_array(self) -> Floats:
        """M, for a table that is not transposed."""
        shift, factor, offset = self._scaling.T
        values, roots = self.table.to_array(), self.table.roots
        if roots is None:
            return np.asarray((values - shift) * factor + offset)
        values[roots == 0] = shift
        return np.asarray(((values - shift) * factor + offset) * roots[:, None])


def relative_sizes(spread: Floats) -> tuple[Floats, float]:
    """Spreads as shares of the largest, whose squares are safe, and that largest."""
    largest = float(spread.max()) or 1.0
    return spread / largest, largest


def preprocessed_sizes(spread: Floats, standardize: bool) -> tuple[Floats, float]:
    """The same for the columns after preprocessing."""
    return (np.ones(len(spread)), 1.0) if standardize else relative_sizes(spread)
