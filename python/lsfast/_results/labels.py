"""What a fit remembers about the axes of an array."""

from dataclasses import dataclass

from lsfast._data.labels import Coords
from lsfast._results.base import Frozen


@dataclass(frozen=True, eq=False, kw_only=True)
class Labels(Frozen):
    """The names of an array's axes, and the labels along each."""

    dims: tuple[str, ...]
    """One name per axis: ``"axis_0"``, ``"axis_1"`` and so on where the data had none."""
    coords: Coords
    """One array of labels per axis, or None."""
