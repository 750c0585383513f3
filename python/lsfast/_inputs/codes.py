"""Turning columns of text, numbers or categoricals into whole-number codes."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._inputs import frames
from lsfast._inputs.tables import Table

if TYPE_CHECKING:
    from lsfast._core import Codes

# Integers that span fewer values than this serve as their own codes.
_DIRECT_RANGE = 256


@dataclass(slots=True)
class Column:
    """Code ``lowest + i`` stands for ``values[i]``, and for a missing answer where null."""

    values: Sequence[Any]
    lowest: int = 0
    ordered: bool = False
    """Whether the values come in an order that the user chose."""


def encode(
    sources: list[Any], table: Table, threads: int
) -> tuple[list[NDArray[Any]], list[Column]]:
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


def _as_own_codes(matrix: NDArray[Any]) -> tuple[NDArray[Any], list[Column]] | None:
    if matrix.dtype.kind not in "iu":
        return None
    lowest, highest = int(matrix.min()), int(matrix.max())
    if highest - lowest >= min(_DIRECT_RANGE, len(matrix)) or max(-lowest, highest) > 2**53:
        return None
    return matrix, [Column(range(lowest, highest + 1), lowest, True)] * matrix.shape[1]


def _encode_objects(vector: NDArray[Any], table: Table) -> "Codes":
    try:
        return _core.encode_objects(vector)
    except TypeError as error:
        raise TypeError(f"{table.name} must hold text, numbers or categories: {error}") from error


def _numbered(codes: "Codes", values: Any) -> tuple[NDArray[Any], list[Column]]:
    distinct = values.take(codes[1])
    if isinstance(distinct, np.ndarray):
        # Dates would come out of tolist() as integers in their own unit.
        levels = list(distinct) if distinct.dtype.kind in "mM" else distinct.tolist()
    else:
        levels = distinct.to_pylist()
    return codes[0], [Column(levels)]


def _from_series(series: Any) -> Any:
    """Codes with their meaning, a NumPy vector, or an Arrow array of text."""
    if not frames.is_pandas(series):
        return _from_polars(series)
    values = series.array
    if hasattr(values, "categories"):
        return values.codes, [Column([None, *values.categories.tolist()], -1, True)]
    if isinstance(series.dtype, np.dtype) or getattr(series.dtype, "storage", "") == "python":
        return np.asarray(values)
    if getattr(series.dtype, "storage", "") == "pyarrow" and str(series.dtype).startswith("str"):
        chunks = values.__arrow_array__()
        text = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        return (text.fill_null("") if text.null_count else text).cast("large_string")
    codes, distinct = series.factorize()
    return codes, [Column([None, *distinct.tolist()], -1)]


def _from_polars(series: Any) -> Any:
    polars = sys.modules["polars"]
    ordered = series.dtype == polars.Enum
    if series.dtype == polars.String:
        series = series.cast(polars.Enum(series.unique().drop_nulls()))
    if series.dtype == polars.Enum:
        levels = [*series.dtype.categories.to_list(), None]
        codes = series.to_physical().fill_null(len(levels) - 1).to_numpy()
        return codes, [Column(levels, 0, ordered)]
    if "Int128" in str(series.dtype) or series.dtype == polars.Decimal:
        return np.array(series.to_list(), object)
    zoned = getattr(series.dtype, "time_zone", None)
    if series.dtype != polars.Categorical and not (zoned or series.null_count()):
        return series.to_numpy()
    physical = series.to_physical().to_numpy()
    if physical.dtype == object:
        return physical
    codes, first_rows = _core.encode_columns([physical], 1)[0]
    return codes, [Column(series.gather(first_rows).to_list())]


def _arrow_buffers(text: Any) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    return np.frombuffer(data or b"", np.uint8), starts
