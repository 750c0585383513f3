"""Time per ALS sweep: lsfast beside TensorLy and pyttb, from the same start.

Goals: 4 times the fastest peer on each case, and 7 times in the geometric mean.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import lsfast
import numpy as np
import pyttb
import tensorly as tl
from problems import indian_pines, planted, true_loss
from tensorly.decomposition import parafac
from timing import best_time, read_time

Factors = list[np.ndarray]
# Takes the data and a start, converts them outside the timing, and returns a function of the
# number of sweeps.
Contestant = Callable[[np.ndarray, Factors], Callable[[int], Factors]]


def run_lsfast(X: np.ndarray, start: Factors) -> Callable[[int], Factors]:
    def sweeps(n: int) -> Factors:
        fit = lsfast.parafac(X, start[0].shape[1], solver="als", init=start, max_iter=n, tol=0)
        return [fit.factors[0] * fit.weights, *fit.factors[1:]]

    return sweeps


def run_tensorly(backend: str, X: np.ndarray, start: Factors) -> Callable[[int], Factors]:
    tl.set_backend(backend)
    tensor = tl.tensor(X)

    def sweeps(n: int) -> Factors:
        init = tl.cp_tensor.CPTensor((None, [tl.tensor(A.astype(X.dtype)) for A in start]))
        fit = parafac(tensor, start[0].shape[1], n_iter_max=n, init=init, tol=0)
        return [tl.to_numpy(factor) for factor in fit.factors]

    return sweeps


def run_pyttb(X: np.ndarray, start: Factors) -> Callable[[int], Factors]:
    tensor = pyttb.tensor(X)

    def sweeps(n: int) -> Factors:
        init = pyttb.ktensor(start)
        fit = pyttb.cp_als(tensor, start[0].shape[1], 0, n, init=init, printitn=0)[0]
        return [fit.factor_matrices[0] * fit.weights, *fit.factor_matrices[1:]]

    return sweeps


PEERS: dict[str, Contestant] = {
    "TensorLy": partial(run_tensorly, "numpy"),
    "+PyTorch": partial(run_tensorly, "pytorch"),
    "pyttb": run_pyttb,
}

Case = tuple[str, np.ndarray, int]


def named_cases(rng: np.random.Generator) -> Iterator[Case]:
    for shape, rank in [
        ((5, 201, 61), 3),
        ((60, 60, 60), 5),
        ((200, 200, 200), 10),
        ((400, 400, 400), 5),
        ((400, 400, 400), 16),
        ((300, 300, 300), 50),
        ((20000, 50, 30), 8),
        ((60, 50, 70, 80), 8),
    ]:
        yield "", planted(rng, shape, rank), rank
    X = planted(rng, (300, 300, 300), 10)
    yield "float32", X.astype("f4"), 10
    yield "Fortran", np.asfortranarray(X), 10
    yield "Indian Pines", indian_pines(), 8


def fresh_cases(rng: np.random.Generator, count: int) -> Iterator[Case]:
    for _ in range(count):
        shares = rng.dirichlet(np.full(rng.choice([3, 3, 3, 4, 5]), 6))
        shape = [max(2, round(length)) for length in (10 ** rng.uniform(5, 7.6)) ** shares]
        rank = min(round(40 ** rng.random()), sorted(shape)[1])
        dtype, order = rng.choice(["f8", "f8", "f4"]), rng.choice(["C", "C", "F"])
        yield f"{dtype} {order}", planted(rng, shape, rank).astype(dtype, order=order), rank


def time_sweep(contestant: Contestant, X: np.ndarray, start: Factors) -> tuple[float, float]:
    """Seconds per sweep, as the difference of two runs so that set-up cancels, and the loss."""
    sweeps = contestant(X, start)
    few, extra = 2, 4 if X.size > 10**7 else 20
    short = best_time(partial(sweeps, few))[0]
    long, factors = best_time(partial(sweeps, few + extra))
    return (long - short) / extra, true_loss(X, factors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="draw fresh shapes from this seed")
    parser.add_argument("--count", type=int, default=12, help="how many fresh shapes")
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed or 0)

    square = rng.random((2000, 2000))
    peak = 2 * len(square) ** 3 / best_time(lambda: square @ square)[0]
    print(f"{lsfast.show_config()}\nGEMM peak {peak / 1e9:.0f} GFLOP/s. Times in ms.\n")
    print(f"{'case':<44}" + "".join(f"{c:>10}" for c in ["one read", "lsfast", *PEERS, "ratio"]))
    ratios = []
    for note, X, rank in named_cases(rng) if args.seed is None else fresh_cases(rng, args.count):
        name = f"{'x'.join(map(str, X.shape))} rank {rank} {note}"
        start = [rng.normal(size=(length, rank)) for length in X.shape]
        own, loss = time_sweep(run_lsfast, X, start)
        peers = []
        for peer_name, peer in PEERS.items():
            seconds, peer_loss = time_sweep(peer, X, start)
            if abs(peer_loss / loss - 1) > (1e-7 if X.dtype == float else 1e-2):
                raise SystemExit(f"{name}: the loss is {loss}, but {peer_name}'s is {peer_loss}")
            peers.append(seconds)
        ratios.append(min(peers) / own)
        times = "".join(f"{1e3 * seconds:10.3f}" for seconds in [read_time(X), own, *peers])
        print(f"{name:<44}{times}{ratios[-1]:10.1f}", flush=True)
    print(f"\nlowest ratio {min(ratios):.1f}, geometric mean {np.exp(np.mean(np.log(ratios))):.1f}")


if __name__ == "__main__":
    main()
