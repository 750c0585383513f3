"""Principal components under a singular weight matrix (de Leeuw)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast import _core
from lsfast._data.checks import check_integer, check_nonnegative, check_workspace
from lsfast._data.frames import as_frame, column_names, index_names, index_of, row_labels
from lsfast._data.iteration import check_threads
from lsfast._data.moments import find_moments
from lsfast._data.tables import Table, as_table
from lsfast._results.base import Result
from lsfast._results.leverage import leverage_of
from lsfast._results.parts import COMPONENT, Axis, Parts, parts_of
from lsfast._results.variables import Variables
from lsfast._types import Floats, Memory
from lsfast.linalg._arguments import as_square, order_for
from lsfast.linalg._range import EPSILON, Range
from lsfast.linalg._roots import gramian_spectrum
from lsfast.multivariate.reduction import SURE, padded, relative_sizes, tall_root, warn_if_short

# Among weights whose roots lie within this ratio, none is a magnified rounding error.
_EVEN = 1e-3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SingularWeightPcaResult(Result):
    """The fit ``X = scores @ loadings.T``, which satisfies ``X @ relations = 0``."""

    scores: Floats
    """Samples by components, orthonormal. Components beyond ``data_rank`` are zero."""
    loadings: Floats
    """Variables by components, orthogonal in the metric of the weight matrix."""
    weights: Floats
    """Variables by components, such that ``scores = Y @ weights``."""
    relations: Floats
    """Variables by linear relations: a basis for the null space of X."""
    eigenvalues: Floats
    """The weighted sum of squares of each component, descending."""
    weight_rank: int
    """The rank of the weight matrix."""
    data_rank: int
    """The rank of Y."""
    min_rank: int
    """The rank of the part of Y that has no error, which is the smallest feasible rank."""
    variables: Variables
    """The columns' names. There is no centring or scaling."""
    row_labels: NDArray[Any] | None
    """The index of a pandas frame, unless it only counts the rows."""

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self.eigenvalues)

    @property
    def leverage(self) -> Floats:
        """Each sample's share in the components; together they sum to the rank."""
        return leverage_of(self.scores)

    def transform(
        self, new: ArrayLike, *, threads: int | None = None, max_memory: Memory = None
    ) -> Floats:
        """The scores of new samples."""
        return self.variables.project(self.variables.align(new, max_memory), self.weights, threads)

    def reconstruct(self) -> Floats:
        """The fitted table X."""
        return self.scores @ self.loadings.T

    def _parts(self) -> Parts:
        variable = Axis("variable", self.variables.names)
        return parts_of(
            self,
            eigenvalues=(COMPONENT,),
            loadings=(variable, COMPONENT),
            weights=(variable, COMPONENT),
            relations=(variable, Axis("relation")),
            scores=(Axis("sample", self.row_labels), COMPONENT),
        )

    def _describe(self) -> dict[str, object]:
        return {"rank": self.rank, "min_rank": self.min_rank} | super()._describe()


def singular_weight_pca(
    Y: ArrayLike,
    rank: int,
    *,
    weight: ArrayLike,
    weight_rtol: float | None = None,
    data_rtol: float | None = None,
    threads: int | None = None,
    max_memory: Memory = None,
) -> SingularWeightPcaResult:
    """Approximate a table at low rank, where some combinations of its columns have no error.

    Minimises ``tr (X - Y) A (X - Y)'`` over ``X`` of at most the given rank, subject to
    ``X L = Y L``, where ``L`` spans the null space of the weight matrix ``A``.

    Parameters
    ----------
    Y
        An array or a frame of samples by variables, with no missing cell. It is not centred; a
        column of ones with zero weight gives the relations a constant.
    rank
        The number of components.
    weight
        The positive semidefinite matrix ``A``.
    weight_rtol, data_rtol
        Eigenvalues of ``A`` up to this share of the largest count as zero, and so do singular
        values of ``Y L`` up to this share of the largest of ``Y``. By default, those within
        rounding. The solution jumps where either rank changes.
    threads
        The number of threads for the passes over ``Y``.
    max_memory
        As for :func:`parafac`.

    Examples
    --------
    >>> Y = [[2, 1, 1], [1, 3, 0], [0, 1, 1], [1, 0, 2]]
    >>> round(singular_weight_pca(Y, 2, weight=np.diag([4, 1, 0])).loss, 6)
    4.348163
    """
    table = as_table(Y, "Y", max_memory=max_memory)
    n, m = table.n_rows, table.n_columns
    rank, threads = check_integer(rank, "rank", least=1, most=m), check_threads(threads)
    check_workspace(n * rank, f"rank={rank} on shape {(n, m)}")
    A = _weight_matrix(weight, table)
    moments = find_moments(table, center=False, correlations=True, threads=threads)
    as_given = weight_rtol is not None or data_rtol is not None
    units = np.ones(m) if as_given else _working_units(A, moments.spread)
    A = A * np.where(A.any(axis=1), units, 0)[:, None] * units
    values, vectors = gramian_spectrum(A, "weight", weight_rtol, "weight_rtol")
    r = int(np.count_nonzero(values))
    values, weight_size = relative_sizes(values)
    K, L, roots = vectors[:, :r], vectors[:, r:], np.sqrt(values[:r])

    # Y = size Q R with orthonormal Q, so all that follows is of the order of the columns.
    sizes, size = relative_sizes(moments.spread / units)
    root, size = tall_root(table.data, n, moments, threads) * sizes, size * n**0.5
    space = Range(root)
    R = space.basis.T @ root
    U, V = R @ L, R @ K * roots

    # The fit must contain the columns of U. Its other dimensions best fit what they leave of V.
    u_left, u_values, u_right = np.linalg.svd(U)
    cutoff = _cutoff(R, A / weight_size, K, L, values[:r], data_rtol)
    t, found = int(np.sum(u_values > cutoff)), min(rank, space.rank)
    if rank < t:
        raise ValueError(
            f"rank={rank} is infeasible: the part of Y in the null space of weight must be fitted "
            f"exactly, so the smallest feasible rank is {t}"
        )
    warn_if_short(found, rank)
    J, G = u_left[:, :t], u_left[:, t:]
    v_left, v_values, v_right = np.linalg.svd(G.T @ V)
    basis = np.hstack([J, G @ v_left[:, : found - t]])
    turn, lengths, _ = np.linalg.svd(basis.T @ V)
    basis = basis @ turn
    basis = basis * _core.column_signs(R.T @ basis * units[:, None])

    regressed = K * roots - L @ (u_right[:t].T / u_values[:t]) @ J.T @ V
    relations = np.hstack(
        [regressed @ v_right[found - t :].T * weight_size**0.5, L @ u_right[t:].T]
    )
    relations /= units[:, None]
    weights = padded(space.solve(basis) / size / units[:, None], rank)
    variables = Variables.of(table, moments, standardize=False)
    rest, total = float(np.sum(v_values[found - t :] ** 2)), float(np.sum(V**2))
    unit = size * weight_size**0.5
    return SingularWeightPcaResult(
        scores=variables.project(table, weights, threads),
        loadings=padded(R.T @ basis * size * units[:, None], rank),
        weights=weights,
        relations=relations * _core.column_signs(relations),
        eigenvalues=padded((lengths * unit) ** 2, rank),
        weight_rank=r,
        data_rank=space.rank,
        min_rank=t,
        variables=variables,
        row_labels=row_labels(table.index),
        loss=rest * unit * unit,
        explained=1 - rest / total if total else 1.0,
    )


def _weight_matrix(weight: object, table: Table) -> Floats:
    A, m = as_square(weight, "weight"), table.n_columns
    if len(A) != m:
        raise ValueError(f"weight must have shape {(m, m)}, as Y has {m} columns, not {A.shape}")
    if (frame := as_frame(weight)) is None:
        return A
    names = column_names(frame)
    rows = order_for(table, index_names(index_of(frame)) or names, "weight")
    return A[rows][:, order_for(table, names, "weight")]


def _working_units(A: Floats, spread: Floats) -> Floats:
    """Units for the columns that leave the problem as it is, and in which ranks can be judged.

    A column without weight is brought to the size of the others. So are all, if that evens out
    the weights and no combination of weighted columns is exact, as new units would change it.
    """
    weighted = A.any(axis=0)
    largest = float(spread[weighted].max(initial=0) or spread.max() or 1)
    own = np.where(spread > 0, spread / largest, 1)
    roots = np.sqrt(np.maximum(A.diagonal()[weighted], 0))
    if roots.size and relative_sizes(roots * own[weighted])[0].min() > _EVEN:
        block = A[np.ix_(weighted, weighted)] / roots / roots[:, None]
        if _core.cholesky_root(block, SURE**-2, False, 1) is not None:
            return own
    return np.where(weighted, 1, own)


def _cutoff(R: Floats, A: Floats, K: Floats, L: Floats, values: Floats, rtol: object) -> float:
    """What rounding can put into ``R @ L``, which may consist of nothing else."""
    size = float(np.linalg.norm(R, 2)) if R.size else 0.0
    rounding = 8 * len(A) * EPSILON
    if rtol is not None:
        return check_nonnegative(rtol, "data_rtol") * size
    # To first order, a change E in A turns L towards each eigenvector k by k'EL / eigenvalue.
    change = np.abs(K.T @ A @ L) + EPSILON * np.abs(K.T) @ np.abs(A) @ np.abs(L)
    return rounding * size + 8 * float(np.linalg.norm(np.abs(R @ K) / values @ change))
