"""Checks of scalar options, and of the size of a request."""

import math
import re
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from lsfast._limits import memory_limit


def check_integer(value: object, name: str, *, least: int, most: int) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"{name} must be an integer from {least} to {most:,}, not {value!r}")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} must be from {least} to the limit of {most:,}, not {value}")
    return int(value)


def check_nonnegative(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a non-negative number, not {value!r}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and non-negative, not {value}")
    return float(value)


def check_share(value: object, name: str) -> float:
    if not 0 < (share := check_nonnegative(value, name)) < 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}")
    return share


def check_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_choice(value: object, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_memory(value: object) -> int | None:
    """``max_memory`` in bytes, from a number or from text such as ``"2 GB"`` or ``"512MiB"``."""
    if value is None:
        return None
    size = re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if isinstance(value, str) and size:
        base = 1024 if size[3] else 1000
        value = float(size[1]) * base ** " kmgt".index(size[2] or " ")
    if isinstance(value, bool) or not isinstance(value, Real):
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"max_memory must be a number of bytes or a size such as '2GB', not {value!r}")
    if not 1000 <= float(value) < math.inf:
        raise ValueError(f"max_memory must be finite and at least 1,000 bytes, not {value}")
    return int(float(value))


def check_workspace(n_doubles: int, request: str) -> None:
    """Refuse a request whose workspace exceeds the memory of the machine or its container."""
    if 8 * n_doubles > memory_limit():
        raise ValueError(
            f"{request} needs about {8 * n_doubles / 1e9:,.0f} GB of workspace; "
            f"the limit is the memory that this process may use, {memory_limit() / 1e9:,.0f} GB"
        )


def check_ridge(ridge: object) -> float | None:
    """The penalty, or None for the method to choose one."""
    if isinstance(ridge, str):
        check_choice(ridge, "ridge, unless a number,", ("auto",))
        return None
    return check_nonnegative(ridge, "ridge")
