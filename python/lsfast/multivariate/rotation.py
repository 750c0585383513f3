"""Rotation of loadings to simple structure, or to a target."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._inputs.arrays import finite_matrix
from lsfast._inputs.checks import check_choice, check_flag
from lsfast._inputs.iteration import check_starts, iteration_options
from lsfast._inputs.tables import as_table, rows_by_name
from lsfast._limits import limits_blas
from lsfast._results.base import Model, iterative_fields
from lsfast._results.parts import COMPONENT, COMPONENT_PAIRS, Axis, Parts, parts_of
from lsfast._types import Callback, Floats, Label, Seed
from lsfast.linalg import least_squares, max_bilinear_form, max_linear_form
from lsfast.linalg.support import column_signs, largest_entry, viewed

Method: TypeAlias = Literal["varimax", "quartimax", "oblimin", "promax", "target"]

MAX_FACTORS = 500
_OBLIQUE = ("oblimin", "promax")
# A row this short beside the largest loading is zero or rounding, and has no say in a rotation.
_NEGLIGIBLE_ROW = 1e-12
# The least ratios of singular values. The factors' correlations square the transformation's.
_INDEPENDENT_LOADINGS = 1e-7
_INDEPENDENT_FACTORS = 1e-5


class RotationOptions(TypedDict, total=False):
    """The keywords of :func:`rotate`."""

    normalize: bool
    target: ArrayLike | None
    n_starts: int | None
    max_iter: int
    tol: float
    rng: Seed
    threads: int | None
    progress: bool
    callback: Callback | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rotation(Model):
    """Rotated loadings. ``loadings @ phi @ loadings.T`` is what it was before."""

    method: str
    """The name of the criterion."""
    loadings: Floats
    """The pattern: the given loadings times ``transformation``."""
    phi: Floats
    """The correlations of the factors."""
    transformation: Floats
    """What the given loadings have been multiplied by."""
    criterion: float
    """The method's own criterion. For promax and a target, the squared distance to the target."""
    converged: bool
    """Whether the stopping rule was met."""
    names: tuple[Label, ...] | None
    """The index of a pandas frame."""

    @property
    def structure(self) -> Floats:
        """The covariances of the variables with the factors."""
        return self.loadings @ self.phi

    def _parts(self) -> Parts:
        by_variable = Axis("variable", self.names), COMPONENT
        return parts_of(self, loadings=by_variable, phi=COMPONENT_PAIRS)

    def _describe(self) -> dict[str, object]:
        return {
            "method": repr(self.method),
            "shape": self.loadings.shape,
            "criterion": f"{self.criterion:.6g}",
            "converged": self.converged,
        }


@limits_blas
def rotate(
    loadings: ArrayLike,
    method: Method | None = None,
    *,
    normalize: bool = True,
    target: ArrayLike | None = None,
    n_starts: int | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-14,
    rng: Seed = 0,
    threads: int | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Rotation:
    """Rotate the loadings of uncorrelated factors so that they are easier to read.

    The factors come in descending order of the variance that they explain, each with its largest
    loading positive. A target sets order and signs itself.

    Parameters
    ----------
    loadings
        Variables by factors.
    method
        ``"varimax"``, ``"quartimax"`` and ``"target"`` keep the factors uncorrelated;
        ``"oblimin"`` (gamma 0) and ``"promax"`` (power 4) do not. The default is varimax, or
        ``"target"`` if there is one.
    normalize
        Whether the criterion sees rows of unit length (Kaiser). A target is fitted as it stands.
    target
        The loadings to come closest to, in least squares.
    n_starts, max_iter, tol, rng, threads, progress, callback
        As for :func:`parafac`. There are 20 starts by default.

    Examples
    --------
    >>> rotate([[0.6, 0.6], [0.5, -0.5], [0.4, 0.4]], "varimax").loadings.round(2) + 0
    array([[0.85, 0.  ],
           [0.  , 0.71],
           [0.57, 0.  ]])
    """
    if hasattr(loadings, "rotate"):
        raise TypeError("loadings must be a matrix; to rotate a fitted model, call fit.rotate()")
    table = as_table(loadings, "loadings")
    if table.n_columns > MAX_FACTORS:
        raise ValueError(f"loadings has {table.n_columns} columns; the limit is {MAX_FACTORS}")
    given = viewed(table)
    chosen = _check_method(method, target)
    normalize = check_flag(normalize, "normalize")
    size = largest_entry(given) or 1.0
    scaled = given / size
    names = table.row_names
    transformation = np.eye(table.n_columns)
    converged, criterion = True, 0.0
    # A column of zeros is no factor, and takes no part.
    live = np.flatnonzero(given.any(axis=0))
    with iteration_options(
        check_starts(n_starts, False, default=20), max_iter, tol, rng, threads, progress, callback
    ) as options:
        if chosen == "target":
            goal = finite_matrix(rows_by_name(target, names, "target"), "target", given.shape)
            transformation = max_linear_form(scaled.T @ (goal / (np.abs(goal).max() or 1))).x
            criterion = float(np.sum((given @ transformation - goal) ** 2))
        elif live.size:
            lengths = np.linalg.norm(scaled, axis=1)
            voting = lengths > _NEGLIGIBLE_ROW
            scaled = scaled[np.ix_(voting, live)]
            if chosen in _OBLIQUE:
                _check_independent(scaled, chosen, _INDEPENDENT_LOADINGS)
            seen = scaled / lengths[voting, None] if normalize else scaled
            first = "varimax" if chosen == "promax" else chosen
            turn, criterion, report = _core.fit_rotation(seen, first, **options)
            converged = iterative_fields(report, tol)["converged"]
            if chosen == "promax":
                turn, criterion = _promax(scaled, turn)
            elif not normalize:
                # Unlike a power, a product overflows to infinity.
                criterion = criterion * size * size * size * size
            transformation[np.ix_(live, live)] = turn
    phi = np.eye(table.n_columns)
    if chosen in _OBLIQUE:
        _check_independent(transformation, chosen, _INDEPENDENT_FACTORS)
        phi = _factor_covariances(transformation)
        np.fill_diagonal(phi, 1)
    if chosen != "target":
        rotated = given / size @ transformation
        order = np.argsort(-explained_variances(rotated, phi), kind="stable")
        signs = column_signs(rotated[:, order])
        transformation = transformation[:, order] * signs
        phi = phi[np.ix_(order, order)] * np.outer(signs, signs) + 0.0  # no negative zeros
    return Rotation(
        method=chosen,
        loadings=given @ transformation,
        phi=phi,
        transformation=transformation,
        criterion=criterion,
        converged=converged,
        names=names,
    )


def _check_method(method: object, target: object) -> str:
    if method is None:
        return "varimax" if target is None else "target"
    chosen = check_choice(method, "method", ("varimax", "quartimax", *_OBLIQUE, "target"))
    if chosen == "target" and target is None:
        raise ValueError("method='target' needs target, the loadings to rotate towards")
    if chosen != "target" and target is not None:
        raise ValueError(f"target goes with method='target', not with {chosen!r}")
    return chosen


def _check_independent(loadings: Floats, method: str, rtol: float) -> None:
    values = max_bilinear_form(loadings, min(loadings.shape)).terms
    if len(values) < loadings.shape[1] or values[-1] <= rtol * values[0]:
        raise ValueError(
            f"the columns of loadings are linearly dependent, so {method} has no solution; "
            "use fewer factors"
        )


def _promax(loadings: Floats, to_varimax: Floats) -> tuple[Floats, float]:
    """Regress the varimax loadings' fourth powers, with their signs, on those loadings."""
    varimax = loadings @ to_varimax
    relative = varimax / np.abs(varimax).max(axis=0)
    fit = least_squares(relative * np.abs(relative) ** 3, left=varimax)
    variances = _factor_covariances(fit.x).diagonal()
    return to_varimax @ fit.x * np.sqrt(variances), fit.loss


def _factor_covariances(transformation: Floats) -> Floats:
    """Of factors that were uncorrelated, once their pattern is multiplied by ``transformation``."""
    inverse = np.linalg.inv(transformation)
    return np.asarray(inverse @ inverse.T)


def explained_variances(pattern: Floats, phi: Floats) -> Floats:
    """Each factor's share of the common variance: its pattern times its structure."""
    return np.asarray(np.sum(pattern * (pattern @ phi), axis=0))


def rotate_again(
    loadings: Floats,
    transformation: Floats,
    names: tuple[Label, ...] | None,
    method: Method | None,
    **options: Unpack[RotationOptions],
) -> tuple[Rotation, Floats]:
    """Rotate a result's loadings afresh, undoing the ``transformation`` that they have had.

    Returns the rotation of the unrotated loadings, and the matrix that takes the present
    scores or weights to the new ones.
    """
    options["target"] = rows_by_name(options.get("target"), names, "target")
    rotation = rotate(np.linalg.solve(transformation.T, loadings.T).T, method, **options)
    return rotation, np.asarray(np.linalg.solve(rotation.transformation, transformation).T)
