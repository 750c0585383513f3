"""Principal components of the observed cells, and the scores of incomplete rows.

A table is a PARAFAC array with a third axis of length 1, so that solver fits it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lsfast import _core
from lsfast._inputs.iteration import IterationOptions
from lsfast._inputs.tables import Table, refuse_infinite, refuse_range, some_of
from lsfast._inputs.weights import SampleWeights
from lsfast._moments.complete import summed_moments
from lsfast._moments.moments import Moments, warn_of_idle_columns
from lsfast._moments.pairwise import Survey, observed_moments
from lsfast._results.variables import Variables
from lsfast._sources.multiway import with_masks
from lsfast._sources.tables import PER_ROW, SUM, StoredTable
from lsfast._types import Floats
from lsfast._warnings import ConvergenceWarning, DegeneracyWarning, warn
from lsfast.linalg.support import largest_entry, singular_vectors, size_of
from lsfast.multivariate.scaled_table import preprocessed_sizes

DEFAULT_TOL = 1e-12
DEFAULT_MAX_ITER = 10_000
# The penalty that picks a small model where many would fit the observed cells exactly.
_DECIDING_RIDGE = 0.01
_LEAST_RIDGE = 1e-6
# A plain fit is judged after this many iterations, since one that diverges would take thousands.
_TRIAL_ITERATIONS = 50
# With at most this share of the cells missing, local minima are rare, and few starts find the best.
# PARAFAC's own rule would go on, as it takes starts that differ by a rotation for rivals.
_FEW_MISSING = 0.25
_FEW_STARTS = 3
# A model value is wild if it is this many times the largest observed one.
_WILD = 1.5
# A component below this share of the first is what convergence left of none.
_NO_COMPONENT = 1e-9
_BLOCK_CELLS = 50_000


class Filler(NamedTuple):
    """It fills a row z from ``basis @ f``, for the f that minimises, over the observed cells,
    ``|z - basis @ f|^2 + ridge |f|^2``."""

    basis: Floats
    ridge: float = 0.0

    @classmethod
    def of(cls, loadings: Floats, transformation: Floats | None = None) -> "Filler":
        """By least squares. A row with too few cells gets the least unrotated scores."""
        if transformation is not None:
            loadings = np.asarray(np.linalg.solve(transformation.T, loadings.T).T)
        return cls(loadings / size_of(loadings))

    def coordinates(
        self, data: "_core.Data", threads: int = 1, variables: Variables | None = None
    ) -> Floats:
        """Each row's f; NaN if it has no observed cell. ``variables`` preprocess the data."""
        ones, unscaled = np.ones((1, self.basis.shape[1])), np.empty(0)
        mean = None if variables is None else variables.mean
        return _core.score(
            data,
            False,
            threads,
            factors=[ones, self.basis, ones],
            nonnegative=False,
            ridge=self.ridge,
            unit=1.0,
            center=() if mean is None else (0,),
            scale=() if variables is None else (1,),
            offsets=[None if mean is None else mean[None, :, None], None, None],
            scale_origin=[],
            scales=[unscaled, unscaled if variables is None else variables.scale, unscaled],
            fits_offsets=False,
        )[0]

    def completed(self, z: Floats) -> Floats:
        """In place. A row without observed cells, or with an infinite one, becomes NaN."""
        z[np.isinf(z).any(axis=1)] = np.nan
        coordinates = self.coordinates((z[:, :, None], []))
        fitted = np.matmul(coordinates, self.basis.T, out=np.empty_like(z))
        np.copyto(z, fitted, where=np.isnan(z))
        return z

    def weighted_rows(
        self, variables: Variables, unit: float, block: Floats, shares: Floats
    ) -> Floats:
        """The completed, preprocessed rows over ``unit``, times the roots of their shares."""
        z = self.completed(variables.apply(block))
        z[shares == 0] = 0
        z *= np.sqrt(shares)[:, None] / unit
        return z

    def scores(
        self, variables: Variables, table: Table, weights: Floats, threads: int | None
    ) -> Floats:
        """The completed, preprocessed rows times ``weights``."""
        scores = variables.project_complete(table, weights, threads)
        if np.isnan(scores[:, 0]).any():
            of_block = partial(_block_scores, self, variables, weights)
            (scores,) = table.reduce(of_block, [PER_ROW], scores, threads=threads)
        if np.isnan(scores[:, 0]).any():
            refuse_infinite(table)
        return scores

    def covariances(self, variables: Variables, table: Table, unit: float, threads: int) -> Floats:
        """Of the completed, preprocessed table over ``unit``."""
        of_block = partial(_block_products, self, variables, unit)
        shares = table.row_weights / table.total_weight
        return table.reduce(of_block, [SUM], shares, threads=threads)[0]


def _block_scores(
    filler: Filler, variables: Variables, weights: Floats, block: Floats, known: Floats
) -> list[Floats]:
    scores, incomplete = known.copy(), np.isnan(known[:, 0])
    if incomplete.any():
        rows = block if incomplete.all() else block[incomplete]
        scores[incomplete] = filler.completed(variables.apply(rows)) @ weights
    return [scores]


def _block_products(
    filler: Filler, variables: Variables, unit: float, block: Floats, shares: Floats
) -> list[Floats]:
    z = filler.weighted_rows(variables, unit, block, shares)
    return [z.T @ z]


class Observed(NamedTuple):
    """A table's moments, and what it lacks."""

    table: Table
    """Rows without observed cells have the weight 0."""
    moments: Moments
    """A column that is never observed has the mean NaN and the spread 0."""
    n_missing: int = 0
    counts: Floats | None = None
    """The weight of each column's observed cells. None if no more than whole rows and columns
    are missing, and the moments are those of the rest."""
    reach: Floats | float = 0.0
    """With ``counts``, how far each column's values lie from its mean."""

    @classmethod
    def of(cls, table: Table, correlations: bool, threads: int) -> "Observed":
        moments = summed_moments(table, True, correlations, threads)
        if np.isfinite(moments.spread).all():
            return cls(table, moments)
        in_rows, in_columns, *_ = survey = Survey.of(table, threads)
        n_observed = int(in_columns.sum())
        if not n_observed:
            raise ValueError(f"{table.name} has no observed cell")
        n_missing = table.n_counted * table.n_columns - n_observed
        table = replace(table, weights=SampleWeights.of(table.row_weights * (in_rows > 0)))
        if n_observed < table.n_counted * np.count_nonzero(in_columns):
            moments, counts = observed_moments(table, survey, threads)
            return cls(table, moments, n_missing, counts, survey.reach)
        moments = summed_moments(table, True, correlations, threads, hidden=in_columns == 0)
        if not np.isfinite(moments.spread).all():
            refuse_range(table)
        return cls(table, moments, n_missing)

    def warn_of_idle_columns(self, standardize: bool) -> None:
        """Those that are never observed, and those that are constant."""
        warn_of_idle_columns(self.table, self.moments, standardize)


class ObservedFit(NamedTuple):
    """``Z ≈ scores @ loadings.T`` on the observed cells, with as many components as they support.

    The scores are standardised and uncorrelated, and equal the completed Z times ``weights``.
    """

    variables: Variables
    """With the fitted means."""
    filler: Filler
    weights: Floats
    loadings: Floats
    scores: Floats
    unexplained: float
    """The loss over ``total``."""
    total: float
    """The observed cells' sum of squares about their means, over ``unit ** 2``."""
    unit: float
    ridge: float
    converged: bool
    n_iter: int


def fit_observed(
    observed: Observed, rank: int, standardize: bool, options: IterationOptions
) -> ObservedFit:
    """Minimise the weighted sum of squares of the observed cells over means, scores and loadings.

    The scales are the spreads of the observed cells.
    """
    table, moments, counts = observed.table, observed.moments, observed.counts
    assert counts is not None
    varies, threads = moments.spread > 0, options["n_threads"]
    sizes, unit = preprocessed_sizes(moments.spread, standardize)
    rank = min(rank, int(varies.sum()), table.n_counted - 1)
    problem = _Problem(observed, Variables.of(table, moments, standardize=standardize), unit, rank)
    fit, variables, filler, coordinates, _ = problem.search(options)
    _warn_about(fit, table, rank, options)

    # The components are those of the completed table, so a ridge shrinks only the filled cells.
    basis, counted = filler.basis, table.row_weights > 0
    weights = np.linalg.pinv(basis, _NO_COMPONENT).T * varies[:, None]
    loss = fit["report"]["loss"] * (table.total_weight / table.n_rows)
    if filler.ridge or not counted.all():
        coordinates = filler.scores(variables, table, weights, threads)
        squares = variables.residual_ss(table, coordinates, basis, threads)
        loss = float(table.row_weights[counted] @ squares[counted]) / unit / unit
    roots = np.sqrt(table.row_weights[counted] / table.total_weight)[:, None]
    lengths, axes = _principal_axes(coordinates[counted] / unit * roots, basis)
    turn = basis.T @ axes / (lengths * unit)
    total = float(counts @ (sizes * varies) ** 2)
    return ObservedFit(
        variables=variables,
        filler=filler,
        weights=weights @ turn,
        loadings=axes * (lengths * unit) * varies[:, None],
        scores=coordinates @ turn,
        unexplained=loss / total,
        total=total,
        unit=unit,
        ridge=fit["ridge"],
        converged=fit["report"]["ending"] == "converged",
        n_iter=len(fit["report"]["history"]),
    )


def _principal_axes(rows: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """The real singular values of ``rows @ basis.T``, and their right vectors."""
    upper = np.linalg.qr(rows, mode="r")
    _, lengths, axes = singular_vectors(upper @ basis.T, len(upper))
    real = lengths > _NO_COMPONENT * lengths[0]
    return lengths[real], axes[:, real]


class _Attempt(NamedTuple):
    fit: "_core.ParafacFit"
    variables: Variables
    filler: Filler
    coordinates: Floats
    """Of the rows that count, found as those of new ones will be."""
    is_sound: bool
    """Whether its components neither diverge nor put wild values in the missing cells."""


@dataclass
class _Problem:
    observed: Observed
    variables: Variables
    unit: float
    rank: int

    def search(self, options: IterationOptions) -> _Attempt:
        """Plain least squares where that is sound. Otherwise the fit under a ridge.

        The ridge is the noise variance over that of an average component, so that it shrinks the
        scores about as probabilistic PCA does (Tipping and Bishop, 1999).
        """
        table, moments, _, counts, _ = self.observed
        assert counts is not None
        n, p, rank = table.n_samples, np.count_nonzero(moments.spread), self.rank
        n_cells = counts[moments.spread > 0].sum() * n / table.total_weight
        freedom = n_cells - p - rank * (n - 1 + p - rank)
        if freedom <= 0:
            return self._attempt(_DECIDING_RIDGE, options)
        brief = options.copy()
        brief["max_iter"] = min(options["max_iter"], _TRIAL_ITERATIONS)
        if n_cells >= (1 - _FEW_MISSING) * n * p:
            brief["n_starts"] = _FEW_STARTS
        plain = self._attempt(0.0, brief)
        cut_short = plain.fit["report"]["ending"] == "max_iter"
        if plain.is_sound and cut_short and options["max_iter"] > _TRIAL_ITERATIONS:
            first, *others = plain.fit["factors"]
            plain = self._attempt(0.0, options, [first * plain.fit["weights"], *others])
        if plain.is_sound:
            return plain
        noise = min((1 - plain.fit["report"]["explained"]) * n_cells / freedom, 1)
        ridge = noise * rank / (p - noise * (p - rank))
        return self._attempt(float(f"{max(ridge, _LEAST_RIDGE):.1g}"), options)

    def _attempt(
        self, ridge: float, options: IterationOptions, init: Sequence[Floats] = ()
    ) -> _Attempt:
        table, moments, *_ = self.observed
        varies, fit = moments.spread > 0, self._solve(ridge, options, init)
        rows, columns, layer = fit["factors"]
        basis = columns * layer * varies[:, None]
        if not ridge:
            # A row with too few cells gets the least standardised scores, whatever the basis was.
            lengths, axes = _principal_axes(rows * fit["weights"], basis)
            basis = axes * (lengths / lengths[0]) * varies[:, None]
        filler = Filler(basis, ridge * fit["observed_share"])
        variables = replace(
            self.variables,
            mean=np.where(varies, np.asarray(fit["offsets"][0]).ravel(), moments.mean),
            _remainder=np.where(varies, 0, moments.remainder),
        )
        coordinates = np.nan_to_num(filler.coordinates(self._data, options["n_threads"], variables))
        step = max(_BLOCK_CELLS // len(basis), 1)
        blocks = (coordinates[first : first + step] for first in range(0, table.n_rows, step))
        largest_model = max(largest_entry(block @ basis.T) for block in blocks)
        largest_cell = np.max((self.observed.reach / variables.scale)[varies])
        is_sound = fit["diagnosis"]["flaw"] == "none" and largest_model <= _WILD * largest_cell
        return _Attempt(fit, variables, filler, coordinates, bool(is_sound))

    @cached_property
    def _data(self) -> "_core.Data":
        """With masks for the rows of weight 0 and for the columns that do not vary."""
        table, moments, *_ = self.observed
        shown = (table.row_weights > 0)[:, None, None], (moments.spread > 0)[None, :, None]
        masks = [(mask, False) for mask in shown if not mask.all()]
        if isinstance(table.data, StoredTable):
            return table.data.as_array(masks)
        first, *others = table.data
        values = table.to_array() if others else first
        return with_masks(values.reshape(table.n_rows, -1)[:, :, None], masks)

    def _solve(
        self, ridge: float, options: IterationOptions, init: Sequence[Floats]
    ) -> "_core.ParafacFit":
        table, moments, *_ = self.observed
        assert table.roots is not None
        varies, counted = moments.spread > 0, table.roots > 0
        per_column = np.where(varies, 1 / (self.variables.scale * self.unit), 1)
        return _core.fit_parafac(
            self._data,
            self.rank,
            constraints=[None] * 3,
            center=[0],
            scale=[],
            multipliers=[np.where(counted, table.roots, 1), per_column, np.ones(1)],
            ridge=ridge,
            textbook=False,
            spares_noise=False,
            init=init,
            **options,
        )


def _warn_about(
    fit: "_core.ParafacFit", table: Table, rank: int, options: IterationOptions
) -> None:
    if fit["ridge"]:
        sparse = (Survey.of(table, options["n_threads"]).in_rows <= rank) & (table.row_weights > 0)
        emptiest = "the rows and columns with the fewest observed cells"
        if sparse.any():
            rows = some_of(sparse, table.row_names)
            emptiest = f"the emptiest rows: {rows} have no more cells than there are components"
        warn(
            f"{table.name} has too few observed cells for {rank} components: least squares would "
            "put wild or arbitrary values in the missing ones. These were estimated under "
            f"ridge={fit['ridge']:g}, which bounds them. For a plain fit use fewer components, or "
            f"leave out {emptiest}",
            DegeneracyWarning,
        )
    if fit["diagnosis"]["groups"]:
        warn(
            f"the rows of {table.name} fall into sets that share no observed column, so the data "
            "do not say how the components of one relate to those of another; fit the sets apart"
        )
    if fit["report"]["ending"] == "max_iter" and options["tol"]:
        warn(
            f"the fit to the observed cells of {table.name} had not converged after "
            f"max_iter={options['max_iter']} iterations; raise max_iter, or use fewer components",
            ConvergenceWarning,
        )
