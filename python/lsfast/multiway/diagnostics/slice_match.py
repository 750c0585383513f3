"""Bringing two PARAFAC2 models into a form in which they match as PARAFAC models do.

Their B stand below each other as one factor. What is left is each slice's sign, and what to compare
where the slices differ.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lsfast._inputs.arrays import real_array
from lsfast._inputs.labels import places
from lsfast._types import Floats
from lsfast.linalg import sqrt
from lsfast.multiway.diagnostics.congruence import cosines_of
from lsfast.multiway.factors import split_model


class Rows(NamedTuple):
    """The rows of one slice."""

    length: int
    labels: NDArray[Any] | None


def slice_rows(model: Any) -> list[Rows]:
    """Empty unless the model has a B for each slice."""
    profiles = _profiles(model)
    labels = getattr(model, "row_labels", [None] * len(profiles))
    return [Rows(len(b), labels[k]) for k, b in enumerate(profiles)]


def stacked(model: Any, name: str) -> Any:
    """The weights and factors, with the B below each other. Other models stay as they are."""
    if not (profiles := _profiles(model)):
        return model
    weights, (a, _, c) = split_model(model, "weights")
    matrices = [real_array(b, f"{name}[1][{k}]") for k, b in enumerate(profiles)]
    if len(matrices) != len(a) or len({b.shape[1:] for b in matrices}) > 1:
        raise ValueError(
            f"{name} must have a B for each of the {len(a)} rows of its A, each with a column per "
            f"component, but their shapes are {[b.shape for b in matrices]}"
        )
    factors = [a, np.vstack(matrices), c]
    return factors if weights is None else (weights, factors)


def has_same_slices(ours: list[Rows], theirs: list[Rows]) -> bool:
    """As far as their lengths show."""
    return all(one.length == other.length for one, other in zip(ours, theirs, strict=False))


def align_slices(
    ours: list[Floats],
    theirs: list[Floats],
    rows: tuple[list[Rows], list[Rows]],
    moves: NDArray[np.intp] | None,
    compared: tuple[int, ...],
) -> Floats | None:
    """Replace A and B in both lists by what can be compared, and return the slices' signs.

    ``theirs`` already has the rows of A and C in our order, and ``moves`` did that to A.
    """
    from scipy.optimize import linear_sum_assignment

    if compared == (1,):
        raise ValueError("B alone cannot pair the components of PARAFAC2; add axis 0 or 2 to axes")
    # The sizes of the amounts do not depend on the slices' signs.
    plain = {0: (np.abs(ours[0]), np.abs(theirs[0])), 2: (ours[2], theirs[2])}
    likeness = np.abs([cosines_of(*plain[axis], axis) for axis in compared if axis != 1]).prod(
        axis=0
    )
    pairs = _paired_profiles(ours, theirs, rows, moves) if {0, 1} <= set(compared) else []
    if pairs:
        by_slice = np.array([cosines_of(*pair, 1) for pair in pairs])
        likeness *= np.abs(by_slice).mean(axis=0)
    _, order = linear_sum_assignment(likeness, maximize=True)

    signs = None
    if 0 in compared:
        agreements = [_unit(ours[0]) * _unit(theirs[0])[:, order]]
        if pairs:
            agreements.append(by_slice[:, np.arange(len(order)), order] / len(pairs))
        signs = _leading_signs(np.hstack(agreements))
        theirs[0] = theirs[0] * signs[:, None]
    if pairs and signs is not None:
        ours[1] = np.vstack([b for b, _ in pairs])
        theirs[1] = np.vstack([sign * b for sign, (_, b) in zip(signs, pairs, strict=True)])
    elif 1 in compared:
        ours[1], theirs[1] = _nearest_profiles(ours[1], theirs[1], order)
        if signs is not None:
            # All profiles may change sign together, so the model's own product of signs decides.
            theirs[1] *= _shared_sign(ours, theirs, order, compared)
    return signs


def _profiles(model: Any) -> list[Any]:
    _, factors = split_model(model, "weights")
    if not isinstance(factors, list | tuple) or len(factors) != 3:
        return []
    b = factors[1]
    if hasattr(model, "projections"):
        return [basis @ b for basis in model.projections]
    is_list = isinstance(b, list | tuple) or getattr(b, "ndim", None) == 3
    return list(b) if is_list and len(b) and np.ndim(b[0]) == 2 else []


def _paired_profiles(
    ours: list[Floats],
    theirs: list[Floats],
    rows: tuple[list[Rows], list[Rows]],
    moves: NDArray[np.intp] | None,
) -> list[tuple[Floats, Floats]]:
    """Each slice's two B, with their rows in one order. Empty if the rows differ."""
    chosen = np.arange(len(ours[0])) if moves is None else moves
    our_slices = _unstacked(ours[1], rows[0], np.arange(len(chosen)))
    their_slices = _unstacked(theirs[1], rows[1], chosen)
    pairs = []
    for (one, wanted), (other, present) in zip(our_slices, their_slices, strict=True):
        labels = [set(each.tolist()) for each in (wanted, present) if each is not None]
        if len(one) != len(other) or labels[:1] != labels[-1:]:
            return []
        moved = places(present, wanted, "the rows of other", "fit")
        pairs.append((one, other if moved is None else other[moved]))
    return pairs


def _unstacked(
    b: Floats, rows: list[Rows], chosen: NDArray[np.intp]
) -> list[tuple[Floats, NDArray[Any] | None]]:
    """The B and the row labels of the chosen slices. In PARAFAC, all slices share one B."""
    if not rows:
        return [(b, None)] * len(chosen)
    blocks = np.split(b, np.cumsum([each.length for each in rows])[:-1])
    return [(blocks[k], rows[k].labels) for k in chosen]


def _nearest_profiles(
    ours: Floats, theirs: Floats, order: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """Two small matrices with the same cross-products as these, turned to be as alike as can be."""
    our_phi, their_phi = (unit.T @ unit for unit in map(_unit, (ours, theirs)))
    signs = _leading_signs(our_phi * their_phi[np.ix_(order, order)])
    our_root, their_root = np.eye(len(their_phi), len(our_phi)) @ sqrt(our_phi), sqrt(their_phi)
    u, _, vt = np.linalg.svd(our_root @ (their_root[:, order] * signs).T)
    return our_root, u @ vt @ their_root


def _shared_sign(
    ours: list[Floats], theirs: list[Floats], order: NDArray[np.intp], compared: tuple[int, ...]
) -> float:
    cosines = [(_unit(ours[n]) * _unit(theirs[n])[:, order]).sum(axis=0) for n in compared]
    return -1.0 if np.prod(cosines, axis=0).sum() < 0 else 1.0


def _leading_signs(agreements: Floats) -> Floats:
    """The rows' signs, mostly +1, if each entry has the product of a row's and a column's sign."""
    leading = np.linalg.svd(agreements, full_matrices=False)[0][:, 0]
    return np.where(leading * np.copysign(1, leading.sum()) < 0, -1.0, 1.0)


def _unit(factor: Floats) -> Floats:
    """Columns of unit length, with zeros for NaN."""
    known = np.nan_to_num(factor)
    lengths = np.linalg.norm(known, axis=0)
    return np.asarray(known / np.where(lengths > 0, lengths, 1))
