"""The groups of a simultaneous components analysis, reduced to their covariance matrices."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from lsfast import _core
from lsfast._inputs.readers import read
from lsfast._inputs.tables import Table, as_table, rows_by_name, with_columns
from lsfast._moments.complete import find_moments
from lsfast._moments.given import ROUNDING, as_correlations, check_raw_data, given_moments
from lsfast._moments.moments import warn_if_constant
from lsfast._results.variables import Variables
from lsfast._types import Floats, Label, Memory
from lsfast._warnings import warn
from lsfast.linalg.support import eigenvectors, is_definite

# From this order on, iterating for a few eigenvectors is quicker than the tridiagonal form.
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
    def of(cls, table: Table, standardize: bool, precomputed: bool, threads: int) -> "Group":
        if precomputed:
            moments = given_moments(table)
        else:
            check_raw_data(table)
            moments = find_moments(table, correlations=True, threads=threads)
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

    def scores(self, weights: Floats, threads: int) -> Floats:
        own = weights * (self.spread > 0)[:, None]
        return self.variables.project(self.table, own, threads)


def group_table(
    X: object,
    name: str,
    dim: str | None,
    precomputed: bool,
    max_memory: Memory,
    names: Sequence[Label] | None,
) -> Table:
    """A group, or its matrix, in the order of ``names`` if it has names too."""
    data = with_columns(read(X, name), name, None, dim)
    ordered = rows_by_name(data, names, name) if precomputed else data
    return as_table(ordered, name, names=names, max_memory=max_memory)


def checked_bounds(groups: Sequence[Group], rank: int, threads: int) -> Floats:
    """The share of each group's variance that its own principal components explain.

    A precomputed matrix that is indefinite has no such share, and is refused.
    """
    matrices = [group.matrix for group in groups]
    order = len(matrices[0])
    if order < _LARGE_ORDER:
        leading, least = _core.group_spectra(matrices, rank, threads)
    else:
        leading = np.array([eigenvectors(matrix, rank)[0].sum() for matrix in matrices])
        least = np.zeros(len(groups))
    for group in compress(groups, least <= ROUNDING):
        # Judged on the correlations, where large variables cannot hide small ones.
        given = group.variables.mean is None
        if given and not is_definite(as_correlations(group.matrix)[1], ROUNDING * order):
            name = group.table.name
            raise ValueError(f"{name} is indefinite, so no samples have these covariances")
    shares: Floats = leading / np.array([matrix.trace() for matrix in matrices])
    return np.minimum(shares, 1)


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
