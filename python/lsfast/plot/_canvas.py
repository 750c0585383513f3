"""Axes, and text on them. Users' labels are drawn as they are, never as mathtext."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsfast._types import Floats

try:
    from matplotlib.axes import Axes as Axes
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("lsfast.plot needs matplotlib: pip install 'lsfast[plot]'") from error

Panels: TypeAlias = NDArray[np.object_]
PanelsLike: TypeAlias = Sequence[Axes] | Panels | None

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
GUIDE: dict[str, Any] = {"color": "0.75", "linewidth": 0.8, "zorder": 0}
# More labels than this would hide each other.
MOST_LABELS = 60
_FONT_SIZE = 8


def check_result(value: object, name: str, kinds: Any, makers: str) -> None:
    if not isinstance(value, kinds):
        raise TypeError(f"{name} must be a result of {makers}, not {type(value).__name__}")


def panel(ax: Axes | None, size: tuple[float, float] = (5.6, 4.2)) -> Axes:
    if not (ax is None or isinstance(ax, Axes)):
        raise TypeError(f"ax must be one matplotlib Axes or None, not {type(ax).__name__}")
    return ax or panels(None, 1, size)[0]


def panels(ax: PanelsLike, count: int, size: tuple[float, float] = (4.0, 3.2)) -> Panels:
    """The given axes in a row, or new ones, each of ``size`` inches."""
    if ax is None:
        import matplotlib.pyplot as plt

        columns = count if count < 4 else math.ceil(count**0.5)
        rows = math.ceil(count / columns)
        figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        ax = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    given = np.asarray(ax, object).ravel()
    if not all(isinstance(each, Axes) for each in given):
        raise TypeError(f"ax must be None or a sequence of {count} matplotlib Axes")
    if len(given) != count:
        raise ValueError(f"ax must hold {count} axes, one for each panel, not {len(given)}")
    return given


def names_of(labels: Iterable[object] | None, count: int) -> list[str]:
    return [str(label) for label in (range(count) if labels is None else labels)]


def titles(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)


def whole_ticks(ax: Axes) -> None:
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )


def named_ticks(axis: Any, names: Sequence[str], most: int, **style: Any) -> None:
    """Ticks at 0, 1, 2, ..., thinned to at most ``most``."""
    step = math.ceil(len(names) / most)
    axis.set_ticks(range(0, len(names), step), names[::step], **LITERAL, **style)


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], **style: Any) -> None:
    # Some versions of matplotlib drop an entry that starts with "_", so the text goes in after.
    box = ax.legend(handles, ["."] * len(names), fontsize="small", **style)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)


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
