"""The time that `transform` takes.

Goals: under 50 microseconds for one 30 x 20 sample, and a large batch within twice the time of
reading it.
"""

from functools import partial

import lsfast
import numpy as np
from problems import planted
from timing import best_time, read_time


def main() -> None:
    rng = np.random.default_rng(0)
    for rank in (3, 5, 10):
        fit = lsfast.parafac(planted(rng, (100, 30, 20), rank), rank)
        one = best_time(partial(fit.transform, rng.random((1, 30, 20))))[0]
        print(f"rank {rank}: one sample {1e6 * one:.1f} microseconds")
        for dtype, order in [("f8", "C"), ("f8", "F"), ("f4", "C")]:
            batch = np.asarray(rng.random((100_000, 30, 20), dtype), order=order)
            seconds = best_time(partial(fit.transform, batch))[0]
            reads = seconds / read_time(batch)
            print(
                f"    100,000 samples, {dtype} {order}: {1e3 * seconds:.1f} ms, {reads:.1f} reads"
            )


if __name__ == "__main__":
    main()
