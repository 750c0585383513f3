"""Bringing the records of an older file up to the present format, one version at a time."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from lsfast._results.schema import CLASSES, VERSION
from lsfast._results.variance import variance_held

Fields: TypeAlias = dict[str, Any]


def _extended(fields: Fields, **added: Any) -> Fields:
    """No checksum covers the version, so a newer file that claims an older one is caught here."""
    if early := fields.keys() & added.keys():
        raise ValueError(f"its format version does not have the fields {sorted(early)}")
    return fields | added


def _parafac_from_1(fields: Fields) -> Fields:
    """Version 1 did not multiply the ridge by the observed share. The penalty stays the same."""
    n_observed = math.prod(map(len, fields["factors"])) - fields["n_missing"]
    # The share leaves out the slices that were never observed, whose rows are NaN.
    n_cells = math.prod(int(np.sum(~np.isnan(factor)[:, 0])) for factor in fields["factors"])
    if not 0 < n_observed <= n_cells:
        raise ValueError("the parts of the ParafacResult do not fit together")
    share = n_observed / n_cells
    return _extended(
        fields | {"ridge": fields["ridge"] / share},
        observed_share=share,
        noise_components=(),
        ambiguous=False,
        absent=None,
        fixed_columns=tuple(
            tuple(range(len(fields["weights"]))) if name == "fixed" else ()
            for name in fields["constraints"]
        ),
        weight_unit=1.0,
    )


def _tucker_from_1(fields: Fields) -> Fields:
    """Version 1 had complete data, and neither preprocessing nor constraints."""
    return _extended(
        fields,
        nonnegative=False,
        n_missing=0,
        degenerate=False,
        ridge=0.0,
        preprocessing=CLASSES["Preprocessing"](center=(), offsets=(), scale=(), scales=()),
        observed_share=1.0,
        unit=1.0,
        scale_origin=None,
        anchor=(),
    )


def _cca_from_1(fields: Fields) -> Fields:
    """In version 1, ``explained`` was the mean correlation."""
    sets = [(fields[f"{side}_weights"], fields[f"{side}_loadings"]) for side in "xy"]
    held = sum(variance_held(weights, loadings) for weights, loadings in sets)
    widths = tuple(len(weights) for weights, _ in sets)
    return _extended(
        fields | {"explained": min(held / sum(widths), 1.0)},
        transformation=np.eye(len(fields["correlations"])),
        unrotated_correlations=fields["correlations"],
        n_varying=widths,
        adjusted_explained=math.nan,
        **dict.fromkeys(["covariates", "x_effects", "y_effects"]),
    )


def _regression_from_1(fields: Fields) -> Fields:
    """Version 1 kept neither standard errors nor the number of samples."""
    return _extended(
        fields,
        standard_errors=fields["coef"] * np.nan,
        intercept_standard_error=fields["intercept"] * np.nan,
        **dict.fromkeys(["x_dim", "x_terms", "n_samples", "degrees_of_freedom"]),
    )


def _redundancy_from_1(fields: Fields) -> Fields:
    """The adjustment needs the fit at full rank, which the file does not hold."""
    identity = np.eye(len(fields["eigenvalues"]))
    return _extended(
        fields,
        phi=identity,
        transformation=identity,
        x_loadings=None,
        adjusted_explained=math.nan,
        covariates_explained=0.0,
        n_samples=len(fields["scores"]),
        **dict.fromkeys(["covariates", "score_effects", "response_effects", "covariate_scores"]),
    )


def _sca_from_1(fields: Fields) -> Fields:
    """Groups had no names, weights for their rows or missing cells."""
    m = len(fields["patterns"])
    return _extended(
        fields,
        group_names=None,
        n_missing=0,
        masses=np.array(fields["n_samples"] or [1] * m, float),
        bases=(None,) * m,
        penalties=np.zeros(m),
    )


def _factors_from_1(fields: Fields) -> Fields:
    """``explained`` was the off-diagonal fit, or for MRFA the share of the common variance."""
    loadings = fields["loadings"]
    held = float(np.sum(loadings @ fields["phi"] * loadings))
    return _extended(
        fields | {"explained": min(held / len(loadings), 1.0)},
        off_diagonal_fit=None if fields["method"] == "mrfa" else fields["explained"],
        correlations=None,
    )


def _homogeneity_from_1(fields: Fields) -> Fields:
    """``explained`` was the mean eigenvalue, and every variable took part in the fit.

    The file does not say which answers were missing. The inertia is taken as if all rows had the
    mean number of answers, which is exact without missing ones.
    """
    n_rows = int(np.sum(~np.isnan(fields["scores"])[:, 0]))
    inertia = len(fields["counts"]) * n_rows / float(np.sum(fields["counts"])) - 1
    held = float(np.sum(fields["eigenvalues"]))
    return _extended(
        fields | {"explained": held / max(inertia, held)}, constant=(), dim=None, sample_weight=None
    )


# For each version and record, what turns its decoded fields into those of the next version.
# The fields are not yet checked: `load` reports what a step raises on damaged ones as ValueError.
_STEPS: dict[tuple[int, str], Callable[[Fields], Fields]] = {
    # Version 1 did not keep the dimension name of a table's columns.
    (1, "Variables"): partial(_extended, dim=None, levels=None, terms=None),
    (1, "RegressionResult"): _regression_from_1,
    (1, "RedundancyResult"): _redundancy_from_1,
    (1, "ScaResult"): _sca_from_1,
    (1, "PcaResult"): partial(
        _extended, n_missing=0, ridge=0.0, converged=True, n_iter=0, basis=None, penalty=0.0
    ),
    (1, "SingularWeightPcaResult"): partial(_extended, diagonalizer=None),
    (1, "Superimposition"): partial(_extended, dim=None),
    (1, "ParafacResult"): _parafac_from_1,
    (1, "TuckerResult"): _tucker_from_1,
    (1, "CcaResult"): _cca_from_1,
    (1, "FactorResult"): _factors_from_1,
    (1, "HomogeneityResult"): _homogeneity_from_1,
    # Version 1 had no penalty, scaling or missing cells in INDSCAL.
    (1, "IndscalResult"): partial(_extended, ridge=0.0, scales=None, n_missing=0),
}


def migrated(kind: str, fields: Fields, version: int) -> Fields:
    """The fields of a record that was saved in format ``version``, as they are saved today."""
    for older in range(version, VERSION):
        if step := _STEPS.get((older, kind)):
            fields = step(fields)
    return fields
