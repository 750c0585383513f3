from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from lsfast._types import Floats

class Cells(TypedDict):
    reading: Literal["values", "observed", "residuals", "imputed"]
    unit: float
    offsets: Sequence[Floats | None]
    scales: Sequence[Floats]
    model: Sequence[Floats]
    gain: float
    squared: bool
    complete: bool
    single_precision: bool

class Passes(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    def scan(self, cells: Cells) -> tuple[float, float, int]: ...
    def contract(self, cells: Cells, weights: Floats, axes: list[int]) -> Floats: ...
    def contract_factors(self, cells: Cells, factors: list[Floats], axes: list[int]) -> Floats: ...
    def axis_products(self, cells: Cells, factors: list[Floats]) -> tuple[list[Floats], float]: ...

Data: TypeAlias = tuple[NDArray[Any], Sequence[tuple[NDArray[np.bool_], bool]]] | Passes

class Report(TypedDict):
    loss: float
    explained: float
    ending: Literal["converged", "diverging", "max_iter", "stopped"]
    history: Floats
    start_losses: Floats

class ParafacFit(TypedDict):
    factors: list[Floats]
    weights: Floats
    report: Report
    unit: float
    n_missing: int
    offsets: list[Floats | None]
    scales: list[Floats]
    scale_origin: list[Floats | None]
    empty_slices: list[list[int]]
    opposed: tuple[int, int, float]
    redundant: bool
    all_zero: bool

class TuckerFit(TypedDict):
    factors: list[Floats]
    core: Floats
    report: Report

eigen_version: str
constraint_names: list[str]

def supported_levels() -> list[str]: ...
def use_kernels(table: object, /) -> None: ...
def scan(data: Data, cells: Cells, n_threads: int, /) -> tuple[float, float, int]: ...
def contract(
    data: Data, cells: Cells, weights: Floats, axes: Sequence[int], n_threads: int, /
) -> Floats: ...
def contract_factors(
    data: Data, cells: Cells, factors: Sequence[Floats], axes: Sequence[int], n_threads: int, /
) -> Floats: ...
def axis_products(
    data: Data, cells: Cells, factors: Sequence[Floats], n_threads: int, /
) -> tuple[list[Floats], float]: ...
def fit_parafac(
    data: Data,
    rank: int,
    *,
    constraints: Sequence[str | Floats | None],
    center: Sequence[int],
    scale: Sequence[int],
    ridge: float,
    textbook: bool,
    init: Sequence[Floats],
    n_starts: int,
    tol: float,
    max_iter: int,
    seed: int,
    n_threads: int,
    callback: Callable[[int, float], bool] | None,
) -> ParafacFit: ...
def make_scorer(
    factors: Sequence[Floats],
    *,
    nonnegative: bool,
    ridge: float,
    unit: float,
    center: Sequence[int],
    scale: Sequence[int],
    offsets: Sequence[Floats | None],
    scale_origin: Sequence[Floats | None],
    scales: Sequence[Floats],
    fits_offsets: bool,
) -> object: ...
def score(
    data: Data, scorer: object, with_residuals: bool, n_threads: int, /
) -> tuple[Floats, Floats]: ...
def fit_tucker(
    data: Data,
    ranks: Sequence[int],
    *,
    init: Sequence[Floats],
    n_starts: int,
    tol: float,
    max_iter: int,
    seed: int,
    n_threads: int,
    callback: Callable[[int, float], bool] | None,
) -> TuckerFit: ...
