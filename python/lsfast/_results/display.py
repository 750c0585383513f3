"""The summary of a result, as text and as HTML."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import NamedTuple

import numpy as np

from lsfast._data.frames import plain_label
from lsfast._results.parts import Axis, Parts
from lsfast._types import Floats

_MAX_COLUMNS = 10
_MAX_LABEL = 60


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
        first, *widths = (max(map(len, column)) for column in zip(*block.rows, strict=True))
        lines += ["", block.title]
        for label, *cells in block.rows:
            lines.append("  ".join(["", label.ljust(first), *map(str.rjust, cells, widths)]))
    return Summary("\n".join(line.rstrip() for line in lines))


def as_html(title: str, facts: Mapping[str, object], parts: Parts, max_rows: int) -> str:
    def table(rows: list[list[str]], header: bool) -> str:
        lines = (
            "".join(
                f"<{tag}>{escape(cell)}</{tag}>"
                for j, cell in enumerate(row)
                for tag in ["th" if j == 0 or (header and i == 0) else "td"]
            )
            for i, row in enumerate(rows)
        )
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"

    sections = "".join(
        f"<details><summary>{escape(block.title)}</summary>{table(block.rows, True)}</details>"
        for block in _blocks(parts, max_rows)
    )
    head = table([[name, str(value)] for name, value in _with_scalars(facts, parts).items()], False)
    # The classes keep MathJax from reading labels with dollar signs as formulas.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><strong>{escape(title)}</strong>'
        f"{head}{sections}</div>"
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
        if values.ndim == 2 and not (name == "phi" and np.allclose(values, np.eye(len(values)))):
            yield _block(name, values, axes[0], axes[1], max_rows)


def _block(title: str, values: Floats, down: Axis, across: Axis, max_rows: int) -> _Block:
    shown = values[:max_rows, :_MAX_COLUMNS]
    rows = [[_text(down.name), *_labels(across, shown.shape[1])]]
    for label, row in zip(_labels(down, len(shown)), shown, strict=True):
        rows.append([label, *(f"{value:#.4g}".rstrip(".") for value in row)])
    title = _text(title)
    if shown.shape != values.shape:
        title += " (first {} x {} of {:,} x {:,})".format(*shown.shape, *values.shape)
    return _Block(title, rows)


def _labels(axis: Axis, count: int) -> list[str]:
    return [_text(x) for x in (range(count) if axis.labels is None else axis.labels[:count])]


def _text(label: object) -> str:
    """One short line, with control characters spelled out so that a terminal ignores them."""
    text = ", ".join(map(_text, label)) if isinstance(label, tuple) else str(plain_label(label))
    text = text if len(text) <= _MAX_LABEL else text[: _MAX_LABEL - 3] + "..."
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
