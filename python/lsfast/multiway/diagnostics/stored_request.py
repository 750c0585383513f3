"""Requests whose array is too large to load: on the array itself, and on a core of it."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lsfast._inputs.arrays import multiway_source
from lsfast._inputs.checks import check_memory
from lsfast._inputs.labelled import Labelled
from lsfast._sources.compressed import Compressed
from lsfast._sources.flags import OneCell, Overlap
from lsfast._sources.multiway import StoredArray
from lsfast._sources.sparse import Indices
from lsfast._sources.stored import FILE_MEMORY, Stored, Viewed, rearranged
from lsfast._types import Floats
from lsfast.multiway.diagnostics.array_request import held_out_cells
from lsfast.multiway.diagnostics.compression import compress, core_widths
from lsfast.multiway.diagnostics.options import Fitted, Flags, ParafacOptions, Request
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.passes import plain_cells, residual_cells

if TYPE_CHECKING:
    from lsfast._core import Cells

# The passes that improve random bases. Fewer lose components that lie just above the noise.
_ROUNDS = 4
# Cells within this many powers of two from 1 have squares that can be summed.
_SAFE_EXPONENT = 30
# The least that shows how the data are centred and scaled.
_PREPROCESSING: ParafacOptions = {"tol": 0, "max_iter": 1, "n_starts": None, "constraints": None}


@dataclass(frozen=True, slots=True)
class StoredRequest(Request):
    """Each fit reads the array. ``observed`` and ``cell_weights`` are ``Labelled``, or None."""

    values: Stored

    @property
    def size(self) -> int:
        return math.prod(self.values.shape)

    @property
    def copies_halves(self) -> bool:
        """It copies none, but all halves take equally long to read."""
        return True

    def fit(
        self, rank: int, options: ParafacOptions, init: list[Floats] | None = None
    ) -> Fitted[ParafacResult]:
        """The mask and the preprocessing belong to the request, whatever ``options`` say."""
        own: Any = {name: self.options.get(name) for name in ("observed", "center", "scale")}
        return Request.fit(self, rank, options | own, init)

    def compressed(self, rank: int) -> Request:
        """Only data whose cells all count alike have a core."""
        shape = self.values.shape
        widths = core_widths(
            shape, rank, check_memory(self.options.get("max_memory")) or FILE_MEMORY
        )
        if widths is None or self.options["cell_weights"] is not None:
            return self
        data, cells = self.data(), plain_cells(len(shape))
        total, largest, n_missing = data.scan(cells, self.threads)
        if n_missing or not 0 < largest < math.inf:
            return self
        pilot, unit = None, 1.0
        if self.options["center"] or self.options["scale"]:
            start = [np.ones((length, 1)) for length in shape]
            pilot = self.fit(1, self.options | _PREPROCESSING | {"callback": None}, start).model
            cells = residual_cells(pilot) | {"reading": "values", "model": []}
            unit = 1.0 if self.options["scale"] else pilot._unit
            total = data.scan(cells, self.threads)[0]
        elif abs(exponent := math.frexp(largest)[1]) > _SAFE_EXPONENT:
            cells["unit"] = unit = 2.0 ** -max(exponent, -1000)
            total = data.scan(cells, self.threads)[0]
        cells["complete"] = True
        random = np.random.default_rng([self.seed, 3])
        bases = [random.normal(size=size) for size in zip(shape, widths, strict=True)]
        core, bases = compress(data, cells, bases, _ROUNDS, self.threads)
        outside = math.sqrt(max(total - np.vdot(core, core), 0))
        values = Compressed(core / unit, dict(enumerate(bases[1:], 1)), outside / unit)
        plain: ParafacOptions = {"center": (), "scale": (), "observed": None}
        given = (self.labels, self.seed, self.threads)
        return CoreRequest(values, self.options | plain, *given, self, pilot, cells, unit)

    def draw_cells(self, share: float, random: np.random.Generator) -> Any:
        return held_out_cells(self.values.shape, share, random)

    def mask_of(self, cell: tuple[int, ...]) -> Any:
        return OneCell(self.values.shape, cell)

    def without(self, cells: Flags) -> "StoredRequest":
        return replace(self, options=self.options | {"observed": self._observed(cells, False)})

    def data(self) -> StoredArray:
        return self._source(self.options["observed"])

    def within(self, cells: Flags) -> StoredArray:
        return self._source(self._observed(cells, True))

    def part(self, rows: Indices) -> tuple[Labelled, dict[str, Any]]:
        def rows_of(array: Any) -> Labelled:
            if array.shape[0] == 1:
                return Labelled(array)
            stored = array if isinstance(array, Stored) else Viewed(array)
            return Labelled(rearranged(stored, range(array.ndim), {0: rows.astype(np.intp)}))

        beside: dict[str, Any] = {
            name: self.options.get(name) for name in ("observed", "cell_weights")
        }
        own = {name: rows_of(each.values) for name, each in beside.items() if each is not None}
        return rows_of(self.values), own

    def _observed(self, cells: Flags, are_kept: bool) -> Any:
        given: Any = self.options["observed"]
        earlier = [] if given is None else [(given.values, True)]
        return Labelled(Overlap(self.values.shape, [*earlier, (cells, are_kept)]))

    def _source(self, observed: object) -> StoredArray:
        weights: Any = self.options["cell_weights"]
        given = Labelled(self.values, weights=None if weights is None else weights.values)
        source, _ = multiway_source(given, "X", observed, self.options.get("max_memory"))
        assert isinstance(source, StoredArray)
        return source


@dataclass(frozen=True, slots=True)
class CoreRequest(StoredRequest):
    """Its values are those of ``whole``, centred, scaled and compressed. No fit reads the array."""

    values: Compressed
    whole: StoredRequest
    pilot: ParafacResult | None
    """A fit that holds the offsets and scales, if there are any."""
    cells: "Cells"
    """The reading that was compressed."""
    unit: float
    """That reading over the values."""

    def fit(
        self, rank: int, options: ParafacOptions, init: list[Floats] | None = None
    ) -> Fitted[ParafacResult]:
        model, warnings = StoredRequest.fit(self, rank, options, init)
        if self.pilot:
            model = replace(model, preprocessing=self.pilot.preprocessing, _unit=self.pilot._unit)
        return Fitted(model, warnings)

    def training_core(self, held: Flags, share: float, known: ParafacResult) -> "CoreRequest":
        """The core of the other cells, with the held ones filled in from a model.

        Its bases owe nothing to the held cells, so that to fit noise does not help to predict.
        """
        model = [known.factors[0] * (known.weights * self.unit), *known.factors[1:]]
        cells: Cells = self.cells | {"reading": "imputed", "model": model, "complete": False}
        cells["gain"] = 1 / (1 - share)
        random = np.random.default_rng([self.seed, 4])
        widths = [self.values.array.shape[1], *self.values.array.shape[1:]]
        bases = [
            np.hstack([factor, random.normal(size=(len(factor), width))])[:, :width]
            for factor, width in zip(known.factors, widths, strict=True)
        ]
        core, bases = compress(self.whole.without(held).data(), cells, bases, 1, self.threads)
        values = Compressed(core / self.unit, dict(enumerate(bases[1:], 1)), self.values.outside)
        return replace(self, values=values)

    def without(self, cells: Flags) -> StoredRequest:
        return self.whole.without(cells)

    def within(self, cells: Flags) -> StoredArray:
        return self.whole.within(cells)
