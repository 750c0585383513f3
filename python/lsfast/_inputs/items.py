"""Ordinal items: answers that are whole numbers or ordered categoricals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, NoReturn

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.categories import Levels, as_answers, as_number, look_up
from lsfast._inputs.frames import Frame
from lsfast._inputs.readers import read
from lsfast._inputs.tables import Table, check_width, new_table
from lsfast._types import Floats, Label

if TYPE_CHECKING:
    from lsfast._core import Coding

# A column with more levels is a measurement, or an identifier.
MOST_LEVELS = 101


@dataclass(slots=True)
class Items:
    """What the codes of a table stand for. Each item's categories are numbered in their order."""

    coding: "Coding"
    sizes: NDArray[np.intp]
    """The number of categories that occur in each item."""
    values: Floats
    """The number that stands for each category: itself, or its place among the levels."""
    levels: Levels
    """Each item's levels in their order. Empty where the answers are numbers."""

    def numbers(self, table: Table) -> Table:
        """The table with numbers in place of its codes, in memory."""
        return replace(table, data=[look_up(table, self.coding, self.values)])


def as_items(
    X: object, name: str, threads: int, sample_weight: object = None, max_memory: object = None
) -> tuple[Table, Items]:
    """The table of codes, with its labels and weights, and their meaning."""
    answers = as_answers(X, name, threads, max_memory=max_memory, sample_weight=sample_weight)
    table, n_codes = answers.table, answers.n_codes()
    # One code may stand for the missing answers.
    if n_codes.max() > MOST_LEVELS + 1:
        _refuse(table, int(n_codes.argmax()), f"has more than {MOST_LEVELS} different values")
    occurring, named = [], []
    values: list[float] = []
    for j, found in enumerate(answers.levels()):
        if not found:
            raise ValueError(f"{table.column(j)} of {name} is all missing")
        declared = answers.declared_order(j)
        if declared and not _ascends(declared):
            places = {level: place for place, level in enumerate(declared)}
            occurring.append(found)
            values += [places[level] for level in found]
            named.append(declared)
            continue
        numbers = sorted({_number(level, table, j) for level in found})
        if not declared and (fractions := [number for number in numbers if number % 1]):
            _refuse(table, j, f"has the value {fractions[0]!r}")
        occurring.append(tuple(numbers))
        values += numbers
        named.append(())
    coding = answers.coding_for(tuple(occurring), ignore_unknown=False)
    sizes = np.array(list(map(len, occurring)))
    return table, Items(coding, sizes, np.array(values, float), tuple(named))


def new_items(
    new: object, levels: Levels, names: Sequence[Label] | None, max_memory: object, dim: str | None
) -> Table:
    """New samples as the numbers that stand for their answers in a fit with these ``levels``."""
    data = read(new, "new")
    if not (any(levels) or isinstance(data.values, Frame) or data.array("new").dtype.kind == "O"):
        return new_table(data, names, len(levels), max_memory, dim)
    answers = as_answers(data, "new", 1, names, max_memory, dim)
    table = answers.table
    check_width(table, len(levels))
    known = []
    values: list[float] = []
    for j, (found, named) in enumerate(zip(answers.levels(), levels, strict=True)):
        known.append(named or found)
        values += range(len(named)) if named else [_number(level, table, j) for level in found]
    remedy = "correct it, or make it missing"
    coding = answers.coding_for(tuple(known), ignore_unknown=False, remedy=remedy)
    return replace(table, data=[look_up(table, coding, np.array(values))])


def _ascends(levels: tuple[Label, ...]) -> bool:
    numbers = [level for level in levels if isinstance(level, int | float)]
    return len(numbers) == len(levels) and all(low < high for low, high in pairwise(numbers))


def _number(level: Label, table: Table, j: int) -> float:
    number = as_number(level)
    if not isinstance(number, int | float):
        raise TypeError(
            f"{table.column(j)} of {table.name} has the answer {level!r}, whose place among the "
            "answers is unknown; fit it as an ordered categorical (in Polars, an Enum), or give "
            "it as whole numbers"
        )
    return number


def _refuse(table: Table, j: int, fault: str) -> NoReturn:
    raise ValueError(
        f"{table.column(j)} of {table.name} {fault}, but polychoric correlations need ordered "
        "categoricals or a few whole numbers; drop it, cut it into classes, or use 'pearson'"
    )
