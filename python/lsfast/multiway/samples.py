"""New samples for a fitted multiway model."""

from typing import TYPE_CHECKING

from lsfast._inputs.alignment import align_samples
from lsfast._inputs.arrays import multiway_source
from lsfast._results.labels import Labels

if TYPE_CHECKING:
    from lsfast._core import Data


def new_samples(
    new: object,
    observed: object,
    labels: Labels,
    fitted: tuple[int, ...],
    max_memory: object = None,
    cell_weights: object = None,
    threads: object = None,
) -> tuple["Data", tuple[int, ...]]:
    """The samples in the layout of the fit, as the extension takes them, and their shape."""
    coords = (None, *labels.coords[1:])
    samples, mask = align_samples(new, "new", observed, labels.dims, coords, cell_weights)
    data, shape = multiway_source(samples, "new", mask, max_memory, threads)
    check_sample_shape(shape, fitted, "new")
    return data, shape


def check_sample_shape(shape: tuple[int, ...], fitted: tuple[int, ...], name: str) -> None:
    if shape[1:] != fitted[1:]:
        expected = ", ".join(map(str, fitted[1:]))
        raise ValueError(f"{name} must have shape (n_samples, {expected}), not {shape}")
