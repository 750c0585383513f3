"""Tables of categorical answers, as whole-number codes that the compiled passes read."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._data import frames
from lsfast._data.checks import check_workspace
from lsfast._data.tables import Table, check_shape, refuse_infinite, stored_table
from lsfast._sources import kinds
from lsfast._sources.sums import Output
from lsfast._types import Floats, Label

if TYPE_CHECKING:
    from lsfast._core import Codes, Coding

# Integers that span fewer values than this serve as their own codes.
_DIRECT_RANGE = 256
# A stored table whose columns span more than this is read whole, and recoded.
_STORED_RANGE = 2**16


@dataclass(slots=True)
class _Column:
    """Code ``lowest + i`` stands for ``values[i]``, and for a missing answer where null."""

    values: Sequence[Any]
    lowest: int = 0
    ordered: bool = False
    """Whether the values come in an order that the user chose."""


@dataclass(slots=True)
class Answers:
    """A table of codes, and what they stand for."""

    table: Table
    columns: list[_Column]
    counts: list[list[float]]
    """How often each code of each column occurs."""

    def present(self, j: int) -> list[tuple[int, Label]]:
        """The codes of a column that occur and are answers, each with its level."""
        levels = (
            (code, _level(value, self.table, j))
            for code, (value, count) in enumerate(
                zip(self.columns[j].values, self.counts[j], strict=True)
            )
            if count
        )
        return [(code, level) for code, level in levels if level is not None]

    def categorize(
        self, known: Sequence[Sequence[Label]] | None = None, ignore_unknown: bool = False
    ) -> tuple[list[Sequence[Label]], "Coding", Floats]:
        """Number the categories through all columns: the levels, the coding and the counts.

        The levels are those that occur, unless they are ``known``. They match by value.
        """
        all_levels: list[Sequence[Label]] = []
        lookups: list[NDArray[np.int32]] = []
        totals: list[float] = []
        for j, column in enumerate(self.columns):
            present = self.present(j)
            levels = _in_order(present, column.ordered) if known is None else known[j]
            places = {level: place for place, level in enumerate(levels, len(totals))}
            lookup = [-1] * len(column.values)
            totals += [0] * len(levels)
            for code, level in present:
                if level in places:
                    lookup[code] = places[level]
                    totals[places[level]] += self.counts[j][code]
                elif not ignore_unknown:
                    raise ValueError(
                        f"{self.table.column(j)} of {self.table.name} has the level {level!r}, "
                        "which the fit has not seen; unknown='missing' treats it as missing"
                    )
            all_levels.append(levels)
            lookups.append(np.array(lookup, np.int32))
        lowest = [column.lowest for column in self.columns]
        return all_levels, (lowest, lookups, len(totals)), np.array(totals, float)


def _level(value: Any, table: Table, j: int) -> "Label | None":
    """A value as plain data, or None if it marks a missing answer."""
    if type(value) is int:
        return value
    pandas = sys.modules.get("pandas")
    if value is None or (pandas and value is pandas.NA) or value != value:
        return None
    if isinstance(value, complex | np.complexfloating):
        raise TypeError(f"{table.column(j)} of {table.name} holds complex numbers, not categories")
    level = frames.plain_label(_by_value(value))
    if isinstance(level, float) and abs(level) == np.inf:
        raise ValueError(f"{table.column(j)} of {table.name} has an infinite value")
    return None if level == "" else level


def _by_value(value: Any) -> Any:
    """One type for what is the same answer in several."""
    if isinstance(value, str | np.timedelta64):
        return value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.decode("latin-1")
    if type(value) is date:
        return datetime(value.year, value.month, value.day)
    if isinstance(value, Decimal | Real) and not isinstance(value, int | float | np.integer):
        number = float(value)
        return math.floor(value) if 2**53 <= abs(number) < math.inf else number
    return value


def _in_order(present: list[tuple[int, Label]], ordered: bool) -> list[Label]:
    levels = list(dict.fromkeys(level for _, level in present))
    if ordered:
        return levels
    return sorted(
        levels, key=lambda x: (0, x, "") if isinstance(x, int | float) else (1, 0, str(x))
    )


def as_answers(
    X: Any, name: str, threads: int, names: Sequence[Label] | None = None, max_memory: object = None
) -> Answers:
    """Check an array or a frame of answers. ``names`` picks a frame's columns."""
    text = getattr(getattr(X, "dtype", None), "kind", "f") not in "biuf"
    table = None if text else stored_table(X, name, False, names, max_memory)
    if table is not None and (columns := _own_columns(table, threads)):
        return _counted(table, columns, threads)
    frame = frames.as_frame(X, names)
    if frame is None:
        array = _as_array(X, name)
        table = Table([], *check_shape(array.shape, name), name)
        sources = [array]
    else:
        check_shape(X.shape, name)
        frame = frame if names is None else frames.select_columns(frame, names, name)
        n_rows, n_columns = frame.shape
        table = Table(
            [], n_rows, n_columns, name, frames.column_names(frame), frames.index_of(frame)
        )
        sources = [frame.to_numpy()] if _is_integer_block(frame) else frames.series_of(frame)
    size = (table.n_rows, table.n_columns)
    check_workspace(table.n_rows * table.n_columns // 8, f"{name} of shape {size}")
    table.data, columns = _encode(sources, table, threads)
    return _counted(table, columns, threads)


def _own_columns(table: Table, threads: int) -> list[_Column]:
    """For a stored table of whole numbers, which serve as their own codes. Empty for any other."""
    lowest, highest, fractional = table.reduce(
        lambda x: (np.fmin.reduce(x), np.fmax.reduce(x), (x > np.floor(x)).any()),
        [Output(combine=np.fmin), Output(combine=np.fmax), Output(combine=np.maximum)],
        threads=threads,
    )
    if np.isinf([lowest, highest]).any():
        refuse_infinite(table)
    if fractional or (highest - lowest >= _STORED_RANGE).any() or (np.abs(highest) >= 2**53).any():
        return []
    ends = zip(*(map(int, np.nan_to_num(end)) for end in (lowest, highest)), strict=True)
    return [_Column(range(first, last + 1), first, True) for first, last in ends]


def _counted(table: Table, columns: list[_Column], threads: int) -> Answers:
    bounds = [0, *accumulate(len(column.values) for column in columns)]
    spans = [slice(*bounds[j : j + 2]) for j in range(len(columns))]
    codes = np.arange(bounds[-1], dtype=np.int32)
    coding = [column.lowest for column in columns], [codes[span] for span in spans], len(codes)
    counts = _core.category_sums(table.data, coding, np.empty((table.n_rows, 0)), threads)
    flat = counts[:, 0].tolist()
    return Answers(table, columns, [flat[span] for span in spans])


def _is_integer_block(frame: Any) -> bool:
    dtypes = set(frame.dtypes) if frames.is_pandas(frame) else ()
    plain = len(dtypes) == 1 and all(isinstance(t, np.dtype) and t.kind in "iu" for t in dtypes)
    return plain and frames.converts_whole(frame)


def _as_array(X: Any, name: str) -> NDArray[Any]:
    if hasattr(X, "toarray"):
        raise TypeError(f"{name} must be a dense table of answers, not a sparse matrix")
    if np.ma.is_masked(X := kinds.to_host(kinds.unwrapped(X))):
        return np.where(X.mask, np.array(None), X.data)
    if isinstance(X, list | tuple):
        # As objects, since NumPy would turn the numbers and NaN beside text into text.
        if len({len(row) for row in X if isinstance(row, list | tuple | np.ndarray)}) > 1:
            raise ValueError(f"{name} must be a rectangular table, but it is ragged")
        return np.array([row.tolist() if hasattr(row, "_mask") else row for row in X], dtype=object)
    array = np.asarray(X)
    return array.astype(object) if array.dtype.kind == "T" else array


def _encode(
    sources: list[Any], table: Table, threads: int
) -> tuple[list[NDArray[Any]], list[_Column]]:
    """Codes for arrays and series side by side. Columns that need hashing are hashed together."""
    coded: list[Any] = []
    pending: list[tuple[int, Any, Any]] = []
    for source in sources:
        if not isinstance(source, np.ndarray):
            source = _from_series(source)
        if isinstance(source, np.ndarray):
            matrix = source.reshape(table.n_rows, -1)
            if direct := _as_own_codes(matrix):
                coded.append(direct)
                continue
            for vector in matrix.T:
                if vector.dtype == object:
                    coded.append(_numbered(_encode_objects(vector, table), vector))
                else:
                    pending.append((len(coded), vector, vector))
                    coded.append(None)
        elif isinstance(source, tuple):
            coded.append(source)
        else:
            pending.append((len(coded), _arrow_buffers(source), source))
            coded.append(None)
    hashed = _core.encode_columns([items for _, items, _ in pending], threads)
    for (place, _, values), codes in zip(pending, hashed, strict=True):
        coded[place] = _numbered(codes, values)
    return [codes for codes, _ in coded], [column for _, columns in coded for column in columns]


def _as_own_codes(matrix: NDArray[Any]) -> tuple[NDArray[Any], list[_Column]] | None:
    if matrix.dtype.kind not in "iu":
        return None
    lowest, highest = int(matrix.min()), int(matrix.max())
    if highest - lowest >= min(_DIRECT_RANGE, len(matrix)) or max(-lowest, highest) > 2**53:
        return None
    return matrix, [_Column(range(lowest, highest + 1), lowest, True)] * matrix.shape[1]


def _encode_objects(vector: NDArray[Any], table: Table) -> "Codes":
    try:
        return _core.encode_objects(vector)
    except TypeError as error:
        raise TypeError(f"{table.name} must hold text, numbers or categories: {error}") from error


def _numbered(codes: "Codes", values: Any) -> tuple[NDArray[Any], list[_Column]]:
    distinct = values.take(codes[1])
    if isinstance(distinct, np.ndarray):
        # Dates would come out of tolist() as integers in their own unit.
        levels = list(distinct) if distinct.dtype.kind in "mM" else distinct.tolist()
    else:
        levels = distinct.to_pylist()
    return codes[0], [_Column(levels)]


def _from_series(series: Any) -> Any:
    """Codes with their meaning, a NumPy vector, or an Arrow array of text."""
    if not frames.is_pandas(series):
        return _from_polars(series)
    values = series.array
    if hasattr(values, "categories"):
        return values.codes, [_Column([None, *values.categories.tolist()], -1, True)]
    if isinstance(series.dtype, np.dtype) or getattr(series.dtype, "storage", "") == "python":
        return np.asarray(values)
    if getattr(series.dtype, "storage", "") == "pyarrow" and str(series.dtype).startswith("str"):
        chunks = values.__arrow_array__()
        text = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        return (text.fill_null("") if text.null_count else text).cast("large_string")
    codes, distinct = series.factorize()
    return codes, [_Column([None, *distinct.tolist()], -1)]


def _from_polars(series: Any) -> Any:
    polars = sys.modules["polars"]
    ordered = series.dtype == polars.Enum
    if series.dtype == polars.String:
        series = series.cast(polars.Enum(series.unique().drop_nulls()))
    if series.dtype == polars.Enum:
        levels = [*series.dtype.categories.to_list(), None]
        codes = series.to_physical().fill_null(len(levels) - 1).to_numpy()
        return codes, [_Column(levels, 0, ordered)]
    if "Int128" in str(series.dtype) or series.dtype == polars.Decimal:
        return np.array(series.to_list(), object)
    zoned = getattr(series.dtype, "time_zone", None)
    if series.dtype != polars.Categorical and not (zoned or series.null_count()):
        return series.to_numpy()
    physical = series.to_physical().to_numpy()
    if physical.dtype == object:
        return physical
    codes, first_rows = _core.encode_columns([physical], 1)[0]
    return codes, [_Column(series.gather(first_rows).to_list())]


def _arrow_buffers(text: Any) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    return np.frombuffer(data or b"", np.uint8), starts
