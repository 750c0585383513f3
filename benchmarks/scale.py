"""A well-separated rank-8 array in files, on a Dask cluster, and on a GPU.

Goals: from a file of 8 GB, at most 10 passes, each at half the speed of a plain read or better, in
under 1 GB of memory; on two workers, 1.5 times the time in memory; on a GPU, 10 times sooner than
TensorLy. The part on files needs Linux, and room for the array.
"""

import argparse
import mmap
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import lsfast
import numpy as np
import problems
import psutil
from lsfast._sources.blocks import BlockRunner
from timing import best_time

RANK = 8
FILE_SHAPE, FILE_CHUNKS = (1024, 1000, 1000), (8, 250, 500)
CLUSTER_SHAPE = (640, 630, 625)


def fill(array: Any, rng: np.random.Generator) -> None:
    """Writes a model and 20% noise, a few samples at a time."""
    A, B, C = (problems.congruent_columns(rng, length, RANK, 0.3) for length in array.shape)
    sigma = 0.2 * np.sqrt(RANK / np.prod(array.shape))
    for first in range(0, len(A), FILE_CHUNKS[0]):
        rows = slice(first, first + FILE_CHUNKS[0])
        block = problems.outer_sum([A[rows], B, C])
        array[rows] = block + sigma * rng.standard_normal(block.shape, np.float32)


def open_file(kind: str, folder: Path) -> Any:
    """The array in one format, made if it is not there yet. Nothing is compressed."""
    import h5py
    import zarr

    path = folder / f"X.{kind}"
    if not path.exists():
        if kind == "npy":
            fill(np.lib.format.open_memmap(path, "w+", float, FILE_SHAPE), np.random.default_rng(0))
        elif kind == "h5":
            with h5py.File(path, "w") as file:
                array = file.create_dataset("X", FILE_SHAPE, float, chunks=FILE_CHUNKS)
                fill(array, np.random.default_rng(0))
        else:
            layout = {"shape": FILE_SHAPE, "chunks": FILE_CHUNKS, "compressors": None}
            fill(zarr.create_array(path, dtype=float, **layout), np.random.default_rng(0))
        os.sync()
    if kind == "npy":
        return np.load(path, mmap_mode="r")
    return h5py.File(path)["X"] if kind == "h5" else zarr.open_array(path, mode="r")


def evict(X: Any, path: Path) -> None:
    """Drops the file from the system's cache."""
    if isinstance(X, np.memmap):
        X.base.madvise(mmap.MADV_DONTNEED)
    for name in filter(Path.is_file, [path, *path.rglob("*")]):
        with open(name) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def plain_read(X: Any) -> float:
    """Seconds to read whole chunks in order; for a memory map, by a threaded dot product."""
    began, block = time.perf_counter(), np.empty((FILE_CHUNKS[0], *X.shape[1:]))
    for first in range(0, X.shape[0], FILE_CHUNKS[0]):
        rows = slice(first, first + FILE_CHUNKS[0])
        if isinstance(X, np.memmap):
            np.vdot(X[rows], X[rows])
        elif hasattr(X, "read_direct"):
            X.read_direct(block, rows)
        else:
            block = X[rows]
    return time.perf_counter() - began


@contextmanager
def private_memory() -> Iterator[list[int]]:
    """Samples of the process's resident memory, less the pages that map files."""
    process, samples, done = psutil.Process(), [], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            info = process.memory_info()
            samples.append(info.rss - info.shared)

    watcher = threading.Thread(target=watch)
    watcher.start()
    yield samples
    done.set()
    watcher.join()


def timed_passes(X: Any, before_each: Callable[[], None]) -> tuple[list[float], float]:
    times, total = [], BlockRunner.total

    def timed(*arguments: Any) -> Any:
        before_each()
        began = time.perf_counter()
        result = total(*arguments)
        times.append(time.perf_counter() - began)
        return result

    with patch.object(BlockRunner, "total", timed):
        return times, lsfast.parafac(X, RANK).loss


def files(kinds: list[str], caches: list[str], folder: Path) -> None:
    for kind in kinds:
        X, size = open_file(kind, folder), 8e-9 * np.prod(FILE_SHAPE)
        for cache in caches:

            def prepare(cold: bool = cache == "cold", X: Any = X, kind: str = kind) -> None:
                if cold:
                    evict(X, folder / f"X.{kind}")

            read = min((prepare(), plain_read(X))[1] for _ in range(2))
            time.sleep(0.2)
            with private_memory() as samples:
                times, loss = timed_passes(X, prepare)
            print(
                f"{kind}, {cache}: read {size / read:.1f} GB/s, {len(times)} passes in "
                f"{sum(times):.1f} s, slowest {size / max(times):.1f} GB/s "
                f"({read / max(times):.2f} of a read), {max(samples) / 1e6:.0f} MB, {loss=:.12g}"
            )


def cluster(samples_per_chunk: list[int]) -> None:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    X = np.empty(CLUSTER_SHAPE)
    fill(X, np.random.default_rng(0))
    own, expected = best_time(lambda: lsfast.parafac(X, RANK))
    print(f"{X.nbytes / 1e9:.1f} GB in memory: {own:.3f} s")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := f"{folder}/X.npy", X)

        def read(block_info: dict) -> np.ndarray:
            return np.load(path, mmap_mode="r")[
                slice(*block_info[None]["array-location"][0])
            ].copy()

        def report(name: str, lazy: da.Array) -> None:
            seconds, fit = best_time(lambda: lsfast.parafac(lazy, RANK), repeats=5)
            print(
                f"{name}, {lazy.npartitions} chunks: {seconds:.3f} s, {seconds / own:.2f} times "
                f"as long, loss differs by {abs(fit.loss / expected.loss - 1):.0e}"
            )

        def persisted(count: int) -> da.Array:
            chunks = da.core.normalize_chunks((count, -1, -1), X.shape)
            return da.map_blocks(read, chunks=chunks, meta=X[:0, :0, :0]).persist()

        # Threads come first, since a LocalCluster sets OMP_NUM_THREADS=1 in this process too.
        for count in samples_per_chunk:
            report("threads", persisted(count))
        for count in samples_per_chunk:
            with LocalCluster(n_workers=2, **local) as workers, Client(workers):
                wait(lazy := persisted(count))
                report("two workers", lazy)


def gpu(device: str, length: int) -> None:
    import tensorly as tl
    import torch
    from tensorly.decomposition import parafac

    X = problems.planted(np.random.default_rng(0), (length,) * 3, 16, 0.9, 0.05)
    X = torch.asarray(X, device=device)
    own, fit = best_time(lambda: lsfast.parafac(X, 16))
    target = np.sqrt(fit.loss * (1 + 1e-6) / float(torch.sum(X**2)))
    tl.set_backend("pytorch")
    began, limit = time.perf_counter(), 30 * own

    def done(model: object, error: float) -> bool:
        return bool(error <= target) or time.perf_counter() - began > limit

    parafac(X, 16, 10**6, "random", tol=1e-300, random_state=0, linesearch=True, callback=done)
    peer = time.perf_counter() - began
    print(f"{own:.2f} s, TensorLy {'>' * (peer > limit)}{peer:.1f} s, {peer / own:.0f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    part = parts.add_parser("files")
    part.add_argument("folder", type=Path, help="where the files are made, and kept")
    part.add_argument("--kinds", nargs="+", default=["npy", "h5", "zarr"])
    part.add_argument("--caches", nargs="+", default=["cold", "warm"])
    part = parts.add_parser("cluster")
    part.add_argument("--samples-per-chunk", type=int, nargs="+", default=[160, 80, 40, 10])
    part = parts.add_parser("gpu")
    part.add_argument("--device", default="cuda")
    part.add_argument("--length", type=int, default=800)
    options = vars(parser.parse_args())
    {"files": files, "cluster": cluster, "gpu": gpu}[options.pop("part")](**options)


if __name__ == "__main__":
    main()
