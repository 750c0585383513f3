"""The groups of a simultaneous components analysis, reduced to their covariance matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lsfast import _core
from lsfast._data.moments import check_raw_data, check_varying, find_moments, given_moments
from lsfast._data.tables import Table
from lsfast._results.variables import Variables
from lsfast._types import Floats
from lsfast.linalg import max_quadratic_form
from lsfast.multivariate.reduction import SURE

# Up to this order LAPACK saves less than its threads cost, which spin on while the solver runs.
_SMALL = 160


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
        # Either order holds a symmetric matrix, and the extension reads C order in place.
        return cls(table, variables, matrix.T if matrix.flags.f_contiguous else matrix, unit)


def own_bounds(groups: Sequence[Group], rank: int, threads: int) -> Floats:
    """The share of each group's variance that its own principal components explain."""
    matrices = [group.matrix for group in groups]
    if len(matrices[0]) <= _SMALL:
        values = _core.group_eigenvalues(matrices, rank, threads)
    else:
        values = np.array([np.linalg.eigvalsh(m)[[*range(-1, -rank - 1, -1), 0]] for m in matrices])
    if (indefinite := values[:, -1] < -SURE * values[:, 0]).any():
        name = groups[int(indefinite.argmax())].table.name
        raise ValueError(f"{name} is indefinite, so no samples have these covariances")
    return np.asarray(np.minimum(values[:, :-1].sum(axis=1) / [m.trace() for m in matrices], 1))


def spectrum(symmetric: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues, descending, and the eigenvectors."""
    if len(symmetric) <= _SMALL:
        return _core.symmetric_eigen(symmetric)
    best = max_quadratic_form(symmetric, len(symmetric))
    return best.terms, best.x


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
