"""Checks of the matrices that the framework takes."""

import math
from dataclasses import dataclass

from lsfast import _core
from lsfast._data import tables
from lsfast._data.checks import check_workspace
from lsfast._data.frames import index_names, places_of
from lsfast._data.moments import narrow_precision
from lsfast._data.tables import Table, as_table, check_paired, find_bad_cell
from lsfast._types import Floats, Label
from lsfast.linalg._scales import (
    NEGLIGIBLE,
    highest,
    largest_entry,
    normalized,
    rescaled,
    sum_of_squares,
)


def dense(table: Table) -> Floats:
    """A finite copy in float64."""
    _check_size(table)
    return _finite(table.to_array(), table)


def viewed(table: Table) -> Floats:
    """The same, not to be written to: a contiguous array of float64 is not copied."""
    _check_size(table)
    if isinstance(table.data, list) and len(table.data) == 1:
        (array,) = table.data
        # NumPy calls an array contiguous whatever the stride of an axis of length 1.
        if (
            array.dtype == float
            and array.flags.forc
            and array.flags.aligned
            and min(array.strides) > 0
        ):
            return _finite(array if array.ndim == 2 else array[:, None], table)
    return _finite(table.to_array(), table)


def _check_size(table: Table) -> None:
    if (size := table.n_rows * table.n_columns) > 10**6:
        check_workspace(5 * size, f"{table.name} of shape {(table.n_rows, table.n_columns)}")


def _finite(matrix: Floats, table: Table) -> Floats:
    if not math.isfinite(largest_entry(matrix)):
        find_bad_cell(table)
    return matrix


def as_matrix(value: object, name: str) -> Floats:
    """Not to be written to. A vector becomes one column."""
    return viewed(as_table(value, name, vector=True))


def as_square(value: object, name: str) -> Floats:
    return square(as_matrix(value, name), name)


def square(matrix: Floats, name: str) -> Floats:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square, but its shape is {matrix.shape}")
    return matrix


def stored_rounding(table: Table | None) -> Floats | float:
    """The relative error of each column that was stored with fewer digits than float64 has."""
    precision = None if table is None else narrow_precision(table.data)
    return 0.0 if precision is None else precision


def threads_for(matrix: Floats) -> int:
    return tables.threads_for(matrix.size, None)


def order_for(table: Table, labels: tuple[Label, ...] | None, name: str) -> list[int] | slice:
    """Where the table's columns stand among as many labels. Unrelated names go by position."""
    names = table.names
    if names is None or labels is None or labels == names or set(names).isdisjoint(labels):
        return slice(None)
    return places_of(labels, names, name, "variable", table.name)


@dataclass(slots=True)
class Problem:
    """The minimisation of ``|left @ x @ right.T - target|^2``. None is an identity matrix."""

    target: Floats
    left: Floats | None
    right: Floats | None
    is_vector: bool = False
    given_sides: tuple[Table | None, Table | None] = (None, None)
    """They know the precision in which the sides were stored."""

    @classmethod
    def of(cls, Y: object, left: object, right: object, name: str = "Y") -> "Problem":
        y = as_table(Y, name, vector=True)
        a = None if left is None else as_table(left, "left", vector=True)
        if a is not None:
            check_paired(a, y)
        b = side = None
        if right is not None:
            side = as_table(right, "right", vector=True)
            if side.n_rows != y.n_columns:
                raise ValueError(
                    f"right has {side.n_rows} rows, but {name} has {y.n_columns} columns"
                )
            b = viewed(side)[order_for(y, index_names(side.index), "right")]
        return cls(
            viewed(y), None if a is None else viewed(a), b, y.is_vector and b is None, (a, side)
        )

    @property
    def shape(self) -> tuple[int, int]:
        """Of ``x``."""
        rows, columns = self.target.shape
        return (
            rows if self.left is None else self.left.shape[1],
            columns if self.right is None else self.right.shape[1],
        )

    def balanced(self) -> tuple["Problem", float]:
        """For an ``x`` of unit size: the problem with matrices of ordinary size.

        Its residuals must be multiplied by the power of two that comes with it.
        """
        target, target_power = normalized(self.target)
        left, left_power = (None, 0.0) if self.left is None else normalized(self.left)
        right, right_power = (None, 0.0) if self.right is None else normalized(self.right)
        if not (target_power or left_power or right_power):
            return self, 0
        power = highest(target_power, left_power + right_power)
        share = max(left_power + right_power - power, NEGLIGIBLE)
        if left is not None:
            left = rescaled(left, share)
        elif right is not None:
            right = rescaled(right, share)
        else:
            return self, 0
        target = rescaled(target, max(target_power - power, NEGLIGIBLE))
        return Problem(target, left, right, self.is_vector), power

    def loss(self, x: Floats) -> float:
        """Infinite if it is beyond the range of float64."""
        factor = x if self.right is None else x @ self.right.T
        if self.left is None:
            return sum_of_squares(factor - self.target)
        return _core.residual_squares(self.target, self.left, factor, threads_for(self.left))

    def shaped(self, x: Floats) -> Floats:
        """A vector for a vector."""
        return x[:, 0] if self.is_vector else x
