"""The Tucker core of the PARAFAC model within a PARAFAC2 model."""

import numpy as np

from lsfast._inputs.checks import check_workspace
from lsfast._inputs.groups import read_groups
from lsfast._inputs.labelled import Labelled
from lsfast._inputs.labels import places
from lsfast._types import Floats
from lsfast.multiway.parafac2_result import Parafac2Result

# Smaller singular values of a factor, as a share of its largest, count as zero.
_NEGLIGIBLE = 1e-12


def cells_of(member: Labelled, name: str) -> Floats:
    """A copy of a slice, with NaN at its missing cells."""
    return np.asarray(np.ma.filled(member.in_memory(name).astype(float), np.nan))


def preprocessed(cells: Floats, fit: Parafac2Result) -> Floats:
    centred = cells if fit.mean is None else cells - fit.mean
    return centred if fit.scale is None else centred / fit.scale


def core_of_slices(X: object, fit: Parafac2Result) -> Floats:
    """The least squares core for the array of the P_k' X_k, whose factors are A, F and C.

    As B_k = P_k F with orthonormal P_k, the pseudo-inverse of B_k is that of F times P_k'. So
    neither P_k nor F is needed. The slices are read one at a time.
    """
    groups = read_groups(X, "X", fit.labels.dims, fit.labels.coords)
    a, profiles, c = fit.factors
    if len(groups.members) != len(a):
        raise ValueError(f"X must hold the {len(a)} fitted slices, not {len(groups.members)}")
    check_workspace(3 * fit.rank**3, f"the core of rank {fit.rank}")
    moves = places(groups.labels, fit.labels.coords[0], "the slices of X", "the fit")
    amounts, c = a * fit.weights, np.nan_to_num(c)
    of_c = np.linalg.pinv(c, _NEGLIGIBLE)

    projected, n_missing = [], 0
    for k, place in enumerate(np.arange(len(a)) if moves is None else moves):
        member, name, b = groups.members[place], groups.called(place), np.nan_to_num(profiles[k])
        if (shape := tuple(member.values.shape)) != (len(b), len(c)):
            raise ValueError(f"{name} must have the fitted shape {len(b), len(c)}, not {shape}")
        rows = places(member.coords[0], fit.row_labels[k], f"the rows of {name}", "the fit")
        cells = cells_of(member, name) if rows is None else cells_of(member, name)[rows]
        if np.isinf(cells).any():
            raise ValueError(f"{name} has an infinite cell; pass the fitted slices")
        n_missing += int(np.isnan(cells).sum())
        cells = preprocessed(cells, fit)
        if (missing := np.isnan(cells)).any():
            cells[missing] = ((b * amounts[k]) @ c.T)[missing]
        projected.append(np.linalg.pinv(b, _NEGLIGIBLE) @ cells @ of_c.T)
    if n_missing != fit.n_missing:
        raise ValueError(
            f"X has {n_missing:,} missing cells, but the fit had {fit.n_missing:,}; "
            "pass the fitted slices"
        )
    return np.tensordot(np.linalg.pinv(amounts, _NEGLIGIBLE), projected, 1)
