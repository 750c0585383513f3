"""Tables of samples by variables, as the compiled passes read them in place."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsfast import _core
from lsfast._inputs import frames
from lsfast._inputs.arrays import MAX_CELLS, real_array, stored_array
from lsfast._inputs.checks import check_memory
from lsfast._inputs.iteration import check_threads
from lsfast._sources import kinds
from lsfast._sources.sums import Operand, Output, assemble, pieces_of
from lsfast._sources.tables import PER_ROW, StoredTable, in_memory
from lsfast._types import Floats, Label

TableData: TypeAlias = list[NDArray[Any]] | StoredTable

_BLOCK_CELLS = 250_000
# Below this many cells no pass is shared between threads, so they need not be counted.
_FEW_CELLS = 10_000
_ALWAYS_IN_MEMORY = kinds.FILE_MEMORY // 2


@dataclass(slots=True)
class Table:
    """A checked table. NaN marks a missing cell."""

    data: TableData
    """Vectors and matrices side by side, in memory or elsewhere."""
    n_rows: int
    n_columns: int
    name: str
    """The argument that it was passed as."""
    names: tuple[Label, ...] | None = None
    """The names of a frame's columns."""
    index: Any = None
    """The index of a pandas frame."""
    is_vector: bool = False

    def column(self, j: int) -> str:
        """Column ``j`` as a message should name it."""
        return f"column {j if self.names is None else self.names[j]!r}"

    def single_precision(self) -> NDArray[np.bool_]:
        """Which columns are stored as float32, by the name that all array libraries give it."""
        single = ["float32" in str(getattr(part.dtype, "type", part.dtype)) for part in self.data]
        widths = [part.shape[1] if len(part.shape) == 2 else 1 for part in self.data]
        return np.repeat(single, widths)

    def to_array(self) -> Floats:
        """A copy in float64."""
        return _core.table_rows(self.data, 0, 1, self.n_rows)

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Copies of a few rows at a time."""
        step = max(_BLOCK_CELLS // self.n_columns, 1)
        for first in range(0, self.n_rows, step):
            count = min(step, self.n_rows - first)
            yield slice(first, first + count), _core.table_rows(self.data, first, 1, count)

    def reduce(
        self,
        function: Callable[..., Sequence[Any]],
        outputs: Sequence[Output],
        *per_row: Floats,
        threads: int | None = None,
    ) -> list[Floats]:
        """Combine ``function(rows, *their rows of per_row)`` over copies of a few rows at a time.

        It runs where the table lives, so it may be pickled, and must not refer to the table.
        """
        if isinstance(self.data, StoredTable):
            run = partial(_reduce_block, function, outputs)
            operands = [Operand(array, (0,)) for array in per_row]
            return self.data.over_rows(run, operands, outputs, check_threads(threads))
        parts = (
            pieces_of(function(block, *(array[rows] for array in per_row)), outputs, (rows,))
            for rows, block in self.blocks()
        )
        return assemble(parts, outputs, (self.n_rows,))

    def columns(self, first: int, end: int) -> "Table":
        """A view of adjacent columns of a table in memory."""
        assert isinstance(self.data, list)
        parts, begin = [], 0
        for part in self.data:
            matrix = part if part.ndim == 2 else part[:, None]
            parts.append(matrix[:, max(first - begin, 0) : max(end - begin, 0)])
            begin += matrix.shape[1]
        return replace(
            self,
            data=[part for part in parts if part.size],
            n_columns=min(end, self.n_columns) - first,
            names=None if self.names is None else self.names[first:end],
        )


def _reduce_block(
    function: Callable[..., Sequence[Any]], outputs: Sequence[Output], parts: list[Any], *rest: Any
) -> list[Floats]:
    *per_row, _ = rest
    shape = StoredTable(parts, None).shape
    return Table(in_memory(parts), *shape, "a block").reduce(function, outputs, *per_row)


def as_table(
    X: object,
    name: str,
    *,
    vector: bool = False,
    names: Sequence[Label] | None = None,
    max_memory: object = None,
) -> Table:
    """Check an array or a frame. ``vector`` admits one axis; ``names`` picks a frame's columns."""
    plain = type(X) is np.ndarray and X.dtype.kind in "biuf" and X.nbytes <= _ALWAYS_IN_MEMORY
    if plain and max_memory is None:
        return _array_table(X, name, vector)
    limit = check_memory(max_memory)
    if frames.is_frame_or_series(X := frames.from_arrow(X)):
        return _frame_table(X, name, vector, names)
    array, index, columns = _labelled_array(X, name, vector, names)
    if (stored := stored_array(array, name, limit)) is None:
        table = _array_table(_with_nan_where_masked(array, name), name, vector)
    else:
        table = _array_table(stored, name, vector)
        table.data = StoredTable([stored], limit)
    table.names, table.index = columns, index
    return table


def _array_table(array: Any, name: str, vector: bool) -> Table:
    shape = array.shape if type(array) is np.ndarray else tuple(map(int, array.shape))
    if vector and len(shape) == 1 and shape[0]:
        return Table([array], shape[0], 1, name, None, None, True)
    n_rows, n_columns = check_shape(shape, name)
    return Table([array], n_rows, n_columns, name)


def _labelled_array(
    X: object, name: str, vector: bool, names: Sequence[Label] | None
) -> tuple[Any, Any, tuple[Label, ...] | None]:
    """The array with the wanted columns, and for a DataArray its index and their names."""
    if (labelled := frames.as_labelled_table(X, names)) is None:
        return X, None, None
    array, index, columns = labelled
    if not vector:
        check_shape(array.shape, name)
    if names is None or columns == tuple(names):
        return labelled
    order = np.array(frames.places_of(columns, names, name, "column"))
    return kinds.taken(array, order, 1), index, tuple(names)


def _frame_table(X: Any, name: str, vector: bool, names: Sequence[Label] | None) -> Table:
    if len(shape := X.shape) == 1:
        table = _array_table(frames.series_numbers(X, name), name, vector)
        table.names, table.index = (frames.series_name(X),), frames.index_of(X)
        return table
    frame, columns = frames.select_columns(X, names, name)
    n_rows, n_columns = check_shape((shape[0], len(columns)), name)
    parts = frames.numeric_parts(frame, name)
    return Table(parts, n_rows, n_columns, name, columns, frames.index_of(frame))


def _with_nan_where_masked(X: Any, name: str) -> NDArray[Any]:
    if type(X) is np.ndarray:
        return real_array(X, name)
    X = kinds.to_host(kinds.unwrapped(X))
    array = real_array(X, name)
    if isinstance(X, list | tuple) and any(hasattr(row, "_mask") for row in X):
        X = np.ma.array(X)
    return np.where(X.mask, np.nan, array) if np.ma.is_masked(X) else array


def check_shape(shape: tuple[int, ...], name: str) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be a table of samples by variables, but its shape is {shape}; "
            "one sample is one row, and one variable is one column"
        )
    if not 0 < shape[0] * shape[1] <= MAX_CELLS:
        if 0 in shape:
            raise ValueError(f"{name} is empty: its shape is {shape}")
        raise ValueError(f"{name} has shape {shape}; the limit is {MAX_CELLS:.0e} cells")
    return shape


def threads_for(n_cells: int, threads: int | None) -> int:
    return 1 if threads is None and n_cells < _FEW_CELLS else check_threads(threads)


def check_width(table: Table, n_columns: int) -> None:
    if table.n_columns != n_columns:
        raise ValueError(f"{table.name} has {table.n_columns} columns, but the fit has {n_columns}")


def new_table(
    new: object, names: Sequence[Label] | None, n_columns: int, max_memory: object = None
) -> Table:
    """New samples with the fit's columns: by name where both have names, else by position."""
    table = as_table(new, "new", names=names, max_memory=max_memory)
    check_width(table, n_columns)
    return table


def check_paired(x: Table, y: Table) -> None:
    """Refuse two tables that are not about the same samples."""
    if x.n_rows != y.n_rows:
        raise ValueError(f"{x.name} has {x.n_rows} rows, but {y.name} has {y.n_rows}")
    if x.index is not None and y.index is not None and not x.index.equals(y.index):
        raise ValueError(
            f"{x.name} and {y.name} have different row indexes; align them first, "
            "or pass one as an array to pair the rows by position"
        )


def side_by_side(x: Table, y: Table) -> Table:
    """The columns of both, without their labels."""
    return Table(x.data + y.data, x.n_rows, x.n_columns + y.n_columns, f"{x.name} and {y.name}")


def find_bad_cell(*tables: Table) -> None:
    """Raise for the first cell that is missing or infinite, if there is one."""
    for table in tables:
        _refuse_cells(table, lambda block: ~np.isfinite(block))


def refuse_infinite(table: Table) -> None:
    """Raise for the first infinite cell, if there is one, in a method that accepts missing ones."""
    _refuse_cells(table, np.isinf)


def _refuse_cells(table: Table, is_bad: Callable[[Floats], NDArray[np.bool_]]) -> None:
    (bad_rows,) = table.reduce(lambda block: [is_bad(block).any(axis=1)], [PER_ROW])
    if not bad_rows.any():
        return
    i = int(bad_rows.argmax())
    row = _core.table_rows(table.data, i, 1, 1)[0]
    j = int(is_bad(row).argmax())
    place = f"index ({i}, {j})"
    if table.names is not None:
        place += f", in {table.column(j)}"
    if np.isinf(row[j]):
        raise ValueError(f"{table.name} is infinite at {place}")
    raise ValueError(
        f"{table.name} has a missing cell at {place}, and this method needs complete data"
    )


def refuse_non_finite(*tables: Table) -> NoReturn:
    """Raise for the cause of a sum that was not finite."""
    find_bad_cell(*tables)
    names = " or ".join(table.name for table in tables)
    raise ValueError(
        f"{names} has a column whose spread is beyond the range of float64; rescale it"
    )
