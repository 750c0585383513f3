"""Pairing the rows of what a plot is given with the samples that it draws."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.labels import label_array, places
from lsfast._inputs.readers import read
from lsfast._inputs.tables import with_columns
from lsfast._results.variables import Variables


def index_labels(
    table: object, name: str, variables: Variables | None = None
) -> NDArray[Any] | None:
    """The labels of the rows of a table or a series, also if they only count the rows."""
    names, dim = (variables.names, variables.dim) if variables else (None, None)
    indexes = with_columns(read(table, name), name, names, dim).indexes
    return None if not indexes or indexes[0] is None else label_array(indexes[0])


def fitted_labels(
    row_labels: NDArray[Any] | None, variables: Variables, count: int
) -> NDArray[Any] | None:
    """The same for the table that was fitted."""
    return np.arange(count) if row_labels is None and variables.names else row_labels


def paired(values: NDArray[Any], have: Any, want: Any, name: str) -> NDArray[Any]:
    """``values``, which have the labels ``have``, in the order ``want`` if both are known."""
    if have is None or want is None:
        return values
    counts = any(labels.tolist() == list(range(len(labels))) for labels in (have, want))
    if counts and set(have.tolist()) != set(want.tolist()):
        return values  # A mere count says nothing about other labels.
    rows = places(have, want, name, "the drawn data")
    return values if rows is None else values[rows]
