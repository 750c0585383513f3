"""Draws of samples as counts, and the intervals that their estimates give."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.weights import SampleWeights
from lsfast._types import Floats
from lsfast._warnings import ConvergenceWarning, held_warnings

Estimates: TypeAlias = dict[str, Floats]
"""By the fit's field names. The factor of axis n is ``"factors.n"``. NaN is no estimate."""
Draw: TypeAlias = Estimates | str
"""The estimates, or the reason why there are none."""

LEAST_SAMPLES = 3
NOT_CONVERGED = "the refit did not converge"


@dataclass(slots=True)
class Plan:
    """How one fit is bootstrapped."""

    estimates: Estimates
    weights: SampleWeights
    """The samples' own."""
    refit: Callable[[Iterator[Floats]], Iterable[Draw]]
    """From the samples' weights in each draw."""
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """What a field cannot exceed."""


def redrawn(weights: SampleWeights, rng: np.random.Generator) -> Floats:
    """Whole weights stand for copies, which are drawn singly. Others travel with their samples."""
    values = weights.values
    if weights.are_counts:
        return rng.multinomial(weights.n_samples, values / weights.total).astype(float)
    return rng.multinomial(weights.n_samples, (values > 0) / weights.n_samples) * values


def one_by_one(
    refit: Callable[[Floats], Estimates],
) -> Callable[[Iterator[Floats]], Iterable[Draw]]:
    """A draw may lack what the method needs, such as two distinct samples."""

    def attempt(counts: Floats) -> Draw:
        with held_warnings() as held:
            try:
                estimates = refit(counts)
            except ValueError as error:
                return str(error)
        return NOT_CONVERGED if any(isinstance(w, ConvergenceWarning) for w in held) else estimates

    return lambda draws: map(attempt, draws)


def matching(pairs: Iterable[tuple[Floats, Floats]]) -> tuple[NDArray[np.intp], list[Floats]]:
    """The order of a draw's components, and their signs in each pair of the fit's and its own."""
    from scipy.optimize import linear_sum_assignment

    cosines = [unit_columns(fitted).T @ unit_columns(drawn) for fitted, drawn in pairs]
    places, order = linear_sum_assignment(np.abs(np.prod(cosines, axis=0)), maximize=True)
    return order, [np.where(each[places, order] < 0, -1.0, 1.0) for each in cosines]


def unit_columns(matrix: Floats) -> Floats:
    """With zeros for NaN."""
    known = np.where(np.isnan(matrix), 0.0, matrix)
    largest = np.abs(known).max(axis=0)
    known /= np.where(largest > 0, largest, 1)
    return np.asarray(known / np.maximum(np.linalg.norm(known, axis=0), 1))


def interval(
    estimate: Floats, draws: Floats, level: float, n_samples: int
) -> tuple[Floats, Floats, Floats]:
    """The lower and upper ends and the standard errors, from draws along axis 0.

    Draws are biased against the fit as the fit is against the truth, so plain percentiles would
    have that bias twice. They are therefore moved to put their median at the estimate. They are
    also stretched as from the normal to Student's t (Hesterberg, 2015).
    """
    from scipy.special import ndtri, stdtrit

    ordered = np.sort(draws - estimate, axis=0)
    known = ~np.isnan(ordered)
    counts = np.where(known.sum(axis=0) > 1, known.sum(axis=0), np.nan)
    last = np.nan_to_num(counts - 1)

    def quantile(share: float) -> Floats:
        # The k-th of m values has on average k / (m + 1) of the distribution below it.
        place = np.clip(share * (last + 2) - 1, 0, last)[None]
        below, above = (
            np.take_along_axis(ordered, side(place).astype(int), 0) for side in (np.floor, np.ceil)
        )
        return np.where(last > 0, (below + place % 1 * (above - below))[0], np.nan)

    tail = (1 - level) / 2
    unbiased = (n_samples / (n_samples - 1)) ** 0.5
    stretch = unbiased * stdtrit(n_samples - 1, tail) / ndtri(tail)
    lower, upper = (estimate + stretch * (quantile(q) - quantile(0.5)) for q in (tail, 1 - tail))
    centred = np.where(known, ordered - np.nansum(ordered, axis=0) / counts, 0)
    errors = unbiased * np.hypot.reduce(centred, axis=0) / np.sqrt(counts - 1)
    return np.asarray(lower), np.asarray(upper), np.asarray(errors)


def refuse_other_data(arguments: str) -> ValueError:
    return ValueError(
        "X does not give this fit; pass the data that were fitted, with the same samples in the "
        f"same order, and any {arguments} that the fit had"
    )
