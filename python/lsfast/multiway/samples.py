"""New samples for a fitted multiway model."""

from typing import TYPE_CHECKING

import numpy as np

from lsfast._inputs.arrays import multiway_source
from lsfast._inputs.labels import align_samples
from lsfast._results.labels import Labels

if TYPE_CHECKING:
    from lsfast._core import Data


def new_samples(
    new: object,
    observed: object,
    labels: Labels,
    fitted: tuple[int, ...],
    max_memory: object = None,
) -> tuple["Data", tuple[int, ...]]:
    """The samples in the layout of the fit, as the extension takes them, and their shape."""
    if observed is not None or type(new) is not np.ndarray:
        new, observed = align_samples(new, observed, labels.dims, labels.coords)
    if getattr(new, "shape", None) == fitted[1:]:
        raise ValueError("new needs a sample axis, also for one sample: pass new[None]")
    data, shape = multiway_source(new, "new", observed, max_memory)
    if shape[1:] != fitted[1:]:
        expected = ", ".join(map(str, fitted[1:]))
        raise ValueError(f"new must have shape (n_samples, {expected}), not {shape}")
    return data, shape
