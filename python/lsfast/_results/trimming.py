"""A copy of a result that holds nothing about single training samples."""

from collections.abc import Sized
from dataclasses import fields, replace
from typing import Any

# The fields, of any model that scores, whose first axis runs over the samples.
_BY_SAMPLE = frozenset(
    {"scores", "_scores", "_covariate_scores", "sample_weight"}
    | {"saliences", "scales", "_a", "slice_losses"}
)


def without_samples(result: Any) -> Any:
    """It scores as before, but whatever had a row for each training sample has no rows."""
    names = [field.name for field in fields(result)]
    changes: dict[str, Any] = {}
    for name in names:
        value = getattr(result, name)
        if value is None:
            continue
        if name in _BY_SAMPLE:
            # Simultaneous components have an array for each group.
            changes[name] = tuple(map(_empty, value)) if isinstance(value, tuple) else _empty(value)
        elif name == "row_labels":
            changes[name] = (None,) * len(value) if isinstance(value, tuple) else None
        elif name == "factors":
            changes[name] = (_empty(value[0]), *value[1:])
        elif name == "labels":
            changes[name] = replace(value, coords=(None, *value.coords[1:]))
        elif name == "preprocessing":
            changes[name] = _shared_preprocessing(value)
    if "_b" in names:
        # Each slice of PARAFAC2 is a sample, with profiles and row labels of its own.
        changes |= {"_b": (), "row_labels": ()}
    if "saliences" in names:
        # INDSCAL counts the missing cells among the subjects that it holds.
        changes["n_missing"] = 0
    return replace(result, **changes)


def check_has_samples(by_sample: Sized, name: str = "fit") -> None:
    """``by_sample`` is any of the fit's arrays with a row for each sample."""
    if not len(by_sample):
        raise ValueError(
            f"{name} holds nothing about its samples, as after without_samples() or in a pickled "
            "estimator; pass the fit that still has them"
        )


def _empty(array: Any) -> Any:
    # A view would keep the samples in memory.
    return array[:0].copy()


def _shared_preprocessing(steps: Any) -> Any:
    """Each sample has its own offsets across the other axes, and its own scale within axis 0."""
    offsets = zip(steps.center, steps.offsets, strict=True)
    scales = zip(steps.scale, steps.scales, strict=True)
    return replace(
        steps,
        offsets=tuple(offset if axis == 0 else _empty(offset) for axis, offset in offsets),
        scales=tuple(_empty(scale) if axis == 0 else scale for axis, scale in scales),
    )
