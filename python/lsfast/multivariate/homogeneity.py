"""Homogeneity analysis, also known as multiple correspondence analysis."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast import _core
from lsfast._inputs.arrays import finite_matrix
from lsfast._inputs.categories import as_answers
from lsfast._inputs.checks import check_choice, check_integer, check_workspace
from lsfast._inputs.frames import row_labels
from lsfast._inputs.iteration import check_starts, check_threads, iteration_options
from lsfast._inputs.tables import Table, check_width
from lsfast._results.base import IterativeResult, closed_form_report, iterative_fields
from lsfast._results.leverage import leverage_of
from lsfast._results.parts import COMPONENT, Axis, Parts, parts_of
from lsfast._types import Callback, Floats, Label, Memory, Seed
from lsfast._warnings import warn
from lsfast.linalg import max_quadratic_form
from lsfast.linalg.support import column_signs, size_of
from lsfast.multivariate.components import padded, warn_if_short

if TYPE_CHECKING:
    from lsfast._core import Coding

# Up to this many categories, or rows, the eigendecomposition costs less than the iteration.
_FEW = 800
# Eigenvalues lie between 0 and 1. Below this, they are rounding errors.
_ZERO = 1e-11


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HomogeneityResult(IterativeResult):
    """Samples and categories as points in one space. The eigen solution has no ``history``."""

    eigenvalues: Floats
    """The mean discrimination of each dimension, descending."""
    scores: Floats
    """Samples by dimensions, standardised and uncorrelated; NaN for a row with no answer."""
    quantifications: Floats
    """Each category's mean score, in the order of ``categories``."""
    discrimination: Floats
    """Variables by dimensions: the variance of the scores that each variable explains."""
    levels: tuple[tuple[Label, ...], ...]
    """The categories of each variable."""
    counts: Floats
    """How often each category occurs."""
    n_missing: int
    """The number of missing answers."""
    names: tuple[Label, ...] | None
    """The names of a frame's columns."""
    row_labels: NDArray[Any] | None
    """The index of a pandas frame, unless it only counts the rows."""

    @property
    def rank(self) -> int:
        """The number of dimensions."""
        return len(self.eigenvalues)

    @property
    def categories(self) -> tuple[tuple[Label, Label], ...]:
        """The variable and the level of each row of ``quantifications``."""
        names = self.names or range(len(self.levels))
        pairs = zip(names, self.levels, strict=True)
        return tuple((name, level) for name, levels in pairs for level in levels)

    @property
    def leverage(self) -> Floats:
        """Each sample's share in the components; together they sum to the rank."""
        return leverage_of(self.scores)

    def transform(
        self,
        new: ArrayLike,
        *,
        unknown: Literal["error", "missing"] = "error",
        threads: int | None = None,
        max_memory: Memory = None,
    ) -> Floats:
        """The scores of new samples. ``unknown`` says how to treat a level not seen in the fit."""
        ignore = check_choice(unknown, "unknown", ("error", "missing")) == "missing"
        threads = check_threads(threads)
        answers = as_answers(new, "new", threads, self.names, max_memory)
        check_width(answers.table, len(self.levels))
        coding = answers.coding_for(self.levels, ignore)
        return _scores(answers.table, coding, self.quantifications, self.eigenvalues, threads)

    def _is_consistent(self) -> bool:
        return sum(map(len, self.levels)) == len(self.counts)

    def _parts(self) -> Parts:
        category = Axis("category", self.categories)
        return parts_of(
            self,
            eigenvalues=(COMPONENT,),
            counts=(category,),
            discrimination=(Axis("variable", self.names), COMPONENT),
            quantifications=(category, COMPONENT),
            scores=(Axis("sample", self.row_labels), COMPONENT),
        )

    def _describe(self) -> dict[str, object]:
        sizes = {"variables": len(self.levels), "categories": len(self.counts), "rank": self.rank}
        return {**sizes} | super()._describe()


def homogeneity(
    X: ArrayLike,
    rank: int,
    *,
    solver: Literal["auto", "eigen", "homals"] = "auto",
    init: HomogeneityResult | ArrayLike | None = None,
    n_starts: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-9,
    rng: Seed = 0,
    threads: int | None = None,
    max_memory: Memory = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> HomogeneityResult:
    """Quantify categorical variables so that they agree as much as possible.

    Minimises ``sum_j |G_j Y_j - S|^2`` over quantifications ``Y_j`` and standardised,
    uncorrelated scores ``S``, where ``G_j`` indicates the categories of variable j. Missing
    answers are passive: they are left out of the sum, and rows weigh by their number of answers.

    Parameters
    ----------
    X
        An array or a frame of text, numbers or categoricals. None, NaN, null, masked cells and
        empty text are missing.
    rank
        The number of dimensions.
    solver
        ``"auto"`` takes the eigen solution where categories or rows are few, and otherwise
        iterates. Both find the global minimum, so one start is all there is.
    init
        An earlier result, or quantifications, for the iteration to start from.
    tol
        The iteration ends once the residual of each unit eigenvector is shorter than this.
    n_starts, max_iter, rng, threads, max_memory, progress, callback
        As for :func:`parafac`.

    Examples
    --------
    >>> homogeneity([["a", 1], ["a", 1], ["b", 2], ["b", 2]], 1).eigenvalues
    array([1.])
    """
    check_choice(solver, "solver", ("auto", "eigen", "homals"))
    check_starts(n_starts, init is not None, 1)
    threads = check_threads(threads)
    answers = as_answers(X, "X", threads, max_memory=max_memory)
    table = answers.table
    levels, coding, counts = answers.categorize()
    n, m, k = table.n_rows, table.n_columns, len(counts)
    n_missing = n * m - int(counts.sum())
    # The indicator columns of each fully answered variable sum to the same constant.
    starts = np.cumsum([0, *map(len, levels)])
    n_complete = int(np.sum(np.diff(np.append(0, counts.cumsum())[starts]) == n))
    if (most := min(n - 1, k - max(n_complete, 1))) < 1:
        raise ValueError("X has no variable with two or more categories")
    rank = check_integer(rank, "rank", least=1, most=most)
    check_workspace((2 * n + 20 * k) * rank, f"rank={rank} for {n:,} rows and {k:,} categories")
    few = min(n, k) <= max(_FEW, 10 * rank) and init is None
    closed = solver == "eigen" or (solver == "auto" and few) or k <= 3 * (rank + 2)

    with iteration_options(1, max_iter, tol, rng, threads, progress, callback) as options:
        start, report = _start(init, k, rank), None
        if closed:
            check_workspace(12 * min(n, k) ** 2, f"the eigen solution for {k:,} categories")
            solve = _from_categories if k <= n else _from_rows
            values, vectors = solve(table, coding, counts, rank, threads)
        else:
            values, vectors, report = _core.fit_homals(
                table.data, coding, counts, rank, init=start, total=n * m, **options
            )

    found = int(np.sum(values > _ZERO))
    warn_if_short(found, rank)
    values = padded(np.minimum(values[:found], 1), rank)
    points = padded(vectors[:, :found], rank) * np.sqrt(values * n * m / counts[:, None])
    points *= column_signs(points)
    scores = _scores(table, coding, points, values, threads)
    n_silent = int(np.isnan(scores[:, 0]).sum())
    share = 1 - n_silent / n
    if n_silent:
        warn(f"{n_silent} rows of X have no answer, so their scores are NaN")
        points *= share**0.5
        scores *= share**0.5
    owners = np.repeat(np.arange(m), np.diff(starts))
    shares = counts / (n - n_silent)
    discrimination = np.array([np.bincount(owners, y * y * shares, m) for y in points.T], float).T

    loss = (n - n_silent) * m * (found - float(values.sum()))
    if report is None:
        report = closed_form_report(loss)
    else:
        report["history"] = report["history"] * share
        report["start_losses"] = report["start_losses"] * share
    report["loss"], report["explained"] = loss, float(values.sum()) / max(found, 1)
    return HomogeneityResult(
        eigenvalues=values,
        scores=scores,
        quantifications=points,
        discrimination=discrimination,
        levels=levels,
        counts=counts,
        n_missing=n_missing,
        names=table.names,
        row_labels=row_labels(table.index),
        **iterative_fields(report, tol),
    )


def _start(init: object, n_categories: int, rank: int) -> Floats:
    if init is None:
        return np.empty((n_categories, 0))
    points = init.quantifications if isinstance(init, HomogeneityResult) else init
    start = finite_matrix(points, "init", (n_categories, rank))
    return start / size_of(start)


def _scores(table: Table, coding: "Coding", points: Floats, values: Floats, threads: int) -> Floats:
    """Each row's mean quantification, stretched to undo the shrinking of two averages."""
    stretched = points / np.where(values > 0, values, 1)
    return _core.category_means(table.data, coding, stretched, threads)


def _leading_axes(products: Floats, masses: Floats, rank: int) -> tuple[Floats, Floats]:
    """Of ``products`` over the roots of the masses, without the trivial, constant solution."""
    roots = np.sqrt(masses)
    scale = np.where(roots > 0, roots, 1)
    centered = products / scale / scale[:, None] - np.outer(roots, roots / masses.sum())
    best = max_quadratic_form(centered, rank)
    return best.terms, best.x


def _from_categories(
    table: Table, coding: "Coding", counts: Floats, rank: int, threads: int
) -> tuple[Floats, Floats]:
    return _leading_axes(_core.pair_counts(table.data, coding, threads), counts, rank)


def _from_rows(
    table: Table, coding: "Coding", counts: Floats, rank: int, threads: int
) -> tuple[Floats, Floats]:
    """The same eigenvectors, by way of the smaller matrix of rows by rows."""
    shared = _core.shared_answers(table.data, coding, 1 / counts[:, None], threads)
    n_answers = shared.sum(axis=1).round()
    values, axes = _leading_axes(shared, n_answers, rank)
    scores = axes / np.sqrt(np.maximum(n_answers, 1))[:, None]
    sums = _core.category_sums(table.data, coding, scores, threads)[:, 1:]
    return values, sums / np.sqrt(counts[:, None] * np.maximum(values, _ZERO))
