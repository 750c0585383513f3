"""Lining up masks, weights and lists of cells with labelled data, by name."""

from dataclasses import replace
from typing import Any

import numpy as np

from lsfast._inputs.labelled import Labelled
from lsfast._inputs.labels import Coords, places_of, plain_label, positions
from lsfast._inputs.readers import read
from lsfast._inputs.sparse import level_labels
from lsfast._sources.sparse import Sparse
from lsfast._sources.stored import loaded
from lsfast._warnings import warn


def align_mask(observed: object, data: Labelled, name: str) -> Any:
    """As ``broadcastable``, for the argument ``observed``."""
    mask = broadcastable(observed, "observed", data, name)
    if mask.dtype != bool:
        raise TypeError(f"observed must be a boolean array, not one of {mask.dtype}")
    return mask


def read_beside(value: object, own: str, data: Labelled) -> Labelled:
    """As ``read``, but pandas indexes that are named after axes of the data are those axes."""
    given = read(value, own)
    names = tuple(getattr(index, "name", None) for index in given.indexes)
    if given.dims or not names or not set(names) <= set(data.dims):
        return given
    indexes = tuple(map(level_labels, given.indexes)) if data.is_sparse else given.indexes
    return replace(given, dims=tuple(map(str, names)), indexes=indexes)


def broadcastable(value: object, own: str, data: Labelled, name: str) -> Any:
    """The argument ``own`` with the data's axes, of length 1 where it is to be broadcast.

    One that has all the axes stays where it lives.
    """
    given, shape = read_beside(value, own, data), data.values.shape
    n_axes, n_own = len(shape), len(given.values.shape)
    if n_own > n_axes:
        raise ValueError(f"{own} has {n_own} axes, but {name} has {n_axes}")
    axes = list(range(n_axes - n_own, n_axes))
    if given.dims and data.dims and given.dims != data.dims:
        axes = places_of(data.dims, given.dims, name, "dimension", own)
    order = sorted(range(n_own), key=axes.__getitem__)
    coords = tuple(data.coords[axis] for axis in sorted(axes))
    array = given.aligned(order, coords, own, name).array(own)
    if lacking := [axis for axis in range(n_axes) if axis not in axes]:
        array = np.expand_dims(loaded(array), lacking)
    if any(n not in (1, m) for n, m in zip(array.shape, shape, strict=True)):
        raise ValueError(
            f"{own} has shape {given.values.shape}, which does not broadcast to {name}'s {shape}"
        )
    return array


def align_cells(
    data: Labelled,
    name: str,
    dims: tuple[str, ...],
    coords: Coords,
    owner: str,
    n_free: int = 0,
    quiet: bool = False,
) -> Labelled:
    """Listed cells on the axes and labels of their ``owner``, but for the first ``n_free`` axes.

    Cells with other labels are dropped, with a warning unless ``quiet``. The slices of labels that
    are lacking are unlisted.
    """
    cells = data.values
    if not data.indexes or len(cells.shape) != len(coords):
        return data
    order = data.axis_order(dims[n_free:], name, owner)
    moves = {}
    for axis, wanted in zip(order[n_free:], coords[n_free:], strict=True):
        have = data.coords[axis]
        if have is None or wanted is None or np.array_equal(have, wanted):
            continue
        where = f"{data.dims[axis]!r} of {name}" if data.dims else f"axis {axis} of {name}"
        moves[axis] = (positions(have, wanted, where), len(wanted))
        if (moves[axis][0] < 0).all():
            raise ValueError(
                f"{where} has none of the labels that {owner} has, such as "
                f"{plain_label(wanted[0])!r}; its first is {plain_label(have[0])!r}"
            )
        if isinstance(cells, Sparse) and not quiet:
            _warn_of_dropped(moves[axis][0] < 0, cells.indices[axis], have, where, owner)
    if isinstance(cells, Sparse):
        cells = (cells.moved(moves) if moves else cells).transposed(order)
    elif moves or order != sorted(order):
        raise ValueError(f"{name} is sparse and in Dask; give it the axes and labels of {owner}")
    indexes = [data.indexes[axis] for axis in order[:n_free]]
    own_dims = tuple(data.dims[axis] for axis in order if data.dims)
    return Labelled(cells, own_dims, (*indexes, *coords[n_free:]))


def _warn_of_dropped(unknown: Any, along: Any, labels: Any, where: str, owner: str) -> None:
    dropped = along[unknown[along]]
    if len(dropped):
        warn(
            f"{where} has labels that {owner} has not seen, such as "
            f"{plain_label(labels[dropped[0]])!r}. Their cells, {len(dropped):,} of "
            f"{len(along):,}, count in neither the scores nor the residuals"
        )
