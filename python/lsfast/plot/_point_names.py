"""Writing names beside points so that they hide each other least."""

from collections.abc import Sequence

import numpy as np

from lsfast._types import Floats
from lsfast.plot._canvas import LITERAL, Axes

_FONT_SIZE = 8


def name_points(ax: Axes, points: Floats, names: Sequence[str], colors: Sequence[str] = ()) -> None:
    """Write each name at the corner of its point where it covers least. Call it after drawing."""
    ax.autoscale_view()
    ax.apply_aspect()
    per_point = ax.figure.dpi / 72
    frame = ax.bbox.get_points() / per_point
    taken = np.empty((0, 2, 2))
    for index, (point, name) in enumerate(zip(points, names, strict=True)):
        if not np.isfinite(point).all():
            continue
        # Corners away from the origin come first. Boxes are (lower left, upper right), in points.
        corners = np.where(point < 0, -1, 1) * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
        near = ax.transData.transform(point) / per_point + 2 * corners
        size = _FONT_SIZE * np.array([0.56 * len(name), 1.1])
        boxes = np.sort(np.stack([near, near + size * corners], axis=1), axis=1)
        covered = _shared_area(boxes[:, None], taken).sum(axis=1) - _shared_area(boxes, frame) / 2
        best = int(covered.round(6).argmin())
        taken = np.concatenate([taken, boxes[[best]]])
        right, up = corners[best]
        ax.annotate(
            name,
            tuple(point),
            xytext=(2 * right, 2 * up),
            textcoords="offset points",
            ha="left" if right > 0 else "right",
            va="bottom" if up > 0 else "top",
            color=colors[index] if colors else None,
            fontsize=_FONT_SIZE,
            **LITERAL,
        )


def _shared_area(a: Floats, b: Floats) -> Floats:
    sides = np.minimum(a, b)[..., 1, :] - np.maximum(a, b)[..., 0, :]
    return np.asarray(np.maximum(sides, 0).prod(axis=-1))
