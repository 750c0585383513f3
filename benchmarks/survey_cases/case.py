"""What a case is, and how its answer is compared with a peer's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Call = Callable[[], Any]
Excess = Callable[[Any, Any], float]
Shape = tuple[int, ...]


def same(ours: Any, theirs: Any) -> float:
    """The largest difference between two answers, relative to their size."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return float(np.abs(ours - theirs.reshape(ours.shape)).max() / (np.abs(theirs).max() or 1))


def same_sizes(ours: Any, theirs: Any) -> float:
    """For components, whose signs are a convention."""
    return same(np.abs(ours), np.abs(np.asarray(theirs)))


def lower(
    their_loss: Callable[[Any], float] = float, our_loss: Callable[[Any], float] = lambda f: f.loss
) -> Excess:
    """By how much lsfast's loss exceeds the peer's, relative to it."""

    def excess(ours: Any, theirs: Any) -> float:
        loss = their_loss(theirs)
        return float((our_loss(ours) - loss) / abs(loss))

    return excess


@dataclass
class Contest:
    """lsfast's call and the peers' on one input. `excess` compares their answers, untimed."""

    ours: Call
    peers: dict[str, Call] = field(default_factory=dict)
    excess: Excess | None = same


@dataclass
class Case:
    name: str
    """The public name, followed after a comma by a variant, if any."""
    build: Callable[..., Contest]
    """Takes a generator, a way in and the lengths of a shape."""
    shapes: dict[str, Shape]
    """By size. Sizes other than small and large are run through the first way only."""
    ways: Sequence[str]
    powers: Sequence[int]
    """For each axis, the power of its length by which the job's work may grow."""


CASES: list[Case] = []


def case(
    name: str, shapes: dict[str, Shape], ways: Sequence[str] = ("C",), powers: Sequence[int] = ()
) -> Callable[[Callable[..., Contest]], Callable[..., Contest]]:
    def register(build: Callable[..., Contest]) -> Callable[..., Contest]:
        CASES.append(Case(name, build, shapes, ways, powers or [1] * len(shapes["small"])))
        return build

    return register
