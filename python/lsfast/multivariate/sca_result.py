"""The result of a simultaneous components analysis, and its transformations."""

from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsfast._inputs.checks import check_flag, check_integer
from lsfast._inputs.iteration import check_threads
from lsfast._inputs.tables import check_width
from lsfast._limits import limits_blas
from lsfast._results.base import Frozen, IterativeResult
from lsfast._results.leverage import leverage_of
from lsfast._results.parts import COMPONENT, COMPONENT_PAIRS, Axis, Parts, parts_of
from lsfast._results.variables import Variables
from lsfast._types import Floats, Label, Memory
from lsfast.linalg.support import eigenvectors, size_of
from lsfast.multivariate.rotation import Method, RotationOptions, rotate_again
from lsfast.multivariate.sca_algebra import regress_groups, rounding_variances
from lsfast.multivariate.sca_groups import (
    Group,
    checked_bounds,
    group_table,
    warn_of_constant_columns,
)

# Components are linearly dependent if their covariances' eigenvalues span this ratio.
_DEPENDENT = 1e-12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrossValidation(Frozen):
    """How the components of a fit serve in another group. They have unit variance there."""

    explained: float
    """The share of that group's variance that the components explain."""
    bound: float
    """The share that its own principal components explain, which no weights can exceed."""
    phi: Floats
    """The correlations of the components."""
    pattern: Floats
    """The regression of the variables on the components."""
    structure: Floats
    """The covariances of the variables with the components."""

    def __repr__(self) -> str:
        return f"CrossValidation(explained={self.explained:.2%}, bound={self.bound:.2%})"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScaResult(IterativeResult):
    """The model ``Z_i ≈ Z_i @ weights @ patterns[i].T`` for each preprocessed group ``Z_i``."""

    common: str
    """``"weights"`` or ``"pattern"``."""
    weights: Floats
    """Variables by components."""
    patterns: Floats
    """Groups by variables by components."""
    group_phi: Floats
    """Groups by components by components: the components' covariances within each group."""
    transformation: Floats
    """What the first patterns have been multiplied by, in rotation or orthonormalisation."""
    group_losses: Floats
    """Each group's residual sum of squares. ``loss`` is their sum under ``group_weights``."""
    group_explained: Floats
    """The share of each group's variance that the components explain."""
    group_bounds: Floats
    """The share that each group's own principal components explain."""
    group_weights: Floats
    """Each group's weight in the loss."""
    n_samples: tuple[int, ...] | None
    """The groups' sizes; None for matrices that came without them."""
    standardize: bool
    """Whether the groups were standardised, or only centred."""
    variables: tuple[Variables, ...]
    """Each group's names, means and scales."""
    row_labels: tuple[NDArray[Any] | None, ...]
    """Each group's pandas index, unless it only counts the rows."""
    _scores: tuple[Floats, ...] | None

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self.transformation)

    @property
    def names(self) -> tuple[Label, ...] | None:
        """The names of the variables."""
        return self.variables[0].names

    @property
    def phi(self) -> Floats:
        """The components' covariances over all groups, which count as they do in the loss."""
        shares = self.group_weights * np.array(self.n_samples or 1)
        return np.tensordot(shares / shares.sum(), self.group_phi, 1)

    @property
    def structures(self) -> Floats:
        """The covariances of the variables with the components in each group, by the model."""
        return self.patterns @ self.group_phi

    @property
    def scores(self) -> tuple[Floats, ...]:
        """For each group, samples by components."""
        self.variables[0].require_raw_data("scores")
        assert self._scores is not None
        return self._scores

    @property
    def leverage(self) -> tuple[Floats, ...]:
        """For each group, its samples' shares in the components, which sum to the rank."""
        return tuple(map(leverage_of, self.scores))

    def reconstruct(self) -> tuple[Floats, ...]:
        """The fitted groups, in the data's units."""
        parts = zip(self.variables, self.scores, self.patterns, strict=True)
        return tuple(variables.fitted(scores, pattern) for variables, scores, pattern in parts)

    @limits_blas
    def transform(
        self,
        new: ArrayLike,
        *,
        group: int | None = None,
        threads: int | None = None,
        max_memory: Memory = None,
    ) -> Floats:
        """The scores of new samples from one of the groups, whose means and scales apply."""
        i = self._group(group)
        return self.variables[i].scores(new, self._weights_in(i), threads, max_memory)

    @limits_blas
    def residual_ss(
        self,
        new: ArrayLike,
        *,
        group: int | None = None,
        threads: int | None = None,
        max_memory: Memory = None,
    ) -> Floats:
        """Each new sample's residual sum of squares, on the scale of ``group_losses``."""
        i = self._group(group)
        variables = self.variables[i]
        table = variables.align(new, max_memory)
        scores = variables.project(table, self._weights_in(i), threads)
        return variables.residual_ss(table, scores, self.patterns[i], threads)

    @limits_blas
    def cross_validate(
        self,
        new: ArrayLike,
        *,
        precomputed: bool = False,
        threads: int | None = None,
        max_memory: Memory = None,
    ) -> CrossValidation:
        """Apply the weights in a new group, which is preprocessed by its own means and scales."""
        precomputed = check_flag(precomputed, "precomputed")
        dim = self.variables[0].dim
        table = group_table(new, "new", dim, precomputed, max_memory, self.names)
        check_width(table, len(self.weights))
        threads = check_threads(threads)
        group = Group.of(table, self.standardize, precomputed, threads)
        bound = checked_bounds([group], self.rank, threads).item()
        warn_of_constant_columns([group])
        weights = self.weights / size_of(self.weights)
        rounding = rounding_variances([group.matrix], _spreads(group.matrix))
        (pattern,), (phi,), (loss,) = regress_groups([group.matrix], weights, rounding)
        spreads = _spreads(phi)
        phi = phi / spreads / spreads[:, None]
        pattern = pattern * (spreads * group.unit)
        return CrossValidation(
            explained=float(1 - loss / group.matrix.trace()),
            bound=bound,
            phi=phi,
            pattern=pattern,
            structure=pattern.dot(phi),
        )

    def orthonormalize(self, group: int | None = None) -> Self:
        """The same model, with components that are standardised and uncorrelated in one group.

        Without a group they are so over all groups, as in a new fit.
        """
        phi = self.phi if group is None else self.group_phi[self._group(group)]
        values, axes = eigenvectors(phi, self.rank)
        if not values[-1] > _DEPENDENT * values[0]:
            # Components that the data lack are zero, and stay so.
            values, axes = eigenvectors(phi + np.diag(~self.weights.any(axis=0)), self.rank)
        if not values[-1] > _DEPENDENT * values[0]:
            raise ValueError(f"the components are linearly dependent in group {group}")
        return self._with_components((axes / np.sqrt(values)).dot(axes.T))

    def rotate(self, method: Method | None = None, **options: Unpack[RotationOptions]) -> Self:
        """The same model with simple structure in what is common: the weights, or the pattern.

        It takes the arguments of :func:`lsfast.rotate`, and starts from the unrotated fit.
        """
        if self.common == "pattern":
            # The patterns are equal, but for the zeros of a group's constant columns.
            holders = self.patterns.any(axis=2).argmax(axis=0)
            pattern = self.patterns[holders, np.arange(len(holders))]
            _, change = rotate_again(pattern, self.transformation, self.names, method, **options)
            return self._with_components(change)
        had = np.asarray(np.linalg.inv(self.transformation).T, dtype=float)
        new, _ = rotate_again(self.weights, had, self.names, method, **options)
        # An oblique rotation of weights changes the components' variances.
        change = self.transformation.T @ new.transformation
        return self._with_components(change / np.linalg.norm(new.transformation, axis=0))

    def _with_components(self, change: Floats) -> Self:
        inverse = np.linalg.inv(change).T
        return replace(
            self,
            weights=self.weights @ change,
            patterns=self.patterns @ inverse,
            group_phi=change.T @ self.group_phi @ change,
            transformation=self.transformation @ inverse,
            _scores=self._scores and tuple(scores @ change for scores in self._scores),
        )

    def _weights_in(self, group: int) -> Floats:
        """A column that was constant in the group has no loadings there, and no known scale."""
        return np.asarray(self.weights * self.patterns[group].any(axis=1, keepdims=True))

    def _group(self, group: object) -> int:
        last = len(self.variables) - 1
        if group is None and last > 0:
            raise ValueError(
                f"each group has its own means and scales, so pass group, from 0 to {last}; "
                "for a new group use cross_validate"
            )
        return 0 if group is None else check_integer(group, "group", least=0, most=last)

    def _is_consistent(self) -> bool:
        pairs = zip(self.row_labels, self._scores or (), strict=False)
        return all(labels is None or len(labels) == len(scores) for labels, scores in pairs)

    def _parts(self) -> Parts:
        group, variable = Axis("group"), Axis("variable", self.names)
        parts = parts_of(
            self,
            group_losses=(group,),
            group_explained=(group,),
            group_bounds=(group,),
            weights=(variable, COMPONENT),
            patterns=(group, variable, COMPONENT),
            phi=COMPONENT_PAIRS,
        )
        for i, scores in enumerate(self._scores or ()):
            parts[f"scores_{i}"] = scores, (Axis(f"sample_{i}", self.row_labels[i]), COMPONENT)
        return parts

    def _describe(self) -> dict[str, object]:
        shape = {"groups": len(self.patterns), "variables": len(self.weights), "rank": self.rank}
        return {"common": repr(self.common)} | shape | super()._describe()


def _spreads(covariances: Floats) -> Floats:
    """With 1 in place of 0."""
    variances = covariances.diagonal()
    return np.sqrt(np.where(variances > 0, variances, 1))
