"""Collections of tables that share their columns, such as the slices of PARAFAC2."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.arrays import check_size
from lsfast._inputs.labelled import Labelled
from lsfast._inputs.labels import Coords, label_array, plain_label
from lsfast._inputs.readers import read
from lsfast._sources.stored import Layer, Stored


@dataclass
class Groups:
    """Each member has two axes, and the columns of all are in one order."""

    members: list[Labelled]
    name: str
    """The argument that they were passed as."""
    labels: NDArray[Any] | None = None
    """Those of the members."""
    dim: str | None = None
    """The name of the axis along which a labelled array held them."""

    def called(self, k: int) -> str:
        """Member ``k`` as a message should name it."""
        return f"{self.name}[{k if self.labels is None else plain_label(self.labels[k])!r}]"


def read_groups(value: Any, name: str, dims: tuple[str, ...] = (), coords: Coords = ()) -> Groups:
    """From a list, a mapping, a grouped frame or an array with three axes.

    ``dims`` and ``coords`` are those of a fit, whose columns the members must have. By default the
    first member decides.
    """
    groups = _members(value, name, dims)
    if not groups.members:
        raise ValueError(f"{name} is empty")
    for k, member in enumerate(groups.members):
        if len(member.values.shape) != 2:
            raise ValueError(
                f"{groups.called(k)} must be a table of rows by columns, but its shape is "
                f"{member.values.shape}; {name} holds one table for each slice, also if there is "
                "only one"
            )
    first = groups.members[0]
    dim = dims[-1] if dims else first.dims[-1] if first.dims else None
    columns = coords[-1] if coords else replace(first, counted=()).coords[1]
    owner = "the fit" if coords else groups.called(0)
    for k, member in enumerate(groups.members):
        if member.indexes:
            order = [1, 0] if member.dims[:1] == (dim,) else [0, 1]
            named = replace(member, counted=tuple(set(member.counted) - {1}))
            aligned = named.aligned(order, (None, columns), groups.called(k), owner)
            if not coords and aligned.values.shape != tuple(member.values.shape[a] for a in order):
                raise ValueError(f"{groups.called(k)} has columns that {owner} lacks")
            groups.members[k] = replace(aligned, counted=member.counted)
        check_size(member.values.shape, groups.called(k))
    return groups


def by_name(value: Any) -> Mapping[Any, Any] | None:
    """The members of a mapping or of a grouped frame. None for anything else."""
    if type(value).__name__.endswith("GroupBy"):
        return _without_keys(value)
    return value if isinstance(value, Mapping) else None


def _members(value: Any, name: str, dims: tuple[str, ...]) -> Groups:
    if (named := by_name(value)) is not None:
        labels = label_array(np.fromiter(named, object))
        return Groups([read(each, f"{name}[{key!r}]") for key, each in named.items()], name, labels)
    holds_objects = getattr(value, "dtype", None) == np.dtype(object) and value.ndim == 1
    if holds_objects or (isinstance(value, Iterable) and not hasattr(value, "shape")):
        return Groups([read(each, f"{name}[{k}]") for k, each in enumerate(value)], name)
    whole = read(value, name)
    if len(whole.values.shape) != 3:
        raise ValueError(
            f"{name} must be a list or dict of tables, a grouped frame or an array with three "
            f"axes, but its shape is {whole.values.shape}; for one table pass [{name}]"
        )
    if dims[1:] and set(dims[1:]) <= set(whole.dims):
        whole = whole.taken(whole.axis_order(dims[1:], name, "the fit"), {}, name)
    array = whole.array(name)
    layers = (
        Layer(array, k) if isinstance(array, Stored) else array[k] for k in range(array.shape[0])
    )
    members = [Labelled(layer, whole.dims[1:], whole.indexes[1:]) for layer in layers]
    return Groups(members, name, whole.coords[0], whole.dims[0] if whole.dims else None)


def _without_keys(grouped: Any) -> dict[Any, Any]:
    """The groups of pandas, Polars or xarray, less the columns by which they were made."""
    # pandas calls them keys, and Polars by. They may also be arrays or functions.
    by: Any = next((vars(grouped)[name] for name in ("keys", "by") if name in vars(grouped)), [])
    by = by if isinstance(by, list | tuple) else [by]
    # A Series has the name of its column, and a Grouper has it as its key.
    keys = [getattr(key, "name", None) or getattr(key, "key", key) for key in by]
    keys = list(filter(np.isscalar, keys))
    groups = {}
    for label, group in grouped:
        if hasattr(group, "columns"):
            group = group[[column for column in group.columns if column not in keys]]
        groups[label[0] if isinstance(label, tuple) and len(label) == 1 else label] = group
    if vars(grouped).get("maintain_order") is False:
        # Polars would give its groups in another order each time. Null sorts last.
        return dict(sorted(groups.items(), key=lambda item: _sortable(item[0])))
    return groups


def _sortable(label: Any) -> list[tuple[bool, Any]]:
    return [(part is None, part) for part in (label if isinstance(label, tuple) else [label])]
