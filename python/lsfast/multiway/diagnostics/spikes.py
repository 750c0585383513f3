"""Single cells so far out that a component serves them alone."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from lsfast import _core
from lsfast._results.label_text import label_text, label_texts
from lsfast._results.labels import Labels
from lsfast._types import Floats
from lsfast._warnings import FitWarning
from lsfast.multiway.diagnostics.options import LABEL_WIDTH, ParafacOptions, Request
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.passes import plain_cells, residual_cells

if TYPE_CHECKING:
    from lsfast._core import Cells

Cell: TypeAlias = tuple[int, ...]

# A component is suspect if one cell holds over this share of its observed sum of squares. Those
# of measured spectra, batches and counts stay below 0.1, and that of a spike comes near 1.
_CONCENTRATED = 0.5
# The suspicion is confirmed if a fit without the cell misses it by this share of the component's
# value there. The top of a sharp but real peak follows from its flanks.
_MISSED = 0.5
# It must also miss it by this many times its root mean square residual, which noise never does.
_OUTLYING = 7.0
# Among fewer cells, chance alone can concentrate a component in one.
_LEAST_CELLS = 200
_ROUNDING = 1e-12


def find_spike(
    request: Request, fit: ParafacResult, ranks: Sequence[int], options: ParafacOptions
) -> Cell | None:
    """An observed cell that has a component of ``fit`` to itself, and that no others predict.

    The prediction is tried at each of ``ranks``.
    """
    if math.prod(fit.shape) - fit.n_missing < _LEAST_CELLS:
        return None
    squares = [np.nan_to_num(factor) ** 2 for factor in fit.factors]
    by_slice = _observed_squares(request, squares) if fit.n_missing else squares
    for component, weight in enumerate(fit.weights):
        if weight == 0 or component in fit.noise_components:
            continue
        cell = tuple(int(sums[:, component].argmax()) for sums in by_slice)
        peak = math.prod(each[place, component] for each, place in zip(squares, cell, strict=True))
        total = by_slice[0][:, component].sum()
        if peak <= _CONCENTRATED * total:
            continue
        shares = [each[at, component] / total for each, at in zip(by_slice, cell, strict=True)]
        if weight * math.sqrt(total * _share_off_fibres(shares)) > math.sqrt(fit.loss):
            continue
        least_miss = _MISSED * weight * math.sqrt(peak)
        if all(_is_missed(request, cell, least_miss, rank, options) for rank in ranks):
            return cell
    return None


def _share_off_fibres(shares: list[float]) -> float:
    """A component's share off the fibres through a cell, from those of the cell's slices.

    The component of a spike fits these fibres and little else. One that fits more elsewhere than
    the whole model leaves unexplained is a real peak, however sharp.
    """
    on_fibres = math.prod(shares) * (1 + sum((1 - share) / share for share in shares))
    return max(1 - on_fibres - _ROUNDING, 0)


def _observed_squares(request: Request, squares: list[Floats]) -> list[Floats]:
    """For each axis, slices by components: the sum of squares on the observed cells.

    The component of a spike is free to grow in the missing ones, and often does.
    """
    present: Cells = plain_cells(len(squares)) | {"reading": "observed"}
    sums, _ = _core.axis_products(request.data(), present, squares, request.threads)
    return [own * others for own, others in zip(squares, sums, strict=True)]


def _is_missed(
    request: Request, cell: Cell, least_miss: float, rank: int, options: ParafacOptions
) -> bool:
    """Whether a fit to the other cells is far off. ``least_miss`` is on the scale of weights."""
    mask = request.mask_of(cell)
    others = request.without(mask)
    fit = others.fit(rank, options).model
    residuals = residual_cells(fit)
    miss = math.sqrt(_core.scan(request.within(mask), residuals, request.threads)[0])
    present: Cells = residuals | {"reading": "observed", "model": []}
    loss, count = (
        _core.scan(others.data(), each, request.threads)[0] for each in (residuals, present)
    )
    usual_miss = math.sqrt(loss / count)
    unit = 1.0 if fit.preprocessing.scale else fit._unit
    return miss >= max(least_miss * unit, _OUTLYING * usual_miss)


def spike_warning(spikes: list[Cell], labels: Labels) -> FitWarning:
    cells = ", ".join(_cell_name(cell, labels) for cell in spikes)
    subject = "a spike" if len(spikes) == 1 else f"{len(spikes)} spikes"
    return FitWarning(
        f"X has {subject}, at {cells}. Such a cell takes a component for itself, so all models "
        "here treat it as missing. Correct it or set it to NaN before you fit X again"
    )


def _cell_name(cell: Cell, labels: Labels) -> str:
    parts = []
    for axis, place in enumerate(cell):
        dim = labels.dims[axis]
        [name] = label_texts(labels.coords[axis], [place], LABEL_WIDTH)
        parts.append(name if dim == f"axis_{axis}" else f"{label_text(dim, LABEL_WIDTH)}={name}")
    return f"({', '.join(parts)})"
