"""The subjects' matrices, in each form that INDSCAL takes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from lsfast._inputs.arrays import multiway_source
from lsfast._inputs.checks import check_memory
from lsfast._inputs.labelled import Labelled, default_dims
from lsfast._inputs.readers import read
from lsfast._sources.stored import FILE_MEMORY, loaded, nan_where_masked
from lsfast._types import Floats, Memory

if TYPE_CHECKING:
    from lsfast._core import Data

# Up to this share of a subject's largest distance, a cell is zero but for rounding.
ROUNDING = 1e-6


def read_subjects(S: object, name: str, distances: bool) -> Labelled:
    """Subjects along axis 0, under the keys of a mapping, with condensed distances made square."""
    if isinstance(S, Mapping):
        given = read(list(S.values()), name)
        keys = np.fromiter(S, object, len(S))
        others = given.indexes[1:] or (None,) * (len(given.values.shape) - 1)
        given = replace(given, indexes=(keys, *others))
    else:
        given = read(S, name)
    return _expanded(given, name) if distances and len(given.values.shape) == 2 else given


def _n_condensed(n_pairs: int) -> int | None:
    """The number of stimuli that have so many pairs."""
    n = math.isqrt(2 * n_pairs) + 1
    return n if n_pairs > 0 and math.comb(n, 2) == n_pairs else None


def _expanded(given: Labelled, name: str) -> Labelled:
    """From a row of pairs for each subject, in the order of SciPy's ``pdist``."""
    pairs = nan_where_masked(given.in_memory(name))
    if np.array_equal(pairs, pairs.T, equal_nan=True) and not (pairs.diagonal() > 0).any():
        raise ValueError(f"{name} needs a subject axis, also for one subject: pass {name}[None]")
    if (n := _n_condensed(pairs.shape[1])) is None:
        raise ValueError(
            f"{name} must have shape (subjects, n, n), or (subjects, n * (n - 1) / 2) for "
            f"condensed distances, not {pairs.shape}"
        )
    rows, columns = np.triu_indices(n, 1)
    square = np.zeros((len(pairs), n, n), pairs.dtype)
    square[:, rows, columns] = square[:, columns, rows] = pairs
    dims = (given.dims[0], *default_dims(3)[1:]) if given.dims else ()
    return Labelled(square, dims, (given.coords[0], None, None) if given.indexes else ())


def as_slices(
    S: Labelled, name: str, distances: bool, max_memory: Memory
) -> tuple["Data", int, int]:
    """The data as the extension takes them, and the numbers of subjects and of stimuli."""
    shape = S.values.shape
    if len(shape) == 2 and shape[0] != shape[1] and _n_condensed(shape[1]):
        raise ValueError(
            f"{name} has shape {shape}, as condensed distances do; they need a fit with "
            "distances=True"
        )
    data, shape = multiway_source(S, name, None, max_memory)
    if len(shape) != 3 or shape[1] != shape[2]:
        last = len(shape) == 3 and shape[0] == shape[1]
        raise ValueError(
            f"{name} must have shape (subjects, n, n), not {shape}"
            + (f"; if the subject axis is last, pass np.moveaxis({name}, -1, 0)" if last else "")
        )
    if distances:
        for first, block in _subject_blocks(S, data, max_memory):
            if fault := _fault_as_distances(block, first):
                raise ValueError(f"with distances=True, {name} {fault}")
    return data, shape[0], shape[1]


def _subject_blocks(S: Labelled, data: "Data", max_memory: Memory) -> Iterator[tuple[int, Floats]]:
    """Blocks in memory, each after the number of its first subject, with 0 in missing cells.

    The first subject comes alone, since it mostly settles what the data are.
    """
    array, masks = data if isinstance(data, tuple) else (S.array("S"), [])
    n_subjects, n, _ = array.shape
    step = max((check_memory(max_memory) or FILE_MEMORY) // (16 * n * n), 1)
    for first, end in pairwise([0, *range(1, n_subjects, step), n_subjects]):
        block = nan_where_masked(loaded(array[first:end, :, :]))
        for mask, hides in masks:
            block = np.where(np.broadcast_to(mask, array.shape)[first:end] == hides, 0, block)
        yield first, np.where(np.isnan(block), 0, block) if np.isnan(block.max()) else block


def _fault_as_distances(block: Floats, first: int) -> str | None:
    """Why the subjects from ``first`` on are not distances, if they are not."""
    diagonals = np.abs(block.diagonal(axis1=1, axis2=2).astype(float))
    if not (diagonals.any() or block.min() < 0):
        return None
    rounding = ROUNDING * block.max(axis=(1, 2)).astype(float)
    if (wrong := diagonals > rounding[:, None]).any():
        k, i = np.argwhere(wrong)[0]
        return f"must be 0 at index ({first + k}, {i}, {i})"
    if (wrong := block.min(axis=(1, 2)) < -rounding).any():
        k = wrong.argmax()
        i, j = divmod(block[k].argmin(), block.shape[2])
        return f"has a negative distance at index ({first + k}, {i}, {j})"
    return None


def looks_like_distances(S: Labelled, data: "Data", max_memory: Memory) -> bool:
    """Cells that are all zero, or missing, are evidence of nothing."""
    largest = 0.0
    for first, block in _subject_blocks(S, data, max_memory):
        if _fault_as_distances(block, first):
            return False
        largest = np.maximum(largest, block.max())
    return bool(0 < largest < np.inf)
