"""How often the default call matches or beats the best of 10 converged ALS starts.

Goal: 98% of at least 200 planted problems.
"""

import argparse
import warnings

import lsfast
import numpy as np
from problems import planted


def draw_problem(seed: int, index: int) -> tuple[np.ndarray, int, str]:
    rng = np.random.default_rng([seed, index])
    ranges = [
        [(15, 50)] * 3,  # about cubic
        [(150, 600), (8, 16), (6, 14)],  # tall
        [(3, 8), (40, 110), (40, 110)],  # flat
        [(8, 18)] * 4,
    ][rng.choice(4, p=[0.45, 0.2, 0.2, 0.15])]
    shape = [int(rng.integers(low, high + 1)) for low, high in ranges]
    rank = int(31 ** (rng.random() ** 0.8))
    congruence = rng.choice([0, 0.3, 0.5, 0.7, 0.9, 0.95])
    noise = rng.choice([0.001, 0.01, 0.05, 0.1, 0.2, 0.5, 1])
    spread = rng.choice([1, 1, 3, 10])
    name = f"{shape} rank {rank}, congruence {congruence}, noise {noise}, weights {spread}:1"
    return planted(rng, shape, rank, congruence, noise, spread), rank, name


def best_of_ten(X: np.ndarray, rank: int) -> float:
    """Each start is random, and runs alone to a gain of 1e-10 or 5,000 sweeps."""
    rng = np.random.default_rng(1)
    starts = [[rng.normal(size=(length, rank)) for length in X.shape] for _ in range(10)]
    fits = (lsfast.parafac(X, rank, solver="als", init=s, max_iter=5000, tol=1e-10) for s in starts)
    return min(fit.loss for fit in fits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    args = parser.parse_args()
    warnings.simplefilter("ignore", lsfast.FitWarning)
    excess = []
    for index in range(args.count):
        X, rank, name = draw_problem(args.seed, index)
        excess.append(lsfast.parafac(X, rank).loss / best_of_ten(X, rank) - 1)
        if excess[-1] > 1e-6:
            print(f"worse by {excess[-1]:.1e}: {name}", flush=True)
    matched, beaten = np.mean(np.array(excess) <= 1e-6), np.mean(np.array(excess) < -1e-6)
    print(f"matches (to 1e-6) or beats ALS in {matched:.1%} of {args.count}; beats in {beaten:.1%}")


if __name__ == "__main__":
    main()
