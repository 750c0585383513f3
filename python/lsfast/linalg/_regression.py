"""Matrix regression in closed form: unconstrained, of limited rank, or of unit length."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._data.checks import check_integer
from lsfast._results.base import Frozen
from lsfast._types import Floats
from lsfast.linalg._arguments import Problem, size_of
from lsfast.linalg._forms import max_bilinear_form
from lsfast.linalg._range import Range


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(Frozen):
    """A minimum of ``|left @ x @ right.T - Y|^2``."""

    x: Floats
    loss: float


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearSolution(Solution):
    """A global minimum. It is the one of least norm if a rank falls short of the columns."""

    left_rank: int
    right_rank: int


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
    # In orthonormal bases for both sides, the regression is the fitting of one matrix.
    left, right = (None if side is None else Range(side) for side in (problem.left, problem.right))
    x = problem.target if left is None else left.basis.T @ problem.target
    x = x if right is None else x @ right.basis
    left_rank, right_rank = x.shape
    if rank is not None and rank < min(x.shape):
        best = max_bilinear_form(x, rank)
        x = best.x * best.terms @ best.y.T
    x = x if left is None else left.solve(x)
    x = x if right is None else right.solve(x.T).T
    return LinearSolution(
        x=problem.shaped(x), loss=problem.loss(x), left_rank=left_rank, right_rank=right_rank
    )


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
    x = unit_minimiser(problem.left, problem.target)
    return Solution(x=problem.shaped(x), loss=problem.loss(x))


def unit_minimiser(A: Floats | None, y: Floats) -> Floats:
    """The column of unit length that minimises ``|A x - y|``."""
    if A is None:
        return _core.diagonal_unit_regression(np.zeros(len(y)), y[:, 0])[:, None]
    if len(A) < A.shape[1]:
        # One row of zeros brings in one direction of the null space, which is all that can help.
        A, y = np.vstack([A, np.zeros(A.shape[1])]), np.vstack([y, [0]])
    size = size_of(A)
    svd = max_bilinear_form(A / size, min(A.shape))
    d = svd.terms
    common = max(size, size_of(y))
    gaps = (d - d[-1]) * (d + d[-1]) * (size / common)
    return svd.y @ _core.diagonal_unit_regression(gaps, d * (y[:, 0] @ svd.x / common))[:, None]
