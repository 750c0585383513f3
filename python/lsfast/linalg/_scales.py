"""Powers of two, which keep products within the range of float64 and change no digit."""

import math
from typing import TypeVar

import numpy as np

from lsfast import _core
from lsfast._types import Floats

Value = TypeVar("Value", float, Floats)

# A term this many powers of two below another only decides what that one leaves open, and it
# decides the same at any smaller size.
NEGLIGIBLE = -100
# Products of a few matrices within this many powers of two from 1 are safe as they stand.
_ORDINARY = 16


def largest_entry(matrix: Floats) -> float:
    """In absolute value; not finite unless all entries are."""
    return _core.largest_entry(matrix.T if matrix.flags.c_contiguous else matrix)


def sum_of_squares(matrix: Floats) -> float:
    """Infinite, without a warning, if it is beyond the range of float64."""
    return _core.sum_of_squares(matrix.T if matrix.flags.c_contiguous else matrix)


def size_of(matrix: Floats) -> float:
    """A power of two near the largest entry."""
    return math.ldexp(0.5, math.frexp(largest_entry(matrix))[1])


def normalized(matrix: Floats) -> tuple[Floats, float]:
    """A matrix of ordinary size, and the power of two by which it must be multiplied.

    That power is minus infinity for zeros, so that they have no say in a maximum.
    """
    largest = largest_entry(matrix)
    power = math.frexp(largest)[1] - 1
    if abs(power) < _ORDINARY:
        return matrix, 0 if largest else -math.inf
    return matrix / math.ldexp(1, power), power


def highest(*powers: float) -> float:
    """The largest of some powers, or 0 if all are those of zeros."""
    return max((power for power in powers if power > -math.inf), default=0)


def rescaled(value: Value, power: float) -> Value:
    """Times ``2 ** power``. A result beyond the range of float64 is infinite."""
    if not power:
        return value
    with np.errstate(over="ignore", under="ignore"):
        result: Value = np.ldexp(value, int(max(power, -9999)))
    return float(result) if isinstance(value, float) else result


def check_in_range(solution: Floats, what: str, arguments: str) -> None:
    if not np.isfinite(solution).all():
        raise ValueError(f"{what} would be beyond the range of float64; rescale {arguments}")
