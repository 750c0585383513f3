"""Tables of categorical answers, with their categories numbered for the compiled passes."""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cache, partial
from itertools import accumulate, compress, pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._inputs.checks import check_memory, check_workspace
from lsfast._inputs.codes import EXACT_INTEGERS, Column, encode
from lsfast._inputs.frames import Frame
from lsfast._inputs.labels import plain_label
from lsfast._inputs.readers import read
from lsfast._inputs.tables import Table, as_table, refuse_infinite, with_columns
from lsfast._sources.stored import Stored, loaded
from lsfast._sources.sums import Output
from lsfast._sources.tables import PER_ROW
from lsfast._types import Floats, Label

if TYPE_CHECKING:
    from lsfast._core import Coding

# A stored table whose columns span more than this is read whole, and recoded.
_STORED_RANGE = 2**16
_DECIMAL = re.compile(r"-?[0-9]{1,40}(\.[0-9]+)?")
_IGNORE = "unknown='missing' treats it as missing"

Levels: TypeAlias = tuple[tuple[Label, ...], ...]
# The codes of a column that occur and are answers, each with its level.
_Present: TypeAlias = list[tuple[int, Label]]


class Answers:
    """A table of codes, and what they stand for. The codes of all columns run in one sequence.

    An answer occurs if a row of positive weight has it.
    """

    def __init__(self, table: Table, columns: list[Column], threads: int) -> None:
        self.table, self._columns = table, columns
        self._lowest = np.array([column.lowest for column in columns], float)
        self._starts = np.array([0, *accumulate(len(c.values) for c in columns)], np.int32)
        codes = np.arange(self._starts[-1], dtype=np.int32)
        coding = self._coding(codes, len(codes))
        self._counts = _core.category_sums(table.data, coding, weight_column(table), threads)[:, -1]

    def n_codes(self) -> NDArray[np.intp]:
        """How many occur in each column."""
        return np.add.reduceat(self._counts > 0, self._starts[:-1], dtype=np.intp)

    def levels(self) -> Levels:
        """The answers that occur in each column."""
        return tuple(map(_in_order, self._present(), self._columns))

    def declared_order(self, j: int) -> tuple[Label, ...]:
        """All levels of an ordered categorical, whether they occur or not. Empty for others."""
        column = self._columns[j]
        if not column.ordinal:
            return ()
        levels = enumerate(_level(value, self.table, j) for value in column.values)
        return _in_order([(code, level) for code, level in levels if level is not None], column)

    def categorize(self) -> tuple[Levels, "Coding", Floats]:
        """Number the categories that occur through all columns: levels, coding and counts."""
        if all(isinstance(column.values, range) for column in self._columns):
            occurs = self._counts > 0
            levels = self._whole_levels(occurs)
            categories = np.where(occurs, occurs.cumsum(dtype=np.int32) - 1, -1)
            counts = self._counts[occurs]
        else:
            present = list(self._present())
            levels = tuple(map(_in_order, present, self._columns))
            categories = self._match(present, levels, False)
            counts = np.asarray(np.bincount(categories + 1, self._counts)[1:], float)
        return levels, self._coding(categories, len(counts)), counts

    def coding_for(self, known: Levels, ignore_unknown: bool, remedy: str = _IGNORE) -> "Coding":
        """For the categories of a fit. Levels match by value."""
        categories = self._match(self._present(), known, ignore_unknown, remedy)
        return self._coding(categories, sum(map(len, known)))

    def _coding(self, categories: NDArray[np.int32], n_categories: int) -> "Coding":
        return self._lowest, self._starts, categories, n_categories

    def _whole_levels(self, occurs: NDArray[np.bool_]) -> Levels:
        """Where the codes are the levels. Columns with the same levels share one tuple."""
        flags, levels = occurs.tobytes(), cache(lambda values, own: tuple(compress(values, own)))
        spans = zip(self._columns, pairwise(self._starts.tolist()), strict=True)
        return tuple(levels(column.values, flags[first:end]) for column, (first, end) in spans)

    def _present(self) -> Iterator[_Present]:
        codes = enumerate(self._counts.tolist())
        for j, column in enumerate(self._columns):
            found = zip(column.values, codes, strict=False)
            levels = ((code, _level(value, self.table, j)) for value, (code, n) in found if n)
            yield [(code, level) for code, level in levels if level is not None]

    def _match(
        self,
        present: Iterable[_Present],
        known: Levels,
        ignore_unknown: bool,
        remedy: str = _IGNORE,
    ) -> NDArray[np.int32]:
        """The category of each code, or -1."""
        categories, first = [-1] * len(self._counts), 0
        for j, (own, levels) in enumerate(zip(present, known, strict=True)):
            places = {level: place for place, level in enumerate(levels, first)}
            alike = {_likeness(level): place for level, place in places.items()}
            first += len(levels)
            for code, level in own:
                place = places.get(level, alike.get(_likeness(level)))
                if place is not None:
                    categories[code] = place
                elif not ignore_unknown:
                    raise ValueError(
                        f"{self.table.column(j)} of {self.table.name} has the level {level!r}, "
                        f"which the fit has not seen; {remedy}"
                    )
        return np.array(categories, np.int32)


def weight_column(table: Table) -> Floats:
    """The rows' weights as the passes over categories take them: one column, or none."""
    return np.empty((table.n_rows, 0)) if table.weights is None else table.row_weights[:, None]


def look_up(table: Table, coding: "Coding", values: Floats) -> Floats:
    """For each cell, its category's entry or row of ``values``. NaN for a missing answer."""
    check_workspace(table.n_rows * table.n_columns * math.prod(values.shape[1:]), table.name)
    missing = np.full((1, *values.shape[1:]), np.nan)
    padded = np.concatenate([values, missing])
    return table.reduce(partial(_looked_up, coding, padded), [PER_ROW])[0]


def n_answers_of(table: Table, coding: "Coding") -> Floats:
    """The number of each row's cells that are in a category."""
    return table.reduce(partial(_count_answers, coding), [PER_ROW])[0]


def _categories_of(coding: "Coding", block: Floats) -> NDArray[np.int32]:
    """-1 for a missing answer."""
    lowest, starts, categories, _ = coding
    # fmax passes over NaN.
    codes = np.fmax(block - lowest + starts[:-1], -1).astype(np.intp)
    return np.append(categories, np.int32(-1))[codes]


def _looked_up(coding: "Coding", values: Floats, block: Floats) -> list[Floats]:
    return [values[_categories_of(coding, block)]]


def _count_answers(coding: "Coding", block: Floats) -> list[NDArray[np.intp]]:
    return [np.sum(_categories_of(coding, block) >= 0, axis=1)]


def _level(value: Any, table: Table, j: int) -> "Label | None":
    """A value as plain data, or None if it marks a missing answer."""
    if type(value) is int:
        return value
    pandas = sys.modules.get("pandas")
    if value is None or (pandas and value is pandas.NA) or value != value:
        return None
    if isinstance(value, complex | np.complexfloating):
        raise TypeError(f"{table.column(j)} of {table.name} holds complex numbers, not categories")
    level = plain_label(_by_value(value))
    if isinstance(level, float) and abs(level) == np.inf:
        raise ValueError(f"{table.column(j)} of {table.name} has an infinite value")
    return None if level == "" else level


def _by_value(value: Any) -> Any:
    """One type for what is the same answer in several."""
    if isinstance(value, str | np.timedelta64):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if type(value) is date:
        return datetime(value.year, value.month, value.day)
    if isinstance(value, Decimal | Real) and not isinstance(value, int | float | np.integer):
        number = float(value)
        return math.floor(value) if EXACT_INTEGERS <= abs(number) < math.inf else number
    return value


def as_number(level: Label) -> Label:
    """The number that prints as this text, if there is one. Codes such as "007" stay text."""
    if isinstance(level, str) and _DECIMAL.fullmatch(level):
        number = float(level) if "." in level else int(level)
        return number if str(number) == level else level
    return level


def _likeness(level: Label) -> Label:
    """The text "3" and the number 3 are one answer, and so is 0.4 in float32 and in float64."""
    number = as_number(level)
    return float(np.float32(number)) if isinstance(number, float) and number % 1 else number


def _in_order(present: _Present, column: Column) -> tuple[Label, ...]:
    levels = [level for _, level in present]
    if any(isinstance(level, int | float) for level in levels):
        levels = list(map(as_number, levels))
    levels = list(dict.fromkeys(levels))
    if not column.ordered:
        levels.sort(key=lambda x: (0, x, "") if isinstance(x, int | float) else (1, 0, str(x)))
    return tuple(levels)


def as_answers(
    X: object,
    name: str,
    threads: int,
    names: Sequence[Label] | None = None,
    max_memory: object = None,
    dim: str | None = None,
    sample_weight: object = None,
) -> Answers:
    """Check a table of answers. ``names`` and ``dim`` pick its columns."""
    data = with_columns(read(X, name), name, names, dim)
    values, limit = data.values, check_memory(max_memory)
    if isinstance(values, Stored) and values.dtype.kind in "biuf" and not values.fits(limit):
        table = as_table(data, name, max_memory=limit).weighted(sample_weight)
        if columns := _own_columns(table, threads):
            return Answers(table, columns, threads)
    table = Table.like(data, name).weighted(sample_weight)
    check_workspace(table.n_rows * table.n_columns // 8, f"{name} of shape {values.shape}")
    sources = values.answers() if isinstance(values, Frame) else [loaded(values, limit)]
    parts = encode(sources, name, threads)
    table.data = [part.codes for part in parts]
    return Answers(table, [column for part in parts for column in part.columns], threads)


def _own_columns(table: Table, threads: int) -> list[Column]:
    """For a stored table of whole numbers, which serve as their own codes. Empty for any other."""
    lowest, highest, fractional = table.reduce(
        lambda x: (np.fmin.reduce(x), np.fmax.reduce(x), (x > np.floor(x)).any()),
        [Output(combine=np.fmin), Output(combine=np.fmax), Output(combine=np.maximum)],
        threads=threads,
    )
    if np.isinf([lowest, highest]).any():
        refuse_infinite(table)
    if (
        fractional
        or (highest - lowest >= _STORED_RANGE).any()
        or (np.abs(highest) >= EXACT_INTEGERS).any()
    ):
        return []
    ends = zip(*(map(int, np.nan_to_num(end)) for end in (lowest, highest)), strict=True)
    return [Column(range(first, last + 1), first, True) for first, last in ends]
