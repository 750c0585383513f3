"""Checking a record against its description in the schema."""

from datetime import date, timedelta
from typing import Any

import numpy as np

from lsfast._results.schema import CLASSES, RECORDS, stored_fields

_SCALARS: dict[str, Any] = {
    "float": float | int,
    "int": int | np.integer,
    "bool": bool | np.bool_,
    "str": str,
}


def check_record(record: Any) -> int | None:
    """Refuse a record that does not fit its description. Gives its length n."""
    kind, values = type(record).__name__, stored_fields(record)
    if CLASSES.get(kind) is not type(record) or values.keys() != RECORDS[kind].keys():
        raise ValueError(f"the file format has no record like this {kind}")
    lengths: dict[str, int] = {}
    for name, description in RECORDS[kind].items():
        if not any(_fits(values[name], option, lengths) for option in description.split("|")):
            raise ValueError(f"{kind}.{name} has the wrong type or shape")
    if not record._is_consistent():
        raise ValueError(f"the parts of the {kind} do not fit together")
    return lengths.get("n")


def _fits(value: Any, description: str, lengths: dict[str, int]) -> bool:
    def agree(letters: list[str], shape: tuple[Any, ...]) -> bool:
        return len(letters) == len(shape) and all(
            letter == "_" or lengths.setdefault(letter, length) == length
            for letter, length in zip(letters, shape, strict=True)
        )

    if description[0] == "?":
        return value is None or _fits(value, description[1:], lengths)
    if description[1] == "*":
        if not (isinstance(value, tuple) and agree([description[0]], (len(value),))):
            return False
        return all(_fits(item, description[2:], lengths) for item in value)
    if description == "label":
        return _is_label(value)
    if description in _SCALARS:
        return isinstance(value, _SCALARS[description])
    kind, _, axes = description.rstrip("]").partition("[")
    if kind in RECORDS:
        return type(value) is CLASSES[kind] and agree([axes], (check_record(value),))
    if not isinstance(value, np.ndarray):
        return False
    if kind != "labels":
        return value.dtype == float and (kind == "array" or agree(axes.split(), value.shape))
    return agree([axes], value.shape) and (value.dtype != object or all(map(_is_label, value)))


def _is_label(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_label, value))
    return isinstance(value, str | int | float | date | timedelta)
