"""Timing on a noisy machine."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def best_time(call: Callable[[], T], repeats: int = 3, at_least: float = 0.2) -> tuple[float, T]:
    """The shortest of several runs, in seconds, and the last run's result."""
    time.sleep(0.2)  # The last contestant's threads may still be spinning.
    times: list[float] = []
    while len(times) < repeats or sum(times) < at_least:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result
