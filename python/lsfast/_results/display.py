"""The summary of a result, as text and as HTML."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lsfast._results.label_text import label_text, label_texts
from lsfast._results.parts import Axis, Parts
from lsfast._types import Floats

_MAX_COLUMNS = 10
_MAX_LABEL = 60
# A nominal axis longer than this is shown by each component's top labels, of which there are at
# most so many, and of this width.
LONG_AXIS = 30
_MAX_TOP = 5
_MAX_TOP_LABEL = 24


class Summary(str):
    """Text that a prompt shows as it would be printed."""

    __repr__ = str.__str__


class _Block(NamedTuple):
    title: str
    rows: list[list[str]]
    """The first row and the first column hold the labels."""


def as_text(title: str, facts: Mapping[str, object], parts: Parts, max_rows: int) -> Summary:
    facts = _with_scalars(facts, parts)
    width = max(map(len, facts), default=0)
    lines = [title, *(f"  {name:<{width}}  {value}" for name, value in facts.items())]
    for block in _blocks(parts, max_rows):
        lines += ["", block.title, *(f"  {line}" for line in text_table(block.rows))]
    return Summary("\n".join(lines))


def as_html(title: str, facts: Mapping[str, object], parts: Parts, max_rows: int) -> str:
    rows = [[name, str(value)] for name, value in _with_scalars(facts, parts).items()]
    sections = "".join(
        f"<details><summary>{escape(block.title)}</summary>{html_table(block.rows)}</details>"
        for block in _blocks(parts, max_rows)
    )
    return html_box(title, html_table(rows, header=False) + sections)


def text_table(rows: list[list[str]]) -> list[str]:
    """The lines of a table whose first column holds labels."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for label, *cells in rows
    ]


def html_table(rows: list[list[str]], *, header: bool = True) -> str:
    lines = (
        "".join(
            f"<{tag}>{escape(cell)}</{tag}>"
            for j, cell in enumerate(row)
            for tag in ["th" if j == 0 or (header and i == 0) else "td"]
        )
        for i, row in enumerate(rows)
    )
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def html_box(title: str, body: str) -> str:
    # The classes keep MathJax from reading labels with dollar signs as formulas.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><strong>{escape(title)}</strong>{body}</div>'
    )


def _with_scalars(facts: Mapping[str, object], parts: Parts) -> dict[str, object]:
    return {
        **facts,
        **{name: f"{values:.6g}" for name, (values, axes) in parts.items() if not axes},
    }


def _blocks(parts: Parts, max_rows: int) -> Iterator[_Block]:
    """Vectors along the same axis side by side, and then the matrices."""
    vectors: dict[str, list[str]] = {}
    for name, (values, axes) in parts.items():
        if values.ndim == 1:
            vectors.setdefault(axes[0].name, []).append(name)
    for dim, names in vectors.items():
        columns = np.column_stack([parts[name][0] for name in names])
        yield _block(f"by {dim}", columns, parts[names[0]][1][0], Axis("", names), max_rows)
    for name, (values, axes) in parts.items():
        if values.ndim == 2 and axes[0].nominal and len(values) > max(max_rows, LONG_AXIS):
            yield _top_block(name, values, axes[0], axes[1], max_rows)
        elif values.ndim == 2 and not (name == "phi" and np.allclose(values, np.eye(len(values)))):
            yield _block(name, values, axes[0], axes[1], max_rows)


def top_rows(factor: Floats, count: int) -> NDArray[np.intp]:
    """For each column, its ``count`` rows of the greatest size, from the first."""
    sizes = -np.abs(np.nan_to_num(factor.T))
    chosen = np.sort(np.argpartition(sizes, count - 1)[:, :count])
    order = np.argsort(np.take_along_axis(sizes, chosen, axis=1), kind="stable")
    return np.take_along_axis(chosen, order, axis=1)


def _top_block(title: str, values: Floats, down: Axis, across: Axis, max_rows: int) -> _Block:
    shown = values[:, :max_rows]
    rows = [[label_text(across.name, _MAX_LABEL), *map(str, range(1, _MAX_TOP + 1))]]
    for column, places in enumerate(top_rows(shown, _MAX_TOP)):
        names = label_texts(down.labels, places, _MAX_TOP_LABEL)
        sizes = shown[places, column]
        rows.append([str(column), *(f"{a} {b:z.2f}" for a, b in zip(names, sizes, strict=True))])
    title = f"{label_text(title, _MAX_LABEL)} (the top {_MAX_TOP} of {len(values):,}"
    if shown.shape != values.shape:
        title += f", for the first {shown.shape[1]} of {values.shape[1]} components"
    return _Block(f"{title})", rows)


def _block(title: str, values: Floats, down: Axis, across: Axis, max_rows: int) -> _Block:
    shown = values[:max_rows, :_MAX_COLUMNS]
    columns = label_texts(across.labels, range(shown.shape[1]), _MAX_LABEL)
    rows = [[label_text(down.name, _MAX_LABEL), *columns]]
    for label, row in zip(
        label_texts(down.labels, range(len(shown)), _MAX_LABEL), shown, strict=True
    ):
        rows.append([label, *(f"{value:#.4g}".rstrip(".") for value in row)])
    title = label_text(title, _MAX_LABEL)
    if shown.shape != values.shape:
        title += " (first {} x {} of {:,} x {:,})".format(*shown.shape, *values.shape)
    return _Block(title, rows)
