"""What the factor methods share: their correlations, and the making of their result."""

from dataclasses import dataclass

import numpy as np

from lsfast._inputs.arrays import finite_matrix
from lsfast._inputs.checks import check_flag, check_integer
from lsfast._inputs.frames import in_order, rows_by_name
from lsfast._inputs.iteration import check_threads
from lsfast._inputs.tables import Table, as_table
from lsfast._moments.complete import summed_moments
from lsfast._moments.given import check_n_samples, check_raw_data, given_moments
from lsfast._moments.moments import warn_if_constant
from lsfast._moments.pairwise import pairwise_moments
from lsfast._results.base import IterativeFields
from lsfast._results.variables import Variables
from lsfast._types import Floats
from lsfast._warnings import warn
from lsfast.multivariate.factor_result import FactorResult

# A uniqueness this small is zero.
_AT_BOUND = 1e-7


@dataclass(slots=True)
class FactorProblem:
    table: Table
    rank: int
    correlations: Floats
    """NaN where a pair was not observed."""
    gramian: bool
    """Whether the correlations are known to be those of complete samples."""
    variables: Variables
    n_samples: int | None

    @classmethod
    def of(
        cls, table: Table, rank: int, precomputed: object, n_samples: object, threads: object
    ) -> "FactorProblem":
        given = check_flag(precomputed, "precomputed")
        count, gramian = check_n_samples(n_samples, given), False
        if given:
            moments = given_moments(table)
        else:
            check_raw_data(table)
            moments = summed_moments(table, True, True, check_threads(threads))
            count, gramian = table.n_rows, bool(np.isfinite(moments.spread).all())
            if not gramian:
                moments = pairwise_moments(table)
        warn_if_constant(table, moments.spread)
        variables = Variables.of(table, moments, precomputed=given)
        # Either order holds a symmetric matrix, and the extension reads Fortran's in place.
        R = moments.correlations
        return cls(table, rank, R.T if R.flags.c_contiguous else R, gramian, variables, count)

    def start(self, init: object) -> Floats:
        """The given loadings, or an empty matrix."""
        if init is None:
            return np.empty((0, 0))
        if isinstance(init, FactorResult):
            unrotated = init.loadings @ np.linalg.inv(init.transformation)
            init = in_order(unrotated, init.variables.names, self.table.names, "init")
        init = rows_by_name(init, self.table.names, "init")
        start = finite_matrix(init, "init", (self.table.n_columns, self.rank))
        if np.abs(start).max(initial=0) > 1e6:
            raise ValueError("init must hold loadings of standardised variables, which are near 1")
        return start

    def result(
        self, method: str, loadings: Floats, communalities: Floats, fields: IterativeFields
    ) -> FactorResult:
        p, k = loadings.shape
        freedom = ((p - k) ** 2 - (p + k)) // 2
        if freedom < 0:
            warn(
                f"rank={k} for {p} variables leaves negative degrees of freedom ({freedom}), "
                "so the correlations do not determine the loadings"
            )
        return FactorResult(
            method=method,
            loadings=loadings,
            phi=np.eye(k),
            transformation=np.eye(k),
            communalities=communalities,
            heywood=tuple(np.flatnonzero(communalities >= 1 - _AT_BOUND).tolist()),
            n_samples=self.n_samples,
            variables=self.variables,
            **fields,
        )


def factor_table(
    X: object, rank: object, least_rank: int, max_memory: object = None
) -> tuple[Table, int]:
    table = as_table(X, "X", max_memory=max_memory)
    if table.n_columns < 2:
        raise ValueError("X has 1 variable, and factor analysis needs at least 2")
    return table, check_integer(rank, "rank", least=least_rank, most=table.n_columns - 1)
