"""The labelled arrays of a result, and their conversion to pandas and xarray."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsfast._results.label_text import zone_of
from lsfast._types import Floats, Label


class Axis(NamedTuple):
    """Without labels, it is counted from 0."""

    name: str
    labels: Sequence[Label] | NDArray[Any] | None = None
    nominal: bool = False
    """Whether the order of its labels means nothing: a long one is shown by its top ones."""


Parts: TypeAlias = dict[str, tuple[Floats, tuple[Axis, ...]]]

COMPONENT = Axis("component")
COMPONENT_PAIRS = (COMPONENT, Axis("other_component"))


def parts_of(result: object, **axes: tuple[Axis, ...]) -> Parts:
    """The result's attributes of these names, each with its axes."""
    return {name: (np.asarray(getattr(result, name)), along) for name, along in axes.items()}


def unused(name: str, taken: Collection[str]) -> str:
    """A name of ours that gives way to the user's."""
    while name in taken:
        name += "_"
    return name


def to_pandas(parts: Parts) -> dict[str, Any]:
    import pandas as pd

    tables = {}
    for name, (values, axes) in parts.items():
        indexes = list(map(_index, axes, values.shape))
        if values.ndim == 0:
            tables[name] = values.item()
        elif values.ndim == 1:
            tables[name] = pd.Series(values, indexes[0], name=name, copy=True)
        else:
            *outer, columns = indexes
            if len(outer) > 1:
                flat = [index.to_flat_index() for index in outer]
                outer = [pd.MultiIndex.from_product(flat, names=[axis.name for axis in axes[:-1]])]
            matrix = values.reshape(len(outer[0]), len(columns))
            tables[name] = pd.DataFrame(matrix, outer[0], columns, copy=True)
    return tables


def to_xarray(parts: Parts) -> Any:
    import xarray as xr

    indexes = {
        axis.name: _index(axis, length)
        for values, axes in parts.values()
        for axis, length in zip(axes, values.shape, strict=True)
    }
    arrays = {
        unused(name, indexes): ([axis.name for axis in axes], values.copy())
        for name, (values, axes) in parts.items()
    }
    dataset = xr.Dataset(
        arrays, {dim: index for dim, index in indexes.items() if index.nlevels == 1}
    )
    for dim, index in indexes.items():
        if index.nlevels > 1:
            dataset = dataset.assign_coords(xr.Coordinates.from_pandas_multiindex(index, dim))
    return dataset


def _index(axis: Axis, length: int) -> Any:
    import pandas as pd

    labels = axis.labels
    if labels is None:
        return pd.RangeIndex(length, name=axis.name)
    if all(isinstance(label, tuple) for label in labels) and len(set(map(len, labels))) == 1:  # type: ignore[arg-type]
        return pd.MultiIndex.from_tuples(list(labels))
    if not isinstance(labels, np.ndarray) or labels.dtype == object:
        return pd.Index(list(labels), name=axis.name, tupleize_cols=False)
    index = pd.Index(labels.astype(labels.dtype.str), name=axis.name)
    zone = zone_of(labels)
    return index.tz_localize("UTC").tz_convert(zone) if zone else index
