"""The Tucker model: a core array, and an orthonormal basis for each axis."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._inputs.alignment import align_rows
from lsfast._inputs.arrays import multiway_source
from lsfast._inputs.checks import check_integer, check_workspace
from lsfast._inputs.iteration import check_starts, iteration_options
from lsfast._inputs.readers import read
from lsfast._limits import limits_blas
from lsfast._results.base import iterative_fields
from lsfast._results.labels import Labels
from lsfast._types import Callback, Memory, Seed
from lsfast._warnings import warn
from lsfast.linalg.support import column_signs
from lsfast.multiway.factors import check_factors, split_model
from lsfast.multiway.preprocessing import along
from lsfast.multiway.tucker_result import TuckerResult

_CLEAR_TOL = 1e-10


@limits_blas
def tucker(
    X: ArrayLike,
    ranks: int | Sequence[int],
    *,
    init: TuckerResult | Sequence[ArrayLike] | None = None,
    n_starts: int | None = None,
    max_iter: int = 10_000,
    tol: float | None = None,
    rng: Seed = 0,
    threads: int | None = None,
    max_memory: Memory = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> TuckerResult:
    """Fit an array by a small core in one orthonormal basis per axis.

    Minimises ``sum((X - einsum("pqr,ip,jq,kr->ijk", G, A, B, C)) ** 2)``, and likewise for more
    axes.

    Parameters
    ----------
    X
        Real numbers on three or more axes, with no missing cell. It is read where it lives.
    ranks
        The core's length on each axis, or one length for all.
    n_starts
        By default up to 10 where components compete for the places in the core, and 1 where the
        minimum is clear or the ranks are so generous that all minima are alike.
    tol
        The fit has converged once a pass over the data lowers the loss by less than this share.
        ``None`` stands for 1e-10, but ends sooner where all that is left to gain lies in noise or
        in a flat tail of the spectrum. 0 turns off every early stop.
    init, max_iter, rng, threads, max_memory, progress, callback
        As for :func:`parafac`. ``init`` also takes TensorLy's ``TuckerTensor``.

    Examples
    --------
    >>> tucker(np.arange(24).reshape(2, 3, 4), (2, 2, 2)).explained > 0.999999
    True
    """
    given = read(X, "X")
    data, shape = multiway_source(given, "X", None, max_memory)
    lengths = _check_ranks(ranks, shape)
    starts = check_starts(n_starts, init is not None, default=0)
    per_start = math.prod(lengths) + sum(map(math.prod, zip(shape, lengths, strict=True)))
    check_workspace(((starts or 10) + 4) * per_start, f"ranks={tuple(lengths)} on shape {shape}")
    init = align_rows(split_model(init, "core")[1], given, "init")
    tight = _CLEAR_TOL if tol is None else tol
    with iteration_options(starts, max_iter, tight, rng, threads, progress, callback) as options:
        start = [] if init is None else check_factors(init, shape, lengths)
        factors, core, report = _core.fit_tucker(data, lengths, start, tol is None, **options)
    for axis, factor in enumerate(factors):
        signs = column_signs(factor)
        factor *= signs
        core *= along(signs, axis, core.ndim)
    if report["loss"] == 0 and not core.any():
        warn("X is zero, so the core is zero")
    return TuckerResult(
        core=core,
        factors=tuple(factors),
        labels=Labels(**given.axes()),
        **iterative_fields(report, tight),
    )


def _check_ranks(ranks: object, shape: tuple[int, ...]) -> list[int]:
    if isinstance(ranks, np.ndarray):
        ranks = ranks.tolist()
    if not isinstance(ranks, Sequence) or isinstance(ranks, str):
        return [check_integer(ranks, "ranks", least=1, most=min(shape))] * len(shape)
    if len(ranks) != len(shape):
        raise ValueError(
            f"ranks must have one entry for each of {len(shape)} axes, not {len(ranks)}"
        )
    return [
        check_integer(rank, f"ranks[{axis}]", least=1, most=length)
        for axis, (rank, length) in enumerate(zip(ranks, shape, strict=True))
    ]
