"""Sparse and weighted PARAFAC against pygenten and pyttb.

    python benchmarks/sparse_arrays.py [sweeps] [flights] [topics] [completion] [weights] [memory]

The flights are read from ../shared/reference/sparse, and are left out where that is absent.
"""

import argparse
import logging
import os
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import lsfast
import numpy as np
from memory import extra_memory
from problems import planted
from scipy.sparse import coo_array
from timing import best_time

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference" / "sparse"
BEST_FLIGHTS_LOSS = 358433.82579
RANK = 16


def flights(name: str) -> tuple[coo_array, np.ndarray, np.ndarray]:
    """The cells to fit, and the indices and values of those that are held out."""
    data = np.load(REFERENCE / f"flights_{name}.npz")
    coords, values = data["coords"], data["values"].astype(float)
    held = data["held_out"] if "held_out" in data else np.zeros(len(values), bool)
    X = coo_array((values[~held], coords[~held].T), shape=tuple(data["shape"]))
    return X, coords[held], values[held]


def topics(
    seed: int, shape: tuple[int, ...] = (20000, 10000, 1000), rank: int = RANK, n: int = 500_000
) -> tuple[coo_array, list[np.ndarray]]:
    """n events from each topic, which has a Dirichlet distribution on each axis."""
    rng = np.random.default_rng(seed)
    factors = [rng.dirichlet(np.full(length, 0.02), rank).T for length in shape]

    def draw(shares: np.ndarray) -> np.ndarray:
        places = np.arange(len(shares), dtype=np.int32)
        return rng.permutation(np.repeat(places, rng.multinomial(n, shares)))

    events = [np.concatenate([draw(shares) for shares in factor.T]) for factor in factors]
    return coo_array((np.ones(rank * n), events), shape=shape), factors


def uniform(shape: tuple[int, ...] = (200000, 100000, 5000), n: int = 5_000_000) -> coo_array:
    rng = np.random.default_rng(0)
    cells = [rng.integers(length, size=n, dtype=np.int32) for length in shape]
    return coo_array((rng.random(n), cells), shape=shape)


def sweep_time(run: Callable[[int], object], extra: int) -> float:
    """As the difference of two runs, so that sorting cancels."""
    short, long = (best_time(partial(run, n), repeats=2)[0] for n in (2, 2 + extra))
    return (long - short) / extra


def genten_sweep(X: coo_array, rank: int, extra: int) -> float:
    os.environ.setdefault("OMP_PROC_BIND", "false")
    import pygenten

    tensor = pygenten.Sptensor(X.shape, np.column_stack(X.coords).astype(np.uint64), X.data)

    def run(n: int) -> object:
        return pygenten.cp_als(tensor, rank=rank, maxiters=n, tol=0, printitn=0, seed=1)

    return sweep_time(run, extra)


def own_sweep(X: coo_array, rank: int, extra: int) -> float:
    def run(n: int) -> object:
        return lsfast.parafac(X, rank, solver="als", n_starts=1, max_iter=n, tol=0)

    return sweep_time(run, extra)


@cache
def genten_flights_sweep() -> float:
    return genten_sweep(flights("counts")[0], RANK, 40)


def sweeps() -> None:
    def compare(name: str, X: coo_array, rank: int, extra: int) -> float:
        X.sum_duplicates()
        own, peer = own_sweep(X, rank, 5 * extra), genten_sweep(X, rank, extra)
        print(f"{name:<44}{X.nnz:>10,}{1e3 * own:9.2f}{1e3 * peer:10.1f}{peer / own:7.1f}")
        return peer / own

    print(f"{'a sweep, in ms':<44}{'cells':>10}{'lsfast':>9}{'pygenten':>10}{'ratio':>7}")
    ratios = [compare("flights", flights("counts")[0], RANK, 40)] if REFERENCE.is_dir() else []
    ratios += [compare("topics", topics(0)[0], RANK, 4), compare("uniform", uniform(), RANK, 3)]
    print(f"geometric mean {np.exp(np.mean(np.log(ratios))):.1f}; not tuned to:")
    compare("topics on four axes, rank 7", topics(1, (5000, 3000, 200, 24), 7, 200_000)[0], 7, 6)
    compare("uniform 50000 x 700 x 52, rank 40", uniform((50000, 700, 52), 1_000_000), 40, 4)


def measured_flights() -> None:
    X = flights("counts")[0]
    runs = [best_time(partial(lsfast.parafac, X, RANK, rng=seed), 1, 0) for seed in range(10)]
    gaps = np.array([fit.loss / BEST_FLIGHTS_LOSS - 1 for _, fit in runs])
    seconds = np.array([seconds for seconds, _ in runs])
    in_sweeps = seconds / genten_flights_sweep()
    print(
        f"counts, seed 0: {gaps[0]:.1e} above the best known loss in {seconds[0]:.2f} s,", end=" "
    )
    print(f"the time of {in_sweeps[0]:.0f} pygenten sweeps")
    print(f"  ten seeds: {np.sum(gaps <= 1e-4)} within 1e-4, at worst {gaps.max():.1e},", end=" ")
    print(f"in a median of {np.median(in_sweeps):.0f} sweeps")
    X, cells, values = flights("delay")
    for seed in range(3):
        seconds, fit = best_time(partial(lsfast.parafac, X, 10, absent="missing", rng=seed), 1, 0)
        error = np.sqrt(np.nanmean((fit.predict(cells) - values) ** 2))
        print(f"delays, seed {seed}: held-out RMSE {error:.4f} in {seconds:.2f} s")


def planted_topics() -> None:
    found, times = 0, []
    for seed in range(10):
        X, factors = topics(seed)
        seconds, fit = best_time(partial(lsfast.parafac, X, RANK, rng=seed), 1, 0, 0)
        found += fit.loss <= (1 + 1e-6) * lsfast.parafac(X, RANK, init=factors).loss
        times.append(seconds)
    print(f"topics: the planted minimum in {found} of 10 seeds, in {np.median(times):.2f} s")


def completion() -> None:
    rng = np.random.default_rng(0)
    n_cells, n_held, rank = 3_000_000, 100_000, 10
    for share, draw in [(0.01, rng.random), (0.01, rng.standard_normal), (0.0006, rng.random)]:
        length = round((n_cells / share) ** (1 / 3))
        factors = [draw((length, rank)) for _ in range(3)]
        places = rng.choice(length**3, n_cells + n_held, replace=False)
        cells = np.array(np.unravel_index(places, (length,) * 3), np.int32)
        values = sum(
            np.prod([A[i, r] for A, i in zip(factors, cells, strict=True)], 0) for r in range(rank)
        )
        noise = 0.1 * values.std()
        values += noise * rng.normal(size=len(values))
        X = coo_array((values[n_held:], cells[:, n_held:]), shape=(length,) * 3)
        seconds, fit = best_time(partial(lsfast.parafac, X, rank, absent="missing"), 1, 0)
        error = np.sqrt(np.mean((fit.predict(cells[:, :n_held].T) - values[:n_held]) ** 2)) / noise
        print(
            f"{share:.2%} observed, {draw.__name__}: {error:.4f} times the noise in {seconds:.1f} s"
        )


def weights() -> None:
    import pyttb
    from pyttb.gcp.handles import Objectives
    from pyttb.gcp.optimizers import LBFGSB

    logging.disable(logging.WARNING)  # pyttb reports each copy that it makes.

    rng = np.random.default_rng(0)
    for shape, rank, spread in [((100, 100, 100), 5, 0.5), ((300, 70, 40), 8, 1.0)]:
        clean = planted(rng, shape, rank, noise=0)
        deviations = 0.1 * clean.std() * rng.lognormal(0, spread, shape)
        X, W = clean + deviations * rng.normal(size=shape), deviations**-2
        own, fit = best_time(partial(lsfast.parafac, X, rank, cell_weights=W))
        runs = []
        for seed in range(3):
            np.random.seed(seed)  # noqa: NPY002 (pyttb draws its start from the global stream)
            start = time.perf_counter()
            solver, mask = LBFGSB(m=20, iprint=-1), np.asfortranarray(W / W.mean())
            model = pyttb.gcp_opt(pyttb.tensor(X), rank, Objectives.GAUSSIAN, solver, mask=mask)[0]
            seconds = time.perf_counter() - start
            runs.append((seconds, np.sum(W * (X - model.full().data) ** 2) / fit.loss - 1))
        peer, excess = min(runs, key=lambda run: (run[1] > 1e-4, run[0]))
        print(f"weighted {shape}, rank {rank}: {1e3 * own:.0f} ms, pyttb {peer:.2f} s,", end=" ")
        print(f"ratio {peer / own:.0f}; its loss is higher by {excess:.1e}")


def memory() -> None:
    X = uniform((3000, 2000, 1000))
    X.sum_duplicates()
    for name, options in [
        ("zeros", {}),
        ("missing", {"absent": "missing"}),
        ("weighted", {"absent": "missing", "cell_weights": X.data}),
    ]:
        used = extra_memory(partial(lsfast.parafac, X, 4, max_iter=3, **options))
        print(f"{name}: {used / X.nnz:.1f} bytes a cell, factors included")


PARTS = {
    "sweeps": sweeps,
    "flights": measured_flights,
    "topics": planted_topics,
    "completion": completion,
    "weights": weights,
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    warnings.simplefilter("ignore", lsfast.FitWarning)
    for part in parser.parse_args().parts:
        if part != "flights" or REFERENCE.is_dir():
            PARTS[part]()
