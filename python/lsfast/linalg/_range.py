"""The column space of a matrix, with a rank that does not depend on the columns' units."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from lsfast._types import Floats
from lsfast.linalg._scales import refuse_range
from lsfast.linalg._triangle import Noise, Triangle, exact

# In a minimum norm, a column never counts as smaller than this share of the largest. Beyond it,
# rounding in the large columns would spoil the fit.
SMALLEST_UNIT = 1e-11
# Below this, a sum of squares has lost digits to underflow.
_LEAST_SQUARES = 1e-307
# In a dependency, a coefficient above this is never taken for rounding.
_REAL_COEFFICIENT = 1e-2


class Range:
    """An orthonormal basis Q for the columns of ``A``, and the way back to coefficients."""

    def __init__(self, A: Floats, noise: Noise = exact, name: str = "the matrix") -> None:
        self._matrix = A
        # The cross-products of a wide matrix would be large, and few of its columns span it.
        wide = A.shape[1] > 2 * len(A)
        self._columns = _spanning_columns(A) if wide else np.arange(A.shape[1])
        self._spanning = spanning = A[:, self._columns] if wide else A
        with np.errstate(all="ignore"):
            gram = spanning.T @ spanning
        squares = gram.diagonal()
        if not np.isfinite(squares).all() or spanning[:, squares < _LEAST_SQUARES].any():
            refuse_range(f"the squares of {name}", name)
        self._triangle = Triangle(
            gram,
            partial(_image, spanning),
            lambda: np.broadcast_to(noise(), A.shape[1])[self._columns],
        )
        self.rank = self._triangle.rank

    @cached_property
    def basis(self) -> Floats:
        """Q"""
        return self._triangle.coordinates(self._spanning.T).T

    @cached_property
    def root(self) -> Floats:
        """``Q'A``"""
        complete = self._spanning is self._matrix
        return self._triangle.root if complete else self.coordinates(self._matrix)

    def coordinates(self, Y: Floats) -> Floats:
        """``Q'Y``"""
        return self._triangle.coordinates(self._spanning.T @ Y)

    def weights(self, coordinates: Floats) -> Floats:
        """The X of least norm with ``A X = Q @ coordinates``."""
        x = np.zeros((self._matrix.shape[1], coordinates.shape[1]))
        x[self._columns] = self._triangle.combination(coordinates)
        return self._least_norm(x) if self.rank < len(x) else x

    def basis_weights(self) -> Floats:
        """The X of least norm with ``A X = Q``. ``X X'`` is a generalised inverse of ``A'A``."""
        triangle = self._triangle
        pivots = triangle.order[: self.rank]
        x = np.zeros((self._matrix.shape[1], self.rank), order="F")
        x[self._columns[pivots]] = triangle.inverse / triangle.lengths[pivots, None]
        return self._least_norm(x) if self.rank < len(x) else x

    def regress(self, Y: Floats) -> Floats:
        """The X of least norm that minimises ``|A X - Y|``, as accurate as by Householder's QR."""
        x = self.weights(self.coordinates(Y))
        # Each step shrinks the error by epsilon times the condition number.
        for _ in range(self._triangle.n_looks):
            x += self.weights(self.coordinates(Y - self._matrix @ x))
        return x

    @cached_property
    def _least_norm(self) -> Callable[[Floats], Floats]:
        """Spreads the pivots' coefficients over all the columns that take part in a dependency."""
        from scipy.linalg import qr, solve_triangular

        triangle, root = self._triangle, self.root
        pivots = self._columns[triangle.order[: self.rank]]
        lengths = np.hypot.reduce(root, axis=0, initial=0)
        others = np.setdiff1d(np.flatnonzero(lengths), pivots)
        if not others.size:
            return np.asarray
        # For columns of unit length, others = pivots @ links. A link that is only rounding would
        # let a large column stand in for a tiny one.
        links = triangle.solve(root[:, others] / lengths[others])
        errors = triangle.noise.max() * np.sqrt(1 + np.sum(links**2, axis=0))
        gains = triangle.error_gains()
        links[np.abs(links) <= np.minimum(np.outer(gains, errors), _REAL_COEFFICIENT)] = 0
        linked = links.any(axis=1)
        pivots = pivots[linked]
        dependent = np.concatenate([pivots, others])
        own = lengths[dependent, None]
        units = np.maximum(own / own.max(), SMALLEST_UNIT)
        system = units * np.vstack([np.eye(len(pivots)), links[linked].T])
        # With the largest rows first and with pivoting, QR is accurate row by row.
        by_size = np.argsort(-units[:, 0], kind="stable")
        dependent, units, own = dependent[by_size], units[by_size], own[by_size]
        basis, upper, order = qr(system[by_size], mode="economic", pivoting=True)
        pivots = pivots[order]

        def spread(x: Floats) -> Floats:
            given = x[pivots] * lengths[pivots, None]
            shares = solve_triangular(upper, given, trans="T", check_finite=False)
            x[dependent] = basis @ shares * (units / own)
            return x

        return spread


def _image(A: Floats, directions: Floats) -> tuple[Floats, Floats]:
    image = A @ directions
    return A.T @ image, image.T @ image


def _spanning_columns(A: Floats) -> np.ndarray:
    """As many as there are rows, by QR with pivoting."""
    from scipy.linalg import qr

    largest = np.abs(A).max(axis=0)
    _, order = qr(A / np.where(largest > 0, largest, 1), mode="r", pivoting=True)
    return np.asarray(order[: len(A)])
