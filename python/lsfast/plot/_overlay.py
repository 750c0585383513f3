"""The profiles of PARAFAC2's slices on top of each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.labels import label_array, plain_labels
from lsfast._results.trimming import check_has_samples
from lsfast.multiway.parafac2_result import Parafac2Result
from lsfast.plot._canvas import Axes, LineCollection, titles

# The lines of more slices than this are drawn fainter, down to the least opacity.
_OPAQUE_SLICES = 10
_LEAST_OPACITY = 0.02


class Overlay:
    """Each slice runs along the labels of its own rows."""

    def __init__(self, fit: Parafac2Result) -> None:
        self._profiles, self._title = fit.factors[1], fit.labels.dims[1]
        check_has_samples(self._profiles)
        rows = list(map(_within_slice, fit.row_labels, map(len, self._profiles)))
        kinds = {labels.dtype.kind for labels in rows}
        if kinds == {"m"}:
            rows = [labels / np.timedelta64(1, "s") for labels in rows]
            self._title += " (s)"
        have_places = kinds <= set("iuf") or kinds in ({"m"}, {"M"})
        self.ticks, self._places = (rows[0], rows) if have_places else _common_names(rows)

    def draw(self, ax: Axes) -> None:
        """One collection of lines for each component."""
        axis: Any = ax.xaxis
        axis.update_units(self._places[0])
        tables = [
            np.column_stack([axis.convert_units(x), b])[np.argsort(x, kind="stable")]
            for x, b in zip(self._places, self._profiles, strict=True)
        ]
        opacity = np.clip(_OPAQUE_SLICES / len(tables), _LEAST_OPACITY, 1)
        for r in range(self._profiles[0].shape[1]):
            curves = [table[:, [0, 1 + r]] for table in tables]
            ax.add_collection(LineCollection(curves, colors=f"C{r}", linewidths=1, alpha=opacity))
        ax.autoscale_view()
        titles(ax, self._title, "loading")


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
