"""The data and options of ``parafac``, for the functions that fit several models."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast._data.arrays import multiway_data
from lsfast._data.iteration import check_seed, check_threads
from lsfast._data.labels import align_mask, align_rows, labelled
from lsfast._results.labels import Labels
from lsfast._types import Callback, Seed
from lsfast._warnings import held_warnings, warn
from lsfast.multiway.factors import ConstraintLike
from lsfast.multiway.preprocessing import AxisNames, check_axes

if TYPE_CHECKING:
    from numpy.ma import MaskedArray

    from lsfast._core import Data


class ParafacOptions(TypedDict, total=False):
    constraints: ConstraintLike | Sequence[ConstraintLike]
    observed: ArrayLike | None
    ridge: float | Literal["auto"]
    center: AxisNames
    scale: AxisNames
    solver: Literal["auto", "als"]
    n_starts: int | None
    max_iter: int
    tol: float | None
    rng: Seed
    threads: int | None
    callback: Callback | None


@dataclass(frozen=True, slots=True)
class Request:
    """An array and the options for its fits, with all names resolved to positions."""

    values: "MaskedArray[Any, Any]"
    """A view of the user's array."""
    options: ParafacOptions
    labels: Labels
    seed: int
    threads: int

    @classmethod
    def of(cls, X: object, options: ParafacOptions, function: str) -> "Request":
        known = list(ParafacOptions.__annotations__)
        for name in options:
            if name not in known:
                raise TypeError(f"{function} has no option {name!r}; of parafac's it takes {known}")
        given = labelled(X, "X")
        data, shape = multiway_data(
            given.values, "X", align_mask(options.get("observed"), given, "X")
        )
        masks = {hides: mask for mask, hides in data[1]}
        seed, threads = check_seed(options.get("rng", 0)), check_threads(options.get("threads"))
        resolved: ParafacOptions = {
            "observed": masks.get(False),
            "constraints": align_rows(options.get("constraints"), given.coords, "constraints"),
            "center": check_axes(options.get("center"), "center", len(shape), given.dims),
            "scale": check_axes(options.get("scale"), "scale", len(shape), given.dims),
            "rng": seed,
        }
        values = np.ma.MaskedArray(data[0], masks.get(True, np.ma.nomask))
        return cls(values, options | resolved, Labels(**given.axes(len(shape))), seed, threads)

    def data(self, mask: NDArray[np.bool_], *, hides: bool) -> "Data":
        """For the passes: the observed cells outside ``mask``, or those inside it."""
        data, _ = multiway_data(self.values, "X", self.options["observed"])
        return data[0], [*data[1], (mask, hides)]


@contextmanager
def warnings_about(subject: str) -> Iterator[None]:
    """Say which fit a warning is about. Use it in the public function."""
    with held_warnings() as held:
        yield
    for each in held:
        warn(f"{subject}, {each}", type(each), stacklevel=4)
