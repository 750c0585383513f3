"""pandas and Polars objects, recognised without importing either package."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsfast._data.arrays import real_array
from lsfast._types import Label

# Below this many cells, one copy of a pandas frame is cheaper than a view of each column.
_SMALL_FRAME = 200_000


def as_frame(value: Any) -> Any:
    """``value`` if it is a data frame, a frame of one column if it is a series, or else None."""
    for package in ("pandas", "polars"):
        module = sys.modules.get(package)
        if module is not None and isinstance(value, module.DataFrame | module.Series):
            return value.to_frame() if isinstance(value, module.Series) else value
    return None


def is_pandas(frame: Any) -> bool:
    return hasattr(frame, "iloc")


def plain_label(label: Any) -> Label:
    """A label as data that can be saved: text, a number or a tuple of such."""
    if isinstance(label, tuple):
        return tuple(map(plain_label, label))
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    return label if isinstance(label, str | int | float) else str(label)


def column_names(frame: Any) -> tuple[Label, ...]:
    if not is_pandas(frame):
        return tuple(frame.columns)
    names = frame.columns.tolist()
    return tuple(names if set(map(type, names)) <= {str, int} else map(plain_label, names))


def index_of(frame: Any) -> Any:
    return frame.index if is_pandas(frame) else None


def row_labels(index: Any) -> NDArray[Any] | None:
    """A pandas index as an array without objects; None if it only counts the rows."""
    if index is None or index.equals(sys.modules["pandas"].RangeIndex(len(index))):
        return None
    if getattr(index, "tz", None) is not None:
        index = index.tz_convert(None)
    labels = np.array(index)
    if labels.dtype != object:
        return labels
    return np.array([str(label) for label in labels.tolist()])


def select_columns(frame: Any, wanted: Sequence[Label], name: str) -> Any:
    """The columns named ``wanted``, in that order."""
    present = column_names(frame)
    if present == tuple(wanted):
        return frame
    places: dict[Label, list[int]] = {}
    for place, label in enumerate(present):
        places.setdefault(label, []).append(place)
    for label in wanted:
        if label not in places:
            raise ValueError(f"{name} lacks the column {label!r}, which the fit has")
    if len(set(wanted)) < len(wanted) or any(len(places[label]) > 1 for label in wanted):
        raise ValueError(f"{name} cannot be aligned with the fit, because column names repeat")
    order = [places[label][0] for label in wanted]
    return frame.iloc[:, order] if is_pandas(frame) else frame[:, order]


def series_of(frame: Any) -> list[Any]:
    if is_pandas(frame):
        return [series for _, series in frame.items()]
    return list(frame.get_columns())


def numeric_parts(frame: Any, name: str) -> list[NDArray[Any]]:
    """The frame as arrays side by side: views where it allows, with NaN for missing cells."""
    if is_pandas(frame) and converts_whole(frame):
        return [frame.to_numpy()]
    convert = _pandas_numbers if is_pandas(frame) else _polars_numbers
    return [convert(series, f"column {series.name!r} of {name}") for series in series_of(frame)]


def converts_whole(frame: Any) -> bool:
    """Whether a pandas frame is best read as one numeric array."""
    # Boolean columns beside numbers would turn the result into objects.
    kinds = {type.kind if isinstance(type, np.dtype) else "O" for type in set(frame.dtypes.values)}
    if not (kinds <= set("iuf") or kinds == {"b"}):
        return False
    if frame.size < _SMALL_FRAME:
        return True
    # A frame that is one block converts to a view, and so does its head.
    head = frame.iloc[:1]
    return bool(np.may_share_memory(head.to_numpy(), head.iloc[:, 0].to_numpy()))


def _pandas_numbers(series: Any, name: str) -> NDArray[Any]:
    if isinstance(series.dtype, np.dtype):
        return real_array(series.to_numpy(), name)
    if series.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {series.dtype}")
    return np.asarray(series.to_numpy(dtype=float, na_value=np.nan))


def _polars_numbers(series: Any, name: str) -> NDArray[Any]:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype)):
        return np.asarray(series.to_numpy())
    if not (dtype.is_numeric() or dtype in (polars.Boolean, polars.Null)):
        raise TypeError(f"{name} must hold real numbers, not {dtype}")
    return np.asarray(series.cast(polars.Float64).to_numpy())


def index_names(index: Any) -> tuple[Label, ...] | None:
    """A pandas index as plain labels; None if it only counts the rows."""
    return None if row_labels(index) is None else tuple(map(plain_label, index))


def rows_by_name(value: Any, wanted: Sequence[Label] | None, name: str) -> Any:
    """A matrix with one row per variable, in the order ``wanted`` if both sides have names."""
    frame = as_frame(value)
    if wanted is None or frame is None or not is_pandas(frame) or row_labels(frame.index) is None:
        return value
    return select_columns(frame.T, wanted, name).T
