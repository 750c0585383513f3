"""Checks of the matrices that the framework takes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lsfast._data.checks import check_workspace
from lsfast._data.frames import index_names, places_of
from lsfast._data.tables import Table, as_table, check_paired, find_bad_cell
from lsfast._types import Floats, Label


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


def largest_size(products: Iterable[tuple[Floats, ...]]) -> float:
    """The size of the largest of some products of matrices. A zero product has no say."""
    nonzero = (factors for factors in products if all(map(np.any, factors)))
    return max((math.prod(map(size_of, factors)) for factors in nonzero), default=0) or 1.0


def order_for(table: Table, labels: tuple[Label, ...] | None, name: str) -> list[int] | slice:
    """Where the table's columns stand among as many labels. Unrelated names go by position."""
    names = table.names
    if names is None or labels is None or labels == names or set(names).isdisjoint(labels):
        return slice(None)
    return places_of(labels, names, name, "variable", table.name)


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
        if a is not None:
            check_paired(a, y)
        b = None
        if right is not None:
            side = as_table(right, "right", vector=True)
            if side.n_rows != y.n_columns:
                raise ValueError(
                    f"right has {side.n_rows} rows, but {name} has {y.n_columns} columns"
                )
            b = dense(side)[order_for(y, index_names(side.index), "right")]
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
