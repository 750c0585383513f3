"""Principal components analysis."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast import _core
from lsfast._data.checks import check_flag, check_integer, check_workspace
from lsfast._data.frames import row_labels
from lsfast._data.iteration import check_threads
from lsfast._data.moments import (
    check_n_samples,
    check_raw_data,
    check_varying,
    find_moments,
    given_moments,
)
from lsfast._data.tables import as_table
from lsfast._results.base import Result
from lsfast._results.parts import COMPONENT, COMPONENT_PAIRS, Axis, Parts, parts_of
from lsfast._results.variables import Variables
from lsfast._types import Floats, Memory
from lsfast._warnings import FitWarning
from lsfast.linalg import Maximum, max_bilinear_form
from lsfast.linalg._forms import symmetric_maximum
from lsfast.linalg._range import EPSILON
from lsfast.multivariate.reduction import (
    SURE,
    View,
    padded,
    preprocessed_sizes,
    warn_if_short,
)
from lsfast.multivariate.rotation import Method, RotationOptions, explained_variances, rotate_again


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
    wide = p > n
    if precomputed:
        moments = given_moments(table)
    else:
        check_raw_data(table)
        moments, n_samples = find_moments(table, correlations=not wide, threads=threads), n
    if standardize:
        check_varying(table, moments.spread)
    sizes, unit = preprocessed_sizes(moments.spread, standardize)

    view = View(table.data, n, moments, sizes, wide, threads)
    values, axes, data_rank = _given_axes(view.spectrum()) if precomputed else _axes(view, rank)
    found = min(rank, data_rank)
    warn_if_short(found, rank)
    lengths, axes = np.sqrt(values[:found]), axes[:, :found]
    scores, directions = None, axes.copy() if found else np.empty((p, 0))
    if wide and found:
        # Rounding leaks the large components into the small, whose weights would magnify them.
        scores, directions = axes * n**0.5, _core.orthonormalized(view.times(axes / lengths))
    signs = _core.column_signs(directions)
    weights = padded(directions * (signs / lengths / unit), rank)
    directions *= signs * lengths * unit
    variables = Variables.of(table, moments, standardize=standardize, precomputed=precomputed)
    if scores is not None:
        scores = padded(scores * signs, rank)
    elif not precomputed:
        scores = variables.project(table, weights, threads)
    rest, total = float(values[found:].sum()), float(values.sum())
    return PcaResult(
        eigenvalues=padded(values[:found], rank) * unit * unit,
        weights=weights,
        loadings=padded(directions, rank),
        phi=np.eye(rank),
        transformation=np.eye(rank),
        data_rank=data_rank,
        n_samples=n_samples,
        variables=variables,
        row_labels=None if precomputed else row_labels(table.index),
        _scores=scores,
        loss=rest * (n_samples or 1) * unit * unit,
        explained=1 - rest / total if total else 1.0,
    )


def _axes(view: View, rank: int) -> tuple[Floats, Floats, int]:
    """The eigenvalues and eigenvectors of M'M, and the rank of M.

    The eigenvalues beyond ``rank`` may come as one sum.
    """
    gram = view.gram()
    if max(5 * rank, 33) <= len(gram) and (leading := _leading_axes(view, gram, rank)):
        return leading
    spectrum = view.spectrum(gram)
    values = spectrum.terms
    # Neither the last kept eigenvalue nor the loss may drown in rounding.
    accurate = min(values[rank - 1], values[min(rank, len(values) - 1) :].sum()) > SURE * values[0]
    noise = np.sum(np.square(view.noise))
    if accurate and values[-1] > SURE**2 * values[0] + noise:
        return values, spectrum.x, len(values)
    root = view.root(spectrum)
    data_rank = view.rank(spectrum, root)
    if accurate:
        return values, spectrum.x, data_rank
    best = max_bilinear_form(root, len(root))
    return best.terms**2, best.y, data_rank


def _leading_axes(view: View, gram: Floats, rank: int) -> tuple[Floats, Floats, int] | None:
    """Without the other eigenvalues, if none of them is in doubt."""
    order, total = len(gram), float(np.trace(gram))
    if not total:
        return None
    # Centring takes the constant from the span of the samples. It goes back in for the test.
    restored = gram + total / order**2 if view.transposed else gram
    floor = SURE**2 * total + np.sum(np.square(view.noise))
    if not _core.is_definite(restored.T, -floor, view.threads):
        return None
    best = symmetric_maximum(gram, rank, view.threads)
    if min(best.terms[-1], total - best.value) < 100 * SURE * best.terms[0]:
        return None
    return np.append(best.terms, total - best.value), best.x, order - view.transposed


def _given_axes(spectrum: Maximum) -> tuple[Floats, Floats, int]:
    values = spectrum.terms
    if values[-1] < -SURE * values[0]:
        warnings.warn(
            "X is indefinite, so no samples have these covariances, and the loss is understated",
            FitWarning,
            stacklevel=3,
        )
    else:
        values = np.maximum(values, 0)
    return values, spectrum.x, int(np.sum(values > 8 * len(values) * EPSILON * values[0]))
