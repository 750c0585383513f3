"""Principal components analysis."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast._inputs.checks import check_flag, check_integer, check_workspace
from lsfast._inputs.iteration import check_threads
from lsfast._inputs.tables import as_table
from lsfast._limits import limits_blas, serial_blas
from lsfast._moments.complete import find_moments
from lsfast._moments.given import ROUNDING, check_n_samples, check_raw_data, given_moments
from lsfast._moments.moments import warn_if_constant
from lsfast._moments.rounding import relative_noise
from lsfast._results.base import Result
from lsfast._results.parts import COMPONENT, COMPONENT_PAIRS, Axis, Parts, parts_of
from lsfast._results.variables import Variables
from lsfast._types import Floats, Memory
from lsfast._warnings import warn
from lsfast.linalg import max_bilinear_form, max_quadratic_form
from lsfast.linalg.support import EPSILON, SURE, column_signs
from lsfast.multivariate.components import padded, warn_if_short
from lsfast.multivariate.reduction import column_triangle, row_triangle
from lsfast.multivariate.rotation import Method, RotationOptions, explained_variances, rotate_again
from lsfast.multivariate.scaled_table import ScaledTable, preprocessed_sizes

# Times the growth of errors, the share of a decomposition's largest value that is rounding.
_CUTOFF = 8 * EPSILON


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PcaResult(Result):
    """The model ``Z ≈ scores @ loadings.T`` with ``scores = Z @ weights``, for preprocessed Z."""

    eigenvalues: Floats
    """The variance that each component explains, descending."""
    weights: Floats
    """Variables by components."""
    loadings: Floats
    """The regression of Z on the scores. The largest entry of each column is positive."""
    phi: Floats
    """The correlations of the scores: the identity, unless they were rotated obliquely."""
    transformation: Floats
    """What the unrotated loadings have been multiplied by."""
    data_rank: int
    """The rank of Z. Components beyond it are zero."""
    n_samples: int | None
    """None after a fit to a precomputed matrix that came without it."""
    variables: Variables
    """The columns' names, means and scales."""
    row_labels: NDArray[Any] | None
    """The index of a pandas frame, unless it only counts the rows."""
    _scores: Floats | None

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self.eigenvalues)

    @property
    def scores(self) -> Floats:
        """Samples by components, of variance 1 (divisor n) and with correlations ``phi``."""
        self.variables.require_raw_data("scores")
        assert self._scores is not None
        return self._scores

    @property
    def structure(self) -> Floats:
        """The covariances of Z with the scores."""
        return self.loadings @ self.phi

    @property
    def communalities(self) -> Floats:
        """The variance that the components explain in each column of Z."""
        return np.asarray(np.sum(self.loadings * self.structure, axis=1))

    @property
    def leverage(self) -> Floats:
        """Each sample's share in the components; together they sum to the rank."""
        unrotated = self.scores @ self.transformation.T
        return np.asarray(np.sum(unrotated**2, axis=1) / len(unrotated))

    def transform(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """The scores of new samples."""
        return self.variables.scores(new, self.weights, threads, max_memory)

    def reconstruct(self) -> Floats:
        """The fitted table, in the data's units."""
        return self.variables.fitted(self.scores, self.loadings)

    def residual_ss(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """Each new sample's residual sum of squares, on the scale of ``loss``."""
        table = self.variables.align(new, max_memory)
        scores = self.variables.project(table, self.weights, threads)
        return self.variables.residual_ss(table, scores, self.loadings, threads)

    def rotate(self, method: Method | None = None, **options: Unpack[RotationOptions]) -> Self:
        """The same model with its components rotated, as by :func:`lsfast.rotate`."""
        names = self.variables.names
        new, change = rotate_again(self.loadings, self.transformation, names, method, **options)
        return replace(
            self,
            eigenvalues=explained_variances(new.loadings, new.phi),
            weights=self.weights @ change,
            loadings=new.loadings,
            phi=new.phi,
            transformation=new.transformation,
            _scores=None if self._scores is None else self._scores @ change,
        )

    def _parts(self) -> Parts:
        variable = Axis("variable", self.variables.names)
        by_variable = (variable, COMPONENT)
        parts = parts_of(
            self,
            eigenvalues=(COMPONENT,),
            communalities=(variable,),
            loadings=by_variable,
            weights=by_variable,
            phi=COMPONENT_PAIRS,
        )
        if self._scores is not None:
            parts |= parts_of(self, scores=(Axis("sample", self.row_labels), COMPONENT))
        return parts

    def _describe(self) -> dict[str, object]:
        return {"variables": len(self.weights), "rank": self.rank} | super()._describe()


@limits_blas
def pca(
    X: ArrayLike,
    rank: int,
    *,
    standardize: bool = True,
    precomputed: bool = False,
    n_samples: int | None = None,
    threads: int | None = None,
    max_memory: Memory = None,
) -> PcaResult:
    """Find the linear combinations of the variables from which these are best reconstructed.

    Minimises ``|Z - Z B A'|^2`` over weights ``B`` and loadings ``A``, where the scores ``Z B``
    are standardised and uncorrelated.

    Parameters
    ----------
    X
        An array or a frame of samples by variables, with no missing cell. It is read in place.
    rank
        The number of components.
    standardize
        Whether Z holds standard scores (divisor n), or is only centred.
    precomputed
        Whether ``X`` is a correlation or covariance matrix. There are then no scores.
    n_samples
        The number of samples behind that matrix. Without it, ``loss`` is per sample.
    threads
        The number of threads for the passes over ``X``.
    max_memory
        As for :func:`parafac`.

    Examples
    --------
    >>> pca([[1, 2], [2, 1], [3, 4], [4, 3]], 1).eigenvalues
    array([1.6])
    """
    table = as_table(X, "X", max_memory=max_memory)
    n, p = table.n_rows, table.n_columns
    standardize = check_flag(standardize, "standardize")
    precomputed = check_flag(precomputed, "precomputed")
    n_samples = check_n_samples(n_samples, precomputed)
    rank = check_integer(rank, "rank", least=1, most=min(n, p))
    threads = check_threads(threads)
    check_workspace((n + 3 * p) * rank, f"rank={rank} on shape {(n, p)}")
    serial_blas(min(n, p))
    wide = p > n
    if precomputed:
        moments = given_moments(table)
    else:
        check_raw_data(table)
        moments, n_samples = find_moments(table, correlations=not wide, threads=threads), n
    warn_if_constant(table, moments.spread, standardize)
    sizes, unit = preprocessed_sizes(moments.spread, standardize)

    # A wide table is decomposed by the cross-products of its samples.
    scaled = ScaledTable(table, moments, sizes, threads, transposed=wide)
    if not moments.spread.any():
        best = _Axes(np.empty(0), np.empty((p, 0)), 0.0, 0)
    else:
        best = _given_axes(scaled.gram(), rank) if precomputed else _axes(scaled, rank)
    warn_if_short(len(best.values), rank)
    lengths, directions = np.sqrt(best.values), best.vectors
    if wide and lengths.size:
        # Rounding leaks the large components into the small, whose weights would magnify them.
        directions, upper = np.linalg.qr(scaled.times(best.vectors / lengths))
        directions *= np.sign(upper.diagonal())
    signs = column_signs(directions)
    directions = directions * signs * (moments.spread > 0)[:, None]
    weights = padded(directions / (lengths * unit), rank)
    variables = Variables.of(table, moments, standardize=standardize, precomputed=precomputed)
    scores = None
    if wide and lengths.size:
        scores = padded(best.vectors * (signs * n**0.5), rank)
    elif not precomputed:
        scores = variables.project(table, weights, threads)
    total = best.rest + float(best.values.sum())
    return PcaResult(
        eigenvalues=padded(best.values, rank) * unit * unit,
        weights=weights,
        loadings=padded(directions * (lengths * unit), rank),
        phi=np.eye(rank),
        transformation=np.eye(rank),
        data_rank=best.data_rank,
        n_samples=n_samples,
        variables=variables,
        row_labels=None if precomputed else table.row_labels,
        _scores=scores,
        loss=best.rest * (n_samples or 1) * unit * unit,
        explained=1 - best.rest / total if total else 1.0,
    )


class _Axes(NamedTuple):
    """The leading eigenvalues and eigenvectors of M'M, as far as M has any."""

    values: Floats
    vectors: Floats
    rest: float
    """The sum of the other eigenvalues."""
    data_rank: int


def _axes(scaled: ScaledTable, rank: int) -> _Axes:
    table, moments, gram = scaled.table, scaled.moments, scaled.gram()
    best = max_quadratic_form(gram, rank)
    if scaled.transposed:
        triangle = row_triangle(scaled, gram)
    else:
        noise = partial(relative_noise, table, moments)
        triangle = column_triangle(table, moments, scaled.threads, noise)
    rest = float(np.trace(gram)) - best.value
    if min(best.terms[-1], rest) > SURE * best.terms[0]:
        return _Axes(best.terms, best.x, rest, triangle.rank)

    # The last component or the loss drowns in the rounding of M'M, but not in that of its root.
    root = triangle.root if scaled.transposed else triangle.root * scaled.sizes
    axes = max_bilinear_form(root, triangle.rank)
    resolved = int(np.sum(axes.terms > _CUTOFF * len(gram) ** 0.5 * axes.terms[0]))
    found, values = min(rank, resolved), axes.terms**2
    return _Axes(values[:found], axes.y[:, :found], float(values[found:].sum()), resolved)


def _given_axes(gram: Floats, rank: int) -> _Axes:
    spectrum = max_quadratic_form(gram, len(gram))
    values = spectrum.terms
    if values[-1] < -ROUNDING * values[0]:
        warn("X is indefinite, so no samples have these covariances, and the loss is understated")
    else:
        values = np.maximum(values, 0)
    data_rank = int(np.sum(values > _CUTOFF * len(values) * values[0]))
    found = min(rank, data_rank)
    return _Axes(values[:found], spectrum.x[:, :found], float(values[found:].sum()), data_rank)
