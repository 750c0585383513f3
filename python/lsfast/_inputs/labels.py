"""Reading the labels of arrays with many axes, and lining such arrays up by name."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs import frames
from lsfast._inputs.arrays import observed_mask, real_array
from lsfast._sources import kinds

Coords: TypeAlias = tuple[NDArray[Any] | None, ...]


class Labelled(NamedTuple):
    """Data with the names and labels of their axes. Each is empty where unknown."""

    values: Any
    dims: tuple[str, ...] = ()
    coords: Coords = ()

    def axes(self, n_axes: int) -> dict[str, Any]:
        """The fields of ``Labels``."""
        return {
            "dims": self.dims or default_dims(n_axes),
            "coords": self.coords or (None,) * n_axes,
        }


def default_dims(n_axes: int) -> tuple[str, ...]:
    return tuple(f"axis_{axis}" for axis in range(n_axes))


def labelled(X: Any, name: str) -> Labelled:
    """Read an xarray object, a pandas frame or series, or a list with one of these per sample."""
    if isinstance(X, Labelled):
        return X
    if kinds.is_data_array(X):
        indexes = X.indexes
        coords = (frames.label_array(indexes[dim]) if dim in indexes else None for dim in X.dims)
        return Labelled(X, tuple(map(str, X.dims)), tuple(coords))
    if frames.is_pandas(X) and not kinds.is_dask_frame(X):
        return Labelled(X, (), tuple(map(_own_labels, X.axes)))
    if isinstance(X, list | tuple) and X and all(map(_has_labels, X)):
        return _stacked(X, name)
    if kinds.is_variable(X):
        return Labelled(X, tuple(map(str, X.dims)), (None,) * X.ndim)
    return Labelled(X)


def _own_labels(index: Any) -> NDArray[Any] | None:
    """None for the index that pandas makes up, which says nothing about the order."""
    return frames.row_labels(index) if hasattr(index, "step") else frames.label_array(index)


def _has_labels(X: object) -> bool:
    return frames.is_pandas(X) or kinds.is_data_array(X)


def _stacked(samples: Sequence[Any], name: str) -> Labelled:
    first = labelled(samples[0], name)
    if not first.dims:
        first = first._replace(coords=tuple(map(frames.label_array, samples[0].axes)))
    shape, arrays = first.values.shape, []
    for i, sample in enumerate(samples):
        part = labelled(sample, name)
        if sorted(sample.shape) != sorted(shape):
            raise ValueError(f"{name}[{i}] has shape {sample.shape}, but {name}[0] has {shape}")
        order = _axis_order(part.dims, first.dims, len(shape), f"{name}[{i}]", f"{name}[0]")
        arrays.append(_arranged(part, order, first.coords, f"{name}[{i}]", f"{name}[0]"))
    dims = (*default_dims(1), *first.dims) if first.dims else ()
    return Labelled(arrays, dims, (None, *first.coords))


def places(have: Any, want: Any, what: str, owner: str) -> NDArray[np.intp] | None:
    """Where each wanted label stands in ``have``; None if nothing needs to move."""
    if have is None or want is None:
        return None
    if have.dtype == want.dtype and np.array_equal(have, want):
        return None
    if have.dtype.kind == want.dtype.kind == "f":
        # 0.1 in float32 and 0.1 in float64 are the same label.
        coarser = min(have.dtype, want.dtype, key=lambda dtype: dtype.itemsize)
        have, want = have.astype(coarser), want.astype(coarser)
    present, wanted = (list(map(frames.plain_label, labels)) for labels in (have, want))
    if list(map(repr, present)) == list(map(repr, wanted)):
        return None
    return np.array(frames.places_of(present, wanted, what, "label", owner), np.intp)


def _axis_order(
    have: Sequence[str], want: Sequence[str], n_axes: int, name: str, owner: str
) -> list[int]:
    """The wanted axes by name, after those that are left over."""
    if not (have and want) or tuple(have[-len(want) :]) == tuple(want):
        return list(range(n_axes))
    found = frames.places_of(have, want, name, "dimension", owner)
    return [axis for axis in range(n_axes) if axis not in found] + found


def _arranged(data: Labelled, order: Sequence[int], coords: Coords, name: str, owner: str) -> Any:
    """The values with their axes in ``order``, and along each in the order of ``coords``.

    Values that are not in memory stay where they are, and an axis to be broadcast stays as it is.
    """
    array = kinds.unwrapped(data.values)
    array = real_array(array, name) if kinds.home_of(array) == "memory" else array
    moves = {}
    for source, want in zip(order, coords, strict=True):
        where = repr(data.dims[source]) if data.dims else f"axis {source}"
        chosen = places(data.coords[source], want, f"{where} of {name}", owner)
        if chosen is not None and array.shape[source] > 1:
            moves[source] = chosen
    return kinds.rearranged(array, list(order), moves)


def align_mask(observed: Any, data: Labelled, name: str) -> Any:
    """A labelled mask as an array that broadcasts to the data. Others pass as they are."""
    if not data.coords or not (mask := labelled(observed, "observed")).coords:
        return observed
    n_axes, n_own = len(data.coords), len(mask.coords)
    if n_own > n_axes:
        raise ValueError(f"observed has {n_own} axes, but {name} has {n_axes}")
    axes = list(range(n_axes - n_own, n_axes))
    if mask.dims and data.dims and (mask.dims, n_own) != (data.dims, n_axes):
        axes = frames.places_of(data.dims, mask.dims, name, "dimension", "observed")
    order = sorted(range(n_own), key=axes.__getitem__)
    array = _arranged(mask, order, tuple(data.coords[a] for a in sorted(axes)), "observed", name)
    lacking = [axis for axis in range(n_axes) if axis not in axes]
    return np.expand_dims(real_array(array, "observed"), lacking) if lacking else array


def align_samples(
    new: Any, observed: Any, dims: tuple[str, ...], coords: Coords
) -> tuple[Any, Any]:
    """New samples and their mask, laid out as the fit's data were. Axis 0 may have any name."""
    data, wanted = labelled(new, "new"), (None, *coords[1:])
    named = dims != default_dims(len(dims))
    if not data.coords:
        return new, align_mask(observed, Labelled(new, dims if named else (), wanted), "new")
    if len(data.coords) != len(dims):
        raise ValueError(
            f"new has {len(data.coords)} axes, but the fit has {len(dims)}; "
            "it needs a sample axis, also for one sample"
        )
    order = _axis_order(data.dims, dims[1:] if named else (), len(dims), "new", "the fit")
    if isinstance(data.values, list):
        data = data._replace(values=real_array(data.values, "new"))
    if observed is not None:
        mask = observed_mask(align_mask(observed, data, "new"), "new", data.values.shape)
        if kinds.home_of(mask) != "dask" and not labelled(observed, "observed").dims:
            mask = real_array(mask, "observed")  # Not every file can be indexed in any order.
        observed = _arranged(data._replace(values=mask), order, wanted, "new", "the fit")
    return _arranged(data, order, wanted, "new", "the fit"), observed


def sample_places(X: Any, dims: tuple[str, ...], samples: Any) -> NDArray[np.intp] | None:
    """Where the fitted ``samples`` stand among those of ``X``; None if nothing needs to move."""
    data = labelled(X, "X")
    axis = next((axis for axis, dim in enumerate(data.dims) if dim not in dims[1:]), 0)
    return (
        places(data.coords[axis], samples, "the samples of X", "the fit") if data.coords else None
    )


def align_rows(matrices: Any, coords: Coords, name: str) -> Any:
    """One matrix per axis, with the rows of labelled ones in the order of the data."""
    if not isinstance(matrices, list | tuple) or len(matrices) != len(coords):
        return matrices
    return [
        _arranged(labelled(matrix, name), (0, 1), (want, None), f"{name}[{axis}]", "the data")
        if _has_labels(matrix) and matrix.ndim == 2
        else matrix
        for axis, (matrix, want) in enumerate(zip(matrices, coords, strict=True))
    ]


def align_square(data: Labelled, name: str) -> Labelled:
    """Square matrices whose columns, if they have the labels of the rows, are in their order."""
    if len(data.coords) != 3:
        return data
    samples, rows, columns = data.coords
    if rows is None or columns is None or np.array_equal(rows, columns):
        return data
    if set(map(frames.plain_label, rows)) != set(map(frames.plain_label, columns)):
        return data
    values = _arranged(data, range(3), (None, None, rows), name, "its other axis")
    return Labelled(values, data.dims, (samples, rows, rows))
