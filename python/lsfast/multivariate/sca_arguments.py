"""The arguments of a simultaneous components analysis that have an entry for each group."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from lsfast._inputs.arrays import real_array
from lsfast._inputs.groups import by_name
from lsfast._inputs.labels import plain_label
from lsfast._inputs.readers import read
from lsfast._inputs.tables import Table
from lsfast._moments.given import check_n_samples
from lsfast._types import Floats, Label, Memory
from lsfast.multivariate.sca_groups import group_table

GroupNames: TypeAlias = tuple[Label, ...] | None


def check_groups(
    groups: Any, precomputed: bool, max_memory: Memory
) -> tuple[list[Table], GroupNames]:
    """The tables, with their columns in one order, and their names if they came with any."""
    keys: Any = None
    if (named := by_name(groups)) is not None:
        keys, groups = list(named), list(named.values())
    elif getattr(groups, "ndim", 0) == 3:
        keys = read(groups, "groups").coords[0]
    elif not isinstance(groups, list | tuple):
        raise TypeError(
            "groups must be a list or a dict with one table per group, or a grouped frame, not "
            f"{type(groups).__name__}"
        )
    group_names = None if keys is None else tuple(map(plain_label, keys))
    tables: list[Table] = []
    names = None
    for i, group in enumerate(groups):
        dim = tables[0].dim if tables else None
        called = f"groups[{group_names[i] if group_names else i!r}]"
        arrange = partial(group_table, group, called, dim, precomputed, max_memory)
        table = arrange(None)
        if tables and table.n_columns != tables[0].n_columns:
            raise ValueError(
                f"{table.name} has {table.n_columns} columns, but {tables[0].name} has "
                f"{tables[0].n_columns}"
            )
        names = names or table.names
        tables.append(table if table.names == names else arrange(names))
    if not tables:
        raise ValueError("groups is empty")
    return tables, group_names


def weighted_groups(
    tables: list[Table], sample_weight: Any, names: GroupNames, precomputed: bool
) -> list[Table]:
    """``sample_weight`` has a vector for each group, or is one series for the rows of all."""
    if sample_weight is None:
        return tables
    if (named := by_name(sample_weight)) is not None:
        vectors = _matched(list(named), list(named.values()), names, "sample_weight")
    elif hasattr(sample_weight, "iloc") and _have_distinct_rows(tables):
        vectors = [sample_weight] * len(tables)
    else:
        vectors = list(sample_weight) if np.iterable(sample_weight) else []
    if len(vectors) != len(tables):
        raise ValueError(
            f"sample_weight must have a vector for each of {len(tables)} groups, or be one series "
            "whose index tells the rows of all groups apart"
        )
    return [
        table.weighted(vector, precomputed, "sample_weight")
        for table, vector in zip(tables, vectors, strict=True)
    ]


def _have_distinct_rows(tables: list[Table]) -> bool:
    first, *others = indexes = [table.index for table in tables]
    return all(index is not None for index in indexes) and first.append(others).is_unique


def _in_group_order(values: Any, names: GroupNames, name: str) -> Any:
    """One value for each group, matched by their labels if they have any."""
    if (named := by_name(values)) is not None:
        return _matched(list(named), list(named.values()), names, name)
    given = read(values, name)
    if not given.coords or given.coords[0] is None:
        return values
    return _matched(list(given.coords[0]), list(given.in_memory(name)), names, name)


def _matched(keys: Sequence[Any], values: Sequence[Any], names: GroupNames, name: str) -> list[Any]:
    labels = list(map(plain_label, keys))
    wanted = range(len(labels)) if names is None else names
    if len(labels) != len(wanted) or set(labels) != set(wanted):
        known = "only by their positions, from 0" if names is None else f"as {list(names)}"
        raise ValueError(
            f"{name} has the labels {labels}, but the groups are known {known}; "
            f"pass {name} as a list in the order of groups"
        )
    return [values[labels.index(label)] for label in wanted]


def check_sizes(
    n_samples: object, m: int, names: GroupNames, precomputed: bool
) -> tuple[int, ...] | None:
    if n_samples is None:
        return None
    given = np.asarray(_in_group_order(n_samples, names, "n_samples"), dtype=object)
    sizes = tuple(check_n_samples(size, precomputed) or 0 for size in given.flat)
    if given.shape != (m,) or not all(sizes):
        raise ValueError(f"n_samples must have one size for each of {m} groups")
    return sizes


def check_group_weights(group_weights: object, m: int, names: GroupNames) -> Floats:
    if group_weights is None:
        return np.ones(m)
    given = _in_group_order(group_weights, names, "group_weights")
    weights = real_array(given, "group_weights").astype(float)
    if weights.shape != (m,):
        raise ValueError(f"group_weights must have one entry for each of {m} groups")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("group_weights must be finite and non-negative, and not all zero")
    return weights
