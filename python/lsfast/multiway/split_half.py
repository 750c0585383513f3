"""Split-half validation: do two halves of the samples give the same components?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast._data.checks import check_integer
from lsfast.multiway.factors import check_constraints
from lsfast.multiway.match import Match, match
from lsfast.multiway.options import ParafacOptions, Request, warnings_about
from lsfast.multiway.parafac import MAX_RANK, _check_init, parafac
from lsfast.multiway.parafac_result import ParafacResult

# Larger arrays are split into even and odd samples, which are views.
_LARGEST_COPY = 2**26


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SplitHalf(Match):
    """The match of the second half's components to the first's, on all axes but 0."""

    fits: tuple[ParafacResult, ParafacResult]
    """The model of each half."""
    samples: tuple[NDArray[np.intp], NDArray[np.intp]]
    """The positions along axis 0 of each half's samples."""


def split_half(
    X: ArrayLike,
    rank: int,
    *,
    init: ParafacResult | Sequence[ArrayLike] | None = None,
    progress: bool = False,
    **options: Unpack[ParafacOptions],
) -> SplitHalf:
    """Fit each half of the samples alone, and compare the factors of the other axes.

    Real components turn up in both halves, and give a ``similarity`` above about 0.9. Each two
    neighbouring samples are dealt to the halves at random, so that groups and trends are shared
    evenly. An array over 64 MiB is split into its even and odd samples, which needs no copy.

    Parameters
    ----------
    X, rank, init, progress, **options
        As for :func:`parafac`. ``rng`` also seeds the split.

    Examples
    --------
    >>> X = np.einsum("i,j,k->ijk", [1.0, 2.0, 3.0, 4.0], [1.0, 2.0], [0.6, 0.8])
    >>> round(split_half(X, 1).similarity, 6)
    1.0
    """
    request = Request.of(X, options, "split_half")
    values, options, labels = request.values, request.options, request.labels
    shape, observed = values.shape, options["observed"]
    if shape[0] < 2:
        raise ValueError("X has 1 sample along axis 0, and two halves need at least 2")
    rank = check_integer(rank, "rank", least=1, most=MAX_RANK)
    first, *others = check_constraints(options["constraints"], shape, rank)
    start = _check_init(init, shape, labels.coords, rank)
    positions = np.arange(shape[0])
    halves: list[Any] = [slice(0, None, 2), slice(1, None, 2)]
    if values.nbytes <= _LARGEST_COPY:
        swaps = np.random.default_rng(request.seed).integers(2, size=shape[0])[positions // 2]
        halves = [positions[(positions + swaps) % 2 == side] for side in (0, 1)]

    fits = []
    for number, rows in enumerate(halves):
        options["observed"] = None if observed is None else np.asarray(observed)[rows]
        options["constraints"] = [first[rows] if isinstance(first, np.ndarray) else first, *others]
        part = [start[0][rows], *start[1:]] if start else None
        try:
            with warnings_about(f"in half {number}"):
                fit = parafac(values[rows], rank, init=part, progress=progress, **options)
        except ValueError as error:
            shown = np.array2string(positions[rows], separator=", ", threshold=8)
            raise ValueError(f"in half {number}, of the samples {shown}, {error}") from error
        samples = None if labels.coords[0] is None else labels.coords[0][rows]
        fits.append(replace(fit, labels=replace(labels, coords=(samples, *labels.coords[1:]))))
    pairs = match(fits[0], fits[1], axes=tuple(range(1, len(shape))))
    return SplitHalf(
        **vars(pairs), fits=(fits[0], fits[1]), samples=(positions[halves[0]], positions[halves[1]])
    )
