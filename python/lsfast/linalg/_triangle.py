"""The triangle of a QR decomposition, and a rank, from a matrix's cross-products.

Cross-products square the condition number. So Cholesky's method, with pivoting, goes only as far
as its pivots keep their digits. What the columns so far leave of the others is then measured on
the matrix itself, and factored in turn. Well-conditioned columns need no second look.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from lsfast._types import Floats
from lsfast.linalg._scales import EPSILON

Image: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""For a matrix A, takes V to ``A'(A V)`` and ``(A V)'(A V)``."""
Noise: TypeAlias = Callable[[], Floats | float]
"""Gives the relative error that each column had to begin with. It may cost a pass over the data."""

# A pivot or an eigenvalue of cross-products above this share of the largest has eleven digits.
SURE = 1e-5
# What the arithmetic here adds to that error.
_OWN_NOISE = 16 * EPSILON
_MOST_MEASUREMENTS = 3


def exact() -> float:
    """The noise of columns that have none."""
    return 0.0


class _Factor(NamedTuple):
    """Leading rows of the Cholesky factor of cosines. Below its diagonal, ``rows`` is arbitrary."""

    rows: Floats
    pivots: np.ndarray

    @property
    def diagonal(self) -> Floats:
        return self.rows.diagonal()

    def clear_of(self, noise: Floats) -> "_Factor":
        """Up to the first pivot that its noise, or that of one before it, could explain."""
        inherited = np.maximum.accumulate(noise[self.pivots[: len(self.rows)]])
        clear = np.logical_and.accumulate(self.diagonal[1:] > inherited[1:])
        return _Factor(self.rows[: 1 + clear.sum()], self.pivots)


def _sure_factor(products: Floats, sure: float) -> _Factor:
    from scipy.linalg.lapack import dpstrf

    lengths = np.sqrt(products.diagonal())
    inverse = 1 / np.where(lengths > 0, lengths, np.inf)
    cosines = np.multiply(products, inverse, order="F")
    cosines *= inverse[:, None]
    factor, pivots, count, _ = dpstrf(cosines, tol=sure, overwrite_a=True)
    return _Factor(factor[:count], pivots - 1)


class Triangle:
    """``(A / lengths)[:, order] = Q @ upper``, where Q has ``rank`` orthonormal columns.

    A column counts as dependent if what the others leave of it could be rounding. Pivots are taken
    from cross-products down to the share ``sure``, so ``upper`` errs by epsilon over that.
    """

    def __init__(
        self, gram: Floats, image: Image, noise: Noise = exact, sure: float = SURE
    ) -> None:
        lengths = np.sqrt(gram.diagonal())
        self.lengths: Floats = np.where(lengths > 0, lengths, 1)
        self.order = np.arange(len(gram))
        self.upper: Floats = np.empty((0, len(gram)))
        self.n_looks = 1
        """How often the matrix was read, which grows with the log of its condition number."""
        self._given_noise = noise

        pending = np.flatnonzero(lengths)
        factor = _sure_factor(gram, sure)
        if factor.diagonal.min(initial=1) ** 2 < SURE:
            # So small a pivot might be rounding, gathered from all the columns before it.
            factor = factor.clear_of(self.noise * len(gram) ** 0.5)
        self._append(factor, np.arange(len(gram)), np.ones(len(gram)))
        while self.rank < len(gram) and (places := self._places_of(pending)).size:
            self.n_looks += 1
            products, floors = self._measure(places, image)
            real = products.diagonal() > floors**2
            pending = self.order[places[real]]
            if pending.size:
                left = np.sqrt(products.diagonal()[real])
                factor = _sure_factor(products[np.ix_(real, real)], sure)
                self._append(factor.clear_of(floors[real] / left), places[real], left)

    @cached_property
    def noise(self) -> Floats:
        """Each column's relative error."""
        return np.full(len(self.order), _OWN_NOISE + self._given_noise())

    @property
    def rank(self) -> int:
        return len(self.upper)

    @property
    def root(self) -> Floats:
        """``Q'A``, which has the cross-products of A."""
        root: Floats = np.empty_like(self.upper)
        root[:, self.order] = self.upper
        root *= self.lengths
        return root

    def coordinates(self, cross: Floats) -> Floats:
        """``Q'Y``, from ``A'Y``."""
        pivots = self.order[: self.rank]
        return self.solve(cross[pivots] / self.lengths[pivots, None], transposed=True)

    def combination(self, coordinates: Floats) -> Floats:
        """The X, with zeros for the dependent columns, for which ``A X = Q @ coordinates``."""
        pivots = self.order[: self.rank]
        x = np.zeros((len(self.order), coordinates.shape[1]))
        x[pivots] = self.solve(coordinates) / self.lengths[pivots, None]
        return x

    def solve(self, right: Floats, transposed: bool = False) -> Floats:
        """With the square part of ``upper``."""
        from scipy.linalg.blas import dtrsm

        if not right.size:
            return right
        solution: Floats = dtrsm(1.0, self.upper[:, : self.rank], right, trans_a=transposed)
        return solution

    def error_gains(self) -> Floats:
        """How much each entry of what :meth:`solve` gives magnifies an error in its argument."""
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", self.inverse, self.inverse)))

    @cached_property
    def inverse(self) -> Floats:
        """Of the square part of ``upper``."""
        from scipy.linalg.lapack import dtrtri

        square = self.upper[:, : self.rank]
        return np.asarray(dtrtri(square)[0]) if self.rank else square

    def _places_of(self, columns: np.ndarray) -> np.ndarray:
        """Where those of the columns that are not yet pivots stand in ``order``."""
        wanted = np.zeros(len(self.order), bool)
        wanted[columns] = True
        return self.rank + np.flatnonzero(wanted[self.order[self.rank :]])

    def _measure(self, places: np.ndarray, image: Image) -> tuple[Floats, Floats]:
        """The cross-products of what Q leaves of some columns, and the rounding in each length."""
        columns = self.order[places]
        for _ in range(_MOST_MEASUREMENTS):
            directions = -self.combination(self.upper[:, places])
            directions[columns, np.arange(len(columns))] = 1 / self.lengths[columns]
            back, products = image(directions)
            overlap = self.coordinates(back)
            self.upper[:, places] += overlap
            products -= overlap.T @ overlap
            floors = np.linalg.norm(directions * (self.noise * self.lengths)[:, None], axis=0)
            # Where that subtraction took most of a length, what it left is not yet accurate.
            left = products.diagonal()
            if np.all((left <= floors**2) | (left > np.sum(overlap**2, axis=0))):
                break
        return products, floors

    def _append(self, factor: _Factor, places: np.ndarray, lengths: Floats) -> None:
        """Add rows, for the columns at ``places``, of which Q had left these lengths."""
        # The new pivots follow the old, and the columns that were not measured go last.
        rank, count, order = self.rank, len(factor.rows), len(self.order)
        others = np.ones(order, bool)
        others[:rank] = others[places] = False
        arrangement = np.concatenate(
            [np.arange(rank), places[factor.pivots], np.flatnonzero(others)]
        )
        upper = np.zeros((rank + count, order), order="F")
        upper[:rank] = self.upper[:, arrangement]
        np.multiply(
            factor.rows,
            lengths[factor.pivots],
            out=upper[rank:, rank : rank + len(places)],
            where=np.tri(len(places), count, dtype=bool).T,
        )
        self.upper, self.order = upper, self.order[arrangement]
