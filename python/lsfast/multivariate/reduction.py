"""Reducing a table to a small matrix with the same cross-products.

Cross-products square the condition number. Directions in which they have lost their digits are
measured again on the data, which makes the result as accurate as a QR decomposition.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lsfast import _core
from lsfast._data.moments import Moments, check_varying, find_moments
from lsfast._data.tables import Table, TableData, side_by_side
from lsfast._results.variables import scaling_of
from lsfast._types import Floats
from lsfast._warnings import FitWarning
from lsfast.linalg import Maximum, max_bilinear_form, max_quadratic_form
from lsfast.linalg._forms import symmetric_maximum
from lsfast.linalg._range import SMALLEST_UNIT, significant

# An eigenvalue of cross-products above this share of the largest has ten correct digits.
SURE = 1e-6
# So has all that follows from a correlation matrix whose inverse has at most this norm.
WELL_POSED = 1e5
# Past each of these condition numbers, a wide table's weights take one more correction.
_CORRECTIONS = (1e3, 3e4, 1e6, 1e7)


@dataclass(slots=True)
class View:
    """The matrix M: a scaled table over the root of its number of rows, or the transpose of that.

    Column j is its standard scores times ``sizes[j]``.
    """

    data: TableData
    n_rows: int
    moments: Moments
    sizes: Floats
    transposed: bool
    threads: int

    @property
    def scaling(self) -> Floats:
        scaling = scaling_of(self.moments.mean, self.moments.remainder, self.moments.spread)
        scaling[:, 1:] *= self.sizes[:, None]
        return scaling

    @property
    def noise(self) -> Floats | float:
        """The rounding error that each column of M inherits from the stored values."""
        noise = self.moments.noise * self.sizes
        return float(np.linalg.norm(noise)) / self.n_rows**0.5 if self.transposed else noise

    def gram(self) -> Floats:
        """M'M"""
        if self.transposed:
            return _core.cross_products(self.data, self.scaling, True, self.threads) / self.n_rows
        if np.all(self.sizes == 1):
            return self.moments.correlations
        return self.moments.correlations * self.sizes * self.sizes[:, None]

    def spectrum(self, gram: Floats | None = None) -> Maximum:
        """The eigendecomposition of M'M."""
        gram = self.gram() if gram is None else gram
        return symmetric_maximum(gram, len(gram), self.threads)

    def times(self, v: Floats) -> Floats:
        """M v"""
        v = v / self.n_rows**0.5
        return _core.table_times(self.data, self.scaling, self.transposed, v, self.threads)

    def weights(self, axes: Floats, lengths: Floats, w: Floats) -> Floats:
        """U w, with U the left singular vectors for leading right ones, made to reproduce these."""
        product = self.times(axes / lengths @ w)
        # Rounding leaks the large components into the small, by the square of their ratio.
        # Each correction from the residuals shrinks that error by the same factor.
        ratio, other = lengths[0] / lengths[-1], replace(self, transposed=not self.transposed)
        for _ in range(int(np.searchsorted(_CORRECTIONS, ratio))):
            residuals = w - (axes / lengths).T @ other.times(product)
            product = product + self.times(axes / lengths @ residuals)
        return product

    def root(self, spectrum: Maximum) -> Floats:
        """A square T with M = QT for some orthonormal Q. Its sure rows come first."""
        k = n_sure(spectrum.terms)
        lengths = np.sqrt(spectrum.terms[:k, None])
        sure, doubtful = spectrum.x[:, :k], spectrum.x[:, k:]
        if not doubtful.size:
            return np.asarray(lengths * sure.T)
        # Block Cholesky on the columns M @ spectrum.x. They are nearly orthogonal, so each of
        # their products is accurate relative to the two lengths.
        back, products = _core.table_image(
            self.data, self.scaling, self.transposed, doubtful / self.n_rows**0.5, self.threads
        )
        overlap = sure.T @ back / (lengths * self.n_rows**0.5)
        sizes = np.sqrt(products.diagonal())
        sizes[sizes == 0] = 1e-100
        rest = max_quadratic_form(
            (products - overlap.T @ overlap) / sizes / sizes[:, None], len(sizes)
        )
        corner = np.sqrt(np.maximum(rest.terms[:, None], 0)) * rest.x.T * sizes
        return np.vstack([lengths * sure.T + overlap @ doubtful.T, corner @ doubtful.T])

    def rank(self, spectrum: Maximum, root: Floats) -> int:
        k = n_sure(spectrum.terms)
        if k == len(root):
            return k
        rest = max_bilinear_form(root[k:], len(root) - k)
        return k + int(significant(rest.terms, rest.y, spectrum.terms[0] ** 0.5, self.noise).sum())


def n_sure(eigenvalues: Floats) -> int:
    return int(np.count_nonzero(eigenvalues > SURE * eigenvalues[0]))


def relative_sizes(spread: Floats) -> tuple[Floats, float]:
    """Spreads as shares of the largest, whose squares are safe, and that largest."""
    largest = float(spread.max()) or 1.0
    return spread / largest, largest


def preprocessed_sizes(spread: Floats, standardize: bool) -> tuple[Floats, float]:
    """The same for the columns after preprocessing."""
    return (np.ones(len(spread)), 1.0) if standardize else relative_sizes(spread)


@dataclass(slots=True)
class Span:
    """A scaled table over the root of n, as ``F @ matrix @ B.T`` with orthonormal F and B.

    Tables that are reduced together share F. B is the identity unless the table is wide.
    """

    matrix: Floats
    noise: Floats | float
    """The relative error that each column of ``matrix`` inherits from the stored values."""
    expand: Callable[[Floats], Floats] = np.asarray
    """Multiplies by B."""
    unit: float = 1.0
    """All this is of the table over this number."""


def regular_whitening(correlations: Floats, threads: int) -> Floats | None:
    """The upper triangular W with W'RW = I, if R is well conditioned."""
    return _core.cholesky_root(correlations, WELL_POSED, True, threads)


def tall_root(data: TableData, n_rows: int, moments: Moments, threads: int) -> Floats:
    """A square matrix whose cross-products are the correlations, and exactly 0 where they are."""
    if (lower := _core.cholesky_root(moments.correlations, WELL_POSED, False, threads)) is not None:
        return lower.T
    varying = (moments.spread > 0).astype(float)
    view = View(data, n_rows, moments, varying, False, threads)
    return np.asarray(view.root(view.spectrum()) * varying)


def joint_spans(x: Table, y: Table, moments: Moments, threads: int) -> tuple[Span, Span]:
    """Of the standard scores of two tall tables, from their joint moments."""
    root = tall_root(side_by_side(x, y), x.n_rows, moments, threads)
    p, noise = x.n_columns, moments.noise
    return Span(root[:, :p], noise[:p]), Span(root[:, p:], noise[p:])


def dense_span(table: Table, moments: Moments, sizes: Floats) -> Span:
    """With the identity for both F and B."""
    shift, unit, offset = scaling_of(moments.mean, moments.remainder, moments.spread).T
    scores = (table.to_array() - shift) * unit + offset
    return Span(scores * (sizes / table.n_rows**0.5), moments.noise)


def own_span(table: Table, moments: Moments, sizes: Floats, threads: int) -> Span:
    """With the identity for F: for when there are too few rows to compress them."""
    if table.n_columns < table.n_rows:
        return dense_span(table, moments, sizes)
    view = View(table.data, table.n_rows, moments, sizes, True, threads)
    spectrum = view.spectrum()
    root = view.root(spectrum)
    if not (rank := view.rank(spectrum, root)):
        return dense_span(table, moments, sizes)
    axes = max_bilinear_form(root, rank)
    return Span(axes.y * axes.terms, 0.0, partial(view.weights, axes.y, axes.terms))


class Pair:
    """Two centred tables about the same samples."""

    def __init__(self, x: Table, y: Table, standardize: bool, threads: int) -> None:
        self._tables, self._standardize, self._threads = (x, y), standardize, threads
        self.tall = max(x.n_columns, y.n_columns) < x.n_rows
        self.joint = find_moments(x, y, correlations=self.tall, threads=threads)
        self.x = self.joint.part(slice(x.n_columns))
        self.y = self.joint.part(slice(x.n_columns, None))
        if standardize and np.count_nonzero(self.joint.spread) < len(self.joint.spread):
            check_varying(x, self.x.spread)
            check_varying(y, self.y.spread)

    def spans(self) -> tuple[Span, Span]:
        """The preprocessed tables, in one orthonormal frame for the samples."""
        x, y = self._tables
        first, second = joint_spans(x, y, self.joint, self._threads) if self.tall else (None, None)
        return self._span(x, self.x, first, SMALLEST_UNIT), self._span(y, self.y, second, 0)

    def _span(self, table: Table, moments: Moments, standard: Span | None, floor: float) -> Span:
        """With a ``floor`` under the columns' sizes, the span serves only to find weights."""
        sizes, unit = preprocessed_sizes(moments.spread, self._standardize)
        if standard is not None:
            return Span(standard.matrix * sizes, standard.noise, unit=unit)
        raised = np.maximum(sizes, floor)
        span = own_span(table, moments, raised, self._threads)
        gains = (raised / np.where(sizes > 0, sizes, 1))[:, None]
        return replace(span, unit=unit, expand=lambda w: span.expand(w) * gains)


def padded(array: Floats, rank: int) -> Floats:
    """With zeros for the components that the data lack."""
    if array.shape[-1] == rank:
        return array
    full = np.zeros((*array.shape[:-1], rank))
    full[..., : array.shape[-1]] = array
    return full


def warn_if_short(n_found: int, rank: int) -> None:
    """Call it from the public function: it may warn its caller."""
    if n_found < rank:
        warnings.warn(
            f"rank={rank} was asked, but the data support only {n_found} components; "
            "the others are zero",
            FitWarning,
            stacklevel=3,
        )
