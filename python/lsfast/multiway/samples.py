"""New samples for a fitted multiway model."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lsfast._data.arrays import multiway_data
from lsfast._data.labels import align_samples
from lsfast._results.labels import Labels
from lsfast._types import Floats

if TYPE_CHECKING:
    from lsfast._core import Data

_BLOCK_CELLS = 250_000


def new_samples(
    new: object, observed: object, labels: Labels, fitted: tuple[int, ...]
) -> tuple["Data", tuple[int, ...]]:
    """The samples in the layout of the fit, as the extension takes them, and their shape."""
    if observed is not None or type(new) is not np.ndarray:
        new, observed = align_samples(new, observed, labels.dims, labels.coords)
    if getattr(new, "shape", None) == fitted[1:]:
        raise ValueError("new needs a sample axis, also for one sample: pass new[None]")
    data, shape = multiway_data(new, "new", observed)
    if shape[1:] != fitted[1:]:
        expected = ", ".join(map(str, fitted[1:]))
        raise ValueError(f"new must have shape (n_samples, {expected}), not {shape}")
    return data, shape


def complete_blocks(data: Any, name: str) -> Iterator[tuple[slice, Floats]]:
    """Copies of a few samples at a time, in float64. A missing or infinite cell is an error."""
    array, masks = data
    step = max(_BLOCK_CELLS // array[0].size, 1)
    for first in range(0, len(array), step):
        rows = slice(first, first + step)
        block = array[rows].astype(float, order="C")
        for mask, hides in masks:
            block[mask[rows] == hides] = np.nan
        if not np.isfinite(block).all():
            i, *others = map(int, np.argwhere(~np.isfinite(block))[0])
            raise ValueError(
                f"{name} is missing or infinite at index {(first + i, *others)}, "
                "and this method needs complete data"
            )
        yield rows, block
