"""Principal components of the observed cells, and the scores of incomplete rows.

A table is a PARAFAC array with a third axis of length 1. So that solver fits it, and bounds it
where it must.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lsfast import _core
from lsfast._inputs.iteration import IterationOptions
from lsfast._inputs.tables import Table, refuse_infinite, refuse_range
from lsfast._inputs.weights import SampleWeights
from lsfast._moments.complete import summed_moments
from lsfast._moments.moments import Moments, warn_if_constant
from lsfast._moments.pairwise import observed_moments
from lsfast._results.variables import Variables
from lsfast._sources.multiway import with_masks
from lsfast._sources.tables import PER_ROW, SUM, StoredTable
from lsfast._types import Floats
from lsfast._warnings import ConvergenceWarning, DegeneracyWarning, warn
from lsfast.linalg.support import EPSILON, singular_vectors, size_of
from lsfast.multivariate.scaled_table import preprocessed_sizes

DEFAULT_TOL = 1e-12
DEFAULT_MAX_ITER = 10_000
# The penalty that picks a small model where many would fit the observed cells exactly.
_DECIDING_RIDGE = 1e-3
# A component below this share of the first is what convergence left of none.
_NO_COMPONENT = 1e-9
_MOST_NAMED = 10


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

    def completed(self, z: Floats) -> Floats:
        """In place. A row without observed cells, or with an infinite one, becomes NaN."""
        z[np.isinf(z).any(axis=1)] = np.nan
        ones = np.ones((1, self.basis.shape[1]))
        coordinates, _ = _core.score(
            (z[:, :, None], []),
            False,
            1,
            factors=[ones, self.basis, ones],
            nonnegative=False,
            ridge=self.ridge,
            unit=1.0,
            center=(),
            scale=(),
            offsets=[None] * 3,
            scale_origin=[],
            scales=[np.empty(0)] * 3,
            fits_offsets=False,
        )
        fitted = np.matmul(coordinates, self.basis.T, out=np.empty_like(z))
        np.copyto(z, fitted, where=np.isnan(z))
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
    z = filler.completed(variables.apply(block))
    z[shares == 0] = 0
    z *= np.sqrt(shares)[:, None] / unit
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

    @classmethod
    def of(cls, table: Table, correlations: bool, threads: int) -> "Observed":
        moments = summed_moments(table, True, correlations, threads)
        if np.isfinite(moments.spread).all():
            return cls(table, moments)
        in_rows, in_columns = count_observed(table, threads)
        n_observed = int(in_columns.sum())
        if not n_observed:
            raise ValueError(f"{table.name} has no observed cell")
        n_missing = table.n_counted * table.n_columns - n_observed
        table = replace(table, weights=SampleWeights.of(table.row_weights * (in_rows > 0)))
        if n_observed < table.n_counted * np.count_nonzero(in_columns):
            moments, counts = observed_moments(table, threads)
            return cls(table, moments, n_missing, counts)
        moments = summed_moments(table, True, correlations, threads, hidden=in_columns == 0)
        if not np.isfinite(moments.spread).all():
            refuse_infinite(table)
            refuse_range(table)
        return cls(table, moments, n_missing)

    def warn_of_idle_columns(self, standardize: bool) -> None:
        """Those that are never observed, and those that are constant."""
        table, unseen = self.table, np.isnan(self.moments.mean)
        warn_if_constant(table, self.moments.spread, standardize, unseen)
        if places := np.flatnonzero(unseen).tolist():
            names = [table.names[j] if table.names else j for j in places[:_MOST_NAMED]]
            more = f" and {len(places) - len(names):,} more" if len(places) > len(names) else ""
            warn(
                f"{table.name} is missing throughout the columns {names}{more}; they have no "
                "effect on the fit, and get zero loadings and a mean of NaN"
            )


def count_observed(table: Table, threads: int | None = None) -> list[Floats]:
    """The observed cells of each row and of each column, in the rows that count."""
    return table.reduce(_count_cells, [PER_ROW, SUM], table.row_weights, threads=threads)


def _count_cells(block: Floats, weights: Floats) -> tuple[Floats, Floats]:
    seen = ~np.isnan(block)
    seen[weights == 0] = False
    return seen.sum(axis=1, dtype=np.int32), seen.sum(axis=0, dtype=np.int32)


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


def fit_observed(
    observed: Observed, rank: int, standardize: bool, options: IterationOptions
) -> ObservedFit:
    """Minimise the weighted sum of squares of the observed cells over means, scores and loadings.

    The scales are the spreads of the observed cells.
    """
    table, moments, _, counts = observed
    assert counts is not None
    varies = moments.spread > 0
    sizes, unit = preprocessed_sizes(moments.spread, standardize)
    variables = Variables.of(table, moments, standardize=standardize)
    rank = min(rank, int(varies.sum()), table.n_counted - 1)
    fit = _solve(observed, variables.scale * unit, rank, options)
    basis = fit["factors"][1] * fit["factors"][2] * varies[:, None]
    ridge = fit["ridge"] * fit["observed_share"]
    if not ridge:
        # A row with too few cells gets the least standardised scores, whatever the solver's basis.
        rows = np.linalg.qr(fit["factors"][0] * fit["weights"], mode="r")
        _, lengths, axes = singular_vectors(rows @ basis.T, rank)
        real = lengths > _NO_COMPONENT * lengths[0]
        basis = axes[:, real] * (lengths[real] / lengths[0]) * varies[:, None]
    filler = Filler(basis, ridge)
    offsets = np.asarray(fit["offsets"][0]).ravel()
    remainder = np.where(varies, 0, moments.remainder)
    variables = replace(
        variables, mean=np.where(varies, offsets, moments.mean), _remainder=remainder
    )

    # The rows are scored as new ones will be, and the model is then turned to its principal axes.
    penalized = np.vstack([basis, ridge**0.5 * np.eye(basis.shape[1])])
    weights = np.linalg.pinv(penalized, EPSILON)[:, : len(basis)].T * varies[:, None]
    coordinates = filler.scores(variables, table, weights, options["n_threads"])
    counted = table.row_weights > 0
    roots = np.sqrt(table.row_weights[counted] / table.total_weight)[:, None]
    upper = np.linalg.qr(coordinates[counted] / unit * roots, mode="r")
    _, lengths, axes = singular_vectors(upper @ basis.T, len(upper))
    real = lengths > _NO_COMPONENT * lengths[0]
    turn = basis.T @ axes[:, real] / (lengths[real] * unit)
    loadings = axes[:, real] * (lengths[real] * unit) * varies[:, None]
    total = float(counts @ (sizes * varies) ** 2)
    return ObservedFit(
        variables=variables,
        filler=filler,
        weights=weights @ turn,
        loadings=loadings,
        scores=coordinates @ turn,
        unexplained=fit["report"]["loss"] * (table.total_weight / table.n_rows) / total,
        total=total,
        unit=unit,
        ridge=fit["ridge"],
        converged=fit["report"]["ending"] == "converged",
    )


def _solve(
    observed: Observed, divisors: Floats, rank: int, options: IterationOptions
) -> "_core.ParafacFit":
    table, moments, _, counts = observed
    assert counts is not None
    assert table.roots is not None
    varies, counted = moments.spread > 0, table.roots > 0
    n, p = table.n_samples, int(varies.sum())
    n_cells = counts[varies].sum() * n / table.total_weight
    undetermined = n_cells <= p + rank * (n - 1 + p - rank)
    masks = [
        (shown, False)
        for shown in (counted[:, None, None], varies[None, :, None])
        if not shown.all()
    ]
    data: _core.Data
    if isinstance(table.data, StoredTable):
        data = table.data.as_array(masks)
    else:
        first, *others = table.data
        values = table.to_array() if others else first
        data = with_masks(values.reshape(table.n_rows, -1)[:, :, None], masks)
    fit = _core.fit_parafac(
        data,
        rank,
        constraints=[None] * 3,
        center=[0],
        scale=[],
        multipliers=[
            np.where(counted, table.roots, 1),
            np.where(varies, 1 / divisors, 1),
            np.ones(1),
        ],
        ridge=_DECIDING_RIDGE if undetermined else None,
        textbook=False,
        spares_noise=False,
        init=[],
        **options,
    )
    if undetermined or fit["ridge"]:
        cause = (
            "are too few to determine"
            if undetermined
            else "would let the missing ones grow far beyond them with"
        )
        warn(
            f"the observed cells of {table.name} {cause} {rank} components. The model was fitted "
            f"under ridge={fit['ridge']:g}, which bounds it. Use fewer components, or leave out "
            "the rows and columns with the fewest observed cells",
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
    return fit
