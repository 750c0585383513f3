"""tucker beside TensorLy, which gets the fewest iterations that reach lsfast's loss to 1e-6.

Goal: 5 times faster on the first case.
"""

from functools import partial

import lsfast
import numpy as np
import tensorly as tl
from problems import add_noise, indian_pines
from tensorly.decomposition import tucker
from timing import best_time


def planted(shape: tuple[int, ...], ranks: tuple[int, ...]) -> np.ndarray:
    rng = np.random.default_rng(0)
    bases = [np.linalg.qr(rng.normal(size=size))[0] for size in zip(shape, ranks, strict=True)]
    model = tl.tucker_to_tensor((rng.normal(size=ranks), bases))
    return add_noise(rng, np.ascontiguousarray(model), 0.2)


def peer_time(X: np.ndarray, ranks: tuple[int, ...], target: float) -> float:
    """From a random start, which is far sooner here than TensorLy's default of full SVDs."""
    for iterations in [1, 2, 3, 4, 5, 6, 8, 11, 15, 20, 30, 50]:
        call = partial(
            tucker, X, ranks, n_iter_max=iterations, init="random", tol=0, random_state=0
        )
        if np.sum(X**2) - np.sum(call().core ** 2) <= target:
            break
    return best_time(call)[0]


def main() -> None:
    for name, make, ranks in [
        ("300x300x300", partial(planted, (300,) * 3), (10, 10, 10)),
        ("5000x60x40", partial(planted, (5000, 60, 40)), (12, 6, 4)),
        ("60x50x70x40", partial(planted, (60, 50, 70, 40)), (5, 4, 6, 3)),
        ("Indian Pines", lambda _: indian_pines(), (20, 20, 8)),
    ]:
        X = make(ranks)
        own, fit = best_time(partial(lsfast.tucker, X, ranks))
        peer = peer_time(X, ranks, np.sum((X - fit.reconstruct()) ** 2) * (1 + 1e-6))
        print(
            f"{name} {ranks}: {1e3 * own:.1f} ms, TensorLy {1e3 * peer:.0f} ms, {peer / own:.1f}x"
        )


if __name__ == "__main__":
    main()
