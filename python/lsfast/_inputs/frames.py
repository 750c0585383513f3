"""pandas and Polars objects, recognised without importing either package."""

import math
import sys
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.arrays import real_array
from lsfast._sources import kinds
from lsfast._types import Label

# Below this many cells, one copy of a pandas frame is cheaper than a view of each column.
_SMALL_FRAME = 200_000


def is_frame_or_series(value: object) -> bool:
    for package in ("pandas", "polars"):
        module = sys.modules.get(package)
        if module is not None and isinstance(value, (module.DataFrame, module.Series)):
            return True
    return False


def from_arrow(value: Any) -> Any:
    """An Arrow table as a pandas frame, since NumPy would drop its names; else ``value``."""
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(value, (arrow.Table, arrow.RecordBatch)):
        return value.to_pandas(split_blocks=True)
    return value


def as_frame(value: Any, names: Sequence[Label] | None = None) -> Any:
    """``value`` if it is a data frame, a frame of one column if it is a series, or else None.

    A DataArray with coordinates on one or two axes becomes a pandas frame over the same memory.
    """
    if is_frame_or_series(value := from_arrow(value)):
        return value.to_frame() if len(value.shape) == 1 else value
    if (labelled := as_labelled_table(value, names)) is not None:
        array, rows, columns = labelled
        values = np.asarray(kinds.to_host(array))
        return sys.modules["pandas"].DataFrame(values, rows, list(columns), copy=False)
    return None


def as_labelled_table(
    value: Any, names: Sequence[Label] | None
) -> tuple[Any, Any, tuple[Label, ...]] | None:
    """The array in a DataArray, with its rows first, their index and the names of its columns.

    The columns run along the last axis, unless only the first has the wanted ``names``.
    """
    if not (kinds.is_data_array(value) and len(dims := value.dims) in (1, 2) and value.xindexes):
        return None
    rows = value.get_index(dims[0])
    if len(dims) == 1:
        return kinds.unwrapped(value), rows, (plain_label(value.name or 0),)
    columns = plain_labels(value.get_index(dims[1]))
    if names and not set(names) <= set(columns) and set(names) <= set(plain_labels(rows)):
        return kinds.unwrapped(value.T), value.get_index(dims[1]), plain_labels(rows)
    return kinds.unwrapped(value), rows, columns


def is_pandas(frame: Any) -> bool:
    return hasattr(type(frame), "iloc")


def plain_label(label: Any) -> Label:
    """A label as data that can be saved: text, a number, a time or a tuple of such."""
    if isinstance(label, tuple):
        return tuple(map(plain_label, label))
    if isinstance(label, np.datetime64 | np.timedelta64):
        # Python's times end at microseconds. Finer ones become text.
        coarse = label.astype(f"{label.dtype.kind}8[us]")
        fits = coarse == label and not isinstance(coarse.item(), int)
        label = coarse.item() if fits else str(label)
    elif isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    elif isinstance(label, date | timedelta) and hasattr(label, "to_numpy"):
        label = _plain_pandas_time(label)
    return label if isinstance(label, str | int | float | date | timedelta) else str(label)


def _plain_pandas_time(time: Any) -> Label:
    if getattr(time, "tzinfo", None) is None:
        return plain_label(time.to_numpy())
    return str(time) if time.nanosecond else time.to_pydatetime()


def plain_labels(index: Any) -> tuple[Label, ...]:
    labels = index.tolist()
    return tuple(labels if set(map(type, labels)) <= {str, int} else map(plain_label, labels))


def column_names(frame: Any) -> tuple[Label, ...]:
    return plain_labels(frame.columns) if is_pandas(frame) else tuple(frame.columns)


def index_of(frame: Any) -> Any:
    return frame.index if is_pandas(frame) else None


def row_labels(index: Any) -> NDArray[Any] | None:
    """A pandas index as an array; None if it only counts the rows."""
    if index is None:
        return None
    counting = sys.modules["pandas"].RangeIndex
    if type(index) is counting and index.start == 0 and index.step == 1:
        return None
    return None if index.equals(counting(len(index))) else label_array(index)


def label_array(index: Any) -> NDArray[Any]:
    """A copy of a pandas index, which holds objects only for tuples, dates and mixed types."""
    if (zone := getattr(index, "tz", None)) is not None:
        # NumPy has no time zones: the instants are in UTC, and the type carries the zone's name.
        instants: NDArray[Any] = index.tz_convert(None).to_numpy()
        metadata = {"zone": getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"}
        return instants.copy().view(np.dtype(instants.dtype.str, metadata=metadata))
    labels = np.array(index)
    if labels.dtype != object:
        return labels
    items = labels.tolist()
    if set(map(type, items)) != {str}:
        items = list(map(plain_label, items))
    return np.array(items) if set(map(type, items)) == {str} else np.fromiter(items, object)


def places_of(
    present: Sequence[Label], wanted: Sequence[Label], name: str, noun: str, owner: str = "the fit"
) -> list[int]:
    """Where each wanted label stands among those that ``name`` has."""
    places: dict[Label, list[int]] = {}
    for place, label in enumerate(present):
        places.setdefault(label, []).append(place)
    for label in wanted:
        if label not in places:
            raise ValueError(f"{name} lacks the {noun} {label!r}, which {owner} has")
    if len(set(wanted)) < len(wanted) or any(len(places[label]) > 1 for label in wanted):
        raise ValueError(f"{name} cannot be aligned with {owner}, because {noun} names repeat")
    return [places[label][0] for label in wanted]


def select_columns(
    frame: Any, wanted: Sequence[Label] | None, name: str
) -> tuple[Any, tuple[Label, ...]]:
    """The columns named ``wanted`` in that order, or else all; and their names."""
    present = column_names(frame)
    if wanted is None or present == tuple(wanted):
        return frame, present
    order = places_of(present, wanted, name, "column")
    chosen = frame.iloc[:, order] if is_pandas(frame) else frame[:, order]
    return chosen, tuple(present[place] for place in order)


def series_of(frame: Any) -> list[Any]:
    if is_pandas(frame):
        return [series for _, series in frame.items()]
    return list(frame.get_columns())


def numeric_parts(frame: Any, name: str) -> list[NDArray[Any]]:
    """The frame as arrays side by side: views where it allows, with NaN for missing cells."""
    if is_pandas(frame):
        if converts_whole(frame):
            return [frame.to_numpy()]
    elif all(map(_is_polars_number, set(frame.dtypes))):
        return [series.to_numpy() for series in frame.get_columns()]
    return [series_numbers(series, name) for series in series_of(frame)]


def series_numbers(series: Any, name: str) -> NDArray[Any]:
    convert = _pandas_numbers if is_pandas(series) else _polars_numbers
    return convert(series, f"column {series_name(series)!r} of {name}")


def series_name(series: Any) -> Label:
    return 0 if series.name is None else plain_label(series.name)


def converts_whole(frame: Any) -> bool:
    """Whether a pandas frame is best read as one numeric array."""
    types = set(frame.dtypes.values)
    for dtype in types:
        # Beside other types, booleans would become objects, and float32 would hide its precision.
        plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        if not plain or (len(types) > 1 and dtype.char in "?f"):
            return False
    if math.prod(frame.shape) < _SMALL_FRAME:
        return True
    # A frame that is one block converts to a view, and so does its head.
    head = frame.iloc[:1]
    return bool(np.may_share_memory(head.to_numpy(), head.iloc[:, 0].to_numpy()))


def _pandas_numbers(series: Any, name: str) -> NDArray[Any]:
    if isinstance(series.dtype, np.dtype):
        return real_array(series.to_numpy(), name)
    if series.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {series.dtype}")
    narrow = series.dtype.kind == "f" and series.dtype.itemsize == 4
    return np.asarray(series.to_numpy(dtype=np.float32 if narrow else float, na_value=np.nan))


def _is_polars_number(dtype: Any) -> bool:
    """Of a type that NumPy has too."""
    return bool(dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype)))


def _polars_numbers(series: Any, name: str) -> NDArray[Any]:
    polars = sys.modules["polars"]
    if _is_polars_number(dtype := series.dtype):
        return np.asarray(series.to_numpy())
    if not (dtype.is_numeric() or dtype in (polars.Boolean, polars.Null)):
        raise TypeError(f"{name} must hold real numbers, not {dtype}")
    return np.asarray(series.cast(polars.Float64).to_numpy())


def index_names(index: Any) -> tuple[Label, ...] | None:
    """A pandas index as plain labels; None if it only counts the rows."""
    return None if row_labels(index) is None else plain_labels(index)


def in_order(
    rows: Any, have: Sequence[Label] | None, wanted: Sequence[Label] | None, name: str
) -> Any:
    """An array whose rows have the names ``have``, in the order ``wanted`` if both are known."""
    if have is None or wanted is None or have == wanted:
        return rows
    return rows[places_of(have, wanted, name, "variable", "the data")]


def rows_by_name(value: Any, wanted: Sequence[Label] | None, name: str) -> Any:
    """A matrix with one row per variable, in the order ``wanted`` if both sides have names."""
    frame = as_frame(value)
    if wanted is None or frame is None or not is_pandas(frame) or row_labels(frame.index) is None:
        return value
    return select_columns(frame.T, wanted, name)[0].T
