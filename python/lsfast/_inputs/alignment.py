"""Lining up masks, new samples and starts with labelled data, by name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.labelled import Labelled, default_dims
from lsfast._inputs.labels import Coords, places, places_of, plain_label
from lsfast._inputs.readers import read
from lsfast._sources.stored import loaded


def align_mask(observed: object, data: Labelled, name: str) -> Any:
    """The mask with the data's axes, of length 1 where it is to be broadcast.

    One that has all the axes stays where it lives.
    """
    given, shape = read(observed, "observed"), data.values.shape
    n_axes, n_own = len(shape), len(given.values.shape)
    if n_own > n_axes:
        raise ValueError(f"observed has {n_own} axes, but {name} has {n_axes}")
    axes = list(range(n_axes - n_own, n_axes))
    if given.dims and data.dims and given.dims != data.dims:
        axes = places_of(data.dims, given.dims, name, "dimension", "observed")
    order = sorted(range(n_own), key=axes.__getitem__)
    coords = tuple(data.coords[axis] for axis in sorted(axes))
    mask = given.aligned(order, coords, "observed", name).array("observed")
    if mask.dtype != bool:
        raise TypeError(f"observed must be a boolean array, not one of {mask.dtype}")
    if lacking := [axis for axis in range(n_axes) if axis not in axes]:
        mask = np.expand_dims(loaded(mask), lacking)
    if any(n not in (1, m) for n, m in zip(mask.shape, shape, strict=True)):
        raise ValueError(
            f"observed has shape {given.values.shape}, which does not broadcast to {name}'s {shape}"
        )
    return mask


def align_samples(
    samples: object, name: str, observed: object, dims: tuple[str, ...], coords: Coords
) -> tuple[Labelled, Labelled | None]:
    """Samples and their mask, laid out as the fit's data were. Axis 0 may have any name."""
    data = read(samples, name)
    if len(data.values.shape) != len(dims):
        raise ValueError(
            f"{name} has {len(data.values.shape)} axes, but the fit has {len(dims)}; "
            f"{name} needs a sample axis, also for one sample: pass {name}[None]"
        )
    if not data.indexes and observed is None:
        return data, None
    named = () if dims == default_dims(len(dims)) else dims
    if not data.indexes:
        data = Labelled(data.values, named, coords)
    order = data.axis_order(named[1:], name, "the fit")
    aligned = data.aligned(order, coords, name, "the fit")
    if observed is None:
        return aligned, None
    # The mask is laid out as the samples were passed, and then moves with them.
    mask = replace(data, values=align_mask(observed, data, name))
    return aligned, Labelled(mask.aligned(order, coords, name, "the fit").values)


def sample_places(data: Labelled, dims: tuple[str, ...], samples: Any) -> NDArray[np.intp] | None:
    """Where the fitted ``samples`` stand among those of ``data``; None if nothing needs to move."""
    axis = next((axis for axis, dim in enumerate(data.dims) if dim not in dims[1:]), 0)
    return places(data.coords[axis], samples, "the samples of X", "the fit")


def align_rows(matrices: Any, data: Labelled, name: str) -> Any:
    """One matrix per axis, with the rows of labelled ones in the order of the data."""
    if not isinstance(matrices, list | tuple) or len(matrices) != len(data.coords):
        return matrices
    aligned = list(matrices)
    for axis, matrix in enumerate(matrices):
        # Constraints may also be words, or None.
        if hasattr(matrix, "shape") and not np.isscalar(matrix):
            dims = data.dims[axis : axis + 1]
            aligned[axis] = align_matrix(matrix, f"{name}[{axis}]", dims, data.coords[axis])
    return aligned


def align_matrix(matrix: object, name: str, dims: Sequence[str], labels: Any) -> Labelled:
    """A matrix whose rows run along one of the data's ``dims``, in the order of ``labels``."""
    given = read(matrix, name)
    if len(given.indexes) != 2:
        return given
    is_transposed = given.dims and given.dims[1] in dims and given.dims[0] not in dims
    order = [1, 0] if is_transposed else [0, 1]
    return given.aligned(order, (labels, None), name, "the data")


def align_square(data: Labelled, name: str) -> Labelled:
    """Square matrices whose columns, if they have the labels of the rows, are in their order."""
    if len(data.coords) != 3:
        return data
    _, rows, columns = data.coords
    if rows is None or columns is None:
        return data
    if set(map(plain_label, rows)) != set(map(plain_label, columns)):
        return data
    return data.aligned([0, 1, 2], (None, None, rows), name, "its other axis")
