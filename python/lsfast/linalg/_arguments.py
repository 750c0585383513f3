"""Checks of the matrices that the framework takes."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from lsfast._inputs.checks import check_workspace
from lsfast._inputs.labels import places_of
from lsfast._inputs.tables import Table, as_table, check_paired, find_bad_cell
from lsfast._moments.rounding import stored_precision
from lsfast._types import Floats, Label
from lsfast.linalg._scales import largest_entry, refuse_range, size_of, sum_of_squares
from lsfast.linalg._triangle import Noise, exact

# A decomposition holds up to this many matrices of its argument's size.
_COPIES_HELD = 5
# The sizes of a target and its model may differ by this ratio, whose square is still in range.
_LEAST_RATIO = 1e-153


def viewed(table: Table) -> Floats:
    """A finite matrix in float64, not to be written to: an array of that type is not copied."""
    shape = table.n_rows, table.n_columns
    check_workspace(_COPIES_HELD * math.prod(shape), f"{table.name} of shape {shape}")
    first, *others = table.data
    in_place = isinstance(table.data, list) and not others and first.dtype == float
    matrix = np.asarray(first).reshape(shape) if in_place else table.to_array()
    if not math.isfinite(largest_entry(matrix)):
        find_bad_cell(table)
    return matrix


def as_matrix(value: object, name: str) -> Floats:
    """Not to be written to. A vector becomes one column."""
    return viewed(as_table(value, name, vector=True))


def square(matrix: Floats, name: str) -> Floats:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square, but its shape is {matrix.shape}")
    return matrix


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
    left_noise: Noise = exact
    right_noise: Noise = exact

    @classmethod
    def of(cls, Y: object, left: object, right: object, name: str = "Y") -> "Problem":
        y = as_table(Y, name, vector=True)
        problem = cls(viewed(y), None, None, y.is_vector and right is None)
        if left is not None:
            side = as_table(left, "left", vector=True)
            check_paired(side, y)
            problem.left = viewed(side)
            problem.left_noise = partial(stored_precision, side)
        if right is not None:
            side = as_table(right, "right", vector=True)
            if side.n_rows != y.n_columns:
                raise ValueError(
                    f"right has {side.n_rows} rows, but {name} has {y.n_columns} columns"
                )
            problem.right = viewed(side)[order_for(y, side.row_names, "right")]
            problem.right_noise = partial(stored_precision, side)
        return problem

    @property
    def shape(self) -> tuple[int, int]:
        """Of ``x``."""
        rows, columns = self.target.shape
        return (
            rows if self.left is None else self.left.shape[1],
            columns if self.right is None else self.right.shape[1],
        )

    def balanced(self) -> tuple["Problem", float]:
        """For ``x`` of unit size: the problem in a unit that keeps products safe, and the unit."""
        left, right = self.left, self.right
        if left is None and right is None:
            return self, 1.0
        sizes = [size_of(side) if side.any() else 0.0 for side in (left, right) if side is not None]
        model_size = math.prod(sizes)
        target_size = largest_entry(self.target)
        compared = all(sizes) and target_size
        if compared and not _LEAST_RATIO < model_size / target_size < 1 / _LEAST_RATIO:
            refuse_range("the squares of the model beside those of Y", "Y, left or right")
        unit = size_of(np.array([model_size, target_size]))
        # With two sides, the left one is brought to unit size, and the right one takes the rest.
        left_size = unit if right is None else 1.0 if left is None else size_of(left)
        left = None if left is None else left / left_size
        right = None if right is None else right * left_size / unit
        return Problem(self.target / unit, left, right, self.is_vector), unit

    def loss(self, x: Floats) -> float:
        """Infinite if it is beyond the range of float64."""
        fitted = x if self.left is None else self.left @ x
        fitted = fitted if self.right is None else fitted @ self.right.T
        return sum_of_squares(fitted - self.target)

    def shaped(self, x: Floats) -> Floats:
        """A vector for a vector."""
        return x[:, 0] if self.is_vector else x
