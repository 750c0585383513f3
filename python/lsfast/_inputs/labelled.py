"""The one record that every container is read into."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from lsfast._inputs.frames import Frame
from lsfast._inputs.labels import Coords, label_array, places, places_of, plain_labels
from lsfast._inputs.numbers import check_real, real_numbers
from lsfast._sources.sparse import Sparse, SparseInDask
from lsfast._sources.stored import OnDevice, Places, Stored, loaded, rearranged
from lsfast._types import Label


def default_dims(n_axes: int) -> tuple[str, ...]:
    return tuple(f"axis_{axis}" for axis in range(n_axes))


@dataclass(eq=False)
class Labelled:
    """Values with the names and labels of their axes. These are empty where the data had none."""

    values: NDArray[Any] | Stored | Frame | Sparse
    """A NumPy array, which may be masked; one that lives elsewhere; typed columns; or a list."""
    dims: tuple[str, ...] = ()
    indexes: tuple[Any, ...] = ()
    """For each axis a pandas index, an array of labels or None."""
    counted: tuple[int, ...] = ()
    """The axes whose index is the count that pandas makes up, which says nothing of the order."""
    title: "Label | None" = None
    """The name of a vector."""
    weights: Any = None
    """For the cells of a dense array: one with its axes, of length 1 where it is broadcast."""

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.values, Sparse | SparseInDask)

    @cached_property
    def coords(self) -> Coords:
        """For each axis, the labels that the user gave it."""
        indexes = self.indexes or (None,) * len(self.values.shape)
        return tuple(
            None if index is None or axis in self.counted else label_array(index)
            for axis, index in enumerate(indexes)
        )

    def names(self, axis: int) -> tuple[Label, ...] | None:
        """The labels along an axis, as the names of variables."""
        index = self.indexes[axis] if self.indexes else None
        return None if index is None else plain_labels(index)

    def axes(self) -> dict[str, Any]:
        """The fields of ``Labels``."""
        return {"dims": self.dims or default_dims(len(self.coords)), "coords": self.coords}

    def array(self, name: str) -> Any:
        """The values as one array, wherever that lives."""
        if self.is_sparse:
            raise TypeError(f"{name} must be a dense array, not a sparse one")
        return self.values.to_array(name) if isinstance(self.values, Frame) else self.values

    def in_memory(self, name: str) -> NDArray[Any]:
        """The values as a NumPy array of real numbers, which may be masked."""
        return real_numbers(loaded(self.array(name)), name)

    def for_passes(self, name: str, max_memory: int | None) -> Any:
        """The same, except that an array stays where it is if it is not worth loading."""
        array = self.array(name)
        if not isinstance(array, Stored) or array.dtype == object or array.fits(max_memory):
            return real_numbers(loaded(array, max_memory), name)
        check_real(array.dtype, name)
        if isinstance(array, OnDevice):
            from lsfast._sources.device import Device

            Device(array).check(name)
        return array

    def axis_order(self, dims: tuple[str, ...], name: str, owner: str) -> list[int]:
        """The axes named ``dims``, after those that are left over."""
        axes = range(len(self.values.shape))
        if not (self.dims and dims) or self.dims[-len(dims) :] == dims:
            return list(axes)
        found = places_of(self.dims, dims, name, "dimension", owner)
        return [axis for axis in axes if axis not in found] + found

    def taken(self, order: Sequence[int], moves: Places, name: str) -> "Labelled":
        """The slices at some places along some axes, and then the axes in ``order``."""
        if isinstance(self.values, Frame) and list(order) == [0, 1] and 0 not in moves:
            # The columns that are left out may be of any type.
            values = self.values.take(moves[1].tolist()) if moves else self.values
        else:
            values = rearranged(self.array(name), order, moves)
        indexes = [index[moves[a]] if a in moves else index for a, index in enumerate(self.indexes)]
        dims = tuple(self.dims[axis] for axis in order if self.dims)
        weights = self.weights
        if weights is not None:
            own = {axis: chosen for axis, chosen in moves.items() if weights.shape[axis] > 1}
            weights = rearranged(weights, order, own)
        return Labelled(values, dims, tuple(indexes[a] for a in order if indexes), weights=weights)

    def aligned(self, order: Sequence[int], coords: Coords, name: str, owner: str) -> "Labelled":
        """With the axes in ``order``, and along each the labels in the order of ``coords``.

        An axis to be broadcast stays as it is.
        """
        moves = {}
        for axis, wanted in zip(order, coords, strict=True):
            if wanted is not None:
                where = repr(self.dims[axis]) if self.dims else f"axis {axis}"
                chosen = places(self.coords[axis], wanted, f"{where} of {name}", owner)
                if chosen is not None and self.values.shape[axis] > 1:
                    moves[axis] = chosen
        return self.taken(order, moves, name)
