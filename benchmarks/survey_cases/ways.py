"""The ways in: the forms in which users hold data, and the scikit-learn estimators."""

from collections.abc import Callable
from functools import partial
from typing import Any

import lsfast.sklearn
import numpy as np
import pandas as pd
import polars as pl
import xarray as xr

ARRAYS = ("C", "Fortran", "float32", "integers", "xarray")
TABLES = (*ARRAYS, "pandas", "polars")
ESTIMATORS = {
    getattr(lsfast.sklearn, name)._function: getattr(lsfast.sklearn, name)
    for name in lsfast.sklearn.__all__
}


def held(X: np.ndarray, way: str) -> Any:
    """The data in that form. Integers are the values, rounded after a change of unit."""
    if way in ("C", "estimator"):
        return np.ascontiguousarray(X)
    if way == "Fortran":
        return np.asfortranarray(X)
    if way == "float32":
        return X.astype(np.float32)
    if way == "integers":
        return np.rint(X * (30_000 / np.abs(X).max())).astype(np.int64)
    if way == "xarray":
        dims = [f"axis_{n}" for n in range(X.ndim)]
        coords = {dim: np.arange(length) for dim, length in zip(dims, X.shape, strict=True)}
        return xr.DataArray(X, coords, dims)
    if X.ndim == 1:
        return pd.Series(X) if way == "pandas" else pl.Series(X)
    names = [f"v{j}" for j in range(X.shape[1])]
    return pd.DataFrame(X, columns=names) if way == "pandas" else pl.from_numpy(X, names)


def plain(data: Any) -> np.ndarray:
    """The same values in float64, by which answers are judged."""
    return np.asarray(data).astype(float, copy=False)


def fitting(function: Callable[..., Any], way: str, *data: Any, **options: Any) -> Callable:
    """The call that fits, by the function or by its estimator. Both return the result."""
    if way == "estimator":
        return lambda: ESTIMATORS[function](**options).fit(*data).result_
    return partial(function, *data, **options)


def fitted(function: Callable[..., Any], way: str, *data: Any, **options: Any) -> tuple[Any, Any]:
    """The object whose methods score new data, and the result within it."""
    if way == "estimator":
        estimator = ESTIMATORS[function](**options).fit(*data)
        return estimator, estimator.result_
    return (function(*data, **options),) * 2
