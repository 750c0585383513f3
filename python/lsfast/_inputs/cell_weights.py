"""Weights for the cells of an array, and masks for listed cells, which are weights of 0 and 1."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.cellwise import align_cells, broadcastable, read_beside
from lsfast._inputs.labelled import Labelled
from lsfast._inputs.labels import places_of
from lsfast._inputs.numbers import check_real, real_numbers
from lsfast._inputs.sparse import fill_of, is_long_series, lists_cells, read_cells
from lsfast._sources.sparse import Indices, Sparse, SparseInDask, entries_at
from lsfast._sources.stored import InDask, Stored, loaded, nan_where_masked

_NAME = "cell_weights"


def weighted(data: Labelled, cell_weights: object, name: str) -> Labelled:
    """The data with these weights, if there are any."""
    if cell_weights is None:
        return data
    if data.is_sparse:
        return _with_factor(data, cell_weights, _NAME, name)
    weights = broadcastable(cell_weights, _NAME, data, name)
    if isinstance(weights, Stored):
        check_real(weights.dtype, _NAME)
    else:
        weights = real_numbers(weights, _NAME)
    return replace(data, weights=weights)


def masked(data: Labelled, observed: object, name: str) -> Labelled:
    """Listed cells, of which those are missing where ``observed`` is false."""
    return data if observed is None else _with_factor(data, observed, "observed", name)


def _with_factor(data: Labelled, given: Any, own: str, name: str) -> Labelled:
    cells = data.values
    if isinstance(cells, SparseInDask):
        return replace(data, values=_weigh_chunks(cells, data, given, own, name))
    assert isinstance(cells, Sparse)
    if is_long_series(given):
        return replace(data, values=_times(cells, _series_at(data, cells, given, own, name), None))
    if lists_cells(given):
        return replace(data, values=_weigh_by_list(data, cells, given, own, name))
    values = read_beside(given, own, data)
    if _is_per_cell(values, cells, own, name):
        weights = _numbers(values.in_memory(own), own)
        return replace(data, values=_times(cells, weights, None))
    array = _numbers(loaded(broadcastable(values, own, data, name)), own)
    return replace(data, values=_times(cells, _at(array, cells), array))


def _numbers(array: NDArray[Any], own: str) -> NDArray[Any]:
    if own != _NAME and array.dtype != bool:
        raise TypeError(f"{own} must be a boolean array, not one of {array.dtype}")
    return nan_where_masked(real_numbers(array, own))


def _at(array: NDArray[Any], cells: Sparse) -> NDArray[Any]:
    """The entries of an array that broadcasts, at the listed cells."""
    return np.broadcast_to(entries_at(array, cells.indices), cells.size)


def _times(cells: Sparse, weights: NDArray[Any], for_zeros: NDArray[Any] | None) -> Sparse:
    """Multiply the weights of the listed cells, and those of the unlisted zeros."""
    if cells.absent == "missing" and weights.dtype == bool:
        return cells.only(weights)
    if cells.weights is not None:
        weights = weights * cells.weights
    if cells.absent == "missing" or for_zeros is None:
        return replace(cells, weights=weights)
    # An axis along which the array is merely broadcast is cut to length 1.
    for_zeros = for_zeros[tuple(slice(None if step else 1) for step in for_zeros.strides)]
    is_valid = np.isfinite(for_zeros) & (for_zeros >= 0)
    if not is_valid.all() and for_zeros.shape == cells.shape:
        # As in a dense array, a missing cell may have any weight.
        holes = tuple(along[np.isnan(cells.values)] for along in cells.indices)
        for_zeros = for_zeros.copy()
        for_zeros[holes], is_valid[holes] = 0, True
    if not is_valid.all():
        raise ValueError(
            f"{_NAME} must be finite and non-negative, also for the unlisted zeros of {cells.name}"
        )
    zero_weights = for_zeros * (1.0 if cells.zero_weights is None else cells.zero_weights)
    result = replace(cells, weights=weights, zero_weights=zero_weights)
    return result.only(_at(zero_weights, cells) > 0)


def _is_per_cell(given: Labelled, cells: Sparse, own: str, name: str) -> bool:
    """Whether a vector runs along the listed cells, and not along an axis."""
    if given.dims or len(given.values.shape) != 1 or given.values.shape[0] == 1:
        return False
    (length,) = given.values.shape
    is_along_axis = length == cells.shape[-1]
    is_per_cell = length == cells.size and cells.absent == "missing"
    if is_along_axis and is_per_cell:
        raise ValueError(
            f"{own} may run along the {length} listed cells of {name} or along its last axis; for "
            f"the cells pass it as a sparse array or Series like {name}, and for the axis give it "
            f"the shape {(1,) * (cells.ndim - 1) + (length,)}"
        )
    if not is_along_axis and not is_per_cell:
        raise ValueError(
            f"{own} has {length:,} entries, which does not broadcast to {name}'s {cells.shape}. "
            f"One for each of its {cells.size:,} listed cells will do only with absent='missing'"
        )
    return is_per_cell


def _aligned_list(given: Labelled, data: Labelled, axes: list[int], own: str, name: str) -> Sparse:
    """Listed weights, on the labels of these axes of the data."""
    dims = tuple(data.dims[axis] for axis in axes if data.dims)
    coords = tuple(data.coords[axis] for axis in axes)
    listed = align_cells(given, own, dims, coords, name, quiet=True).values
    if not isinstance(listed, Sparse):
        raise TypeError(f"{own} is a Dask array, but {name} is not; pass its compute()")
    if listed.shape != tuple(data.values.shape[axis] for axis in axes):
        raise ValueError(f"{own} has shape {listed.shape}, but {name} has {data.values.shape}")
    return listed


def _series_at(data: Labelled, cells: Sparse, series: Any, own: str, name: str) -> NDArray[Any]:
    """A series with all or some of the data's levels, at the listed cells."""
    if cells.absent == "zero":
        raise ValueError(
            f"{own} is a Series, which says nothing of the unlisted zeros of {name}; pass "
            f"absent='missing', or an array that broadcasts to {name}"
        )
    given, axes = read_cells(series, own, "missing"), list(range(cells.ndim))
    if given.dims and data.dims:
        axes = sorted(places_of(data.dims, given.dims, name, "dimension", own))
    listed = _aligned_list(given, data, axes, own, name)
    values = _numbers(listed.values, own)
    indices = [cells.indices[axis] for axis in axes]
    if all(map(np.array_equal, listed.indices, indices)):
        return values
    ours, theirs, count = _cell_numbers(indices, listed)
    repeats = np.bincount(theirs, minlength=count)[theirs] > 1
    if repeats.any():
        place = listed.place([along[np.argmax(repeats)] for along in listed.indices])
        raise ValueError(f"{own} lists the cell at {place} more than once; keep one")
    # A cell that the series lacks has no valid weight, and is not observed.
    by_number = np.full(count, math.nan if own == _NAME else False)
    by_number[theirs] = values
    return np.asarray(by_number[ours])


def _weigh_by_list(data: Labelled, cells: Sparse, given: Any, own: str, name: str) -> Sparse:
    """By a sparse array, whose unlisted cells have its fill value."""
    fill = fill_of(given.data if hasattr(given, "dims") else given)
    axes = list(range(cells.ndim))
    listed = _aligned_list(read_cells(given, own, "missing"), data, axes, own, name)
    values = _numbers(listed.values, own)
    is_same = all(map(np.array_equal, listed.indices, cells.indices))
    if is_same and cells.absent == "missing":
        return _times(cells, values, None)

    ours, theirs, count = _cell_numbers(cells.indices, listed)
    is_listed = np.bincount(theirs, minlength=count) > 0
    weights = np.where(is_listed, np.bincount(theirs, values, count), fill)
    if own != _NAME:
        weights = weights > 0
    if cells.absent == "missing":
        return _times(cells, weights[ours], None)
    # Every cell of either list is listed now. Those that were not are zeros.
    first = np.zeros(count, np.intp)
    first[np.concatenate([theirs, ours])] = np.arange(listed.size + cells.size)
    both = tuple(
        np.concatenate(pair)[first] for pair in zip(listed.indices, cells.indices, strict=True)
    )
    union = replace(cells, indices=both, values=np.bincount(ours, cells.values, count))
    if cells.weights is not None and cells.zero_weights is not None:
        earlier = _at(cells.zero_weights, union).astype(float)
        earlier[ours] = cells.weights
        union = replace(union, weights=earlier)
    if fill > 0:
        return _times(union, weights, np.full((1,) * cells.ndim, fill))
    return _times(replace(union, absent="missing", zero_weights=None), weights, None)


def _cell_numbers(first: Sequence[Indices], second: Sparse) -> tuple[Indices, Indices, int]:
    """The cells of two lists by numbers from 0, equal for the same cell; and how many there are."""
    n_first = len(first[0])
    numbers, count = np.zeros(n_first + second.size, np.int64), 1
    for ours, theirs, length in zip(first, second.indices, second.shape, strict=True):
        if count * length > np.iinfo(np.int64).max:
            distinct, numbers = np.unique(numbers, return_inverse=True)
            count = len(distinct)
        numbers = numbers * length + np.concatenate([ours, theirs], dtype=np.int64)
        count *= length
    distinct, numbers = np.unique(numbers, return_inverse=True)
    return numbers[:n_first], numbers[n_first:], len(distinct)


def _weigh_chunks(
    cells: SparseInDask, data: Labelled, given: Any, own: str, name: str
) -> SparseInDask:
    import dask.array as da

    chunks, absent = cells.array.chunks, cells.absent
    if is_long_series(given) or (lists_cells(given) and hasattr(given, "dims")):
        raise TypeError(f"{name} is in Dask, so {own} must be a dense array or a bare sparse one")
    if lists_cells(given):
        if tuple(given.shape) != cells.shape:
            raise ValueError(f"{own} has shape {given.shape}, but {name} has {cells.shape}")
        absent = absent if fill_of(getattr(given, "_meta", given)) > 0 else "missing"
        parts = given if isinstance(given, da.Array) else da.from_array(given, chunks)
    else:
        array = broadcastable(given, own, data, name)
        parts = array.array if isinstance(array, InDask) else da.from_array(loaded(array))
    parts = parts.rechunk([c if n > 1 else 1 for c, n in zip(chunks, parts.shape, strict=True)])
    weigh = partial(_weigh_chunk, own=own, name=name)
    return SparseInDask(da.map_blocks(weigh, cells.array, parts, meta=cells.array._meta), absent)


def _weigh_chunk(cells: Sparse, part: Any, own: str, name: str) -> Any:
    return _with_factor(Labelled(cells), part, own, name).values
