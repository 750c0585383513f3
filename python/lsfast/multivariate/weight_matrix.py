"""A positive semidefinite weight matrix for the columns of a table, split at its null space."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.tables import Table, as_table
from lsfast._moments.rounding import stored_precision
from lsfast._types import Floats
from lsfast.linalg.support import EPSILON, gramian_spectrum, is_definite, order_for, square, viewed

# Among weights whose roots lie within this ratio, none is a magnified rounding error.
_EVEN = 1e-3
# With weights of unit size, a combination is not exact if its eigenvalue is above this.
_INEXACT = 1e-12


class SplitWeight(NamedTuple):
    """For the columns over ``units`` it is ``size K diag(roots)^2 K'``, with null space L."""

    K: Floats
    L: Floats
    roots: Floats
    size: float
    units: Floats
    leaks: Floats
    """How much of each column of K rounding may have put into each column of L."""


def split_weight(A: Floats, spread: Floats, rtol: float | None, keep_units: bool) -> SplitWeight:
    """``spread`` holds the sizes of the table's columns."""
    weighted = np.asarray(np.logical_or(A, A.T).any(axis=0))
    units = np.ones(len(A)) if keep_units else _working_units(A, weighted, spread)
    A = A * (units * weighted)[:, None]
    A *= units
    values, vectors = gramian_spectrum(A, "weight", rtol, "weight_rtol")
    r, size = np.count_nonzero(values), values.item(0) or 1.0
    K, L, values = vectors[:, :r], vectors[:, r:], values[:r]
    # To first order, a change E in A turns L towards each eigenvector k by k'EL / eigenvalue.
    change = np.abs(K.T.dot(A.dot(L))) + EPSILON * np.abs(K.T).dot(np.abs(A).dot(np.abs(L)))
    return SplitWeight(K, L, np.sqrt(values / size), size, units, change / values[:, None])


def weight_matrix(weight: object, table: Table, rtol: float | None) -> Floats:
    """In float64, and in the order of the table's columns."""
    given = as_table(weight, "weight", vector=True)
    if given.is_vector and given.n_rows > 1:
        raise ValueError("weight must be a matrix; for one weight per column pass np.diag(weight)")
    A, m = square(viewed(given), "weight"), table.n_columns
    if len(A) != m:
        raise ValueError(f"weight must have shape {(m, m)}, as Y has {m} columns, not {A.shape}")
    narrow = rtol is None and stored_precision(given).any()
    rows = order_for(table, given.row_names or given.names, "weight")
    A = A[rows][:, order_for(table, given.names, "weight")]
    return _singular_again(A) if narrow else A


def _singular_again(A: Floats) -> Floats:
    """Without the eigenvalues that rounding to float32 has made out of zeros."""
    # Powers of two even out the diagonal, and change no digit.
    roots = np.ldexp(1.0, np.frexp(A.diagonal())[1] // 2)
    even = np.clip(A / roots / roots[:, None], -1e30, 1e30)
    values, vectors = gramian_spectrum(even.astype(np.float32), "weight", None)
    weighted = A.any(axis=0)
    if np.count_nonzero(values) == np.count_nonzero(weighted):
        return A
    half = vectors * np.sqrt(values) * (roots * weighted)[:, None]
    return np.asarray(half @ half.T)


def _working_units(A: Floats, weighted: NDArray[np.bool_], spread: Floats) -> Floats:
    """Units for the columns that leave the problem as it is, and in which ranks can be judged.

    A column without weight is brought to the size of the others. So are all, if that evens out
    the weights and no combination of weighted columns is exact, as new units would change it.
    """
    largest = float(spread[weighted].max(initial=0) or spread.max() or 1)
    own = spread / largest
    own[spread == 0] = 1
    roots = np.sqrt(np.maximum(A.diagonal()[weighted], 0))
    even = roots * own[weighted]
    if roots.size and even.min() > _EVEN * even.max():
        block = A[weighted][:, weighted] / roots / roots[:, None]
        if is_definite(block, -_INEXACT):
            return own
    own[weighted] = 1
    return own
