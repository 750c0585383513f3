"""Draws for PARAFAC: on a compression if the array is complete, and otherwise on its cells."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from lsfast import _core
from lsfast._inputs.alignment import align_samples
from lsfast._inputs.arrays import multiway_source
from lsfast._inputs.cell_weights import weighted
from lsfast._inputs.fixed import Fixed
from lsfast._inputs.labelled import Labelled
from lsfast._inputs.sparse import read_cells
from lsfast._inputs.weights import SampleWeights
from lsfast._sources.sparse import Absent
from lsfast._sources.stored import loaded
from lsfast._types import Floats, Memory
from lsfast.multiway.factors import FIXED, is_nonnegative
from lsfast.multiway.parafac import parafac
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.passes import residual_cells
from lsfast.multiway.preprocessing import along
from lsfast.resampling.compressed import CONSTRAINTS, Compressed
from lsfast.resampling.draws import (
    SPREAD,
    Draw,
    Estimates,
    Plan,
    column_lengths,
    matching,
    one_by_one,
    refuse_other_data,
    zeros_for_nan,
)
from lsfast.resampling.scores import ScoreNoise

if TYPE_CHECKING:
    from lsfast._core import Cells, Data

_TOL = 1e-9
# The same data give the fit's loss up to this share of it, and this share of the model's squares.
_SAME_LOSS = 1e-3
_ROUNDING = 1e-10


def parafac_plan(
    X: object,
    fit: ParafacResult,
    rng: np.random.Generator,
    threads: int,
    max_memory: Memory,
    observed: object,
    absent: Absent | None,
    cell_weights: object,
) -> Plan:
    if len(fit.shape) == 2:
        raise ValueError(
            "fit is a result of nmf, whose components need not be unique, so draws cannot be "
            "aligned with them; bootstrap takes PARAFAC models of three or more axes"
        )
    if (tie := fit.constraints[0]) not in CONSTRAINTS:
        raise ValueError(
            f"the constraint {tie!r} on axis 0 ties the samples to each other, so they cannot be "
            "drawn singly; put an axis of independent samples first"
        )
    given = read_cells(X, "X", absent, fit.absent)
    labels = fit.labels
    given, mask = align_samples(given, "X", observed, labels.dims, labels.coords, cell_weights)
    data, shape = multiway_source(given, "X", mask, max_memory, threads)
    if shape != fit.shape:
        raise ValueError(f"X has shape {shape}, but the fit has {fit.shape}")
    is_weighted = cell_weights is not None
    is_complete = not (is_weighted or fit.n_missing)
    noise = _score_noise(data, fit, is_weighted, is_complete, rng, threads)
    aligned = partial(_aligned, fit, noise)

    scaled = fit.preprocessing.scale
    on_cells = partial(_on_cells, given, mask, fit, threads, max_memory)
    refit = one_by_one(lambda counts: aligned(on_cells(counts), counts[None])[0])
    if (
        is_complete
        and not given.is_sparse
        and set(fit.constraints) <= set(CONSTRAINTS)
        and tie != FIXED
        and all(
            name == FIXED or not own
            for name, own in zip(fit.constraints, fit.fixed_columns, strict=True)
        )
        and len(scaled) <= 1
    ):
        refit = partial(_in_batches, Compressed(data, fit, threads), aligned, refit)
    names = [f"factors.{axis}" for axis in range(len(shape))]
    bounds = {
        name: (0.0 if is_nonnegative(constraint) else -1.0, 1.0)
        for name, constraint in zip(names, fit.constraints, strict=True)
    }
    estimates = {"weights": fit.weights} | dict(zip(names, fit.factors, strict=True))
    seen = ~np.isnan(fit.factors[0][:, 0])
    return Plan(estimates, SampleWeights.of(seen * 1.0), refit, bounds | {"weights": (0.0, np.inf)})


def _in_batches(
    compressed: Compressed,
    aligned: Callable[[list[Floats], Floats], list[Estimates]],
    on_cells: Callable[[Iterator[Floats]], Iterable[Draw]],
    draws: Iterator[Floats],
) -> Iterable[Draw]:
    """A draw that the compression cannot serve goes to the full solver."""
    while batch := list(islice(draws, compressed.batch_size)):
        factors, converged = compressed.refit(np.array(batch))
        estimates = aligned([each.swapaxes(1, 2) for each in factors], np.array(batch))
        yield from compress(estimates, converged)
        yield from on_cells(compress(batch, ~converged))


def _on_cells(
    given: Labelled,
    mask: Any,
    fit: ParafacResult,
    threads: int,
    max_memory: Memory,
    counts: Floats,
) -> list[Floats]:
    """A weighted fit. The first factor holds the scores, and NaN for the samples not drawn."""
    weights = along(counts, 0, len(fit.shape))
    drawn: Any
    if given.is_sparse:
        drawn = weighted(given, weights, "X")
    else:
        own = given.weights
        drawn = replace(given, weights=weights if own is None else weights * loaded(own))
    constraints = [
        _constraint_of(*axis)
        for axis in zip(fit.constraints, fit.factors, fit.fixed_columns, strict=True)
    ]
    refitted = parafac(
        drawn,
        fit.rank,
        constraints=constraints,
        observed=mask,
        ridge=fit.ridge,
        center=fit.preprocessing.center,
        scale=fit.preprocessing.scale,
        init=fit,
        tol=_TOL,
        threads=threads,
        max_memory=max_memory,
    )
    return [each[None] for each in (refitted.factors[0] * refitted.weights, *refitted.factors[1:])]


def _constraint_of(name: Any, factor: Floats, given: tuple[int, ...]) -> Any:
    if not given:
        return name
    is_given = np.isin(np.arange(factor.shape[1]), given)
    return factor if name == FIXED else Fixed(np.where(is_given, factor, np.nan), name)


def _aligned(
    fit: ParafacResult, noise: ScoreNoise, factors: list[Floats], counts: Floats
) -> list[Estimates]:
    """From stacks of factors, with a matrix and a row of ``counts`` for each draw."""
    turns, size = matching(zip(fit.factors[1:], factors[1:], strict=True)), fit.weights.max()
    scores = factors[0] @ (np.prod(turns, axis=0) / size)
    estimates = {"weights": np.sqrt(counts[:, None] @ zeros_for_nan(scores) ** 2)[:, 0] * size}
    # Scaling fixes the total of the squares, whose scatter then says little of the weights'.
    if not fit.preprocessing.scale:
        estimates["weights" + SPREAD] = noise.weight_spreads(scores, counts)
    estimates["factors.0"] = noise.factor(scores)
    for axis, turn in enumerate(turns, 1):
        factor = factors[axis] @ turn
        if (unknown := np.isnan(factor[:, :, :1])).any():
            # Slices that a draw lacks must not leave their share of the length to the others.
            factor *= column_lengths(zeros_for_nan(fit.factors[axis]) * ~unknown)
        estimates[f"factors.{axis}"] = factor
    for axis, given in enumerate(map(list, fit.fixed_columns)):
        estimates[f"factors.{axis}"][..., given] = fit.factors[axis][:, given]
    return [{name: each[k] for name, each in estimates.items()} for k in range(len(counts))]


def _score_noise(
    data: "Data",
    fit: ParafacResult,
    is_weighted: bool,
    is_complete: bool,
    rng: np.random.Generator,
    threads: int,
) -> ScoreNoise:
    """Checks on the way that the data are those of the fit."""
    cells, n_samples, rank = residual_cells(fit), fit.shape[0], fit.rank
    model = list(cells["model"])
    size = float(np.linalg.norm(model[0], axis=0).max())
    if not size:
        raise ValueError("fit has only components that are zero, so there is nothing to draw")
    # All sums of squares are relative to that of the largest component.
    total = _core.axis_products(data, cells, model, threads)[1] / size**2
    loss = fit.loss / fit.weights.max() / fit.weights.max() * fit._weight_unit
    if 0 < loss < np.inf and not abs(total - loss) <= _SAME_LOSS * loss + _ROUNDING:
        raise refuse_other_data("observed or cell_weights")

    def by_sample(reading: "Cells", factors: list[Floats]) -> Floats:
        return _core.contract_factors(data, reading, factors, range(1, len(factors)), threads)

    ones = [np.ones((length, 1)) for length in fit.shape]
    seen: Cells = {**cells, "reading": "observed", "model": []}
    n_seen = np.count_nonzero(~np.isnan(fit.factors[0][:, 0]))
    n_cells: Any = (np.prod(fit.shape, dtype=float) - fit.n_missing) / n_seen
    if is_complete:
        grams = np.prod([factor.T @ factor for factor in model[1:]], axis=0)[None]
    else:
        pairs = [(each[:, :, None] * each[:, None]).reshape(len(each), -1) for each in model]
        grams = by_sample(seen, pairs).reshape(n_samples, rank, rank)
    # Weights say themselves which samples are noisy, and sparse samples have too few cells to tell.
    squares = np.full(n_samples, total / n_seen)
    if not (is_weighted or fit.absent):
        squares = by_sample({**cells, "squared": True}, ones)[:, 0] / size**2
        n_cells = n_cells if is_complete else by_sample(seen, ones)[:, 0]
    variances = squares / np.where(n_cells > rank, n_cells - rank, np.nan)
    centred = 0 in fit.preprocessing.center and fit.constraints[0] is None
    return ScoreNoise(fit.factors[0], fit.weights, grams, variances, centred, rng)
