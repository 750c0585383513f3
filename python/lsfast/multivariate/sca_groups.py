"""The groups of a simultaneous components analysis, reduced to their covariance matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lsfast import _core
from lsfast._inputs.tables import Table
from lsfast._moments.complete import find_moments
from lsfast._moments.given import ROUNDING, check_raw_data, given_moments
from lsfast._moments.moments import warn_if_constant
from lsfast._results.variables import Variables
from lsfast._types import Floats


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
        else:
            check_raw_data(table)
            moments = find_moments(
                table, correlations=True, threads=threads_for_pass(table, threads)
            )
        matrix, unit = moments.correlations, 1.0
        if standardize:
            warn_if_constant(table, moments.spread)
        elif not (unit := float(moments.spread.max())):
            raise ValueError(f"{table.name} has no variance")
        else:
            matrix *= np.outer(moments.spread / unit, moments.spread / unit)
        variables = Variables.of(table, moments, standardize=standardize, precomputed=precomputed)
        # Either order holds a symmetric matrix, and the extension reads C order in place.
        return cls(
            table,
            variables,
            matrix.T if matrix.flags.f_contiguous else matrix,
            unit,
            moments.spread,
        )


def threads_for_pass(table: Table, threads: int) -> int:
    """Each pass starts its own threads, which many small groups would not repay."""
    small = isinstance(table.data, list) and table.n_rows * table.n_columns**2 < 2e7
    return 1 if small and table.n_rows * table.n_columns < 3e5 else threads


def totals_and_bounds(groups: Sequence[Group], rank: int, threads: int) -> tuple[Floats, Floats]:
    """Each matrix's trace, and the share of it that its own principal components explain."""
    traces, leading, least = _core.group_spectra([g.matrix for g in groups], rank, threads)
    if (indefinite := least < -ROUNDING * leading).any():
        name = groups[int(indefinite.argmax())].table.name
        raise ValueError(f"{name} is indefinite, so no samples have these covariances")
    return traces, np.minimum(leading / traces, 1)
