"""Arrays with many axes, as the compiled passes read them in place, and small matrices."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.alignment import align_mask
from lsfast._inputs.checks import check_memory
from lsfast._inputs.labelled import Labelled
from lsfast._inputs.readers import read
from lsfast._sources.multiway import StoredArray, with_masks
from lsfast._sources.stored import Stored, nan_where_masked
from lsfast._types import Floats

if TYPE_CHECKING:
    from lsfast._core import Data, InMemory

MAX_AXES = 16
MAX_CELLS = 10**13


def real_array(value: object, name: str) -> NDArray[Any]:
    """``value`` as real numbers in memory, with NaN where it is masked. An array is not copied."""
    return nan_where_masked(read(value, name).in_memory(name))


def finite_matrix(value: object, name: str, shape: tuple[int, int]) -> Floats:
    matrix = real_array(value, name).astype(float)
    if matrix.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be finite, with no missing entry")
    return matrix


def multiway_source(
    data: Labelled, name: str, observed: object, max_memory: object
) -> tuple["Data", tuple[int, ...]]:
    """The data as the extension takes them, and their shape. A large array stays where it lives."""
    limit = check_memory(max_memory)
    masks = _checked_masks(data, name, observed)
    if isinstance(array := data.for_passes(name, limit), Stored):
        return StoredArray(array, masks, limit), array.shape
    return with_masks(array, masks), array.shape


def multiway_data(data: Labelled, name: str, observed: object) -> "InMemory":
    """The same, but in memory."""
    masks = _checked_masks(data, name, observed)
    return with_masks(data.in_memory(name), masks)


def _checked_masks(data: Labelled, name: str, observed: object) -> list[tuple[Any, bool]]:
    shape = data.values.shape
    if not 3 <= len(shape) <= MAX_AXES:
        raise ValueError(f"{name} must have 3 to {MAX_AXES} axes, but its shape is {shape}")
    check_size(shape, name)
    return [] if observed is None else [(align_mask(observed, data, name), False)]


def check_size(shape: tuple[int, ...], name: str) -> None:
    if 0 in shape:
        raise ValueError(f"{name} is empty: its shape is {shape}")
    if math.prod(shape) > MAX_CELLS:
        raise ValueError(f"{name} has shape {shape}; the limit is {MAX_CELLS:.0e} cells")
