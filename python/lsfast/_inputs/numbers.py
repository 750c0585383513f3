"""Checking that an array holds real numbers."""

import sys
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}


def check_real(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {_KINDS.get(dtype.kind, dtype)}")


def real_numbers(array: NDArray[Any], name: str) -> NDArray[Any]:
    """The array itself, unless it holds objects. These become floats, with NaN where missing."""
    if array.dtype.kind != "O":
        check_real(array.dtype, name)
        return array
    pandas_missing = getattr(sys.modules.get("pandas"), "NA", None)

    def convert(cell: Any) -> float:
        if cell is None or cell is pandas_missing or cell is np.ma.masked:
            return np.nan
        if isinstance(cell, complex) or not isinstance(cell, Number | np.bool_):
            raise TypeError(f"{name} must be an array of real numbers, not {type(cell).__name__}")
        return float(cell)  # type: ignore[arg-type]

    return np.fromiter(map(convert, array.flat), float, array.size).reshape(array.shape)
