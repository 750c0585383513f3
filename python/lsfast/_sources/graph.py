"""Sums over the chunks of a Dask array: tasks for runs of chunks, and a tree over their results."""

import math
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import accumulate, pairwise, product
from threading import Lock
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.local import get_async
from dask.task_spec import DataNode, Task, TaskRef

from lsfast._sources.planner import Planner
from lsfast._sources.stored import InDask
from lsfast._sources.sums import Operand, Output, assemble, substitute
from lsfast._sources.tasks import Slot, Step, Work, join
from lsfast._types import Floats

# The results that one node of the tree combines. The client is its root.
_FAN_IN = 32
# A part of an operand whose copies in all tasks would take more is a node of its own, which
# travels to each worker only once.
_MOST_COPIED = 2**22
# Dask's settings are global, so two fits must not change and restore one at the same time.
_CONFIG = Lock()


class GraphRunner:
    """Runs on the scheduler that Dask would use itself. Chunks span the ``whole`` axes."""

    def __init__(
        self,
        main: Any,
        stored: Sequence[Operand],
        shape: tuple[int, ...],
        whole: Collection[int],
        max_memory: int | None,
    ) -> None:
        chunks = _chunks_of(main, shape, whole)
        elsewhere = [operand for operand in stored if not isinstance(operand.values, np.ndarray)]
        arrays = [_in_chunks(operand, chunks) for operand in elsewhere]
        self._arrays = dict(zip(elsewhere, arrays, strict=True))
        self._get = get_scheduler(collections=arrays)
        scheduler = dask.config.get("scheduler", None)
        self._executor = scheduler if isinstance(scheduler, Executor) else None
        self._shape, self.block_shape = shape, tuple(map(max, chunks))
        self._n_chunks = list(map(len, chunks))
        cuts = [[slice(*ends) for ends in pairwise(accumulate(own, initial=0))] for own in chunks]
        self._blocks = {
            place: tuple(cut[i] for cut, i in zip(cuts, place, strict=True))
            for place in product(*(range(len(own)) for own in chunks))
        }
        chunk_bytes = sum(math.prod(array.chunksize) * array.itemsize for array in arrays)
        affordable = max((max_memory or math.inf) / (2 * chunk_bytes), 1)
        self._most_tasks = min(affordable, dask.config.get("num_workers", None) or math.inf)
        client = getattr(self._get, "__self__", None)
        self._client: Any = client if hasattr(client, "gather") else None
        chunk_keys = [
            [self._chunk_key(operand, place) for operand in elsewhere] for place in self._blocks
        ]
        self._planner = Planner(self._client, arrays, _fused(arrays), chunk_keys)

    def total(
        self,
        function: Callable[..., Sequence[Any]],
        arguments: Sequence[Any],
        outputs: Sequence[Output],
        n_threads: int,
    ) -> list[Floats]:
        operands: list[Operand] = []

        def to_slot(operand: Operand) -> Slot:
            operands.append(operand)
            return Slot(len(operands) - 1)

        runs = self._planner.runs()
        n_tasks = int(min(n_threads, len(self._blocks), self._most_tasks))
        template = substitute([*arguments, n_threads // n_tasks], Operand, to_slot)
        token = uuid4().hex
        graph: dict[Any, Any] = {}
        keys: list[Any] = []
        places, blocks = list(self._blocks), list(self._blocks.values())
        copied = [self._is_copied(operand, len(runs)) for operand in operands]
        for run in runs:
            # Each distinct part of an operand goes to the task once, by its key.
            inputs: dict[Any, Any] = {key: TaskRef(key) for key in run.needs}
            steps = []
            for number in run.chunks:
                indexes = [operand.index(blocks[number]) for operand in operands]
                own = []
                for slot, (operand, index) in enumerate(zip(operands, indexes, strict=True)):
                    if operand in self._arrays:
                        own.append(self._chunk_key(operand, places[number]))
                        continue
                    key = (f"lsfast_operand-{token}{slot}", *(span.start for span in index))
                    own.append(key)
                    inputs[key] = operand.values[index] if copied[slot] else TaskRef(key)
                    if not copied[slot]:
                        graph[key] = DataNode(key, operand.values[index])
                steps.append(Step(number, blocks[number], indexes, own))
            keys.append(key := (f"lsfast_pass-{token}", *places[run.chunks[0]]))
            work = Work(function, template, outputs, steps, run.reads, list(inputs))
            graph[key] = Task(key, work, *inputs.values())
        while len(keys) > _FAN_IN:
            groups = [keys[i : i + _FAN_IN] for i in range(0, len(keys), _FAN_IN)]
            keys = [(f"lsfast_sum-{token}", len(groups), i) for i in range(len(groups))]
            for key, group in zip(keys, groups, strict=True):
                graph[key] = Task(key, partial(join, outputs), *map(TaskRef, group))
        reads = self._planner.graph
        layers = {**reads.layers, token: graph}
        dependencies = {**reads.dependencies, token: set(reads.layers)}
        sums = join(outputs, *self._compute(HighLevelGraph(layers, dependencies), keys, n_tasks))
        return assemble((sums[span] for span in sorted(sums)), outputs, self._shape)

    def _compute(self, graph: HighLevelGraph, keys: list[Any], n_tasks: int) -> Any:
        if self._executor is not None:
            return get_async(self._executor.submit, n_tasks, graph, keys)
        if (client := self._client) is None:
            return self._get(graph, keys, num_workers=n_tasks)
        if _within_task():
            # This gives up the worker's thread while it waits, as the passes may need that thread.
            return client.get(graph, keys)
        # Offsets can make a graph large, and there is no other way for them to go.
        with _CONFIG, dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):
            futures = client.get(graph, keys, sync=False)
        # A client sends one batch of messages in 10 ms. Had it just released the last results,
        # this graph would have had to wait.
        self._futures = futures
        return client.gather(futures)

    def _chunk_key(self, operand: Operand, place: tuple[int, ...]) -> Any:
        shape = operand.values.shape
        own = [place[a] if n > 1 else 0 for a, n in zip(operand.axes, shape, strict=False)]
        return (self._arrays[operand].name, *own, *[0] * (len(shape) - len(own)))

    def _is_copied(self, operand: Operand, n_runs: int) -> bool:
        """Whether its parts go with the tasks, and are not nodes of their own."""
        if operand in self._arrays:
            return False
        lengths = zip(operand.axes, operand.values.shape, strict=False)
        n_parts = math.prod(self._n_chunks[axis] for axis, length in lengths if length > 1)
        n_copies = min(len(self._blocks) // n_parts, n_runs)
        return bool(n_copies == 1 or operand.values.nbytes * n_copies <= _MOST_COPIED)


def _fused(arrays: Sequence[Any]) -> HighLevelGraph:
    """The tasks that give the arrays' chunks, optimised once for all passes."""
    # Fused one by one, arrays with a common origin, such as X and X > 0, would each read it.
    merged = HighLevelGraph.merge(*(array.dask for array in arrays))
    keys = [array.__dask_keys__() for array in arrays]
    # Annotations belong to layers, which the fusion of single tasks dissolves.
    annotated = any(layer.annotations for layer in merged.layers.values())
    with _CONFIG, dask.config.set({"optimization.fuse.active": False} if annotated else {}):
        fused = da.Array.__dask_optimize__(merged, keys)
    if isinstance(fused, HighLevelGraph):
        return fused
    return HighLevelGraph({"reads": fused}, {"reads": set()})


def _within_task() -> bool:
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


def _chunks_of(main: Any, shape: tuple[int, ...], whole: Collection[int]) -> list[tuple[int, ...]]:
    """The array's own chunks where they will do, but for the empty ones."""
    if any(main.numblocks[axis] > 1 for axis in whole if axis < main.ndim):
        main = main.rechunk({axis: -1 if axis in whole else "auto" for axis in range(main.ndim)})
    return [
        (length,) if axis in whole or axis >= main.ndim else tuple(filter(None, main.chunks[axis]))
        for axis, length in enumerate(shape)
    ]


def _in_chunks(operand: Operand, chunks: Sequence[tuple[int, ...]]) -> Any:
    values, shape = operand.values, operand.values.shape
    own = [chunks[a] if n > 1 else (1,) for a, n in zip(operand.axes, shape, strict=False)]
    own += [(n,) for n in shape[len(own) :]]
    if isinstance(values, InDask):
        return values.array.rechunk(tuple(own))
    meta = np.empty((0,) * values.ndim, values.dtype)
    return da.from_array(values, tuple(own), name=False, asarray=False, meta=meta)
