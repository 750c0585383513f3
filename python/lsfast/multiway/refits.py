"""Starts from an earlier fit, for data whose samples or rank have changed."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.labelled import Labelled, default_dims
from lsfast._inputs.labels import places_of, positions
from lsfast._results.labels import Labels
from lsfast._types import Floats

# A new component starts at this share of the weakest old one.
NEW_SHARE = 0.01


def carried_factors(factors: tuple[Floats, ...], labels: Labels, data: Labelled) -> list[Floats]:
    """A fit's factors for the axes and slices of ``data``. Rows that it lacks are NaN.

    Labels decide where both have them. Otherwise only the samples may differ in number.
    """
    shape = data.values.shape
    if len(factors) != len(shape):
        raise ValueError(f"init has {len(factors)} axes, but X has {len(shape)}")
    order = list(range(len(shape)))
    are_named = data.dims and labels.dims != default_dims(len(shape))
    if are_named and set(data.dims) == set(labels.dims):
        order = places_of(labels.dims, data.dims, "init", "dimension", "X")
    carried = []
    for axis, own in enumerate(order):
        factor, known, wanted = factors[own], labels.coords[own], data.coords[axis]
        rows = carried_rows(len(factor), known, shape[axis], wanted, axis)
        # The place -1 picks the row of NaN.
        carried.append(np.vstack([factor, np.full(factor.shape[1], np.nan)])[rows])
    return carried


def carried_rows(length: int, known: Any, n_wanted: int, wanted: Any, axis: int) -> Any:
    """For each slice of the new data its row in a fit's factor, or -1."""
    if known is None or wanted is None or np.array_equal(known, wanted):
        if length == n_wanted:
            return np.arange(length)
        if axis > 0:
            raise ValueError(
                f"init has {length} slices along axis {axis}, but X has {n_wanted}; only the "
                "samples may change in number, unless both have labels"
            )
        return np.full(n_wanted, -1)
    if axis == 0 and len(set(known.tolist())) < length:
        return np.full(n_wanted, -1)
    rows = positions(wanted, known, f"axis {axis} of X")
    if axis > 0 and (rows < 0).all():
        raise ValueError(f"init and X have no label in common along axis {axis}")
    return rows


def widened(factor: Floats, rank: int, random: np.random.Generator) -> Floats:
    """With random columns of about unit length up to this rank, or without those beyond it."""
    n_new = max(rank - factor.shape[1], 0)
    new = random.random((len(factor), n_new)) / math.sqrt(len(factor))
    return np.hstack([factor[:, :rank], new])


def strongest(weights: Floats, rank: int) -> NDArray[np.intp]:
    """The components that stay at this rank, in their order."""
    return np.sort(np.argsort(-np.abs(weights), kind="stable")[:rank])


def parafac_start(
    factors: list[Floats], weights: Floats, rank: int, random: np.random.Generator
) -> list[Floats]:
    """A start of this rank, with the weights in the first factor."""
    kept = strongest(weights, rank)
    factors, weights = [factor[:, kept] for factor in factors], weights[kept]
    # The first sweep solves for the samples' rows before it uses them.
    factors = [np.nan_to_num(factors[0], nan=1 / math.sqrt(len(factors[0]))), *factors[1:]]
    first, *others = (widened(np.nan_to_num(factor), rank, random) for factor in factors)
    sizes = np.append(weights, np.full(rank - len(weights), NEW_SHARE * np.abs(weights).min()))
    return [first * sizes, *others]
