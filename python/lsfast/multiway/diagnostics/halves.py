"""Dealing the samples of an array to two halves, and fitting each alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.fixed import Fixed
from lsfast._results.label_text import label_texts
from lsfast._types import Floats
from lsfast._warnings import FitWarning, held_warnings
from lsfast.multiway.diagnostics.match import Match, match
from lsfast.multiway.diagnostics.options import LABEL_WIDTH, AnyFit, ParafacOptions, Request
from lsfast.multiway.diagnostics.slice_request import SliceRequest
from lsfast.multiway.factors import check_constraints
from lsfast.multiway.parafac import parafac
from lsfast.multiway.parafac_result import ParafacResult

Rows: TypeAlias = NDArray[np.intp]

_MOST_NAMED = 8


@dataclass(frozen=True, slots=True)
class Split:
    """The models of two halves, and their match on all axes but 0."""

    samples: tuple[Rows, Rows]
    fits: tuple[AnyFit, AnyFit]
    match: Match
    warnings: tuple[FitWarning, ...]


def dealt_samples(request: Request | SliceRequest) -> Iterator[tuple[Rows, Rows]]:
    """All distinct ways to part each two neighbouring samples, in a random order."""
    positions = np.arange(request.n_samples)
    n_pairs = (len(positions) + 1) // 2
    random = np.random.default_rng(request.seed)
    seen: set[bytes] = set()
    # To swap every pair gives the same two halves.
    while len(seen) < 2 ** (n_pairs - 1):
        swaps = random.integers(2, size=len(positions))[:n_pairs]
        if not seen and isinstance(request, Request) and not request.copies_halves:
            # The even and the odd samples are views, and so the quickest to fit.
            swaps[:] = 0
        key = (swaps != swaps[0]).tobytes()
        if key not in seen:
            seen.add(key)
            sides = (positions + swaps[positions // 2]) % 2
            yield positions[sides == 0], positions[sides == 1]


def fit_halves(
    request: Request | SliceRequest,
    samples: tuple[Rows, Rows],
    rank: int,
    options: ParafacOptions,
    start: list[Floats] | None = None,
    known: tuple[AnyFit, AnyFit] | None = None,
) -> Split:
    """Fit and match two halves. ``options`` and ``start`` are those for the whole array.

    Or each half starts from its own ``known`` PARAFAC model.
    """
    fits, warnings = [], []
    for number, rows in enumerate(samples):
        if known:
            start, options = _start_from(known[number], rows), options | {"n_starts": None}
        try:
            with held_warnings() as held:
                fits.append(_fit_rows(request, rows, rank, options, start))
        except ValueError as error:
            names = label_texts(request.labels.coords[0], rows[:_MOST_NAMED], LABEL_WIDTH)
            shown = ", ".join(names + ["..."] * (len(rows) > _MOST_NAMED))
            raise ValueError(f"in half {number}, of the samples [{shown}], {error}") from error
        warnings += [type(each)(f"in half {number}, {each}") for each in held]
    first, second = fits
    pairs = match(first, second, axes=tuple(range(1, len(request.labels.dims))))
    return Split(samples, (first, second), pairs, tuple(warnings))


def _start_from(fit: AnyFit, rows: Rows) -> list[Floats]:
    """A half's model, with its samples in their places in the whole array."""
    assert isinstance(fit, ParafacResult)
    samples = np.zeros((rows[-1] + 1, fit.rank))
    samples[rows] = fit.factors[0] * fit.weights
    return [samples, *fit.factors[1:]]


def _fit_rows(
    request: Request | SliceRequest,
    rows: Rows,
    rank: int,
    options: ParafacOptions,
    start: list[Floats] | None,
) -> AnyFit:
    if isinstance(request, SliceRequest):
        return request.fit_some(rows, rank, options, start)
    labels = request.labels
    first, *others = check_constraints(options["constraints"], request.values.shape, rank)
    part, own = request.part(rows)
    if isinstance(first, Fixed):
        first = replace(first, columns=first.columns[rows])
    own["constraints"] = [first[rows] if isinstance(first, np.ndarray) else first, *others]
    # Without labels of their own, a half's samples go by their positions in the whole array.
    names = rows if labels.coords[0] is None else labels.coords[0][rows]
    fit = parafac(
        replace(part, dims=labels.dims, indexes=(names, *labels.coords[1:])),  # type: ignore[arg-type]
        rank,
        init=[start[0][rows], *start[1:]] if start else None,
        **{**options, **own},
    )
    return fit if labels.coords[0] is not None else replace(fit, labels=labels)
