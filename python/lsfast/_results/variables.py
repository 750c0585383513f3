"""What a fit remembers about the columns of a table, to treat new samples like the old."""

from dataclasses import dataclass, field

import numpy as np

from lsfast import _core
from lsfast._data.iteration import check_threads
from lsfast._data.moments import Moments
from lsfast._data.tables import Table, find_bad_cell, new_table
from lsfast._results.base import Frozen
from lsfast._sources.tables import PER_ROW
from lsfast._types import Floats, Label


def scaling_of(mean: Floats, remainder: Floats, scale: Floats | float) -> Floats:
    """Tells a pass to read ``(x - mean - remainder) / scale``, or 0 where the scale is 0."""
    scaling = np.empty((len(mean), 3), order="F")
    scaling[:, 0] = mean
    scaling[:, 1] = 1 / np.where(scale > 0, scale, np.inf)
    scaling[:, 2] = -remainder * scaling[:, 1]
    return scaling


def multiply_table(table: Table, scaling: Floats, weights: Floats, threads: int | None) -> Floats:
    """The scaled table times ``weights``. A missing or infinite cell is an error."""
    product = _core.table_times(table.data, scaling, False, weights, check_threads(threads))
    if not np.isfinite(product[:, 0]).all():
        find_bad_cell(table)
    return product


@dataclass(frozen=True, eq=False, kw_only=True)
class Variables(Frozen):
    """The names and the preprocessing of a table's columns: ``z = (x - mean) / scale``."""

    names: tuple[Label, ...] | None
    """The names of a frame's columns."""
    mean: Floats | None
    """None after a fit to a precomputed matrix."""
    scale: Floats
    """The standard deviations, with divisor n, or ones."""
    _remainder: Floats = field(repr=False)
    """What rounding took from the mean."""

    @classmethod
    def of(
        cls, table: Table, moments: Moments, *, standardize: bool = True, precomputed: bool = False
    ) -> "Variables":
        return cls(
            names=table.names,
            mean=None if precomputed else moments.mean,
            scale=moments.spread if standardize else np.ones(table.n_columns),
            _remainder=moments.remainder,
        )

    def require_raw_data(self, purpose: str) -> Floats:
        """The means, if the fit saw samples."""
        if self.mean is None:
            raise ValueError(f"{purpose} needs a fit to raw data, not one with precomputed=True")
        return self.mean

    def align(self, new: object, max_memory: object = None) -> Table:
        """New samples with the fit's columns, in the fit's order."""
        self.require_raw_data("scoring new samples")
        return new_table(new, self.names, len(self.scale), max_memory)

    def project(self, table: Table, weights: Floats, threads: int | None = None) -> Floats:
        """The preprocessed table times ``weights``, without a copy of the table."""
        scaling = scaling_of(self.require_raw_data("scoring"), self._remainder, self.scale)
        return multiply_table(table, scaling, weights, threads)

    def apply(self, values: Floats) -> Floats:
        """Preprocess rows of values. NaN stays NaN."""
        return (values - self.require_raw_data("scoring") - self._remainder) / self.scale

    def undo(self, values: Floats) -> Floats:
        """Return preprocessed rows to the data's units."""
        return values * self.scale + self.require_raw_data("reconstruction")

    def residual_ss(self, table: Table, scores: Floats, loadings: Floats) -> Floats:
        """Each row's sum of squares in the preprocessed table less ``scores @ loadings.T``.

        Missing cells are left out.
        """

        def squares(block: Floats, own: Floats) -> list[Floats]:
            residuals = self.apply(block) - own @ loadings.T
            np.putmask(residuals, np.isnan(residuals), 0)
            return [np.einsum("ij,ij->i", residuals, residuals)]

        return table.reduce(squares, [PER_ROW], scores)[0]
