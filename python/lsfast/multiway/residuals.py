"""The residuals of new samples on a PARAFAC or Tucker model, cell by cell."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._inputs.alignment import align_samples
from lsfast._inputs.arrays import check_size
from lsfast._inputs.checks import check_workspace
from lsfast._inputs.labelled import Labelled
from lsfast._inputs.numbers import real_numbers
from lsfast._inputs.sparse import lists_cells
from lsfast._results.labels import Labels
from lsfast._sources.multiway import with_masks
from lsfast._sources.stored import loaded, nan_where_masked, rearranged
from lsfast._types import Floats
from lsfast.multiway.preprocessing import Preprocessing, along
from lsfast.multiway.samples import check_sample_shape

_BLOCK_CELLS = 2**20


class Scoring(Protocol):
    """A model that is linear in the scores."""

    @property
    def labels(self) -> Labels: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def preprocessing(self) -> Preprocessing: ...
    @property
    def _scorer(self) -> dict[str, Any]: ...
    @property
    def _design(self) -> Floats:
        """A row for each component: the flat sample that its score multiplies."""

    def _public_scores(self, scores: Floats) -> Floats:
        """Those of the compiled scorer, on the scale of ``transform``."""


class Block(NamedTuple):
    """Some samples in memory, with NaN at their missing cells."""

    values: NDArray[Any]
    weights: NDArray[Any] | None


def dense_samples(
    fit: Scoring, new: object, name: str, observed: object, cell_weights: object
) -> tuple[Labelled, Labelled | None]:
    """The samples and their mask, in the layout of the fit."""
    if type(new) is not np.ndarray and lists_cells(new):
        raise TypeError(
            f"{name} is sparse, but its residuals would take a number for every cell; use "
            "residual_ss, or pass the samples as a dense array with NaN at the missing cells"
        )
    coords = (None, *fit.labels.coords[1:])
    samples, mask = align_samples(new, name, observed, fit.labels.dims, coords, cell_weights)
    check_size(samples.values.shape, name)
    check_sample_shape(samples.values.shape, fit.shape, name)
    return samples, mask


def blocks_of_samples(samples: Labelled, mask: Labelled | None, name: str) -> Iterator[Block]:
    """A few samples at a time, from wherever they live."""
    array = samples.array(name)
    n, *others = array.shape
    step = max(_BLOCK_CELLS // math.prod(others), 1)
    for first in range(0, n, step):
        rows = range(first, min(first + step, n))
        values = nan_where_masked(real_numbers(_rows(array, rows), name))
        if mask is not None:
            values = np.where(_rows(mask.values, rows), values, np.nan)
        weights = samples.weights
        yield Block(values, None if weights is None else np.ma.filled(_rows(weights, rows), 0))


def _rows(array: Any, rows: range) -> Any:
    if array.shape[0] in (1, len(rows)):
        return loaded(array)
    if isinstance(array, np.ndarray):
        return array[rows.start : rows.stop]
    return loaded(rearranged(array, range(len(array.shape)), {0: np.array(rows)}))


def explain(fit: Scoring, block: Block, threads: int) -> tuple[Floats, Floats]:
    """The scores, and the residuals times the roots of their weights."""
    values, weights = block
    data = (values, []) if weights is None else with_masks(values, [(weights, None)])
    scores, scales, means, fitted, joint = _core.score_and_preprocess(data, threads, **fit._scorer)
    scores, steps = fit._public_scores(scores), fit.preprocessing
    for axis, offset in zip(steps.center, steps.offsets, strict=True):
        if axis > 0:
            offset = means[axis]  # type: ignore[assignment]
            if fitted:
                offset = np.where(along(joint, 0, values.ndim) > 0, fitted[axis], offset)  # type: ignore[arg-type]
        values = values - offset
    for axis, scale in zip(steps.scale, steps.scales, strict=True):
        values = values / (scale if axis > 0 else along(scales, 0, values.ndim))
    residuals = scores.dot(fit._design).reshape(values.shape)
    np.subtract(values, residuals, out=residuals)
    if weights is not None:
        residuals *= np.sqrt(np.where(weights > 0, weights, np.nan), dtype=float)
    return scores, residuals


def residuals_of(
    fit: Scoring, new: object, observed: object, cell_weights: object, threads: int
) -> Floats:
    samples, mask = dense_samples(fit, new, "new", observed, cell_weights)
    check_workspace(math.prod(samples.values.shape), "residuals(new), unlike residual_ss(new),")
    residuals, done = np.empty(samples.values.shape), 0
    for block in blocks_of_samples(samples, mask, "new"):
        residuals[done : done + len(block.values)] = explain(fit, block, threads)[1]
        done += len(block.values)
    return residuals


def unscaled_scores(fit: Scoring, data: "_core.Data", threads: int) -> Floats:
    """The scores times each sample's own divisor, if the fit scales within axis 0."""
    scores, scales, *_ = _core.score_and_preprocess(data, threads, **fit._scorer)
    scores = fit._public_scores(scores)
    return scores * scales[:, None] if scales.size else scores
