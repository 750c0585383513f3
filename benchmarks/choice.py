"""select_rank: how often it finds a planted rank, and its time beside a loop over TensorLy.

python benchmarks/choice.py recovery [n_cases] [seed]
python benchmarks/choice.py speed [planted_rank] [seed]
"""

import sys
import time
import warnings

import lsfast
import numpy as np
from problems import planted, planted_positive, with_holes
from timing import best_time


def recovery(n_cases: int = 70, seed: int = 0) -> None:
    """Ranks 2 to 8, noise to 30%, up to 20% missing, on three or four axes."""
    found = 0
    for case in range(n_cases):
        rng = np.random.default_rng([seed, case])
        rank, noise, missing = 2 + case % 7, rng.choice([0.05, 0.1, 0.2, 0.3]), rng.choice(3) / 10
        shape = tuple(rng.integers(15, 41, 3) if case % 5 else rng.integers(9, 15, 4))
        if case % 3:
            X = planted(rng, shape, rank, rng.uniform(0, 0.6), noise, spread=rng.uniform(1, 3))
        else:
            X = planted_positive(rng, shape, rank, noise)
        with warnings.catch_warnings(action="ignore"):
            best = lsfast.select_rank(with_holes(rng, X, missing), range(1, 11)).best
        found += best == rank
        if best != rank:
            kind = "congruent" if case % 3 else "uniform"
            print(
                f"case {case}: {best} for {rank} {kind}, {noise:.0%} noise, {missing:.0%} missing"
            )
    print(f"found the planted rank in {found} of {n_cases} cases")


def speed(rank: int = 5, seed: int = 0) -> None:
    """Ranks 1 to 10 on a 200 x 200 x 200 array. TensorLy gets one random start for each."""
    from tensorly.decomposition import parafac

    X = planted(np.random.default_rng(seed), (200, 200, 200), rank)
    with warnings.catch_warnings(action="ignore"):
        ours, choice = best_time(lambda: lsfast.select_rank(X, range(1, 11)))
    print(f"lsfast: {ours:.2f} s, best = {choice.best}", flush=True)
    start = time.perf_counter()
    for each in range(1, 11):
        parafac(X, each, init="random", random_state=seed)
    peer = time.perf_counter() - start
    print(f"TensorLy: {peer:.1f} s; lsfast takes {ours / peer:.3f} of that")


if __name__ == "__main__":
    {"recovery": recovery, "speed": speed}[sys.argv[1]](*map(int, sys.argv[2:]))
