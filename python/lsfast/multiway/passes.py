"""The compiled passes, as the diagnostics use them: on a fit's residuals, with no copy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lsfast import _core
from lsfast._types import Floats
from lsfast.multiway.parafac_result import ParafacResult

if TYPE_CHECKING:
    from lsfast._core import Cells, Data


def plain_cells(n_axes: int, unit: float = 1.0) -> "Cells":
    """How a pass reads the data times ``unit``, with zeros at missing cells."""
    return {
        "reading": "values",
        "unit": unit,
        "weight_unit": 1.0,
        "offsets": [None] * n_axes,
        "scales": [np.empty(0)] * n_axes,
        "model": [],
        "gain": 1.0,
        "squared": False,
        "complete": False,
        "single_precision": False,
    }


def residual_cells(fit: ParafacResult) -> "Cells":
    """How a pass reads the fit's residuals, in a unit whose squares are safe.

    ``model`` has the weights in its first factor. What the fit never saw counts as missing.
    """
    steps, unit, cells = fit.preprocessing, fit._unit, plain_cells(len(fit.shape), fit._unit)
    offsets = dict(zip(steps.center, steps.offsets, strict=True))
    scales, factors = list(cells["scales"]), list(fit.factors)
    for axis, factor in enumerate(fit.factors):
        if fit.n_missing and (unknown := np.isnan(factor[:, 0])).any():
            scales[axis], factors[axis] = np.where(unknown, np.nan, 1.0), np.nan_to_num(factor)
    for axis, divisors in zip(steps.scale, steps.scales, strict=True):
        scales[axis] = (scales[axis] if scales[axis].size else 1) / (divisors.ravel() * unit)
        unit = 1.0
    cells["reading"], cells["scales"] = "residuals", scales
    cells["weight_unit"] = fit._weight_unit
    cells["offsets"] = [
        offsets[n] * fit._unit if n in offsets else None for n in range(len(scales))
    ]
    cells["model"] = [factors[0] * (fit.weights * unit), *factors[1:]]
    return cells


def multiply(array: Floats, matrices: Sequence[Floats]) -> Floats:
    """Contract the leading axes with the rows of ``matrices``; the new axes come last."""
    for matrix in matrices:
        shape = (*array.shape[1:], matrix.shape[1])
        array = (array.reshape(len(matrix), -1).T @ matrix).reshape(shape)
    return array


def project(data: "Data", cells: "Cells", bases: Sequence[Floats], threads: int) -> Floats:
    """The cells, contracted along each axis with the rows of its basis."""
    axis = int(np.argmin([len(basis) for basis in bases]))
    (rest,) = _core.project(data, cells, list(bases), [axis], threads)
    return np.moveaxis(np.tensordot(bases[axis], rest, (0, axis)), 0, axis)
