"""Tables of predictors, in which indicators of the levels stand for a categorical column."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._inputs.categories import as_answers
from lsfast._inputs.checks import check_workspace
from lsfast._inputs.frames import Frame
from lsfast._inputs.labelled import Labelled
from lsfast._inputs.readers import read
from lsfast._inputs.tables import Table, Terms, as_table, new_table, with_columns
from lsfast._types import Floats, Label

# Up to this many rows, a column in which no value repeats may still be meant as categories.
_FEW_ROWS = 3
# With a decimal point or a comma.
_NUMBER = re.compile(r"\s*[-+]?\d*[.,]?\d+([eE][-+]?\d+)?\s*")


def as_predictors(X: object, name: str, *, vector: bool, max_memory: object) -> Table:
    """Check a table. Each level gets an indicator, until :func:`with_references` drops some."""
    data = read(X, name)
    if not (isinstance(data.values, Frame) and any(categorical := data.values.categorical())):
        return as_table(data, name, vector=vector, max_memory=max_memory)
    table = Table.like(data, name, vector)
    return _coded(table, data.values, table.names or (name,), categorical, None)


def with_references(table: Table, intercept: bool = True) -> Table:
    """Without the indicators of levels that no row of positive weight has, and of each first level.

    Without an intercept, the first categorical column keeps its first level, which takes its place.
    """
    if table.terms is None:
        return table
    counted = table.row_weights > 0
    matrices = [part.reshape(table.n_rows, -1) for part in table.data]
    kept = np.concatenate([(matrix[counted] == 1).any(axis=0) for matrix in matrices])
    terms, first = [], 0
    for name, levels, _ in table.terms:
        own = kept[first : first + max(len(levels), 1)]
        first += len(own)
        own[0] |= not (levels and own.any())
        present = tuple(compress(levels, own))
        n_references = int(intercept and len(present) > 1)
        own[own.argmax()] = not n_references
        intercept |= bool(levels)
        terms.append((name, present, n_references))
    choices = np.split(kept, np.cumsum([matrix.shape[1] for matrix in matrices])[:-1])
    parts = [m if own.all() else m[:, own] for m, own in zip(matrices, choices, strict=True)]
    return _with_parts(table, parts, tuple(terms))


def new_predictors(
    new: object,
    names: Sequence[Label] | None,
    terms: Terms | None,
    n_columns: int,
    max_memory: object,
    dim: str | None,
    name: str = "new",
) -> Table:
    """New samples with the fit's columns. A frame has categories, and an array indicators."""
    data = read(new, name)
    if terms is None or not isinstance(data.values, Frame):
        return new_table(data, names, n_columns, max_memory, dim, name)
    columns = [column for column, _, _ in terms]
    table = Table.like(data, name, vector=len(terms) == 1)
    frame = with_columns(data, name, columns, None).values
    assert isinstance(frame, Frame)
    return _coded(table, frame, columns, [bool(levels) for _, levels, _ in terms], terms)


def _coded(
    table: Table,
    frame: Frame,
    names: Sequence[Label],
    categorical: list[bool],
    known: Terms | None,
) -> Table:
    """The frame's numbers and indicators, for the ``known`` levels or else for all that it has."""
    parts: list[NDArray[Any]] = []
    terms: list[tuple[Label, tuple[Label, ...], int]] = []
    for is_categorical, run in groupby(range(len(names)), categorical.__getitem__):
        if not is_categorical:
            columns = list(run)
            parts += frame.take(columns).numbers(table.name)
            terms += [(names[j], (), 0) for j in columns]
            continue
        for j in run:
            given = known[j][1:] if known else None
            indicators, levels = _indicators(frame.take([j]), names[j], table.name, given)
            parts.append(indicators)
            terms.append((names[j], levels, 0))
    return _with_parts(table, parts, known or tuple(terms))


def _indicators(
    column: Frame, label: Label, owner: str, known: tuple[tuple[Label, ...], int] | None
) -> tuple[Floats, tuple[Label, ...]]:
    """Rows by levels, with NaN for a missing value; and the levels."""
    name, n_rows = f"column {label!r} of {owner}", column.shape[0]
    answers = as_answers(Labelled(column, (), (None, np.fromiter([label], object))), owner, 1)
    (levels,), coding, _ = answers.categorize()
    if not levels:
        raise ValueError(f"{name} is all missing")
    if known is None and len(levels) == n_rows > _FEW_ROWS:
        raise TypeError(
            f"{name} must hold real numbers or categories, but has another text in every row; "
            "convert it to numbers, or leave it out"
        )
    if known is None and column.is_text():
        _refuse_measurements(levels, name)
    wanted, n_references = known or (levels, 0)
    places = {level: place for place, level in enumerate(wanted)}
    if unseen := [level for level in levels if level not in places]:
        raise ValueError(
            f"{name} has the level {unseen[0]!r}, which the fit has not seen; "
            "leave those rows out, or give them a level that it knows"
        )
    check_workspace(2 * n_rows * len(wanted), f"{name}, with {len(wanted)} levels,")
    codes = np.equal.outer([places[level] for level in levels], range(n_references, len(wanted)))
    return _core.category_means(answers.table.data, coding, codes.astype(float), 1), levels


def _refuse_measurements(levels: tuple[Label, ...], name: str) -> None:
    """One cell such as "<2" makes text of a column of numbers. Whole codes alone are categories."""
    numbers = [text for text in map(str, levels) if _NUMBER.fullmatch(text)]
    if 2 * len(numbers) > len(levels) and not all(str(level).isdecimal() for level in levels):
        stray = next((level for level in levels if level not in numbers), levels[0])
        raise TypeError(
            f"{name} holds numbers as text, with the cell {stray!r}; convert it to numbers, with "
            "NaN for what is none, or to a categorical if its values are meant as categories"
        )


def _with_parts(table: Table, parts: list[NDArray[Any]], terms: Terms) -> Table:
    names: list[Label] = []
    for name, levels, n_references in terms:
        names += [f"{name}[{level}]" for level in levels[n_references:]] or [name]
    return replace(
        table, data=parts, n_columns=len(names), names=tuple(names), terms=terms, is_vector=False
    )
