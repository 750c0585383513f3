"""INDSCAL: one space of stimuli, whose dimensions each subject weighs in their own way."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast import _core
from lsfast._inputs.alignment import align_matrix, align_samples, align_square
from lsfast._inputs.arrays import finite_matrix, multiway_source
from lsfast._inputs.checks import (
    check_flag,
    check_integer,
    check_memory,
    check_ridge,
    check_workspace,
)
from lsfast._inputs.iteration import check_starts, check_threads, iteration_options
from lsfast._inputs.labelled import Labelled
from lsfast._inputs.labels import Coords
from lsfast._inputs.readers import read
from lsfast._limits import limits_blas
from lsfast._results.base import IterativeResult, iterative_fields
from lsfast._results.labels import Labels
from lsfast._results.leverage import leverage_of
from lsfast._results.parts import Parts, parts_of
from lsfast._sources.stored import FILE_MEMORY, loaded
from lsfast._types import Callback, Floats, Memory, Seed
from lsfast.linalg.support import column_signs, sum_of_squares
from lsfast.multiway.degeneracy import divergence, warn_of_degeneracy
from lsfast.multiway.indscal_warnings import warn_if_redundant

if TYPE_CHECKING:
    from lsfast._core import Data

MAX_RANK = 500
# Up to this share of a subject's largest distance, a cell is zero but for rounding.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IndscalResult(IterativeResult):
    """The model ``S[k] ≈ coordinates @ diag(saliences[k]) @ coordinates.T``.

    Dimensions come in descending order of their saliences' sum of squares.
    """

    coordinates: Floats
    """Stimuli by dimensions. Columns have unit length, and their largest entry is positive."""
    saliences: Floats
    """Subjects by dimensions."""
    degenerate: bool
    """Whether dimensions grow while they cancel, so that least squares has no usable minimum."""
    ridge: float
    """The penalty on the squared saliences, as given or as chosen. 0 for plain least squares."""
    nonnegative: bool
    """Whether saliences are held non-negative, also those of new subjects."""
    distances: bool
    """Whether the data were distances, as new subjects' must then be."""
    labels: Labels
    """The names of the axes, and the labels along them."""

    @property
    def rank(self) -> int:
        """The number of dimensions."""
        return len(self.coordinates.T)

    @property
    def leverage(self) -> Floats:
        """Each fitted subject's share in the dimensions, from 0 to 1; they sum to the rank."""
        return leverage_of(self.saliences)

    def reconstruct(self) -> Floats:
        """The fitted scalar products, also after a fit to distances."""
        return self.coordinates * self.saliences[:, None, :] @ self.coordinates.T

    def transform(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """The saliences, under the fit's ``ridge``, of new matrices of the kind that was fitted."""
        return self._score(new, False, threads, max_memory)[0]

    def residual_ss(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """Each new subject's residual sum of squares, on the scale of ``loss``."""
        return self._score(new, True, threads, max_memory)[1]

    def _score(
        self, new: object, residuals: bool, threads: int | None, max_memory: Memory
    ) -> tuple[Floats, Floats]:
        given = read(new, "new")
        if given.values.shape == (len(self.coordinates),) * 2:
            raise ValueError("new needs a subject axis, also for one subject: pass new[None]")
        coords = (None, *self.labels.coords[1:])
        given, _ = align_samples(given, "new", None, self.labels.dims, coords)
        data, _, n = _slices(given, "new", self.distances, max_memory)
        if n != len(self.coordinates):
            raise ValueError(f"new has {n} stimuli, but the fit has {len(self.coordinates)}")
        if not self.distances and _looks_like_distances(given, data, max_memory):
            self._refuse_distances()
        n_threads = check_threads(threads)
        return _core.score_subjects(
            data,
            self.coordinates,
            self.nonnegative,
            self.ridge,
            self.distances,
            residuals,
            n_threads,
        )

    def _refuse_distances(self) -> None:
        """Unless the fitted matrices may have been like distances too, as a network's are.

        Such matrices would have left the model's diagonal and its negative cells as residuals.
        """
        diagonal = np.eye(len(self.coordinates), dtype=bool)
        models = (self.coordinates * own @ self.coordinates.T for own in self.saliences)
        least_loss = sum(sum_of_squares(model[diagonal | (model < 0)]) for model in models)
        if least_loss > (1 + _ROUNDING) * self.loss:
            raise ValueError(
                "new has a zero diagonal and no negative cell, as distances do, but the fit was "
                "to scalar products; pass those, or fit distances with distances=True"
            )

    def _is_consistent(self) -> bool:
        n = len(self.coordinates)
        return (
            self.rank > 0
            and 0 <= float(self.ridge) < np.inf
            and self.labels._fit_shape((len(self.saliences), n, n))
        )

    def _parts(self) -> Parts:
        subject, stimulus, _ = self.labels._axes()
        component = self.labels._new_axis()
        return parts_of(self, coordinates=(stimulus, component), saliences=(subject, component))

    def _describe(self) -> dict[str, object]:
        shape = {"subjects": len(self.saliences), "stimuli": len(self.coordinates)}
        described = shape | {"rank": self.rank} | super()._describe()
        for name in ("degenerate", "ridge"):
            if value := getattr(self, name):
                described[name] = value
        return described


@limits_blas
def indscal(
    S: ArrayLike,
    rank: int,
    *,
    nonnegative: bool = True,
    ridge: float | Literal["auto"] = "auto",
    distances: bool | None = None,
    init: IndscalResult | ArrayLike | None = None,
    n_starts: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-14,
    rng: Seed = 0,
    threads: int | None = None,
    max_memory: Memory = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> IndscalResult:
    """Fit each subject's symmetric matrix by common coordinates and their own saliences.

    Minimises the sum over subjects of ``|S[k] - A diag(c[k]) A'|^2``.

    Parameters
    ----------
    S
        Subjects by stimuli by stimuli, with symmetric matrices and no missing cell. It is read in
        place.
    rank
        The number of dimensions.
    nonnegative
        Whether saliences must be non-negative.
    ridge
        Adds ``ridge * sum(saliences ** 2)`` to the criterion. It has no unit, and ``loss`` leaves
        it out. ``"auto"`` adds none where least squares has a usable minimum, as it always has
        with non-negative saliences, and otherwise a small one that bounds the model.
    distances
        Whether ``S`` holds distances rather than scalar products. Their squares are then
        double-centred and multiplied by -1/2. By default they are scalar products, but matrices
        with a zero diagonal and no negative cell need an explicit True or False.
    init
        A result, or coordinates.
    n_starts, max_iter, tol, rng, threads, max_memory, progress, callback
        As for :func:`parafac`. There are 20 starts by default. With free saliences a ``tol``
        above the default acts as the default, since an early stop would hide divergence.

    Examples
    --------
    >>> indscal([np.diag([4, 1]), np.diag([2, 3])], 2).saliences.round(6)
    array([[4., 1.],
           [2., 3.]])
    """
    nonnegative = check_flag(nonnegative, "nonnegative")
    penalty = check_ridge(ridge)
    unstated = distances is None
    distances = not unstated and check_flag(distances, "distances")
    given = align_square(read(S, "S"), "S")
    data, n_subjects, n = _slices(given, "S", distances, max_memory)
    if unstated and _looks_like_distances(given, data, max_memory):
        raise ValueError(
            "S has a zero diagonal and no negative cell, as distances do; pass distances=True, "
            "or distances=False to fit it as scalar products"
        )
    rank = check_integer(rank, "rank", least=1, most=MAX_RANK)
    starts = check_starts(n_starts, init is not None, default=20)
    workspace = 3 * n_subjects * n * (2 * rank + 24) + starts * (40 * n + n_subjects) * rank
    check_workspace(workspace, f"rank={rank} on shape {(n_subjects, n, n)}")
    with iteration_options(starts, max_iter, tol, rng, threads, progress, callback) as options:
        start = np.empty((0, 0)) if init is None else _check_init(init, given, n, rank)
        fit = _core.fit_indscal(data, rank, nonnegative, penalty, distances, start, **options)
    relative = fit["saliences"] / (np.abs(fit["saliences"]).max() or 1)
    order = np.argsort(-np.sum(relative**2, axis=0), kind="stable")
    coordinates = fit["coordinates"][:, order]
    coordinates = coordinates * column_signs(coordinates)
    if fit["degenerate"]:
        culprits = np.flatnonzero(np.isin(order, fit["culprits"])).tolist()
        remedies = "Lower the rank, or use nonnegative=True"
        chosen = fit["ridge"] if penalty is None else None
        warn_of_degeneracy(divergence("dimensions", culprits), remedies, chosen, "ridge='auto'")
    else:
        warn_if_redundant(coordinates, relative[:, order], fit["report"]["explained"])
    return IndscalResult(
        coordinates=coordinates,
        saliences=fit["saliences"][:, order],
        degenerate=fit["degenerate"],
        ridge=fit["ridge"],
        nonnegative=nonnegative,
        distances=distances,
        labels=Labels(**given.axes()),
        **iterative_fields(fit["report"], tol),
    )


def _slices(S: Labelled, name: str, distances: bool, max_memory: Memory) -> tuple["Data", int, int]:
    """The data as the extension takes them, and the numbers of subjects and of stimuli."""
    data, shape = multiway_source(S, name, None, max_memory)
    if len(shape) != 3 or shape[1] != shape[2]:
        last = len(shape) == 3 and shape[0] == shape[1]
        raise ValueError(
            f"{name} must have shape (subjects, n, n), not {shape}"
            + (f"; if the subject axis is last, pass np.moveaxis({name}, -1, 0)" if last else "")
        )
    if distances:
        for first, block in _subject_blocks(S, data, max_memory):
            if fault := _fault_as_distances(block, first):
                raise ValueError(f"with distances=True, {name} {fault}")
    return data, shape[0], shape[1]


def _subject_blocks(S: Labelled, data: "Data", max_memory: Memory) -> Iterator[tuple[int, Floats]]:
    """Blocks in memory, each after the number of its first subject.

    The first subject comes alone, since it mostly settles what the data are.
    """
    array = data[0] if isinstance(data, tuple) else S.array("S")
    n_subjects, n, _ = array.shape
    step = max((check_memory(max_memory) or FILE_MEMORY) // (16 * n * n), 1)
    for first, end in pairwise([0, *range(1, n_subjects, step), n_subjects]):
        yield first, np.asarray(loaded(array[first:end, :, :]))


def _fault_as_distances(block: Floats, first: int) -> str | None:
    """Why the subjects from ``first`` on are not distances, if they are not."""
    diagonals = np.abs(block.diagonal(axis1=1, axis2=2).astype(float))
    if not (diagonals.any() or block.min() < 0):
        return None
    rounding = _ROUNDING * block.max(axis=(1, 2)).astype(float)
    if (wrong := diagonals > rounding[:, None]).any():
        k, i = np.argwhere(wrong)[0]
        return f"must be 0 at index ({first + k}, {i}, {i})"
    if (wrong := block.min(axis=(1, 2)) < -rounding).any():
        k = wrong.argmax()
        i, j = divmod(block[k].argmin(), block.shape[2])
        return f"has a negative distance at index ({first + k}, {i}, {j})"
    return None


def _looks_like_distances(S: Labelled, data: "Data", max_memory: Memory) -> bool:
    """Cells that are all zero, or missing, are evidence of nothing."""
    largest = 0.0
    for first, block in _subject_blocks(S, data, max_memory):
        if _fault_as_distances(block, first):
            return False
        largest = np.maximum(largest, block.max())
    return bool(0 < largest < np.inf)


def _stimuli(coords: Coords) -> NDArray[Any] | None:
    """The labels of the rows, or else those of the columns."""
    return next((labels for labels in coords[1:] if labels is not None), None)


def _check_init(init: object, data: Labelled, n: int, rank: int) -> Floats:
    """The coordinates, with the stimuli in the order of the data if both have labels."""
    if isinstance(init, IndscalResult):
        init = Labelled(init.coordinates, (), (_stimuli(init.labels.coords), None))
    given = align_matrix(init, "init", data.dims[1:], _stimuli(data.coords))
    start = finite_matrix(given, "init", (n, rank))
    largest = np.abs(start).max(axis=0)
    if not largest.all():
        raise ValueError(f"column {largest.argmin()} of init is zero")
    return np.asarray(start / largest)
