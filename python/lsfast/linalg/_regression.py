"""Matrix regression in closed form: unconstrained, of limited rank, or of unit length."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._data.checks import check_integer
from lsfast._results.base import Frozen
from lsfast._types import Floats
from lsfast.linalg._arguments import Problem, stored_rounding, threads_for
from lsfast.linalg._forms import eigenvectors, singular_vectors
from lsfast.linalg._range import Range
from lsfast.linalg._scales import check_in_range, rescaled


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(Frozen):
    """A minimum of ``|left @ x @ right.T - Y|^2``."""

    x: Floats
    """The minimiser; a vector if ``Y`` is one."""
    loss: float
    """The minimum."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearSolution(Solution):
    """A global minimum. It is the one of least norm if a rank falls short of the columns."""

    left_rank: int
    """The rank of ``left``, judged on columns of unit length."""
    right_rank: int
    """The same for ``right``."""


def least_squares(
    Y: ArrayLike, *, left: ArrayLike | None = None, right: ArrayLike | None = None
) -> LinearSolution:
    """Minimise ``|left @ x @ right.T - Y|^2``. An omitted side is the identity.

    Ranks are judged on columns of unit length, so no column is dropped for its units.

    Examples
    --------
    >>> least_squares([1, 1, -2], left=[[2, 1], [0, -1], [-2, 0]]).x.round(6)
    array([ 1., -1.])
    """
    return solve_linear(Problem.of(Y, left, right), None)


def reduced_rank(
    Y: ArrayLike, rank: int, *, left: ArrayLike | None = None, right: ArrayLike | None = None
) -> LinearSolution:
    """Minimise ``|left @ x @ right.T - Y|^2`` over ``x`` of at most the given rank.

    Examples
    --------
    >>> reduced_rank(np.diag([5, 2]), 1).loss
    4.0
    """
    problem = Problem.of(Y, left, right)
    return solve_linear(problem, check_integer(rank, "rank", least=1, most=min(problem.shape)))


def solve_linear(problem: Problem, rank: int | None) -> LinearSolution:
    Y, A, B, ranks = problem.target, problem.left, problem.right, problem.shape
    rank = rank or min(ranks)
    if found := _core.regress_if_well_posed(Y, A, B, rank, threads_for(Y if A is None else A)):
        x, loss = found
    else:
        x, loss, ranks = _solve_in_bases(problem, rank)
    return LinearSolution(x=problem.shaped(x), loss=loss, left_rank=ranks[0], right_rank=ranks[1])


def _solve_in_bases(problem: Problem, rank: int) -> tuple[Floats, float, tuple[int, int]]:
    """In orthonormal bases for both sides, the regression is the fitting of one matrix."""
    Y, A, B, n_rows = problem.target, problem.left, problem.right, len(problem.target)
    left_noise, right_noise = map(stored_rounding, problem.given_sides)
    if A is not None and Y.shape[1] <= 2 * (p := A.shape[1]) < n_rows / 3:
        # The triangle of both has the same residuals' lengths, and spares a tall basis.
        triangle = np.asarray(np.linalg.qr(np.hstack([A, Y]), mode="r"))
        A, Y = triangle[:, :p], triangle[:, p:]
    left = None if A is None else Range(A, left_noise, n_rows)
    right = None if B is None else Range(B, right_noise)
    x = Y if left is None else left.basis.T @ Y
    x = x if right is None else x @ right.basis
    ranks = len(x), len(x.T)
    if rank < min(ranks):
        u, values, v = singular_vectors(x, rank)
        x = u * values @ v.T
    x = x if left is None else left.solve_times_lengths(x)
    x = x if right is None else right.solve_times_lengths(x.T).T
    a, b = (np.ones(1) if side is None else side.lengths for side in (left, right))
    loss = Problem(Y, None if A is None else A / a, None if B is None else B / b).loss(x)
    # The quotient by either side's lengths alone may be out of range.
    (a, a_powers), (b, b_powers) = np.frexp(a[:, None]), np.frexp(b)
    with np.errstate(over="ignore", under="ignore"):
        x = np.ldexp(x / a / b, -a_powers - b_powers)
    check_in_range(x, "x", "Y, left or right")
    return x, loss, ranks


def unit_regression(y: ArrayLike, *, left: ArrayLike | None = None) -> Solution:
    """Minimise ``|left @ x - y|^2`` subject to ``x'x = 1``. The minimum is global.

    Examples
    --------
    >>> unit_regression([1.5, 1.6, 1], left=[[2, 0], [0, 1], [0, 0]]).x.round(6)
    array([0.6, 0.8])
    """
    problem = Problem.of(y, left, None, "y")
    if problem.target.shape[1] > 1:
        raise ValueError(f"y must be a vector, but its shape is {problem.target.shape}")
    problem, power = problem.balanced()
    x = unit_minimiser(problem.left, problem.target)
    return Solution(x=problem.shaped(x), loss=rescaled(problem.loss(x), 2 * power))


def unit_minimiser(A: Floats | None, y: Floats) -> Floats:
    """The column of unit length that minimises ``|A x - y|``, for a balanced problem."""
    if A is None:
        return _core.diagonal_unit_regression(np.zeros(len(y)), y[:, 0])[:, None]
    if len(A) > 10 * A.shape[1]:
        # The cross-products of a long, well-conditioned matrix are as good as its triangle.
        threads = threads_for(A)
        values, axes = eigenvectors(_core.cross_product(A, A, threads), A.shape[1], threads)
        if values[-1] > 2e-3 * values[0]:
            cross = _core.cross_product(A, y, threads).T @ axes
            return axes @ _core.diagonal_unit_regression(values, cross[0])[:, None]
    elif len(A) < A.shape[1]:
        # One row of zeros brings in one direction of the null space, which is all that can help.
        A, y = np.vstack([A, np.zeros(A.shape[1])]), np.vstack([y, [0]])
    left, d, right = singular_vectors(A, min(A.shape))
    gaps = (d - d[-1]) * (d + d[-1])
    return right @ _core.diagonal_unit_regression(gaps, d * (y[:, 0] @ left))[:, None]
