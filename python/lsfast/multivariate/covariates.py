"""The share of covariates in scores and predictions."""

import numpy as np

from lsfast._inputs.tables import Table, check_paired
from lsfast._results.variables import Variables
from lsfast._types import Floats, Memory


def covariate_part(
    variables: Variables | None,
    weights: Floats | None,
    covariates: object,
    samples: Table,
    threads: int | None,
    max_memory: Memory,
) -> Floats:
    """The standardised ``covariates`` of new samples times ``weights``; 0 for a fit without any."""
    if variables is None or weights is None:
        if covariates is not None:
            raise ValueError("covariates were passed, but the fit has none")
        return np.zeros((1, 1))
    if covariates is None:
        raise ValueError("the fit has covariates, so pass those of the new samples as covariates")
    table = variables.align(covariates, max_memory, "covariates")
    check_paired(samples, table)
    return variables.project(table, weights, threads)
