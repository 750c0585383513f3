"""How well the cells of a PARAFAC2 slice determine its amounts, whose profiles are free."""

import numpy as np

from lsfast._types import Floats

# An amount, or a row's information in some direction, counts as at least this share of the largest.
_LEAST_SHARE = 1e-8


def slice_design(
    amounts: Floats, profiles: Floats, columns: Floats, phi: Floats, residuals: Floats
) -> Floats:
    """Cells by components: the design for known profiles, weakened to the true information."""
    profiles, columns = np.nan_to_num(profiles), np.nan_to_num(columns)
    observed = ~np.isnan(residuals)
    design = (profiles[:, None] * columns * observed[..., None]).reshape(-1, len(phi))
    information = _information(amounts, profiles, columns, phi, residuals)
    values, vectors = np.linalg.eigh(information)
    root = vectors * np.sqrt(np.maximum(values, 0))
    return np.asarray(np.linalg.qr(design)[0] @ root.T)


def _information(
    amounts: Floats, profiles: Floats, columns: Floats, phi: Floats, residuals: Floats
) -> Floats:
    """The inverse covariance of the amounts, for noise of variance 1.

    Each row is a regression on its observed columns, with coefficients y = amounts * profiles.
    The amounts follow from  Y'Y = phi * outer(amounts, amounts)  by generalised least squares.
    """
    rank, observed, unit = len(phi), ~np.isnan(residuals), np.abs(amounts).max() or 1.0
    amounts = np.copysign(np.maximum(np.abs(amounts) / unit, _LEAST_SHARE), amounts)
    rows = observed.any(axis=1)
    pairs = (columns[:, :, None] * columns[:, None]).reshape(len(columns), -1)
    grams = (observed[rows] @ pairs).reshape(-1, rank, rank)
    # A row with too few cells is still bounded: its error is taken to be no larger than a row is.
    bound = np.nanmean((residuals / unit) ** 2) * len(grams)
    errors = np.linalg.inv(grams + max(bound, _LEAST_SHARE) * np.eye(rank))

    # The derivatives of the entries (p, q) of both sides, each over its size.
    p, q = np.triu_indices(rank)
    at_p, at_q = np.eye(rank)[p], np.eye(rank)[q]
    lengths = np.hypot(amounts[p], amounts[q])[:, None]
    y = profiles[rows] * amounts
    by_row = (y[:, p, None] * at_q + y[:, q, None] * at_p) / lengths
    by_amount = phi[p, q, None] * (amounts[p, None] * at_q + amounts[q, None] * at_p) / lengths
    covariance = np.tensordot(by_row @ errors, by_row, ([0, 2], [0, 2]))
    return np.asarray(by_amount.T @ np.linalg.lstsq(covariance, by_amount)[0])
