"""What a fit remembers about the axes of an array."""

from collections.abc import Sequence
from dataclasses import dataclass

from lsfast._inputs.labels import Coords
from lsfast._results.base import Frozen
from lsfast._results.parts import Axis, Parts, unused
from lsfast._types import Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Labels(Frozen):
    """The names of an array's axes, and the labels along each."""

    dims: tuple[str, ...]
    """One name per axis: ``"axis_0"``, ``"axis_1"`` and so on where the data had none."""
    coords: Coords
    """One array of labels per axis, or None."""

    def _axes(self) -> list[Axis]:
        axes: list[Axis] = []
        for dim, labels in zip(self.dims, self.coords, strict=True):
            axes.append(Axis(unused(dim, [axis.name for axis in axes]), labels))
        return axes

    def _new_axis(self, name: str = "component") -> Axis:
        return Axis(unused(name, self.dims))

    def _factor_parts(self, factors: Sequence[Floats], columns: Sequence[Axis]) -> Parts:
        return {
            f"{axis.name}_factor": (factor, (axis, across))
            for axis, factor, across in zip(self._axes(), factors, columns, strict=True)
        }

    def _fit_shape(self, shape: Sequence[int]) -> bool:
        """Axis 0 may be empty, as it is in the result of a pickled estimator."""
        if len(shape) != len(self.dims) or len(shape) < 3 or 0 in shape[1:]:
            return False
        axes = zip(self.coords, shape, strict=True)
        return all(labels is None or len(labels) == length for labels, length in axes)
