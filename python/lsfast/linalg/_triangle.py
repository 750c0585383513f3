"""The triangle of a QR decomposition, and a rank, from a matrix's cross-products.

Cross-products square the condition number. So Cholesky's method, with pivoting, goes only as far
as its pivots keep their digits. What the columns so far leave of the others is then measured on
the matrix itself, and factored in turn. Well-conditioned columns need no second look.
"""

from collections.abc import Callable
from typing import TypeAlias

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


def exact() -> float:
    """The noise of columns that have none."""
    return 0.0


class Triangle:
    """``(A / lengths)[:, order] = Q @ upper``, where Q has ``rank`` orthonormal columns.

    A column counts as dependent if what the others leave of it could be rounding.
    """

    def __init__(self, gram: Floats, image: Image, noise: Noise = exact) -> None:
        lengths = np.sqrt(gram.diagonal())
        self.lengths: Floats = np.where(lengths > 0, lengths, 1)
        self.order = np.arange(len(gram))
        self.upper: Floats = np.empty((0, len(gram)))
        self.n_looks = 1
        """How often the matrix was read, which grows with the log of its condition number."""
        self.noise: Floats = np.full(len(gram), _OWN_NOISE)
        """Each column's relative error, as far as it had to be known."""

        pending = np.flatnonzero(lengths)
        self._extend(gram, np.arange(len(gram)), np.zeros(len(gram)), self.lengths)
        while (places := self._places_of(pending)).size:
            if self.n_looks == 1:
                self.noise += noise()
            self.n_looks += 1
            products, floors = self._measure(places, image)
            real = products.diagonal() > floors**2
            pending = self.order[places[real]]
            if pending.size:
                self._extend(products[np.ix_(real, real)], places[real], floors[real], 1.0)

    @property
    def rank(self) -> int:
        return len(self.upper)

    @property
    def root(self) -> Floats:
        """``Q'A``, which has the cross-products of A."""
        root = np.empty_like(self.upper)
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
        from scipy.linalg.lapack import dtrtri

        inverse, _ = dtrtri(self.upper[:, : self.rank])
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", inverse, inverse)))

    def _places_of(self, columns: np.ndarray) -> np.ndarray:
        """Where those of the columns that are not yet pivots stand in ``order``."""
        wanted = np.zeros(len(self.order), bool)
        wanted[columns] = True
        return self.rank + np.flatnonzero(wanted[self.order[self.rank :]])

    def _measure(self, places: np.ndarray, image: Image) -> tuple[Floats, Floats]:
        """The cross-products of what Q leaves of some columns, and the rounding in each length."""
        columns = self.order[places]
        directions = -self.combination(self.upper[:, places])
        directions[columns, np.arange(len(columns))] = 1 / self.lengths[columns]
        back, products = image(directions)
        overlap = self.coordinates(back)
        self.upper[:, places] += overlap
        floors = np.linalg.norm(directions * (self.noise * self.lengths)[:, None], axis=0)
        return products - overlap.T @ overlap, floors

    def _extend(
        self, products: Floats, places: np.ndarray, floors: Floats, units: Floats | float
    ) -> None:
        """Add the sure rows of the factor of ``products``, whose columns are ``units`` too long."""
        from scipy.linalg.lapack import dpstrf

        lengths = np.sqrt(products.diagonal())
        inverse = 1 / np.where(lengths > 0, lengths, np.inf)
        cosines = np.multiply(products, inverse, order="F")
        cosines *= inverse[:, None]
        factor, pivots, count, _ = dpstrf(cosines, tol=SURE, overwrite_a=True)
        pivots = pivots - 1
        # A pivot inherits the rounding of those before it. If that could explain it, it waits.
        inherited = np.maximum.accumulate((floors * inverse)[pivots[:count]])
        clear = factor.diagonal()[1:count] > inherited[1:]
        count = min(count, 1 + int(np.logical_and.accumulate(clear).sum()))

        # The new pivots follow the old, and the columns that were not measured go last.
        rank, order = self.rank, len(self.order)
        others = np.ones(order, bool)
        others[:rank] = others[places] = False
        arrangement = np.concatenate([np.arange(rank), places[pivots], np.flatnonzero(others)])
        upper = np.zeros((rank + count, order), order="F")
        upper[:rank] = self.upper[:, arrangement]
        np.multiply(
            factor[:count],
            (lengths / units)[pivots],
            out=upper[rank:, rank : rank + len(places)],
            where=np.tri(len(places), count, dtype=bool).T,
        )
        self.upper, self.order = upper, self.order[arrangement]
