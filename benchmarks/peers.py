"""The peers' loss against time, each from one random start.

A peer calls `record(seconds, loss)` as it goes, and stops when that returns True. Only its own
work is timed.
"""

import contextlib
import io
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyttb
import tensorly as tl
from problems import true_loss
from tensorly import decomposition

Record = Callable[[float, float], bool]
Peer = Callable[[np.ndarray, int, Record], None]


def _factors(model: tl.cp_tensor.CPTensor) -> list[np.ndarray]:
    weights, (first, *others) = model
    return [tl.to_numpy(first * weights), *map(tl.to_numpy, others)]


def tensorly_als(X: np.ndarray, rank: int, record: Record, backend: str, linesearch: bool) -> None:
    tl.set_backend(backend)
    observed = ~np.isnan(X)
    mask = None if observed.all() else tl.tensor(observed.astype(float))
    tensor, total = tl.tensor(np.nan_to_num(X)), np.nansum(X**2)
    elapsed = 0.0

    def callback(model: tl.cp_tensor.CPTensor, error: float) -> bool:
        nonlocal elapsed, resumed
        elapsed += time.perf_counter() - resumed
        # With a mask, the error that TensorLy reports is not that of the observed cells.
        loss = float(error) ** 2 * total if mask is None else true_loss(X, _factors(model))
        stop = bool(record(elapsed, loss))
        resumed = time.perf_counter()
        return stop

    resumed = time.perf_counter()
    decomposition.parafac(
        tensor,
        rank,
        n_iter_max=10**6,
        init="random",
        random_state=0,
        tol=1e-300,
        mask=mask,
        linesearch=linesearch,
        callback=callback,
    )


def _in_stretches(
    X: np.ndarray, rank: int, record: Record, run: Callable[[list[np.ndarray], int], list]
) -> None:
    """For peers without a callback, which go on from their own result in growing stretches."""
    start = factors = [
        np.random.default_rng([0, n]).random((m, rank)) for n, m in enumerate(X.shape)
    ]
    elapsed, done, loss = 0.0, 0, np.inf
    while not (done and record(elapsed, loss)):
        stretch = 1 + done // 20
        done += stretch
        began = time.perf_counter()
        # While it is cheap, start again, so that the peer pays for its set-up only once.
        afresh = elapsed < 0.3
        factors = run([A.copy() for A in start], done) if afresh else run(factors, stretch)
        elapsed = time.perf_counter() - began + (0 if afresh else elapsed)
        loss = true_loss(X, factors)


def pyttb_als(X: np.ndarray, rank: int, record: Record) -> None:
    tensor = pyttb.tensor(X)

    def run(factors: list[np.ndarray], sweeps: int) -> list[np.ndarray]:
        fit = pyttb.cp_als(tensor, rank, 0, sweeps, init=pyttb.ktensor(factors), printitn=0)[0]
        return [fit.factor_matrices[0] * fit.weights, *fit.factor_matrices[1:]]

    _in_stretches(X, rank, record, run)


def tensorly_nonnegative(X: np.ndarray, rank: int, record: Record) -> None:
    """HALS, or with missing cells the multiplicative updates, since only they take a mask."""
    tl.set_backend("numpy")
    observed, filled = ~np.isnan(X), np.nan_to_num(X)
    fit = decomposition.non_negative_parafac_hals
    if not observed.all():
        fit = partial(decomposition.non_negative_parafac, mask=observed.astype(float))

    def run(factors: list[np.ndarray], sweeps: int) -> list[np.ndarray]:
        init = tl.cp_tensor.CPTensor((None, factors))
        with contextlib.redirect_stdout(io.StringIO()):
            return _factors(fit(filled, rank, n_iter_max=sweeps, init=init, tol=0))

    _in_stretches(X, rank, record, run)


TENSORLY: dict[str, Peer] = {
    f"TensorLy {backend}{' + line search' * linesearch}": partial(
        tensorly_als, backend=backend, linesearch=linesearch
    )
    for backend in ["numpy", "pytorch"]
    for linesearch in [True, False]
}
UNCONSTRAINED: dict[str, Peer] = TENSORLY | {"pyttb": pyttb_als}
NONNEGATIVE: dict[str, Peer] = {"TensorLy non-negative": tensorly_nonnegative}
