"""Bringing the records of an older file up to the present format, one version at a time."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from lsfast._results.schema import VERSION

Fields: TypeAlias = dict[str, Any]


def _parafac_from_1(fields: Fields) -> Fields:
    """Version 1 did not multiply the ridge by the observed share. The penalty stays the same."""
    share = 1 - fields["n_missing"] / math.prod(map(len, fields["factors"]))
    if not share > 0:
        raise ValueError("its ParafacResult has no observed cell")
    return fields | {
        "ridge": fields["ridge"] / share,
        "observed_share": share,
        "noise_components": (),
        "ambiguous": False,
    }


# For each version and record, what turns its decoded fields into those of the next version.
_STEPS: dict[tuple[int, str], Callable[[Fields], Fields]] = {
    (1, "ParafacResult"): _parafac_from_1,
}


def migrated(kind: str, fields: Fields, version: int) -> Fields:
    """The fields of a record that was saved in format ``version``, as they are saved today."""
    for older in range(version, VERSION):
        if step := _STEPS.get((older, kind)):
            fields = step(fields)
    return fields
