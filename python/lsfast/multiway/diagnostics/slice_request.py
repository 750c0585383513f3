"""The slices and options of ``parafac2``, for the functions that fit several models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.checks import check_choice
from lsfast._inputs.groups import read_groups
from lsfast._inputs.iteration import check_seed, check_threads
from lsfast._inputs.labelled import Labelled
from lsfast._results.labels import Labels
from lsfast._types import Floats
from lsfast._warnings import held_warnings
from lsfast.multiway.diagnostics.options import Fitted, ParafacOptions, check_option_names
from lsfast.multiway.parafac2 import MAX_RANK, _check_init, _check_rank, _labels_of, parafac2
from lsfast.multiway.parafac2_result import Parafac2Result
from lsfast.multiway.slices import Slices

ModelName: TypeAlias = Literal["parafac", "parafac2"] | None

# One slice alone leaves two or more components free to rotate.
LEAST_SLICES = 2
# From this many on, the components are unique (ten Berge and Kiers, 1996).
AMPLE_SLICES = 4
_ONLY_FOR_ARRAYS = ("max_memory", "observed", "absent", "cell_weights")


def asks_for_parafac2(X: Any, model: ModelName) -> bool:
    """Whether the user named that model, or passed what can be no array."""
    if model is not None:
        return check_choice(model, "model, unless None,", ("parafac", "parafac2")) == "parafac2"
    if isinstance(X, Mapping) or type(X).__name__.endswith("GroupBy"):
        return True
    holds_objects = isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1
    if not (holds_objects or isinstance(X, list | tuple)):
        return False
    shapes = {tuple(getattr(each, "shape", ())) for each in X}
    return len(shapes) > 1 and all(len(shape) == 2 for shape in shapes)


@dataclass(frozen=True, slots=True)
class SliceRequest:
    """Slices in memory, with their columns in one order, and the options for their fits."""

    members: list[Labelled]
    whole: Slices
    """The first look at all slices."""
    options: ParafacOptions
    labels: Labels
    seed: int

    @classmethod
    def of(cls, X: object, options: ParafacOptions, function: str) -> "SliceRequest":
        known = [name for name in ParafacOptions.__annotations__ if name not in _ONLY_FOR_ARRAYS]
        check_option_names(options, known, function, "parafac2")
        groups = read_groups(X, "X")
        groups.members = [
            replace(member, values=member.in_memory(groups.called(k)))
            for k, member in enumerate(groups.members)
        ]
        whole = Slices(groups, None, check_threads(options.get("threads")))
        whole.look()
        seed = check_seed(options.get("rng", 0))
        return cls(groups.members, whole, options | {"rng": seed}, _labels_of(whole), seed)

    @property
    def n_samples(self) -> int:
        return len(self.members)

    @property
    def highest_rank(self) -> int:
        n_columns = int(np.count_nonzero(self.whole.counts))
        return min(MAX_RANK, n_columns, int(self.whole.observed_rows.min()))

    def check_rank(self, rank: int) -> None:
        _check_rank(self.whole, rank)

    def start(self, init: object, rank: int) -> list[Floats]:
        """A, a root of ``phi``, and C. Empty without ``init``."""
        return _check_init(init, self.whole, self.labels, rank)

    def fit(self, rank: int, options: ParafacOptions) -> Fitted[Parafac2Result]:
        """``parafac2`` on these slices, with its warnings held back."""
        with held_warnings() as held:
            model = parafac2(self.members, rank, **options)  # type: ignore[arg-type, misc]
        return Fitted(replace(model, labels=self.labels), tuple(held))

    def fit_some(
        self,
        chosen: NDArray[np.intp],
        rank: int,
        options: ParafacOptions,
        start: list[Floats] | None,
    ) -> Parafac2Result:
        """``parafac2`` on some of the slices. ``start`` is for all of them."""
        members, init = [self.members[k] for k in chosen], None
        if start:
            a, root, c = start
            # Only the cross-products of the profiles matter to a start.
            init = a[chosen], [np.eye(self.whole.rows[k], rank) @ root for k in chosen], c
        model = parafac2(members, rank, init=init, **options)  # type: ignore[arg-type, misc]
        names, *others = self.labels.coords
        coords = (None if names is None else names[chosen], *others)
        return replace(model, labels=replace(self.labels, coords=coords))

    def without(self, cells: Iterable[NDArray[np.bool_]]) -> "SliceRequest":
        """The same request, with these cells of each slice missing too."""
        members = [
            replace(member, values=np.ma.MaskedArray(member.values, hidden))
            for member, hidden in zip(self.members, cells, strict=True)
        ]
        return replace(self, members=members)
