"""Turning what users hold into arrays that the compiled passes read in place."""

import sys
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lsfast._types import Floats

if TYPE_CHECKING:
    from lsfast._core import Data

MAX_AXES = 16
MAX_CELLS = 10**13


class PassSource:
    """Base of the sources that do the passes themselves, as ``_core.Passes`` describes."""

    shape: tuple[int, ...]


def real_array(value: object, name: str) -> NDArray[Any]:
    """``value`` as an array of real numbers, with no copy if it is one. Masks are ignored."""
    if type(value).__module__.partition(".")[0] == "sparse" or hasattr(value, "toarray"):
        raise TypeError(f"{name} must be a dense array, not a sparse one")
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
    matrix = real_array(value, name).astype(float)
    if matrix.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {matrix.shape}")
    if np.ma.is_masked(value) or not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be finite, with no missing entry")
    return matrix


def multiway_data(X: object, name: str, observed: object = None) -> tuple["Data", tuple[int, ...]]:
    """The data as the extension takes them, and their shape."""
    if isinstance(X, PassSource):
        return X, X.shape  # type: ignore[return-value]
    if isinstance(X, list | tuple) and _holds_masked_arrays(X):
        X = _stack_masked(X)
    array = X if type(X) is np.ndarray and X.dtype.kind == "f" else real_array(X, name)
    shape = array.shape
    if not 3 <= len(shape) <= MAX_AXES:
        raise ValueError(f"{name} must have 3 to {MAX_AXES} axes, but its shape is {shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {shape}")
    if array.size > MAX_CELLS:
        raise ValueError(f"{name} has {array.size:.1e} cells; the limit is {MAX_CELLS:.0e}")
    masks = []
    if (hidden := getattr(X, "_mask", None)) is not None and np.ndim(hidden):
        masks.append((hidden, True))
    if observed is not None:
        masks.append((observed_mask(observed, name, shape), False))
    return (array, masks), shape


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


def observed_mask(observed: object, name: str, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    mask = real_array(observed, "observed")
    if mask.dtype != bool:
        raise TypeError(f"observed must be a boolean array, not one of {mask.dtype}")
    try:
        return np.broadcast_to(mask, shape)
    except ValueError as error:
        raise ValueError(
            f"observed has shape {mask.shape}, which does not broadcast to {name}'s {shape}"
        ) from error
