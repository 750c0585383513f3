"""Samples of any model in one form: their scores, and their residuals as flat rows."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.groups import Groups, read_groups
from lsfast._inputs.iteration import check_threads
from lsfast._inputs.labelled import Labelled
from lsfast._inputs.readers import is_instance
from lsfast._results.labels import Labels
from lsfast._sources.stored import nan_where_masked
from lsfast._types import Floats
from lsfast.monitoring.slice_design import slice_design
from lsfast.multivariate.pca import PcaResult
from lsfast.multiway.parafac2_result import Parafac2Result
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.residuals import Block, blocks_of_samples, dense_samples, explain
from lsfast.multiway.tucker_result import TuckerResult

Monitored: TypeAlias = ParafacResult | Parafac2Result | TuckerResult | PcaResult


class Batch(NamedTuple):
    """Samples that share their design."""

    scores: Floats
    residuals: Floats
    n_spent: Floats
    """The parameters that each has fitted beside its scores."""
    weights: NDArray[Any] | None = None
    """Of the cells, as they broadcast to the samples."""
    design: Floats | None = None
    """That of a slice of PARAFAC2, which has its own: cells by components."""
    n_ignored: int = 0
    """The observed cells of which the fit knows nothing."""


class Samples(NamedTuple):
    labels: NDArray[Any] | None
    batches: Iterator[Batch]
    n_dropped: int = 0
    """The observed cells under labels that the fit lacks."""


def labels_of(fit: Monitored) -> Labels:
    if isinstance(fit, PcaResult):
        names = fit.variables.names
        columns = None if names is None else np.fromiter(names, object)
        return Labels(dims=("sample", fit.variables.dim or "variable"), coords=(None, columns))
    return fit.labels


def shared_shape(fit: Monitored) -> tuple[int, ...]:
    """The lengths of the axes that all samples have in common."""
    if isinstance(fit, PcaResult):
        return (len(fit.loadings),)
    return (len(fit.factors[2]),) if isinstance(fit, Parafac2Result) else fit.shape[1:]


def shared_design(fit: PcaResult | ParafacResult | TuckerResult) -> Floats:
    """Cells by components, with zeros for the cells that the fit never saw."""
    return np.nan_to_num(fit.loadings if isinstance(fit, PcaResult) else fit._design.T)


def read_samples(
    fit: Monitored,
    new: Any,
    name: str,
    observed: object,
    cell_weights: object,
    threads: int | None,
    usual_weights: Floats | None = None,
) -> Samples:
    """``usual_weights`` stand in for ``cell_weights=None``, and are in the layout of the fit."""
    if cell_weights is not None and not isinstance(fit, ParafacResult):
        raise ValueError("cell_weights needs a fit of parafac, as no other method takes them")
    if isinstance(fit, ParafacResult | TuckerResult):
        samples, mask = dense_samples(fit, new, name, observed, cell_weights)
        labels = samples.coords[0] if samples.indexes else None
        n_dropped = _n_dropped(new, samples, name)
        if cell_weights is None and usual_weights is not None:
            samples = type(samples)(samples.values, weights=usual_weights)
        blocks = blocks_of_samples(samples, mask, name)
        batches = (_of_array(fit, block, check_threads(threads)) for block in blocks)
        return Samples(labels, batches, n_dropped)
    if observed is not None:
        raise ValueError("observed needs a fit of parafac or tucker; mark missing cells by NaN")
    if isinstance(fit, PcaResult):
        table = fit.variables.align(new, None, name)
        scores, residuals = fit._explain(table, threads)
        return Samples(table.row_labels, iter([Batch(scores, residuals, np.zeros(len(scores)))]))
    groups = read_groups(new, name, fit.labels.dims, fit.labels.coords)
    names = np.arange(len(groups.members)) if groups.labels is None else groups.labels
    slices = (
        _of_slice(fit, Groups([member], name, names[k : k + 1]), threads)
        for k, member in enumerate(groups.members)
    )
    return Samples(groups.labels, slices)


def _of_array(fit: ParafacResult | TuckerResult, block: Block, threads: int) -> Batch:
    scores, residuals = explain(fit, block, threads)
    n_spent = np.zeros(len(scores))
    own_axes = [axis for axis in fit.preprocessing.center if axis > 0]
    if own_axes:
        n_spent += _n_offsets(~np.isnan(residuals), own_axes)
    n_ignored = _n_ignored(block, scores, residuals) if fit.n_missing else 0
    flat = residuals.reshape(len(scores), -1)
    return Batch(scores, flat, n_spent, block.weights, n_ignored=n_ignored)


def _n_ignored(block: Block, scores: Floats, residuals: Floats) -> int:
    """The observed cells that have no residual, in samples that have scores."""
    ignored = np.isnan(residuals) > np.isnan(block.values)
    if block.weights is not None:
        ignored &= block.weights > 0
    if not np.count_nonzero(ignored):
        return 0
    return int(np.count_nonzero(ignored[~np.isnan(scores[:, 0])]))


def _n_dropped(new: Any, aligned: Labelled, name: str) -> int:
    """The other columns of a frame do not count, as they are often no measurements."""
    if not is_instance(new, "xarray", "DataArray") or new.size == math.prod(aligned.values.shape):
        return 0
    blocks = blocks_of_samples(aligned, None, name)
    return int(new.count()) - sum(int(np.sum(~np.isnan(block.values))) for block in blocks)


def _n_offsets(observed: NDArray[np.bool_], axes: list[int]) -> Floats:
    """The independent offsets of each sample across these axes, by inclusion and exclusion."""
    if not axes:
        return np.zeros(len(observed))
    first, *others = axes
    fibres = np.asarray(observed.any(axis=first, keepdims=True))
    count = fibres.reshape(len(fibres), -1).sum(axis=1)
    return np.asarray(count + _n_offsets(observed, others) - _n_offsets(fibres, others))


def _of_slice(fit: Parafac2Result, one: Groups, threads: int | None) -> Batch:
    columns, rank = fit.factors[2], fit.rank
    name = one.called(0)
    values = nan_where_masked(one.members[0].in_memory(name))
    if values.shape[1] != len(columns):
        raise ValueError(f"{name} has {values.shape[1]} columns, but the fit has {len(columns)}")
    if np.isinf(values).any():
        place = tuple(np.argwhere(np.isinf(values))[0].tolist())
        raise ValueError(f"{name} is infinite at index {place}")
    in_rows = np.sum(~np.isnan(values + columns[:, 0]), axis=1)
    if np.count_nonzero(in_rows) < rank or in_rows.max() <= rank:
        # Too few rows for the profiles, or none with a cell to spare.
        nothing = np.full((1, values.size), np.nan)
        design = np.zeros((values.size, rank))
        return Batch(np.full((1, rank), np.nan), nothing, np.zeros(1), design=design)
    scores, (profiles,), (residuals,) = fit._explain(one, threads)
    # Each row has a free value for each profile, less what phi fixes.
    n_spent = max(np.minimum(in_rows, rank).sum() - math.comb(rank + 1, 2), 0)
    design = slice_design(scores[0], profiles, columns, fit.phi, residuals)
    return Batch(scores, residuals.reshape(1, -1), np.array([float(n_spent)]), design=design)
