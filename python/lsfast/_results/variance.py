"""The variance that components hold."""

import numpy as np

from lsfast._types import Floats


def variance_held(weights: Floats, loadings: Floats) -> float:
    """What components explain of the variables, from their covariances with these."""
    phi = weights.T @ loadings
    return float(np.sum(loadings @ np.linalg.pinv(phi, hermitian=True) * loadings))
