"""Choosing how the blocks of an array are visited."""

import math
from collections.abc import Collection, Sequence

from lsfast._sources import kinds
from lsfast._sources.blocks import BlockRunner
from lsfast._sources.sums import Operand, Runner


def runner_for(
    stored: Sequence[Operand],
    shape: tuple[int, ...],
    max_memory: int | None,
    whole: Collection[int] = (),
) -> Runner:
    """For the data, which are ``stored`` as several arrays. The largest decides.

    Blocks span the ``whole`` axes.
    """
    main = max((operand.values for operand in stored), key=lambda array: math.prod(array.shape))
    if kinds.home_of(main) == "dask":
        from lsfast._sources.graph import GraphRunner

        return GraphRunner(main, stored, shape, whole, max_memory)
    return BlockRunner(main, stored, shape, whole, max_memory)
