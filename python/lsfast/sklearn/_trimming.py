"""A copy of a result without its training samples, which a pickled estimator must not hold."""

from dataclasses import replace
from typing import Any


def without_samples(result: Any) -> Any:
    """It scores as before, but whatever had a row for each training sample has no rows."""
    changes: dict[str, Any] = {}
    for name, value in vars(result).items():
        if name in ("scores", "_scores", "saliences", "_a", "_b", "slice_losses"):
            changes[name] = value[:0]
        elif name == "row_labels":
            changes[name] = () if isinstance(value, tuple) else None
        elif name == "factors":
            changes[name] = (value[0][:0], *value[1:])
        elif name == "labels":
            changes[name] = replace(value, coords=(None, *value.coords[1:]))
        elif name == "preprocessing":
            changes[name] = _shared_preprocessing(value)
    return replace(result, **changes)


def _shared_preprocessing(steps: Any) -> Any:
    """Each sample has its own offsets across the other axes, and its own scale within axis 0."""
    offsets = zip(steps.center, steps.offsets, strict=True)
    scales = zip(steps.scale, steps.scales, strict=True)
    return replace(
        steps,
        offsets=tuple(offset if axis == 0 else offset[:0] for axis, offset in offsets),
        scales=tuple(scale[:0] if axis == 0 else scale for axis, scale in scales),
    )
