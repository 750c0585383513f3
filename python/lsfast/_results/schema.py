"""The records of the file format, with the type and shape of each field.

Saved files must open in every later version. So this table, not the classes, says what a file
holds: a change here needs a new ``VERSION``, a step in ``migration.py`` and new test fixtures.

In a field's description, ``[p r]`` is a float64 array and ``labels[n]`` an array of labels. A
letter stands for one length throughout a record, and ``_`` for any. ``p*label`` is a tuple of p
labels, ``Variables[p]`` a record whose own n is p, ``?`` admits None, and ``|`` separates
alternatives.
"""

from typing import Any

VERSION = 2

_FIT = {"loss": "float", "explained": "float"}
_ITERATED = _FIT | {"converged": "bool", "history": "[_]", "start_losses": "[_]"}
_ROTATED = {"loadings": "[p r]", "phi": "[r r]", "transformation": "[r r]"}
_TWO_SETS = {"x_variables": "Variables[p]", "y_variables": "Variables[q]"}
_COMPONENTS = {"eigenvalues": "[r]", "weights": "[p r]", "row_labels": "?labels[n]"}

RECORDS: dict[str, dict[str, str]] = {
    "Labels": {"dims": "n*str", "coords": "n*?labels[_]"},
    "Preprocessing": {
        "center": "c*int",
        "offsets": "c*array",
        "scale": "s*int",
        "scales": "s*array",
    },
    "Variables": {
        "names": "?n*label",
        "dim": "?str",
        "mean": "?[n]",
        "scale": "[n]",
        "remainder": "[n]",
    },
    "ParafacResult": {
        **_ITERATED,
        "factors": "d*[_ r]",
        "weights": "[r]",
        "degenerate": "bool",
        "n_missing": "int",
        "constraints": "d*?str",
        "ridge": "float",
        "noise_components": "_*int",
        "ambiguous": "bool",
        "observed_share": "float",
        "preprocessing": "Preprocessing[_]",
        "labels": "Labels[d]",
        "unit": "float",
        "scale_origin": "?array",
    },
    "Parafac2Result": {
        **_ITERATED,
        "a": "[n r]",
        "b": "n*[_ r]",
        "c": "[p r]",
        "weights": "[r]",
        "phi": "[r r]",
        "slice_losses": "[n]",
        "degenerate": "bool",
        "n_missing": "int",
        "constraints": "_*?str",
        "ridge": "float",
        "mean": "?[p]",
        "scale": "?[p]",
        "labels": "Labels[_]",
        "row_labels": "n*?labels[_]",
        "observed_share": "float",
    },
    "TuckerResult": {**_ITERATED, "core": "array", "factors": "d*[_ _]", "labels": "Labels[d]"},
    "IndscalResult": {
        **_ITERATED,
        "coordinates": "[p r]",
        "saliences": "[n r]",
        "degenerate": "bool",
        "ridge": "float",
        "nonnegative": "bool",
        "distances": "bool",
        "labels": "Labels[_]",
    },
    "PcaResult": {
        **_FIT,
        **_ROTATED,
        **_COMPONENTS,
        "data_rank": "int",
        "n_samples": "?int",
        "variables": "Variables[p]",
        "scores": "?[n r]",
    },
    "SingularWeightPcaResult": {
        **_FIT,
        **_COMPONENTS,
        "scores": "[n r]",
        "loadings": "[p r]",
        "relations": "[p _]",
        "weight_rank": "int",
        "data_rank": "int",
        "min_rank": "int",
        "variables": "Variables[p]",
    },
    "FactorResult": {
        **_ITERATED,
        **_ROTATED,
        "method": "str",
        "communalities": "[p]",
        "heywood": "_*int",
        "off_diagonal_fit": "?float",
        "n_samples": "?int",
        "variables": "Variables[p]",
    },
    "ScaResult": {
        **_ITERATED,
        "common": "str",
        "weights": "[p r]",
        "patterns": "[g p r]",
        "group_phi": "[g r r]",
        "transformation": "[r r]",
        "group_losses": "[g]",
        "group_explained": "[g]",
        "group_bounds": "[g]",
        "group_weights": "[g]",
        "n_samples": "?g*int",
        "standardize": "bool",
        "variables": "g*Variables[p]",
        "row_labels": "g*?labels[_]",
        "scores": "?g*[_ r]",
    },
    "RegressionResult": {
        **_FIT,
        "coef": "[p]|[p q]",
        "intercept": "float|[q]",
        "multiple_r": "float|[q]",
        "rank": "int",
        "x_names": "?p*label",
        "x_dim": "?str",
        "y_names": "?q*label",
    },
    "CcaResult": {
        **_FIT,
        **_TWO_SETS,
        "correlations": "[r]",
        "penalized_correlations": "[r]",
        "x_weights": "[p r]",
        "y_weights": "[q r]",
        "x_loadings": "[p r]",
        "y_loadings": "[q r]",
        "x_rank": "int",
        "y_rank": "int",
    },
    "RedundancyResult": {
        **_FIT,
        **_TWO_SETS,
        **_COMPONENTS,
        "loadings": "[q r]",
        "scores": "[n r]",
        "x_rank": "int",
    },
    "HomogeneityResult": {
        **_ITERATED,
        "eigenvalues": "[r]",
        "scores": "[n r]",
        "quantifications": "[k r]",
        "discrimination": "[p r]",
        "levels": "p*_*label",
        "counts": "[k]",
        "n_missing": "int",
        "constant": "_*int",
        "names": "?p*label",
        "dim": "?str",
        "row_labels": "?labels[n]",
    },
    "Rotation": {
        **_ROTATED,
        "method": "str",
        "criterion": "float",
        "converged": "bool",
        "names": "?p*label",
    },
    "ProcrustesSolution": {**_ITERATED, "x": "[_ _]"},
    "Superimposition": {
        **_FIT,
        "rotation": "[p q]",
        "scale": "float",
        "translation": "[q]",
        "dim": "?str",
        "names": "?p*label",
    },
}

CLASSES: dict[str, Any] = {}
"""The class of each record, entered as it is defined. A file can name no other."""


def stored_fields(record: Any) -> dict[str, Any]:
    """A record's values under their names in a file, which do not mark what is private."""
    return {name.lstrip("_"): value for name, value in record.__getstate__().items()}
