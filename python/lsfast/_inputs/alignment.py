"""Lining up new samples and starts with labelled data, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.cell_weights import masked, weighted
from lsfast._inputs.cellwise import align_cells, align_mask
from lsfast._inputs.fixed import Fixed
from lsfast._inputs.labelled import Labelled, default_dims
from lsfast._inputs.labels import Coords, places, plain_label
from lsfast._inputs.readers import read


def align_samples(
    samples: object,
    name: str,
    observed: object,
    dims: tuple[str, ...],
    coords: Coords,
    cell_weights: object = None,
) -> tuple[Labelled, Labelled | None]:
    """Samples and their mask, laid out as the fit's data were. Axis 0 may have any name."""
    data = read(samples, name)
    if len(data.values.shape) != len(dims):
        by_label = data.is_sparse or data.indexes
        remedy = "select it by a list, as in .loc[[label]]" if by_label else f"pass {name}[None]"
        raise ValueError(
            f"{name} has {len(data.values.shape)} axes, but the fit has {len(dims)}; "
            f"{name} needs a sample axis, also for one sample: {remedy}"
        )
    if not data.indexes and observed is None and cell_weights is None:
        return data, None
    named = () if dims == default_dims(len(dims)) else dims
    if not data.indexes:
        data = Labelled(data.values, named, coords)
    # The mask and the weights are laid out as the samples were passed, and then move with them.
    data = weighted(data, cell_weights, name)
    if data.is_sparse:
        n_free = int(coords[0] is None)
        return align_cells(
            masked(data, observed, name), name, named, coords, "the fit", n_free
        ), None
    order = data.axis_order(named[1:], name, "the fit")
    aligned = data.aligned(order, coords, name, "the fit")
    if observed is None:
        return aligned, None
    mask = replace(data, values=align_mask(observed, data, name), weights=None)
    return aligned, Labelled(mask.aligned(order, coords, name, "the fit").values)


def sample_places(data: Labelled, dims: tuple[str, ...], samples: Any) -> NDArray[np.intp] | None:
    """Where the fitted ``samples`` stand among those of ``data``; None if nothing needs to move."""
    axis = next((axis for axis, dim in enumerate(data.dims) if dim not in dims[1:]), 0)
    return places(data.coords[axis], samples, "the samples of X", "the fit")


def align_rows(matrices: Any, data: Labelled, name: str) -> Any:
    """One matrix per axis, with the rows of labelled ones in the order of the data.

    A mapping has the names or numbers of some axes as keys, and the others get None.
    """
    if isinstance(matrices, Mapping):
        matrices = _by_axis(matrices, data, name)
    if not isinstance(matrices, list | tuple) or len(matrices) != len(data.coords):
        return matrices
    aligned = list(matrices)
    for axis, matrix in enumerate(matrices):
        own, dims = f"{name}[{axis}]", data.dims[axis : axis + 1]
        if isinstance(matrix, Fixed):
            columns = align_matrix(matrix.columns, own, dims, data.coords[axis])
            aligned[axis] = replace(matrix, columns=columns)
        # Constraints may also be words, or None.
        elif hasattr(matrix, "shape") and not np.isscalar(matrix):
            aligned[axis] = align_matrix(matrix, own, dims, data.coords[axis])
    return aligned


def _by_axis(mapping: Mapping[Any, Any], data: Labelled, name: str) -> list[Any]:
    n_axes = len(data.coords)
    axes = [check_axis(key, f"a key of {name}", n_axes, data.dims) for key in mapping]
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name} names an axis twice: its keys are {list(mapping)}")
    by_number = dict(zip(axes, mapping.values(), strict=True))
    return [by_number.get(axis) for axis in range(n_axes)]


def check_axis(key: object, name: str, n_axes: int, dims: Sequence[object]) -> int:
    """The axis that a number or one of ``dims`` stands for."""
    if isinstance(key, str):
        if key not in dims:
            known = f"its dimensions are {tuple(dims)}" if dims else "it has no dimension names"
            raise ValueError(f"{name}={key!r} is not a dimension of X: {known}")
        return dims.index(key)
    if isinstance(key, bool) or not isinstance(key, Integral):
        raise TypeError(f"{name} must be an axis or a dimension name, not {key!r}")
    if not -n_axes <= int(key) < n_axes:
        raise ValueError(f"{name}={key} is not an axis of X, which has {n_axes}")
    return int(key) % n_axes


def align_matrix(matrix: object, name: str, dims: Sequence[str], labels: Any) -> Labelled:
    """A matrix whose rows run along one of the data's ``dims``, in the order of ``labels``."""
    given = read(matrix, name)
    if len(given.indexes) == 1:
        return given.aligned([0], (labels,), name, "the data")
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
