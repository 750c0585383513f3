"""Dealing the chunks of Dask arrays to tasks. On a cluster, each task costs the scheduler time."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, GraphNode

# Chunks that must be read are dealt to this many tasks for each thread, to even out their speeds.
_RUNS_PER_THREAD = 4
# A chunk is read within its pass's task if that takes no more of Dask's tasks than this.
_MOST_INLINED = 8


class Run(NamedTuple):
    """The share of one task."""

    chunks: list[int]
    needs: list[Any]
    """The keys that Dask computes for it."""
    reads: dict[Any, Any]
    """The tasks that it runs itself, so that it holds one chunk at a time."""


class Planner:
    """Makes the runs once, and again when the cluster's workers have changed."""

    def __init__(
        self, client: Any, arrays: Sequence[Any], reads: HighLevelGraph, keys: Sequence[Any]
    ) -> None:
        """``keys`` has, for each chunk, those of its parts in all arrays."""
        self.graph = reads
        """What the runs need."""
        self._client, self._arrays, self._keys = client, arrays, keys
        self._runs = [Run([number], list(own), {}) for number, own in enumerate(keys)]
        self._threads: Mapping[str, int] | None = None
        # Annotations belong to layers, and would be lost in another task.
        is_annotated = any(layer.annotations for layer in reads.layers.values())
        self._is_free = client is not None and not is_annotated
        self._tasks = dict(reads) if self._is_free else {}

    def runs(self) -> list[Run]:
        if not self._is_free:
            return self._runs
        threads = self._client.nthreads()
        if threads and threads != self._threads:
            self._threads = threads
            self._runs = self._by_worker(threads) or self._in_order(threads) or self._runs
        return self._runs

    def _by_worker(self, threads: Mapping[str, int]) -> list[Run]:
        """For persisted arrays, a run for each thread of the worker that holds the chunks."""
        from distributed import futures_of

        persisted = futures_of(list(self._arrays))  # type: ignore[no-untyped-call]
        futures = {future.key: future for future in persisted}
        if not all(key in futures for own in self._keys for key in own):
            return []
        held = defaultdict(list)
        holders = self._client.who_has([futures[own[0]] for own in self._keys])
        for number, own in enumerate(self._keys):
            held[min(holders.get(own[0]) or [""])].append(number)
        if pending := held.pop("", []):
            # These are still being computed, so the next pass asks again.
            self._threads = None
        shares = [[number] for number in pending]
        for worker, numbers in held.items():
            shares += _split(numbers, threads.get(worker, 1))
        return [
            Run(share, list({key: 0 for number in share for key in self._keys[number]}), {})
            for share in shares
        ]

    def _in_order(self, threads: Mapping[str, int]) -> list[Run]:
        """Runs that read their own chunks, if those share no more than constants such as a file."""
        origins = [self._origins(own) for own in self._keys]
        n_users = Counter(key for own in origins for key in own)
        shared = {key for key, count in n_users.items() if count > 1}
        for own in origins:
            tasks = [self._tasks.get(key) for key in own - shared]
            if len(own) > _MOST_INLINED or not all(map(_is_computed, tasks)):
                return []
        if any(n_users[key] < len(origins) for key in shared):
            return []
        reads = [{key: self._tasks[key] for key in own - shared} for own in origins]
        shares = _split(range(len(origins)), _RUNS_PER_THREAD * sum(threads.values()))
        inlined = {key for own in reads for key in own}
        rest = {key: task for key, task in self._tasks.items() if key not in inlined}
        self.graph = HighLevelGraph({"reads": rest}, {"reads": set()})
        return [
            Run(share, list(shared), {key: task for n in share for key, task in reads[n].items()})
            for share in shares
        ]

    def _origins(self, keys: Sequence[Any]) -> set[Any]:
        """These keys and those that they depend on, as far as it takes to find them too many."""
        found: set[Any] = set()
        pending = list(keys)
        while pending and len(found) <= _MOST_INLINED:
            found.add(key := pending.pop())
            pending += getattr(self._tasks.get(key), "dependencies", ())
        return found


def _split(numbers: Sequence[int], n_parts: int) -> list[list[int]]:
    length = math.ceil(len(numbers) / n_parts)
    return [list(numbers[first : first + length]) for first in range(0, len(numbers), length)]


def _is_computed(node: object) -> bool:
    """Whether it is a task or an alias, and not data."""
    return isinstance(node, GraphNode) and not isinstance(node, DataNode)
