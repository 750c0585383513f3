"""Many fixed-point iterations side by side, with Anderson's acceleration."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lsfast._types import Floats

_MAX_SWEEPS = 150
_MEMORY = 8
# A draw is done once a sweep moves it by this share of its distance from the fit, and the
# extrapolation, which estimates the way that remains, by the second.
_SWEEP_TOL = 2e-3
_LEAP_TOL = 1e-2
# The same for the way that remains by the pace, since the extrapolation may miss a slow direction.
_REMAINDER_TOL = 3e-2
# A step this short is rounding, for points whose entries are at most 1.
_ROUNDING = 1e-12
# A leap is undone if the sweep after it is this many times as long as the one before.
_OVERSHOOT = 2.0
_REGULARISATION = 1e-10


def fixed_points(
    sweep: Callable[[Floats, NDArray[np.intp]], Floats], start: Floats, count: int, pace: float
) -> tuple[Floats, NDArray[np.bool_]]:
    """The points that ``sweep(points, their numbers)`` leaves in place, and which were reached.

    ``pace`` is about the share of the remaining way that a sweep covers.
    """
    sweep_tol = min(_SWEEP_TOL, _REMAINDER_TOL * pace)
    origin = start.ravel()
    found, converged = np.empty((count, origin.size)), np.zeros(count, bool)
    live: NDArray[np.intp] = np.arange(count)
    points = np.tile(origin, (count, 1))
    # The differences of successive results and of successive steps. A row of zeros is unused.
    moves, bends = np.zeros((2, count, _MEMORY, origin.size))
    grams: Floats = np.zeros((count, _MEMORY, _MEMORY))
    last, last_step = points, points
    has_leapt = np.zeros(count, bool)
    for iteration in range(_MAX_SWEEPS):
        swept = sweep(points.reshape(-1, *start.shape), live).reshape(points.shape)
        step = swept - points
        undone = has_leapt & (_lengths(step) > _OVERSHOOT * _lengths(last_step))
        swept[undone], step[undone] = last[undone], last_step[undone]
        moves[undone], bends[undone], grams[undone] = 0, 0, 0
        points, used = swept, min(iteration, _MEMORY)
        if used:
            row = (iteration - 1) % _MEMORY
            moves[:, row], bends[:, row] = swept - last, step - last_step
            products = (bends[:, :used] @ bends[:, row, :, None])[:, :, 0]
            grams[:, row, :used] = grams[:, :used, row] = products
            mix = _least_squares(grams[:, :used, :used], bends[:, :used] @ step[:, :, None])
            points = swept - (mix.swapaxes(1, 2) @ moves[:, :used])[:, 0]
        has_leapt = ~undone & bool(used)
        last, last_step, found[live] = swept, step, swept

        distance, length = _lengths(swept - origin), _lengths(step)
        is_near = _lengths(points - swept) <= _LEAP_TOL * distance
        done = (has_leapt & is_near & (length <= sweep_tol * distance)) | (length <= _ROUNDING)
        converged[live[done]] = True
        if done.all():
            break
        if done.any():
            live, has_leapt = live[~done], has_leapt[~done]
            points, last, last_step = points[~done], last[~done], last_step[~done]
            moves, bends, grams = moves[~done], bends[~done], grams[~done]
    return found.reshape(count, *start.shape), converged


def _least_squares(grams: Floats, products: Floats) -> Floats:
    diagonal = np.einsum("dmm->dm", grams)
    added = np.where(diagonal > 0, _REGULARISATION * diagonal, 1)
    return np.asarray(np.linalg.solve(grams + added[:, None] * np.eye(added.shape[1]), products))


def _lengths(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)))
