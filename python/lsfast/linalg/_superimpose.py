"""The matching of two configurations of points."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._data.checks import check_flag
from lsfast._data.tables import as_table, check_paired, new_table
from lsfast._results.base import Result
from lsfast._results.parts import Axis, Parts, parts_of
from lsfast._types import Floats, Label
from lsfast.linalg._arguments import Problem, dense, threads_for, viewed
from lsfast.linalg._forms import singular_vectors
from lsfast.linalg._scales import highest, normalized, rescaled, sum_of_squares


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Superimposition(Result):
    """The map ``scale * X @ rotation + translation`` that brings X closest to Y."""

    rotation: Floats
    """Orthonormal; it may include a reflection unless that was ruled out."""
    scale: float
    """Non-negative; 1 unless it was fitted."""
    translation: Floats
    """Added to each point after it is turned and scaled."""
    names: tuple[Label, ...] | None
    """The names of the columns of X, if it was a frame."""

    def transform(self, new: ArrayLike) -> Floats:
        """Move new points in the same way."""
        points = viewed(new_table(new, self.names, len(self.rotation)))
        moved: Floats = points.dot(self.scale * self.rotation)
        moved += self.translation
        return moved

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
    (x, x_mean, x_power), (y, y_mean, y_power) = (_centered(dense(table)) for table in tables)
    left, values, right = singular_vectors(_core.cross_product(x, y, threads_for(x)), order)
    rotation = left.dot(right.T)
    if not reflection and np.linalg.det(rotation) < 0:
        # The last direction costs least.
        rotation -= 2 * np.outer(left[:, -1], right[:, -1])
        values[-1] *= -1
    factor, total = 1.0, sum_of_squares(y)
    if scale and (squares := sum_of_squares(x)):
        slope, power = max(sum(values.tolist()), 0) / squares, highest(y_power)
        factor = rescaled(slope, power - x_power)
        if slope and not 0 < factor < np.inf:
            raise ValueError("the scale would be beyond the range of float64; rescale X or Y")
    else:
        power = highest(x_power, y_power)
        slope, y = rescaled(1.0, x_power - power), rescaled(y, y_power - power)
    rest = Problem(y, x, None).loss(slope * rotation)
    return Superimposition(
        rotation=rotation,
        scale=factor,
        translation=y_mean - factor * x_mean.dot(rotation),
        names=tables[0].names,
        loss=rescaled(rest, 2 * power),
        explained=1 - rescaled(rest / total, 2 * (power - y_power)) if total else float(rest == 0),
    )


def _centered(points: Floats) -> tuple[Floats, Floats, float]:
    """The points less their mean and normalized, that mean, and their power. Works in place."""
    points, outer = normalized(points)
    origin = points[0].copy()
    points -= origin
    mean = points.sum(axis=0) / len(points)
    points -= mean
    points, inner = normalized(points)
    return points, rescaled(origin + mean, outer), outer + inner
