"""The groups of a simultaneous components analysis, reduced to their covariance matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lsfast._inputs.tables import Table
from lsfast._moments.complete import find_moments
from lsfast._moments.given import ROUNDING, check_raw_data, given_moments
from lsfast._moments.moments import warn_if_constant
from lsfast._results.variables import Variables
from lsfast._types import Floats
from lsfast._warnings import warn
from lsfast.linalg.support import eigenvectors, is_definite

# From this order on, iterating for a few eigenvectors is quicker than finding all eigenvalues.
_LARGE_ORDER = 400


@dataclass(slots=True)
class Group:
    table: Table
    variables: Variables
    matrix: Floats
    """The covariances of the preprocessed variables, over ``unit ** 2``."""
    unit: float
    spread: Floats

    @classmethod
    def of(cls, table: Table, *, standardize: bool, precomputed: bool, threads: int) -> "Group":
        if precomputed:
            moments = given_moments(table)
            if not is_definite(moments.correlations, ROUNDING * table.n_columns):
                raise ValueError(
                    f"{table.name} is indefinite, so no samples have these covariances"
                )
        else:
            check_raw_data(table)
            moments = find_moments(
                table, correlations=True, threads=threads_for_pass(table, threads)
            )
        if not moments.spread.any():
            warn_if_constant(table, moments.spread)  # refuses it
        matrix, unit = moments.correlations, 1.0
        if not standardize:
            unit = float(moments.spread.max())
            matrix *= np.outer(moments.spread / unit, moments.spread / unit)
        variables = Variables.of(table, moments, standardize=standardize, precomputed=precomputed)
        # Either order holds a symmetric matrix, and the extension reads C order in place.
        if matrix.flags.f_contiguous:
            matrix = matrix.T
        return cls(table, variables, matrix, unit, moments.spread)

    def bound(self, rank: int) -> float:
        """The share of the variance that the group's own principal components explain."""
        if len(self.matrix) < _LARGE_ORDER:
            leading = np.linalg.eigvalsh(self.matrix)[-rank:]
        else:
            leading, _ = eigenvectors(self.matrix, rank)
        return min(float(leading.sum() / self.matrix.trace()), 1.0)

    def scores(self, weights: Floats, threads: int) -> Floats:
        own = weights * (self.spread > 0)[:, None]
        return self.variables.project(self.table, own, threads_for_pass(self.table, threads))


def threads_for_pass(table: Table, threads: int) -> int:
    """Each pass starts its own threads, which many small groups would not repay."""
    small = isinstance(table.data, list) and table.n_rows * table.n_columns**2 < 2e7
    return 1 if small and table.n_rows * table.n_columns < 3e5 else threads


def warn_of_constant_columns(groups: Sequence[Group]) -> None:
    """One warning, which names them for all groups."""
    places = []
    for group in groups:
        if constant := np.flatnonzero(group.spread == 0).tolist():
            names = group.table.names
            columns = constant if names is None else [names[j] for j in constant]
            places.append(f"{columns} of {group.table.name}")
    if places:
        warn(
            f"the columns {', '.join(places)} are constant, at least up to rounding; "
            "they get zero loadings there"
        )
