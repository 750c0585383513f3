"""What the results that recommend a rank share: a table with a row for each rank."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lsfast._results.base import Frozen


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RankChoice(Frozen):
    """A recommended rank, and the figures behind it."""

    best: int
    """The recommended rank."""
    ranks: NDArray[np.intp]
    """The rank of each row of the table, ascending."""

    _columns: ClassVar[tuple[str, ...]]

    @property
    def table(self) -> dict[str, NDArray[Any]]:
        """The columns by name, as pandas and Polars take them."""
        return {"rank": self.ranks} | {name: getattr(self, name) for name in self._columns}

    def to_pandas(self) -> Any:
        """The table as a data frame, indexed by rank."""
        import pandas as pd

        return pd.DataFrame(self.table).set_index("rank")

    def summary(self) -> str:
        """The table as text, up to 20 rows beyond the best."""
        shown = 20 + int(np.sum(self.ranks <= self.best))
        columns = [
            [
                name,
                *(f"{x:.6g}" if isinstance(x, float) else str(x) for x in values[:shown].tolist()),
            ]
            for name, values in self.table.items()
        ]
        columns = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        marks = ["", *("  <- best" * (rank == self.best) for rank in self.ranks[:shown].tolist())]
        lines = ["  ".join(row) + mark for *row, mark in zip(*columns, marks, strict=True)]
        more = ["..."] * (len(self.ranks) > shown)
        return "\n".join([f"{type(self).__name__}(best={self.best})", *lines, *more])

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{self.summary().replace('<', '&lt;')}</pre>"
