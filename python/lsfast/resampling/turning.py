"""Rotating a draw of a table's components as the fit was rotated."""

from itertools import product

import numpy as np

from lsfast._types import Floats
from lsfast.linalg import max_linear_form
from lsfast.multivariate.rotation import Method, RotationOptions, rotate
from lsfast.resampling.draws import matching

_ORTHOGONAL: tuple[Method, ...] = ("varimax", "quartimax")
_OBLIQUE: tuple[Method, ...] = ("oblimin", "promax", "geomin")
# Beside the largest loading, what a repeated rotation may differ by.
_SAME = 1e-4


class Turning:
    """Gives the matrix that takes a draw's unrotated loadings to their counterparts of the fit's.

    A draw is rotated by the fit's own criterion, since the angle that this chooses is uncertain
    too. That criterion is the one under which the fit's loadings are at rest. If there is none,
    the fit was rotated to a target, and the draws are rotated to the fit.
    """

    def __init__(self, loadings: Floats, transformation: Floats) -> None:
        self._loadings = loadings
        identity = np.eye(len(transformation))
        self.is_oblique = not np.allclose(transformation.T @ transformation, identity)
        self._method: Method | None = None
        self._options = RotationOptions()
        if np.allclose(transformation, identity, rtol=0, atol=1e-12):
            return
        unrotated = np.asarray(np.linalg.solve(transformation.T, loadings.T).T, float)
        criteria = _OBLIQUE if self.is_oblique else _ORTHOGONAL
        for method, normalize in product(criteria, (True, False)):
            self._method, self._options = method, RotationOptions(normalize=normalize)
            error = np.abs(unrotated @ self(unrotated) - loadings).max()
            if error <= _SAME * np.abs(loadings).max():
                return
        self._method = "oblique_target" if self.is_oblique else "target"
        self._options = RotationOptions(target=loadings)

    def __call__(self, unrotated: Floats) -> Floats:
        turn = np.eye(unrotated.shape[1])
        if self._method is not None:
            # From the nearest orthogonal rotation, the descent stays in the fit's own optimum.
            size = np.abs(self._loadings).max()
            turn = max_linear_form((unrotated / size).T @ (self._loadings / size)).x
            options = self._options | RotationOptions(n_starts=1, threads=1)
            turn = turn @ rotate(unrotated @ turn, self._method, **options).transformation
        (permutation,) = matching([(self._loadings, unrotated @ turn)])
        return np.asarray(turn @ permutation)
