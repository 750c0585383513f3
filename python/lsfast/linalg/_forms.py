"""The maxima of linear, quadratic and bilinear forms over matrices with orthonormal columns.

Each attains Kristof's bound: a sum of singular values or of eigenvalues.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._data.checks import check_flag, check_integer
from lsfast._data.tables import as_table
from lsfast._results.base import Frozen
from lsfast._types import Floats
from lsfast.linalg._arguments import as_matrix, as_square, threads_for, viewed


@dataclass(frozen=True, eq=False, kw_only=True)
class Maximum(Frozen):
    """The global maximum of a trace function."""

    x: Floats
    """The maximiser, with orthonormal columns."""
    value: float
    """The maximum, which is the sum of ``terms``."""
    terms: Floats
    """The singular values or eigenvalues that make up the bound, descending."""


@dataclass(frozen=True, eq=False, kw_only=True)
class BilinearMaximum(Maximum):
    """The global maximum of ``tr x'Ay``."""

    y: Floats
    """The second maximiser, with orthonormal columns."""


def max_linear_form(Y: ArrayLike, *, centered: bool = False) -> Maximum:
    """Maximise ``tr x'Y`` subject to ``x'x = I``. A vector gives a unit vector.

    With ``centered``, the columns of ``x`` must also sum to zero.

    Examples
    --------
    >>> best = max_linear_form([3, 4])
    >>> best.x, best.value
    (array([0.6, 0.8]), 5.0)
    """
    table = as_table(Y, "Y", vector=True)
    matrix = viewed(table)
    room = table.n_rows - check_flag(centered, "centered")
    if table.n_columns > room:
        raise ValueError(
            f"Y has {table.n_columns} columns, but the limit for {table.n_rows} rows is {room}"
        )
    if centered:
        # Solving among the contrasts keeps x centred even where Y lacks full rank.
        matrix = _swap_mean_with_first_row(matrix)[1:]
    x, terms = polar(matrix)
    if centered:
        x = _swap_mean_with_first_row(np.vstack([np.zeros(table.n_columns), x]))
    return Maximum(x=x[:, 0] if table.is_vector else x, value=sum(terms.tolist()), terms=terms)


def polar(matrix: Floats) -> tuple[Floats, Floats]:
    """The nearest matrix with orthonormal columns, and the singular values."""
    left, values, right = singular_vectors(matrix, matrix.shape[1])
    return left.dot(right.T), values


def _swap_mean_with_first_row(matrix: Floats) -> Floats:
    """Reflect so that the constant vector and the first coordinate axis change places."""
    normal = np.full(len(matrix), len(matrix) ** -0.5)
    normal[0] += 1
    reflected: Floats = matrix - np.outer(normal, normal @ matrix / normal[0])
    return reflected


def max_quadratic_form(A: ArrayLike, rank: int = 1) -> Maximum:
    """Maximise ``tr x'Ax`` subject to ``x'x = I``, with ``rank`` columns.

    Only the symmetric part of ``A`` counts, and it may be indefinite. The largest entry of each
    column is positive.

    Examples
    --------
    >>> max_quadratic_form(np.diag([4, 1, -6]), 2).value
    5.0
    """
    matrix = as_square(A, "A")
    rank = check_integer(rank, "rank", least=1, most=len(matrix))
    half = matrix * 0.5
    return symmetric_maximum(half + half.T, rank, threads_for(matrix))


def worth_iterating(order: int, rank: int) -> bool:
    """Whether a few eigenvectors come sooner from products than from the whole decomposition."""
    return order >= 500 + 25 * rank


def symmetric_maximum(matrix: Floats, rank: int, threads: int) -> Maximum:
    """:func:`max_quadratic_form` for a symmetric matrix that needs no checking."""
    terms, x = eigenvectors(matrix, rank, threads)
    return Maximum(x=x, value=sum(terms.tolist()), terms=terms)


def eigenvectors(symmetric: Floats, rank: int, threads: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues, and their vectors, each with its largest entry positive."""
    order = len(symmetric)
    if order <= 32 or 5 * rank <= order:
        # Past this many iterations, the tridiagonal form would have been cheaper; more so in cache.
        budget = order // (rank + 2) // (3 if order < 1500 else 1) * worth_iterating(order, rank)
        columns = symmetric.T if symmetric.flags.c_contiguous else symmetric
        return _core.leading_eigenvectors(columns, rank, budget, threads)
    values, vectors = np.linalg.eigh(symmetric)
    x = vectors[:, ::-1][:, :rank]
    return values[::-1][:rank].copy(), x * _core.column_signs(x)


def max_bilinear_form(A: ArrayLike, rank: int = 1) -> BilinearMaximum:
    """Maximise ``tr x'Ay`` subject to ``x'x = y'y = I``, with ``rank`` columns each.

    The largest entry of each column of ``x`` is positive.

    Examples
    --------
    >>> max_bilinear_form(np.diag([4, 1, -6]), 2).value
    10.0
    """
    matrix = as_matrix(A, "A")
    return bilinear_maximum(matrix, check_integer(rank, "rank", least=1, most=min(matrix.shape)))


def bilinear_maximum(matrix: Floats, rank: int) -> BilinearMaximum:
    """:func:`max_bilinear_form` for a matrix that needs no checking."""
    x, terms, y = singular_vectors(matrix, rank)
    return BilinearMaximum(x=x, y=y, value=sum(terms.tolist()), terms=terms)


def singular_vectors(matrix: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
    """The leading left vectors, each with its largest entry positive, values and right vectors."""
    if (found := _core.singular_vectors(matrix, rank, threads_for(matrix))) is not None:
        return found
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    signs = _core.column_signs(left[:, :rank])
    return left[:, :rank] * signs, values[:rank], right[:rank].T * signs
