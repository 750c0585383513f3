"""What an INDSCAL fit has to tell its user about its dimensions."""

import numpy as np

from lsfast._types import Floats
from lsfast._warnings import warn

# The loss resolves a size to about the square root of the rounding error. Less counts as none.
_LEAST_SIZE = 1e-7
# Dimensions whose congruences have a smaller eigenvalue are linearly dependent.
_LEAST_EIGENVALUE = 1e-10
# A fit that leaves less than this share of the data is exact.
_EXACT = 1e-14


def warn_if_redundant(coordinates: Floats, saliences: Floats, explained: float) -> None:
    """If fewer dimensions would fit as well. ``saliences`` are scaled so that squares are safe."""
    sizes = np.linalg.norm(saliences, axis=0)
    if not sizes.any():
        warn("no dimension fits S, so the saliences are zero")
        return
    directions = saliences / np.where(sizes > 0, sizes, 1)
    congruences = (coordinates.T @ coordinates) ** 2 * (directions.T @ directions)
    ranks = (np.linalg.matrix_rank(m, rtol=_LEAST_SIZE) for m in (coordinates, saliences))
    if (
        sizes.min() <= _LEAST_SIZE * sizes.max()
        or np.linalg.eigvalsh(congruences)[0] < _LEAST_EIGENVALUE
        or (explained > 1 - _EXACT and max(ranks) < len(sizes))
    ):
        warn("some dimensions are redundant, so the fit is not unique; try a lower rank")
