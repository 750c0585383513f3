"""Checks of the matrices that the framework takes."""

from dataclasses import dataclass

import numpy as np

from lsfast._data.checks import check_workspace
from lsfast._data.tables import Table, as_table, check_paired, find_bad_cell
from lsfast._types import Floats


def dense(table: Table) -> Floats:
    """A finite copy in float64."""
    if (size := table.n_rows * table.n_columns) > 10**6:
        check_workspace(5 * size, f"{table.name} of shape {(table.n_rows, table.n_columns)}")
    matrix = table.to_array()
    if not np.isfinite(matrix).all():
        find_bad_cell(table)
    return matrix


def as_matrix(value: object, name: str) -> Floats:
    """A vector becomes one column."""
    return dense(as_table(value, name, vector=True))


def as_square(value: object, name: str) -> Floats:
    matrix = as_matrix(value, name)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square, but its shape is {matrix.shape}")
    return matrix


def size_of(matrix: Floats) -> float:
    """A power of two near the largest entry. Dividing by it is exact, and makes squares safe."""
    return float(np.ldexp(0.5, np.frexp(max(matrix.max(), -matrix.min()))[1]))


@dataclass(frozen=True)
class Problem:
    """The minimisation of ``|left @ x @ right.T - target|^2``. None is an identity matrix."""

    target: Floats
    left: Floats | None
    right: Floats | None
    is_vector: bool

    @classmethod
    def of(cls, Y: object, left: object, right: object, name: str = "Y") -> "Problem":
        y = as_table(Y, name, vector=True)
        a = None if left is None else as_table(left, "left", vector=True)
        b = None if right is None else as_matrix(right, "right")
        if a is not None:
            check_paired(a, y)
        if b is not None and len(b) != y.n_columns:
            raise ValueError(f"right has {len(b)} rows, but {name} has {y.n_columns} columns")
        return cls(dense(y), None if a is None else dense(a), b, y.is_vector and b is None)

    @property
    def shape(self) -> tuple[int, int]:
        """Of ``x``."""
        rows, columns = self.target.shape
        return (
            rows if self.left is None else self.left.shape[1],
            columns if self.right is None else self.right.shape[1],
        )

    def loss(self, x: Floats) -> float:
        fitted = x if self.left is None else self.left @ x
        residuals = (fitted if self.right is None else fitted @ self.right.T) - self.target
        return float(np.vdot(residuals, residuals))

    def shaped(self, x: Floats) -> Floats:
        """A vector for a vector."""
        return x[:, 0] if self.is_vector else x
