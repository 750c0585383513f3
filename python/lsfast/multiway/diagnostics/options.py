"""The data and options of ``parafac``, for the functions that fit several models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast._inputs.alignment import align_rows
from lsfast._inputs.arrays import multiway_data
from lsfast._inputs.iteration import check_seed, check_threads
from lsfast._inputs.labelled import Labelled
from lsfast._inputs.readers import read
from lsfast._results.labels import Labels
from lsfast._types import Callback, Floats, Seed
from lsfast._warnings import FitWarning, held_warnings
from lsfast.multiway.factors import ConstraintLike
from lsfast.multiway.parafac import parafac
from lsfast.multiway.parafac2_result import Parafac2Result
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.preprocessing import AxisNames, check_axes

if TYPE_CHECKING:
    from numpy.ma import MaskedArray

    from lsfast._core import InMemory

AnyFit: TypeAlias = ParafacResult | Parafac2Result
Fit_co = TypeVar("Fit_co", bound=AnyFit, covariant=True)

# The most characters of a label in a message.
LABEL_WIDTH = 30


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


def check_option_names(
    options: ParafacOptions, known: list[str], function: str, method: str
) -> None:
    for name in options:
        if name not in known:
            raise TypeError(f"{function} has no option {name!r}; of {method}'s it takes {known}")


class Fitted(NamedTuple, Generic[Fit_co]):
    """A model, and the warnings that the user should get if it is returned."""

    model: Fit_co
    warnings: tuple[FitWarning, ...]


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
        check_option_names(options, list(ParafacOptions.__annotations__), function, "parafac")
        given = read(X, "X")
        array, flags = multiway_data(given, "X", options.get("observed"))
        masks, shape = {hides: mask for mask, hides in flags}, array.shape
        seed, threads = check_seed(options.get("rng", 0)), check_threads(options.get("threads"))
        resolved: ParafacOptions = {
            "observed": masks.get(False),
            "constraints": align_rows(options.get("constraints"), given, "constraints"),
            "center": check_axes(options.get("center"), "center", len(shape), given.dims),
            "scale": check_axes(options.get("scale"), "scale", len(shape), given.dims),
            "rng": seed,
        }
        values = np.ma.MaskedArray(array, masks.get(True, np.ma.nomask))
        return cls(values, options | resolved, Labels(**given.axes()), seed, threads)

    @property
    def n_samples(self) -> int:
        return len(self.values)

    def labelled(self) -> Labelled:
        return Labelled(self.values, self.labels.dims, self.labels.coords)

    def fit(
        self, rank: int, options: ParafacOptions, init: list[Floats] | None = None
    ) -> Fitted[ParafacResult]:
        """``parafac`` on these values, with its warnings held back."""
        with held_warnings() as held:
            model = parafac(self.labelled(), rank, init=init, **options)  # type: ignore[arg-type]
        return Fitted(model, tuple(held))

    def without(self, cells: NDArray[np.bool_]) -> "Request":
        """The same request, with these cells missing too."""
        hidden = np.ma.getmask(self.values)
        mask = cells if hidden is np.ma.nomask else cells | hidden
        return replace(self, values=np.ma.MaskedArray(self.values.data, mask))

    def data(self) -> "InMemory":
        """For the passes: the observed cells."""
        return multiway_data(Labelled(self.values), "X", self.options["observed"])

    def within(self, cells: NDArray[np.bool_]) -> "InMemory":
        """For the passes: the observed ones among these cells."""
        array, masks = self.data()
        return array, [*masks, (cells, False)]
