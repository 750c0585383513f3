"""Arrays that list some of their cells, in memory or as the chunks of a Dask array."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, product
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._sources.stored import InDask
from lsfast._types import Floats

Absent: TypeAlias = Literal["zero", "missing"]
Indices: TypeAlias = NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class Sparse:
    """Cells in any order. Their arrays may be the user's own, and are never written to."""

    indices: tuple[Indices, ...]
    """For each axis, the cells' places along it."""
    values: NDArray[Any]
    shape: tuple[int, ...]
    absent: Absent
    """What an unlisted cell is."""
    name: str
    """What messages call the array."""
    weights: NDArray[Any] | None = None
    """One for each cell."""
    zero_weights: Floats | None = None
    """Those of unlisted zeros, as an array that broadcasts. No cell is listed where they are 0."""
    labels: Mapping[int, Any] = field(default_factory=dict)
    """For some axes, what messages call the slices: their labels, or their first places."""
    _sorted: list[_core.Listing] = field(default_factory=list, init=False, repr=False)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of listed cells."""
        return len(self.values)

    def listing(self, n_threads: int) -> _core.Listing:
        """The cells as the passes read them. They are sorted once."""
        if not self._sorted:
            cells = (self.indices, self.values, self.weights)
            unlisted = (self.shape, self.absent, self.zero_weights)
            self._sorted.append(_core.Listing(cells, *unlisted, self.name, self.place, n_threads))
        return self._sorted[0]

    def place(self, index: Sequence[int]) -> str:
        """Where a cell is in the array as the user passed it."""
        own = [self.labels[a][i] if a in self.labels else i for a, i in enumerate(index)]
        text = ", ".join(repr(str(each)) if isinstance(each, str) else str(each) for each in own)
        are_labels = any(not isinstance(each, np.ndarray) for each in self.labels.values())
        return f"({text})" if are_labels else f"index ({text})"

    def only(self, kept: NDArray[np.bool_]) -> "Sparse":
        """With the other cells unlisted."""
        if kept.all():
            return self
        return replace(
            self,
            indices=tuple(along[kept] for along in self.indices),
            values=self.values[kept],
            weights=None if self.weights is None else self.weights[kept],
        )

    def moved(self, places: Mapping[int, tuple[Indices, int]]) -> "Sparse":
        """For some axes, each slice's new place, or -1 to drop it, and the axis's new length."""
        indices, shape, zero_weights = list(self.indices), list(self.shape), self.zero_weights
        kept, labels = np.ones(self.size, bool), dict(self.labels)
        for axis, (to, length) in places.items():
            indices[axis], shape[axis] = to.astype(np.int32)[indices[axis]], length
            kept &= indices[axis] >= 0
            origins = np.zeros(length, np.intp)
            origins[to[to >= 0]] = np.flatnonzero(to >= 0)
            labels[axis] = labels[axis][origins] if axis in labels else origins
            if zero_weights is not None and zero_weights.shape[axis] > 1:
                zero_weights = _moved_weights(zero_weights, axis, to, length, self.name)
        moved = replace(self, indices=tuple(indices), shape=tuple(shape), zero_weights=zero_weights)
        return replace(moved, labels=labels).only(kept)

    def slices(self, chosen: Mapping[int, Indices]) -> "Sparse":
        """The slices at these distinct places along some axes."""
        places = {}
        for axis, own in chosen.items():
            to = np.full(self.shape[axis], -1, np.int32)
            to[own] = np.arange(len(own))
            places[axis] = (to, len(own))
        return self.moved(places)

    def transposed(self, order: Sequence[int]) -> "Sparse":
        if list(order) == sorted(order):
            return self
        return replace(
            self,
            indices=tuple(self.indices[axis] for axis in order),
            shape=tuple(self.shape[axis] for axis in order),
            zero_weights=None if self.zero_weights is None else self.zero_weights.transpose(order),
            labels={order.index(axis): own for axis, own in self.labels.items()},
        )

    def __getstate__(self) -> dict[str, Any]:
        # A worker that receives a chunk sorts it anew.
        return vars(self) | {"_sorted": []}

    def __sizeof__(self) -> int:
        """What Dask counts for a chunk: its cells, and a sorted copy for each axis."""
        numbers = 1 if self.weights is None else 2
        return self.size * (self.ndim + 1) * (4 * self.ndim + 8 * numbers)


class SparseInDask(InDask):
    """A Dask array whose chunks are ``Sparse``."""

    def __init__(self, array: Any, absent: Absent) -> None:
        super().__init__(array, np.dtype(float))
        self.absent = absent

    def persisted(self) -> "SparseInDask":
        """With its chunks held by the workers, so that each is sorted once and not in each pass."""
        return SparseInDask(self.array.persist(), self.absent)

    def gathered(self) -> Sparse:
        """All chunks as one list in memory."""
        import dask

        blocks = self.array.to_delayed()
        chunks: Sequence[Sparse] = dask.compute(*blocks.ravel())  # type: ignore[attr-defined, no-untyped-call]
        if any(chunk.zero_weights is not None for chunk in chunks):
            raise ValueError(
                "X is in Dask and its zeros have weights; pass its compute(), as the list of its "
                "cells would be loaded anyway"
            )
        corners = product(*(accumulate(own[:-1], initial=0) for own in self.array.chunks))
        moved = [
            [
                along.astype(np.int32) + first
                for along, first in zip(chunk.indices, corner, strict=True)
            ]
            for chunk, corner in zip(chunks, corners, strict=True)
        ]
        weights = None
        if any(chunk.weights is not None for chunk in chunks):
            parts = [np.ones(c.size) if c.weights is None else c.weights for c in chunks]
            weights = np.concatenate(parts)
        return Sparse(
            tuple(map(np.concatenate, zip(*moved, strict=True))),
            np.concatenate([chunk.values for chunk in chunks]),
            self.shape,
            self.absent,
            "X",
            weights,
        )


def entries_at(array: NDArray[Any], indices: Sequence[Indices]) -> NDArray[Any]:
    """Of an array that has length 1 along the axes where it is broadcast."""
    index = [along if n > 1 else 0 for along, n in zip(indices, array.shape, strict=True)]
    return np.asarray(array[tuple(index)])


def _moved_weights(weights: Floats, axis: int, to: Indices, length: int, name: str) -> Floats:
    kept = np.flatnonzero(to >= 0)
    if len(kept) < length:
        raise ValueError(
            f"{name} lacks some labels of axis {axis}, so the weights of its zeros there are not "
            "known; list a zero for each such label"
        )
    return np.take(weights, kept[np.argsort(to[kept])], axis)
