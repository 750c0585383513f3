"""The profiles of PARAFAC2's slices on top of each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.labels import label_array, plain_labels
from lsfast.multiway.parafac2_result import Parafac2Result
from lsfast.plot._canvas import Axes, LineCollection, titles

# The lines of more slices than this are drawn fainter, down to the least opacity.
_OPAQUE_SLICES = 5
_LEAST_OPACITY = 0.1


def overlay_profiles(ax: Axes, fit: Parafac2Result) -> NDArray[Any]:
    """Draw each slice along its own row labels. Returns labels from which to make the ticks."""
    profiles, title = fit.factors[1], fit.labels.dims[1]
    if not profiles:
        raise ValueError("fit comes from a pickled estimator, which keeps no profiles to draw")
    rows = list(map(_within_slice, fit.row_labels, map(len, profiles)))
    kinds = {labels.dtype.kind for labels in rows}
    if kinds == {"m"}:
        rows, title = [labels / np.timedelta64(1, "s") for labels in rows], f"{title} (s)"
    if kinds <= set("iuf") or kinds in ({"m"}, {"M"}):
        ticks = rows[0]
        ax.xaxis.update_units(ticks)
        places = [np.asarray(ax.convert_xunits(labels), float) for labels in rows]
    else:
        ticks, places = _common_names(rows)

    orders = [np.argsort(x, kind="stable") for x in places]
    opacity = np.clip(np.sqrt(_OPAQUE_SLICES / len(profiles)), _LEAST_OPACITY, 1)
    for r in range(fit.rank):
        curves = [
            np.column_stack([x[order], b[order, r]])
            for x, b, order in zip(places, profiles, orders, strict=True)
        ]
        ax.add_collection(LineCollection(curves, colors=f"C{r}", linewidths=1, alpha=opacity))
    ax.autoscale_view()
    titles(ax, title, "loading")
    return ticks


def _within_slice(labels: NDArray[Any] | None, count: int) -> NDArray[Any]:
    """Of an index such as (batch, time), the last level if the others only name the slice."""
    if labels is None:
        return np.arange(count)
    if all(isinstance(each, tuple) for each in labels) and len({x[:-1] for x in labels}) == 1:
        import pandas as pd

        return label_array(pd.Index([each[-1] for each in labels]))
    return labels


def _common_names(rows: list[NDArray[Any]]) -> tuple[NDArray[Any], list[NDArray[Any]]]:
    """All names, beginning with those of the longest slice, and each slice's places among them."""
    names = list(map(plain_labels, rows))
    place_of: dict[Any, int] = {}
    for labels in sorted(names, key=len, reverse=True):
        for name in labels:
            place_of.setdefault(name, len(place_of))
    places = [np.array([place_of[name] for name in labels]) for labels in names]
    return np.fromiter(place_of, object), places
