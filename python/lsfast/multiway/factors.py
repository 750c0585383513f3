"""Checks of the factor matrices that users supply: starts and constraints."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lsfast import _core
from lsfast._inputs.arrays import finite_matrix, real_array
from lsfast._inputs.checks import check_choice
from lsfast._inputs.fixed import Fixed
from lsfast._types import Floats

ConstraintLike: TypeAlias = str | ArrayLike | Fixed | None
ConstraintsLike: TypeAlias = (
    ConstraintLike | Sequence[ConstraintLike] | Mapping[Any, ConstraintLike]
)
# A checked Fixed has a column for each component, of NaN if it is fitted.
Constraint: TypeAlias = str | Floats | Fixed | None

# What a result calls the constraint of a factor that was given. The extension names the others.
FIXED = "fixed"


def is_nonnegative(constraint: str | None) -> bool:
    return constraint in ("nonnegative", "unimodal")


def allows_rank(constraint: str | None, length: int, rank: int) -> bool:
    return constraint != "orthogonal" or rank <= length


def split_model(init: Any, lead: str) -> tuple[Any, Any]:
    """The weights or the core, if ``init`` has any, and its factors.

    Results and TensorLy's types have them as attributes. TensorLy also writes them as a pair.
    """
    if hasattr(init, lead) and hasattr(init, "factors"):
        return getattr(init, lead), init.factors
    match init:
        case [first, [*factors]] if all(getattr(each, "ndim", None) == 2 for each in factors):
            return first, factors
    return None, init


def check_factors(init: object, shape: Sequence[int], ranks: Sequence[int]) -> list[Floats]:
    if not isinstance(init, list | tuple | np.ndarray):
        raise TypeError(
            f"init must be a result of this method or a list of one matrix per axis, not {init!r}"
        )
    if len(init) != len(shape):
        raise ValueError(
            f"init must have one matrix for each of {len(shape)} axes, not {len(init)}"
        )
    return [
        finite_matrix(matrix, f"init[{axis}]", (length, rank))
        for axis, (matrix, length, rank) in enumerate(zip(init, shape, ranks, strict=True))
    ]


def check_constraints(constraints: object, shape: Sequence[int], rank: int) -> list[Constraint]:
    """One constraint per axis, with fixed factors scaled to columns of unit length."""
    if not isinstance(constraints, list | tuple):
        return [_check_constraint(constraints, "constraints", length, rank) for length in shape]
    if len(constraints) != len(shape):
        raise ValueError(
            f"constraints must be one value, or one for each of {len(shape)} axes, "
            f"not {len(constraints)}"
        )
    checked = [
        _check_constraint(constraint, f"constraints[{axis}]", length, rank)
        for axis, (constraint, length) in enumerate(zip(constraints, shape, strict=True))
    ]
    held = set.intersection(*(set(fixed_columns(each)) for each in checked))
    if held and any(isinstance(each, Fixed) for each in checked):
        raise ValueError(
            f"constraints fix component {min(held)} on every axis, but not all components; free it "
            "on one axis, or subtract it from X"
        )
    return checked


def fixed_columns(constraint: Constraint) -> tuple[int, ...]:
    if constraint is None or isinstance(constraint, str):
        return ()
    matrix = constraint.columns if isinstance(constraint, Fixed) else constraint
    return tuple(np.flatnonzero(~np.isnan(matrix).all(axis=0)).tolist())


def name_of(constraint: Constraint) -> str | None:
    """What a result calls it. With only some columns fixed, it is that of the others."""
    if isinstance(constraint, Fixed):
        return constraint.others
    return FIXED if isinstance(constraint, np.ndarray) else constraint


def for_extension(constraint: Constraint) -> str | Floats | tuple[Floats, str | None] | None:
    if isinstance(constraint, Fixed):
        return np.nan_to_num(constraint.columns), constraint.others
    return np.nan_to_num(constraint) if isinstance(constraint, np.ndarray) else constraint


def _check_constraint(value: object, name: str, length: int, rank: int) -> Constraint:
    if value is None:
        return None
    if isinstance(value, str | bool | int | float | dict):
        choice = check_choice(value, f"{name}, unless None or a matrix,", _core.constraint_names)
        if not allows_rank(choice, length, rank):
            raise ValueError(
                f"{name}={choice!r} needs rank at most the axis's length, {length}, not {rank}"
            )
        return choice
    if isinstance(value, Fixed):
        return _check_partly_fixed(value, name, length, rank)
    given = real_array(value, name)
    if given.shape[:1] == (length,) and (given.size < length * rank or _has_free_column(given)):
        raise ValueError(
            f"{name} must have shape {(length, rank)} and no column of NaN, but its shape is "
            f"{given.shape}; to hold only some columns, pass lsfast.Fixed(columns)"
        )
    return _unit_columns(given, name, (length, rank))


def _has_free_column(matrix: Floats) -> bool:
    return bool(np.isnan(matrix).all(axis=0).any())


def _check_partly_fixed(value: Fixed, name: str, length: int, rank: int) -> Constraint:
    if value.others is not None:
        check_choice(value.others, f"others in {name}, unless None,", ("nonnegative", "unimodal"))
    given = real_array(value.columns, name).astype(float)
    given = given[:, None] if given.ndim == 1 else given
    if given.ndim != 2 or len(given) != length or given.shape[1] > rank:
        raise ValueError(
            f"the columns of {name} must have length {length} and be at most rank={rank} in "
            f"number, but their shape is {given.shape}"
        )
    known = np.flatnonzero(~np.isnan(given).all(axis=0))
    if len(known) == 0:
        return value.others
    matrix = np.full((length, rank), np.nan)
    matrix[:, known] = _unit_columns(given[:, known], name, (length, len(known)))
    return matrix if len(known) == rank else Fixed(matrix, value.others)


def _unit_columns(given: Floats, name: str, shape: tuple[int, int]) -> Floats:
    # A fit has such rows for slices that it never saw.
    unknown = np.isnan(given).all(axis=-1) if given.ndim == 2 else False
    matrix = finite_matrix(np.where(np.expand_dims(unknown, -1), 0, given), name, shape)
    largest = np.abs(matrix).max(axis=0)
    if not largest.all():
        raise ValueError(f"column {largest.argmin()} of {name} is zero")
    matrix /= largest
    matrix /= np.linalg.norm(matrix, axis=0)
    matrix[unknown] = np.nan
    return matrix
