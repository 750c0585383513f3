"""Turning what users hold into arrays that the compiled passes read in place."""

import math
import sys
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.checks import check_memory
from lsfast._sources import kinds
from lsfast._sources.multiway import StoredArray
from lsfast._types import Floats

if TYPE_CHECKING:
    from lsfast._core import Data, InMemory

MAX_AXES = 16
MAX_CELLS = 10**13


class PassSource:
    """Base of the sources that do the passes themselves, as ``_core.Passes`` describes."""

    shape: tuple[int, ...]
    cell_bytes = 8
    result_limit = sys.maxsize

    @property
    def block_shape(self) -> tuple[int, ...]:
        return self.shape


def real_array(value: object, name: str) -> NDArray[Any]:
    """``value`` as an array of real numbers, with no copy if it is one. Masks are ignored."""
    if type(value) is not np.ndarray:
        _refuse_sparse(value, name)
        _refuse_dask_frame(value, name)
        value = kinds.to_host(kinds.unwrapped(value))
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array, but it is ragged") from error
    if array.dtype == object:
        return _objects_as_floats(array, name)
    if array.dtype.kind not in "biuf":
        kind = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}.get(array.dtype.kind)
        raise TypeError(f"{name} must hold real numbers, not {kind or array.dtype}")
    return array


def _refuse_sparse(value: object, name: str) -> None:
    if type(value).__module__.partition(".")[0] == "sparse" or hasattr(value, "toarray"):
        raise TypeError(f"{name} must be a dense array, not a sparse one")


def _refuse_dask_frame(value: object, name: str) -> None:
    """NumPy would load it whole, and lose the names by which columns and rows are matched."""
    if kinds.is_dask_frame(value):
        raise TypeError(
            f"{name} is a Dask {type(value).__name__}; pass its compute() to load it with its "
            "labels, or its to_dask_array(lengths=True) to read it in chunks"
        )


def stored_array(value: object, name: str, max_memory: int | None) -> Any:
    """The array of numbers in ``value`` if it is to stay where it lives, or else None."""
    _refuse_dask_frame(value, name)
    array = kinds.unwrapped(value)
    if not kinds.needs_blocks(array, max_memory):
        return None
    if kinds.home_of(array) == "device":
        from lsfast._sources.device import Device

        Device(array).check(array, name)
        return array
    if array.dtype == object:
        return None
    _refuse_sparse(getattr(array, "_meta", None), name)
    real_array(np.empty(0, array.dtype), name)
    if math.isnan(math.prod(array.shape)):
        raise ValueError(f"{name} has chunks of unknown size; call its compute_chunk_sizes() first")
    return array


def _objects_as_floats(array: NDArray[Any], name: str) -> Floats:
    pandas_missing = getattr(sys.modules.get("pandas"), "NA", None)

    def convert(cell: Any) -> float:
        if cell is None or cell is pandas_missing or cell is np.ma.masked:
            return np.nan
        if isinstance(cell, complex) or not isinstance(cell, Number | np.bool_):
            raise TypeError(f"{name} must be an array of real numbers, not {type(cell).__name__}")
        return float(cell)  # type: ignore[arg-type]

    return np.fromiter(map(convert, array.flat), float, array.size).reshape(array.shape)


def finite_matrix(value: object, name: str, shape: tuple[int, int]) -> Floats:
    value = kinds.to_host(kinds.unwrapped(value))
    matrix = real_array(value, name).astype(float)
    if matrix.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {matrix.shape}")
    if np.ma.is_masked(value) or not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be finite, with no missing entry")
    return matrix


def multiway_source(
    X: object, name: str, observed: object, max_memory: object
) -> tuple["Data", tuple[int, ...]]:
    """As :func:`multiway_data`, but an array in a file, in Dask or on a GPU stays there."""
    if isinstance(X, PassSource):
        return X, X.shape  # type: ignore[return-value]
    limit = check_memory(max_memory)
    if (array := stored_array(X, name, limit)) is None:
        return multiway_data(X, name, observed)
    shape, masks = _check_shape(tuple(map(int, array.shape)), name), []
    if observed is not None:
        masks.append((observed_mask(observed, name, shape), False))
    return StoredArray(array, masks, limit), shape


def multiway_data(
    X: object, name: str, observed: object = None
) -> tuple["InMemory", tuple[int, ...]]:
    """The data in memory as the extension takes them, and their shape."""
    if type(X) is not np.ndarray:
        X = _stack_masked(kinds.to_host(kinds.unwrapped(X)))
    array = X if type(X) is np.ndarray and X.dtype.kind == "f" else real_array(X, name)
    shape, masks = _check_shape(array.shape, name), []
    if (hidden := getattr(X, "_mask", None)) is not None and np.ndim(hidden):
        masks.append((hidden, True))
    if observed is not None:
        mask = observed_mask(real_array(observed, "observed"), name, shape)
        masks.append((np.broadcast_to(mask, shape), False))
    return (array, masks), shape


def _check_shape(shape: tuple[int, ...], name: str) -> tuple[int, ...]:
    if not 3 <= len(shape) <= MAX_AXES:
        raise ValueError(f"{name} must have 3 to {MAX_AXES} axes, but its shape is {shape}")
    if 0 in shape:
        raise ValueError(f"{name} is empty: its shape is {shape}")
    if (size := math.prod(shape)) > MAX_CELLS:
        raise ValueError(f"{name} has {size:.1e} cells; the limit is {MAX_CELLS:.0e}")
    return shape


def _holds_masked_arrays(nested: object) -> bool:
    if isinstance(nested, list | tuple):
        rows = len(nested) > 0 and not isinstance(nested[0], Number)
        return rows and any(map(_holds_masked_arrays, nested))
    return hasattr(nested, "_mask")


def _stack_masked(nested: Any) -> Any:
    """Stack nested lists of arrays, keeping the masks that ``np.asarray`` would drop."""
    if isinstance(nested, list | tuple) and _holds_masked_arrays(nested):
        return np.ma.stack([_stack_masked(part) for part in nested])
    return nested


def observed_mask(observed: Any, name: str, shape: tuple[int, ...]) -> Any:
    """The mask with the data's axes, of length 1 where it is to be broadcast.

    One that has all the axes stays where it lives.
    """
    mask = kinds.unwrapped(observed)
    if kinds.home_of(mask) == "memory" or len(mask.shape) != len(shape):
        mask = real_array(mask, "observed")
    if not str(mask.dtype).endswith("bool"):
        raise TypeError(f"observed must be a boolean array, not one of {mask.dtype}")
    lengths = (*[1] * (len(shape) - len(mask.shape)), *mask.shape)
    if len(lengths) > len(shape) or any(
        n not in (1, m) for n, m in zip(lengths, shape, strict=True)
    ):
        raise ValueError(
            f"observed has shape {tuple(mask.shape)}, which does not broadcast to {name}'s {shape}"
        )
    return mask.reshape(lengths) if isinstance(mask, np.ndarray) else mask
