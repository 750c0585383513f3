"""Choosing the number of PARAFAC components."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast._data.checks import check_integer, check_share, check_workspace
from lsfast._data.iteration import progress_steps
from lsfast._results.choice import RankChoice
from lsfast._types import Floats
from lsfast._warnings import held_warnings
from lsfast.multiway.core_consistency import core_consistency
from lsfast.multiway.factors import check_constraints
from lsfast.multiway.options import ParafacOptions, Request, warnings_about
from lsfast.multiway.parafac import MAX_RANK, parafac
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.rank_search import EXACT, LARGE, RankSearch, bounded, grown, warm

# The core consistency from which a model counts as valid.
CONSISTENT = 80.0
# A component that divides the held-out error by this is no side effect.
_DECISIVE = 3.0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RankSelection(RankChoice):
    """The diagnostics of PARAFAC models of several ranks."""

    explained: Floats
    """The share of the preprocessed data's sum of squares that each model fits."""
    held_out_error: Floats
    """The share of the held-out cells' sum of squares that a fit to the others fails to predict."""
    core_consistency: Floats
    """As by :func:`core_consistency`."""
    agreement: Floats
    """The share of starts that reached the best loss. NaN if float64 cannot hold the losses."""
    degenerate: NDArray[np.bool_]
    """Whether two components were diverging."""
    fits: tuple[ParafacResult, ...]
    """The model of each rank, on all observed cells. Only the best is sure to have converged."""

    _columns = ("explained", "held_out_error", "core_consistency", "agreement", "degenerate")

    @property
    def fit(self) -> ParafacResult:
        """The model of rank ``best``."""
        return self.fits[int(np.searchsorted(self.ranks, self.best))]


def select_rank(
    X: ArrayLike,
    ranks: int | Iterable[int],
    *,
    holdout: float = 0.1,
    progress: bool = False,
    **options: Unpack[ParafacOptions],
) -> RankSelection:
    """Fit PARAFAC models of several ranks, tabulate their diagnostics, and recommend one.

    The candidate is the lowest rank that predicts held-out cells as well as any other, to within
    a standard error. It is ``best`` if it leaves only noise and is not degenerate. Real data often
    hold small effects, such as scatter, that further components predict although they are not
    multilinear. ``best`` is then the highest rank up to the candidate that is not degenerate, and
    whose core consistency is at least 80 or whose last component divides the error by 3.

    Parameters
    ----------
    X
        As for :func:`parafac`.
    ranks
        The ranks to try, or a number ``n`` for 1 to ``n``.
    holdout
        The share of cells that is held out, at random.
    progress
        Show a tqdm bar.
    **options
        As for :func:`parafac`. Unless ``n_starts``, ``tol`` and ``max_iter`` are given, models
        other than the best get only the effort that ranking them takes.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = np.einsum("ir,jr,kr->ijk", *rng.normal(size=(3, 12, 2)))
    >>> select_rank(X + 0.1 * rng.normal(size=X.shape), range(1, 5)).best
    2
    """
    request = Request.of(X, options, "select_rank")
    X, options, threads = request.values, request.options, request.threads
    shape = X.shape
    tried = _check_ranks(ranks, shape)
    check_workspace(3 * tried[-1] ** len(shape), f"the core of rank {tried[-1]} in ranks")
    for rank in (tried[-1], tried[0]):
        check_constraints(options["constraints"], shape, rank)
    random = np.random.default_rng([request.seed, 1])
    search, large = RankSearch(request, check_share(holdout, "holdout"), random), X.size >= LARGE

    with progress_steps(2 * len(tried), progress) as step, held_warnings():
        found = []
        for trial in search.trials(tried):
            found.append(trial)
            step()
        errors = np.array([trial.error for trial in found])

        def lowest_within(n_errors: int) -> int:
            # Nested models whose errors differ by d cells' variance have a standard error of
            # 2 sqrt(d) between them.
            limit = errors.min() * (1 + (2 * n_errors) ** 2 / search.n_held) + EXACT
            return int(np.argmax(errors <= limit))

        candidate = lowest_within(1)

        fits = []
        for index, trial in enumerate(found):
            effort = bounded(options, 100 if not large else 20 if index <= candidate else 3)
            fit = parafac(X, tried[index], init=trial.fit, **warm(effort))
            if index <= candidate and not large:
                fit = max(fit, parafac(X, tried[index], **effort), key=lambda each: each.explained)
            fits.append(fit)
            step()

        # A close call goes to the lower rank if the higher fits only what noise would let it.
        while candidate > lowest_within(3) and _is_noise(fits[candidate - 1], fits[candidate], 1):
            candidate -= 1

        def consistency(fit: ParafacResult) -> float:
            return core_consistency(X, fit, observed=options.get("observed"), threads=threads)

        def leaves_noise(fit: ParafacResult) -> bool:
            rank, effort = fit.rank + 1, warm(bounded(options, 20))
            return _can_grow(fit) and _is_noise(
                fit, parafac(X, rank, init=grown(fit, rank, random), **effort), 1.5
            )

        consistencies = np.array([consistency(fit) for fit in fits])
        degenerate = np.array([fit.degenerate for fit in fits])
        # Nearly parallel factors lower core consistency even in a true model.
        falls = -np.diff(np.log(errors + EXACT)) / np.diff(tried)
        decisive = np.append(False, falls >= math.log(_DECISIVE))
        valid = ((consistencies >= CONSISTENT) | decisive) & ~degenerate
        best = candidate
        if not valid[best] and (degenerate[best] or not leaves_noise(fits[best])):
            best = int(max(np.flatnonzero(valid[:candidate]), default=0))

    with warnings_about(f"at rank {tried[best]}"):
        fits[best] = parafac(X, tried[best], init=fits[best], **warm(options))
    consistencies[best], degenerate[best] = consistency(fits[best]), fits[best].degenerate
    return RankSelection(
        best=tried[best],
        ranks=np.array(tried),
        explained=np.array([fit.explained for fit in fits]),
        held_out_error=errors,
        core_consistency=consistencies,
        agreement=np.array([trial.agreement for trial in found]),
        degenerate=degenerate,
        fits=tuple(replace(fit, labels=request.labels) for fit in fits),
    )


def _check_ranks(ranks: object, shape: tuple[int, ...]) -> list[int]:
    # One component for each fibre along the longest axis fits any array. A few more do no harm.
    most = min(max(math.prod(shape) // max(shape), 20), MAX_RANK)
    ranks = ranks.tolist() if isinstance(ranks, np.ndarray) else ranks
    if isinstance(ranks, str) or not isinstance(ranks, Iterable):
        return list(range(1, 1 + check_integer(ranks, "ranks", least=1, most=most)))
    tried = {check_integer(rank, "each of ranks", least=1, most=most) for rank in ranks}
    if not tried:
        raise ValueError("ranks is empty; give the ranks to try, such as range(1, 7)")
    return sorted(tried)


def _can_grow(fit: ParafacResult) -> bool:
    """Whether the constraints allow one more component."""
    axes = list(zip(fit.constraints, fit.shape, strict=True))
    return "fixed" not in fit.constraints and ("orthogonal", fit.rank) not in axes


def _is_noise(fit: ParafacResult, larger: ParafacResult, slack: float) -> bool:
    """Whether one more component gains no more than it would on independent noise.

    The spectral norm of such an array is at most sigma * sum(sqrt(n)) over its lengths n.
    """
    freedom = math.prod(fit.shape) - fit.n_missing - fit.rank * sum(fit.shape)
    variance = (1 - fit.explained) / max(freedom, 1)
    bound = variance * sum(map(math.sqrt, fit.shape)) ** 2
    return larger.explained - fit.explained <= slack * bound + EXACT
