"""How much each sample weighs in a model's components."""

import numpy as np

from lsfast._types import Floats


def leverage_of(scores: Floats) -> Floats:
    """The diagonal of the projector on the columns of ``scores``; NaN for a row that has NaN."""
    known = np.nan_to_num(scores)
    sizes = np.abs(known).max(axis=0, initial=0)
    basis, values, _ = np.linalg.svd(known / np.where(sizes > 0, sizes, 1), full_matrices=False)
    squares = np.sum(basis[:, values > 1e-12 * values.max(initial=0)] ** 2, axis=1)
    return np.where(np.isnan(scores).any(axis=1), np.nan, squares)
