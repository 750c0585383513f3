"""General trace functions under constraints, by majorization."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._data.arrays import finite_matrix, real_array
from lsfast._data.checks import check_choice, check_integer, check_workspace
from lsfast._data.iteration import IterationOptions, check_starts, iteration_options
from lsfast._results.base import Frozen, iterative_fields
from lsfast._types import Callback, Floats, Seed
from lsfast.linalg._arguments import as_matrix, largest_size, size_of
from lsfast.linalg._range import EPSILON

if TYPE_CHECKING:
    from lsfast._core import Report

DEFAULT_STARTS = 40


@dataclass(frozen=True, eq=False, kw_only=True)
class TraceMinimum(Frozen):
    """The lowest of the local minima that the starts reached."""

    x: Floats
    value: float
    converged: bool
    history: Floats
    """The value after each iteration of the winning start."""
    start_losses: Floats
    """The value at which each start ended."""

    @property
    def n_iter(self) -> int:
        """The number of iterations in ``history``."""
        return len(self.history)


def minimize_trace(
    A: ArrayLike,
    B: Sequence[ArrayLike] | ArrayLike = (),
    C: Sequence[ArrayLike] | ArrayLike = (),
    *,
    constraint: Literal["orthonormal", "unit_length", "rank"] = "orthonormal",
    rank: int | None = None,
    init: TraceMinimum | ArrayLike | None = None,
    n_starts: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-12,
    rng: Seed = 0,
    threads: int | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> TraceMinimum:
    """Minimise ``tr A x + sum_j tr B_j x C_j x'`` over constrained p x q matrices ``x``.

    Parameters
    ----------
    A
        Of shape (q, p).
    B, C
        One matrix each, or equally many, of shapes (p, p) and (q, q). They may be asymmetric or
        indefinite.
    constraint
        Whether the columns of ``x`` are orthonormal or only of unit length, or its rank is limited.
    rank
        The limit for ``constraint="rank"``, which needs a positive definite quadratic part.
    init, n_starts, max_iter, tol, rng, threads, progress, callback
        As for :func:`lsfast.parafac`. There are 40 starts by default.

    Examples
    --------
    >>> round(minimize_trace(np.zeros((2, 3)), np.diag([4, 1, -6]), np.eye(2)).value, 9)
    -5.0
    """
    array = real_array(A, "A")
    linear = as_matrix(A, "A") if array.ndim == 1 else as_matrix(A, "A").T
    p, q = linear.shape
    lefts, rights = _square_matrices(B, "B", p), _square_matrices(C, "C", q)
    if len(lefts) != len(rights):
        raise ValueError(f"B has {len(lefts)} matrices, but C has {len(rights)}")
    check_choice(constraint, "constraint", ("orthonormal", "unit_length", "rank"))
    if (constraint == "rank") != (rank is not None):
        raise ValueError("rank and constraint='rank' go together; pass both or neither")
    orthonormal = constraint == "orthonormal"
    if orthonormal and q > p:
        raise ValueError(f"x would have shape {(p, q)}, too wide for orthonormal columns")
    terms = list(zip(lefts, rights, strict=True))
    terms = [(b / size_of(b), c * size_of(b)) for b, c in terms if b.any()]
    start, x_size = -linear / size_of(linear), 1.0
    if rank is not None:
        rank = check_integer(rank, "rank", least=1, most=min(p, q))
        # Nothing else fixes the size of x, so it is measured by the minimum at full rank.
        start = _free_minimum(linear, terms)
        x_size = size_of(start)
        start, linear = start / x_size, linear * x_size
        terms = [(b, c * x_size * x_size) for b, c in terms]
    if init is not None:
        start = given_start(init, (p, q), x_size if rank else None)
    size = largest_size([(linear,), *terms])
    terms = [(b, c / size) for b, c in terms]
    with iteration_options(
        n_starts=check_starts(n_starts, init is not None, DEFAULT_STARTS),
        max_iter=max_iter,
        tol=tol,
        rng=rng,
        threads=threads,
        progress=progress,
        callback=callback,
    ) as options:
        x, report = descend(
            0, linear / size, terms, size**-0.5, [start], options, orthonormal, rank or 0
        )
    x = x * x_size
    fields = iterative_fields(report, tol)
    return TraceMinimum(
        x=x[:, 0] if array.ndim == 1 else x,
        value=fields["loss"],
        converged=fields["converged"],
        history=fields["history"],
        start_losses=fields["start_losses"],
    )


def _free_minimum(linear: Floats, terms: Sequence[tuple[Floats, Floats]]) -> Floats:
    order = linear.size
    check_workspace(5 * order**2, f"a rank constraint on x of shape {linear.shape}")
    half = np.zeros((order, order))
    for b, c in terms:
        half += np.kron(b, c.T)
    size = size_of(half)
    hessian = (half + half.T) / size
    root = _core.cholesky_root(hessian, 1 / (order * EPSILON), True, 1)
    if root is None:
        raise ValueError(
            "under a rank constraint the terms in B and C must be positive for every nonzero x, "
            "or there may be no minimum; reduced_rank solves rank-deficient regressions"
        )
    return np.asarray(root @ (root.T @ linear.ravel())).reshape(linear.shape) / -size


def _square_matrices(value: object, name: str, order: int) -> list[Floats]:
    array = real_array(value, name)
    if array.ndim == 3 or array.shape == (0,):
        return [finite_matrix(m, f"{name}[{j}]", (order, order)) for j, m in enumerate(array)]
    return [finite_matrix(value, name, (order, order))]


def given_start(init: object, shape: tuple[int, int], size: float | None = None) -> Floats:
    start = as_matrix(init.x if isinstance(init, Frozen) and hasattr(init, "x") else init, "init")
    return finite_matrix(start, "init", shape) / (size or size_of(start))


def descend(
    constant: float,
    linear: Floats,
    terms: Sequence[tuple[Floats, Floats]],
    unit: float,
    starts: Sequence[Floats],
    options: IterationOptions,
    orthonormal: bool = True,
    rank: int = 0,
) -> tuple[Floats, "Report"]:
    """Minimise ``constant + tr linear'x + sum tr B x C x'``, and report it over ``unit**2``."""
    p, q = linear.shape
    check_workspace(3 * options["n_starts"] * p * q, f"n_starts={options['n_starts']}")
    lefts, rights, curvature = [], [], np.zeros((q, q))
    for b, c in terms:
        symmetric = np.array_equal(b, b.T) and np.array_equal(c, c.T)
        lefts += [2 * b] if symmetric else [b, b.T]
        rights += [c] if symmetric else [c, c.T]
        size = np.linalg.norm(c, 2)
        if symmetric and orthonormal and np.linalg.eigvalsh(c)[0] >= -q * EPSILON * size:
            # Koschat and Swayne's tighter bound: tr x C x' is constant, so B may be shifted.
            curvature += 2 * np.linalg.eigvalsh(b)[-1] * c
        else:
            curvature += 2 * np.linalg.norm(b, 2) * size * np.eye(q)
    return _core.minimize_trace(
        constant,
        linear,
        lefts,
        rights,
        curvature,
        orthonormal=orthonormal,
        rank=rank,
        unit=unit,
        starts=starts,
        **options,
    )
