"""Matrix regression with orthonormal columns, and the matching of two configurations."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lsfast._data.checks import check_flag
from lsfast._data.iteration import IterationOptions, check_starts, iteration_options
from lsfast._data.tables import as_table, check_paired, new_table
from lsfast._results.base import IterativeResult, Result, closed_form_report, iterative_fields
from lsfast._results.parts import Axis, Parts, parts_of
from lsfast._types import Callback, Floats, Label, Seed
from lsfast.linalg._arguments import Problem, dense, largest_size, size_of
from lsfast.linalg._forms import max_bilinear_form, max_linear_form
from lsfast.linalg._regression import solve_linear, unit_minimiser
from lsfast.linalg._trace import DEFAULT_STARTS, descend, given_start

if TYPE_CHECKING:
    from lsfast._core import Report


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProcrustesSolution(IterativeResult):
    """A minimum of ``|left @ x @ right.T - Y|^2``. A closed form has an empty ``history``."""

    x: Floats
    """With orthonormal columns."""

    def _parts(self) -> Parts:
        return parts_of(self, x=(Axis("row"), Axis("column")))


def procrustes(
    Y: ArrayLike,
    *,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    init: ProcrustesSolution | ArrayLike | None = None,
    n_starts: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-12,
    rng: Seed = 0,
    threads: int | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> ProcrustesSolution:
    """Minimise ``|left @ x @ right.T - Y|^2`` subject to ``x'x = I``.

    The minimum is global and in closed form without ``left``, for a square ``x`` without
    ``right``, and for one column. Otherwise there are local minima, and the result is the best
    of several starts.

    Parameters
    ----------
    Y, left, right
        An omitted side is the identity. ``x`` needs at least as many rows as columns.
    init, n_starts, max_iter, tol, rng, threads, progress, callback
        As for :func:`lsfast.parafac`. There are 40 starts by default.

    Examples
    --------
    >>> round(procrustes([[3.2, -2.4], [2.4, -1.8], [1.2, 1.6]]).loss, 9)
    17.0
    """
    problem = Problem.of(Y, left, right)
    p, q = problem.shape
    if q > p:
        raise ValueError(
            f"x would have shape {(p, q)}, too wide for orthonormal columns; "
            "for orthonormal rows, transpose Y and swap left and right"
        )
    scaled, size = _of_unit_size(problem)
    with iteration_options(
        n_starts=check_starts(n_starts, init is not None, DEFAULT_STARTS),
        max_iter=max_iter,
        tol=tol,
        rng=rng,
        threads=threads,
        progress=progress,
        callback=callback,
    ) as options:
        start = None if init is None else given_start(init, (p, q))
        x, report = _solve(scaled, size, start, options)
    loss, total = problem.loss(x), float(np.sum(scaled.target**2))
    report = report or closed_form_report(loss)
    # The iteration finds its losses as differences. The residuals give a more accurate one.
    report["history"] = np.maximum(report["history"] + (loss - report["loss"]), loss)
    report["start_losses"] = np.maximum(report["start_losses"] + (loss - report["loss"]), loss)
    report["loss"], report["explained"] = loss, 1 - scaled.loss(x) / total if total else 0.0
    return ProcrustesSolution(x=problem.shaped(x), **iterative_fields(report, tol))


def _of_unit_size(problem: Problem) -> tuple[Problem, float]:
    """The same problem with its residuals divided by a size, and that size."""
    left, right = problem.left, problem.right
    if left is None:
        return problem, 1.0
    right_size = 1.0 if right is None else size_of(right)
    size = largest_size([(problem.target,), (left,) if right is None else (left, right)])
    right = None if right is None else right / right_size
    target, left = problem.target / size, left * (right_size / size)
    return replace(problem, target=target, left=left, right=right), size


def _solve(
    problem: Problem, size: float, start: Floats | None, options: IterationOptions
) -> tuple[Floats, "Report | None"]:
    Y, A, B = problem.target, problem.left, problem.right
    p, q = problem.shape
    target = Y if B is None else Y @ B
    cross = target if A is None else A.T @ target
    if A is None or (B is None and p == q):
        # The quadratic term is constant, which leaves a linear form.
        return max_linear_form(cross).x, None
    if q == 1:
        length = 1.0 if B is None else float(np.linalg.norm(B))
        return unit_minimiser(A * length, target / (length or 1)), None
    if start is None:
        starts = [matrix / size_of(matrix) for matrix in (cross, solve_linear(problem, None).x)]
    else:
        starts = [start]
    terms = [(A.T @ A, np.eye(q) if B is None else B.T @ B)]
    return descend(float(np.sum(Y**2)), -2 * cross, terms, 1 / size, starts, options)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Superimposition(Result):
    """The map ``scale * X @ rotation + translation`` that brings X closest to Y."""

    rotation: Floats
    scale: float
    translation: Floats
    names: tuple[Label, ...] | None
    """The names of the columns of X, if it was a frame."""

    def transform(self, new: ArrayLike) -> Floats:
        """Move new points in the same way."""
        points = dense(new_table(new, self.names, len(self.rotation)))
        return self.scale * points @ self.rotation + self.translation

    def _parts(self) -> Parts:
        x, y = Axis("x_variable", self.names), Axis("y_variable")
        return parts_of(self, scale=(), translation=(y,), rotation=(x, y))


def superimpose(
    X: ArrayLike, Y: ArrayLike, *, scale: bool = True, reflection: bool = True
) -> Superimposition:
    """Move the points in the rows of ``X`` onto those of ``Y``.

    Minimises ``|s X T + t - Y|^2`` over a translation ``t``, an orthonormal ``T`` and, with
    ``scale``, a factor ``s >= 0``. Without ``reflection``, ``det T = 1``. ``explained`` is a
    share of the centred ``Y``.

    Examples
    --------
    >>> round(superimpose([[0, 0], [1, 0], [0, 1]], [[5, 5], [5, 7], [3, 5]]).scale, 9)
    2.0
    """
    tables = as_table(X, "X"), as_table(Y, "Y")
    check_paired(*tables)
    order = tables[0].n_columns
    if tables[1].n_columns != order:
        raise ValueError(f"X has {order} columns, but Y has {tables[1].n_columns}")
    scale, reflection = check_flag(scale, "scale"), check_flag(reflection, "reflection")
    (x, x_mean, x_size), (y, y_mean, y_size) = (_centered(dense(table)) for table in tables)
    best = max_bilinear_form(x.T @ y, order)
    signs = np.ones(order)
    if not reflection and np.linalg.det(best.x @ best.y.T) < 0:
        signs[-1] = -1  # The direction that costs least.
    rotation = best.x * signs @ best.y.T
    factor, squares = 1.0, float(np.vdot(x, x))
    if scale and squares:
        factor = max(float(best.terms @ signs), 0) / squares * y_size / x_size
    residuals = x @ (rotation * (factor * x_size / y_size)) - y
    rest, total = float(np.vdot(residuals, residuals)), float(np.vdot(y, y))
    return Superimposition(
        rotation=rotation,
        scale=factor,
        translation=y_mean - factor * x_mean @ rotation,
        names=tables[0].names,
        loss=rest * y_size * y_size,
        explained=1 - rest / total if total else float(rest == 0),
    )


def _centered(points: Floats) -> tuple[Floats, Floats, float]:
    """The points less their mean and over a size, that mean and that size. Works in place."""
    origin = points[0].copy()
    points -= origin
    mean = points.mean(axis=0)
    points -= mean
    size = size_of(points)
    points /= size
    return points, origin + mean, size
