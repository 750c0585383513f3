"""What a Dask task does with its chunks, and the one order in which all results are summed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from lsfast._sources.blocks import check_part
from lsfast._sources.stored import where_it_lives
from lsfast._sources.sums import Block, Output, Pieces, merge, pieces_of, substitute

# Nodes of a binary tree over the chunks, by the number of their first chunk and their count.
Sums: TypeAlias = dict[tuple[int, int], Pieces]


@dataclass(frozen=True, slots=True)
class Slot:
    """The place of an operand among the arguments."""

    number: int


class Step(NamedTuple):
    """A chunk, and for each operand the index and the key of its part."""

    number: int
    block: Block
    indexes: Sequence[Sequence[slice]]
    keys: Sequence[Any]


@dataclass(frozen=True, slots=True)
class Work:
    """Takes its chunks one at a time. It is called with the values of ``keys``."""

    function: Callable[..., Sequence[Any]]
    template: Sequence[Any]
    outputs: Sequence[Output]
    steps: Sequence[Step]
    reads: Mapping[Any, Any]
    """The Dask tasks that it runs itself, by their keys."""
    keys: Sequence[Any]

    def __call__(self, *inputs: Any) -> Sums:
        given = dict(zip(self.keys, inputs, strict=True))
        sums: Sums = {}
        for step in self.steps:
            sums = join(self.outputs, sums, {(step.number, 1): self._run(step, dict(given))})
        return sums

    def _run(self, step: Step, values: dict[Any, Any]) -> Pieces:
        parts = [where_it_lives(self._value(key, values)) for key in step.keys]
        for part, index in zip(parts, step.indexes, strict=True):
            check_part(part, index)
        arguments = substitute(self.template, Slot, lambda slot: parts[slot.number])
        return pieces_of(self.function(*arguments), self.outputs, step.block)

    def _value(self, key: Any, values: dict[Any, Any]) -> Any:
        if key not in values:
            task = self.reads[key]
            values[key] = task({each: self._value(each, values) for each in task.dependencies})
        return values[key]


def join(outputs: Sequence[Output], *parts: Sums) -> Sums:
    """Adds up each node whose two halves are there.

    As only those are ever added, the sum has the same bits however chunks are dealt to tasks.
    """
    sums: Sums = {}
    for part in parts:
        for (first, count), pieces in part.items():
            while (other := first ^ count, count) in sums:
                halves = (pieces, sums.pop((other, count)))
                pieces = merge(outputs, *(halves if first < other else reversed(halves)))
                first, count = min(first, other), 2 * count
            sums[first, count] = pieces
    return sums
