"""The options that all iterative methods share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypedDict

import numpy as np

from lsfast._config import default_threads
from lsfast._inputs.checks import check_flag, check_integer, check_nonnegative
from lsfast._types import Callback, Seed

MAX_STARTS = 10_000


class IterationOptions(TypedDict):
    n_starts: int
    tol: float
    max_iter: int
    seed: int
    n_threads: int
    callback: Callable[[int, float], bool] | None


def check_threads(threads: object) -> int:
    if threads is None:
        return default_threads()
    return check_integer(threads, "threads", least=1, most=1024)


def check_starts(n_starts: object, has_init: bool, default: int) -> int:
    if n_starts is None:
        return 1 if has_init else default
    count = check_integer(n_starts, "n_starts", least=1, most=MAX_STARTS)
    if has_init and count > 1:
        raise ValueError(f"init gives one start, so n_starts must be 1 or None, not {count}")
    return count


def check_seed(rng: Seed) -> int:
    """The solvers take 64 bits. A longer seed is hashed by NumPy, so that all its bits count."""
    if isinstance(rng, int | np.integer) and rng < 2**64:
        return check_integer(rng, "rng", least=0, most=2**64 - 1)
    try:
        return int(np.random.default_rng(rng).integers(2**63))
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"rng must be an integer, a NumPy Generator or None, not {rng!r}"
        ) from error


@contextmanager
def iteration_options(
    n_starts: int,
    max_iter: int,
    tol: float,
    rng: Seed,
    threads: int | None,
    progress: bool,
    callback: Callback | None,
) -> Iterator[IterationOptions]:
    """Check the options, and keep the progress bar open while the fit runs."""
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be callable or None, not {callback!r}")
    bar = _progress_bar() if check_flag(progress, "progress") else None

    def report(iteration: int, loss: float) -> bool:
        if bar is not None:
            bar.set_postfix(loss=loss, refresh=False)
            bar.update()
        stop = callback(iteration, loss) if callback else None
        return stop is True or stop is np.True_

    with nullcontext() if bar is None else bar:
        yield IterationOptions(
            n_starts=n_starts,
            tol=check_nonnegative(tol, "tol"),
            max_iter=check_integer(max_iter, "max_iter", least=1, most=10**12),
            seed=check_seed(rng),
            n_threads=check_threads(threads),
            callback=report if progress or callback is not None else None,
        )


@contextmanager
def progress_steps(total: int, progress: bool) -> Iterator[Callable[[], object]]:
    """Gives a function to call after each of ``total`` steps."""
    if not check_flag(progress, "progress"):
        yield lambda: None
        return
    with _progress_bar(total) as bar:
        yield bar.update


def _progress_bar(total: int | None = None) -> Any:
    from tqdm.auto import tqdm

    return tqdm(total=total, leave=False)
