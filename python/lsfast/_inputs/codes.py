"""Turning columns of text or numbers into whole-number codes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsfast import _core

# From here on, float64 no longer tells all whole numbers apart.
EXACT_INTEGERS = 2**53
# Integers that span fewer values than this serve as their own codes.
_DIRECT_RANGE = 256


@dataclass(slots=True)
class Column:
    """Code ``lowest + i`` stands for ``values[i]``, and for a missing answer where null."""

    values: Sequence[Any]
    lowest: int = 0
    ordered: bool = False
    """Whether the values come in an order that the user chose."""
    ordinal: bool = False
    """Whether that order runs from the lowest answer to the highest."""


class Coded(NamedTuple):
    """A vector or matrix of codes, and what those of each column stand for."""

    codes: NDArray[Any]
    columns: list[Column]


class ArrowText(NamedTuple):
    """An Arrow array of the type ``large_string``, without nulls. It is hashed in place."""

    text: Any

    def buffers(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        _, offsets, data = self.text.buffers()
        starts = np.frombuffer(offsets, np.int64, len(self.text) + 1, 8 * self.text.offset)
        return np.frombuffer(data or b"", np.uint8), starts


# A vector or a matrix, which may be masked, or text.
Uncoded: TypeAlias = NDArray[Any] | ArrowText


def encode(sources: Sequence[Uncoded | Coded], name: str, threads: int) -> list[Coded]:
    """Codes for columns side by side. Those that need hashing are hashed together."""
    parts: list[Any] = [part for source in sources for part in _split(source, name)]
    pending = {place: part for place, part in enumerate(parts) if not isinstance(part, Coded)}
    keys = [p.buffers() if isinstance(p, ArrowText) else np.asarray(p) for p in pending.values()]
    for place, hashed in zip(pending, _core.encode_columns(keys, threads), strict=True):
        parts[place] = _numbered(parts[place], *hashed)
    return parts


def _split(source: Uncoded | Coded, name: str) -> Sequence[Uncoded | Coded]:
    """Into what has its codes, and single columns that have yet to be hashed."""
    if not isinstance(source, np.ndarray):
        return [source]
    matrix = source.reshape(len(source), -1)
    if matrix.dtype.kind in "iu":
        lowest, highest = int(np.asarray(matrix).min()), int(np.asarray(matrix).max())
        is_short = highest - lowest < min(_DIRECT_RANGE, len(matrix))
        if is_short and max(-lowest, highest) <= EXACT_INTEGERS:
            column = Column(range(lowest, highest + 1), lowest, True)
            return [_coded(np.asarray(matrix), column, np.ma.getmask(matrix))]
    if matrix.dtype.kind not in "OT":
        return list(matrix.T)
    try:
        vectors = matrix.astype(object, copy=False).T
        return [_numbered(vector, *_core.encode_objects(np.asarray(vector))) for vector in vectors]
    except TypeError as error:
        raise TypeError(f"{name} must hold text, numbers or categories: {error}") from error


def _numbered(values: Uncoded, codes: NDArray[Any], first_rows: NDArray[np.intp]) -> Coded:
    if isinstance(values, ArrowText):
        return Coded(codes, [Column(values.text.take(first_rows).to_pylist())])
    distinct = np.asarray(values)[first_rows]
    # Dates would come out of tolist() as integers in their own unit.
    levels = list(distinct) if distinct.dtype.kind in "mM" else distinct.tolist()
    return _coded(codes, Column(levels), np.ma.getmask(values))


def _coded(codes: NDArray[Any], column: Column, hidden: Any) -> Coded:
    """Columns with the same meaning. Hidden cells get the code 0, before all others."""
    if hidden.any():
        codes = (codes.astype(np.int64) - column.lowest + 1).astype(np.int32) * ~hidden
        column = Column([None, *column.values], 0, column.ordered)
    return Coded(codes, [column] * math.prod(codes.shape[1:]))
