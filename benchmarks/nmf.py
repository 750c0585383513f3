"""nmf against scikit-learn: the default call, and the time that its coordinate descent needs for
the same loss.

    python benchmarks/nmf.py
"""

import time
import warnings
from functools import partial

import lsfast
import numpy as np
from problems import indian_pines, planted_positive
from skimage import data
from sklearn.datasets import load_digits
from sklearn.decomposition import NMF, non_negative_factorization
from timing import best_time

# A loss within this share counts as equal.
EQUAL = 1e-3
# The peer is stopped at this multiple of lsfast's time.
PATIENCE = 40


def time_to_loss(X: np.ndarray, rank: int, loss: float, limit: float) -> tuple[float, bool]:
    """From its default start, in stretches that grow by a quarter. Losses are found untimed."""
    seconds, n_iter, start = 0.0, 0, {}
    while seconds < limit:
        stretch = max(n_iter // 4, 20)
        began = time.perf_counter()
        W, H, _ = non_negative_factorization(
            X, n_components=rank, max_iter=stretch, tol=0, random_state=0, **start
        )
        seconds += time.perf_counter() - began
        n_iter, start = n_iter + stretch, {"W": W, "H": H, "init": "custom"}
        if np.sum((X - W @ H) ** 2) <= (1 + EQUAL) * loss:
            return seconds, True
    return seconds, False


def main() -> None:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    cases = {
        "planted": (np.abs(planted_positive(rng, (10000, 1000), 10)), 10),
        "digits": (load_digits().data, 16),
        "faces": (data.lfw_subset().reshape(200, -1), 10),
        "photograph": (data.camera().astype(float), 20),
        "Indian Pines": (indian_pines().reshape(-1, 200), 8),
        "coins (not tuned to)": (data.coins().astype(float), 12),
        "text (not tuned to)": (data.text().astype(float), 6),
    }
    print(f"{'case':<42}{'lsfast':>9}{'default':>9}{'its loss':>10}{'same loss':>11}{'ratio':>8}")
    for name, (X, rank) in cases.items():
        own, fit = best_time(partial(lsfast.nmf, X, rank))
        usual, model = best_time(partial(NMF(rank, random_state=0).fit, X), 1, 0)
        peer, reached = time_to_loss(X, rank, fit.loss, PATIENCE * own)
        excess = model.reconstruction_err_**2 / fit.loss - 1
        over = " " if reached else ">"
        print(
            f"{f'{name} {X.shape}, rank {rank}':<42}{own:9.3f}{usual:9.3f}{excess:+10.1%}"
            f"{peer:11.2f}{over:>3}{peer / own:5.1f}"
        )


if __name__ == "__main__":
    main()
