"""The cosines between the columns of two models' factors."""

import numpy as np

from lsfast._types import Floats


def cosines_of(ours: Floats, theirs: Floats, axis: int) -> Floats:
    """Between the columns of the two, over the rows without NaN. A column of zeros gives 0."""
    if len(ours) != len(theirs):
        raise ValueError(
            f"axis {axis} has length {len(ours)} in fit and {len(theirs)} in other; "
            "leave it out of axes"
        )
    both = np.concatenate([ours, theirs], axis=1)
    both = both[~np.isnan(both).any(axis=1)]
    both /= np.linalg.norm(both, axis=0) + 1e-150
    rank = ours.shape[1]
    return np.asarray((both[:, :rank].T @ both[:, rank:]).clip(-1, 1))
