"""The groups of a simultaneous components analysis, reduced to their covariance matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lsfast._data.moments import check_raw_data, check_varying, find_moments, given_moments
from lsfast._data.tables import Table
from lsfast._results.variables import Variables
from lsfast._types import Floats
from lsfast.multivariate.reduction import SURE


@dataclass(slots=True)
class Group:
    table: Table
    variables: Variables
    matrix: Floats
    """The covariances of the preprocessed variables, over ``unit ** 2``."""
    unit: float

    @classmethod
    def of(cls, table: Table, *, standardize: bool, precomputed: bool, threads: int) -> "Group":
        if precomputed:
            moments = given_moments(table)
        else:
            check_raw_data(table)
            moments = find_moments(table, correlations=True, threads=threads)
        matrix, unit = moments.correlations, 1.0
        if standardize:
            check_varying(table, moments.spread)
        elif not (unit := float(moments.spread.max())):
            raise ValueError(f"{table.name} has no variance")
        else:
            matrix *= np.outer(moments.spread / unit, moments.spread / unit)
        variables = Variables.of(table, moments, standardize=standardize, precomputed=precomputed)
        return cls(table, variables, matrix, unit)

    def bound(self, rank: int) -> float:
        """The share of the variance that the group's own principal components explain."""
        values = np.linalg.eigvalsh(self.matrix)
        if values[0] < -SURE * values[-1]:
            raise ValueError(
                f"{self.table.name} is indefinite, so no samples have these covariances"
            )
        return min(float(values[-rank:].sum() / values.sum()), 1.0)


def regress_on_components(
    matrices: Sequence[Floats], weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each group: the components' covariances, the pattern, and the explained share."""
    structures = np.array([matrix @ weights for matrix in matrices])
    phis = weights.T @ structures
    phis = (phis + phis.swapaxes(1, 2)) / 2
    patterns = structures @ np.linalg.pinv(phis, rtol=1e-14 * len(phis[0]), hermitian=True)
    explained = np.sum(patterns * structures, axis=(1, 2)) / [m.trace() for m in matrices]
    return phis, patterns, np.minimum(explained, 1)
