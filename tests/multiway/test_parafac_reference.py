import json
import warnings

import lsfast
import numpy as np
import pytest
from oracles import assert_honest, assert_stationary

CONSTRAINTS = {
    "none": None,
    "nonnegative": "nonnegative",
    "orthogonal_A": ("orthogonal", None, None),
}
CASES = ["amino", "girls", "amino_missing", "tv_orthogonal", "dorrit_nonnegative", "tv_degenerate"]


@pytest.mark.parametrize(
    ("solver", "seeds"), [("auto", range(20)), ("als", range(1))], ids=["auto", "als"]
)
@pytest.mark.parametrize("case", CASES)
def test_defaults_reach_the_reference(reference, case, solver, seeds):
    folder, expected = reference("parafac", case)
    X, rtol = np.load(folder / "X.npz")["X"], expected["rtol"]
    constraints = CONSTRAINTS[expected["constraint"]]
    ridge = 0 if expected["degenerate"] else "auto"
    for seed in seeds:
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = lsfast.parafac(
                X, expected["rank"], constraints=constraints, ridge=ridge, solver=solver, rng=seed
            )
        assert fit.loss <= expected["loss"] * (1 + rtol["loss"])
        assert fit.degenerate == expected["degenerate"]
        assert [each.category for each in caught] == [lsfast.DegeneracyWarning] * fit.degenerate
        assert fit.ridge == 0
        assert fit.n_missing == expected["n_missing"]
        assert fit.explained == pytest.approx(1 - fit.loss / expected["total_ss"], rel=1e-12)
        assert_honest(X, fit)
        if fit.degenerate or solver == "als":
            continue
        np.testing.assert_allclose(fit.weights, expected["weights"], rtol=rtol["weights"])
        for factor, key in zip(fit.factors, "ABC", strict=True):
            target = np.array(expected[key])
            signed = factor * np.sign(np.sum(factor * target, axis=0))
            assert np.abs(signed - target).max() <= rtol[key] * np.abs(target).max()


@pytest.mark.parametrize("tol", [None, 1e-5])
def test_the_degenerate_reference_is_bounded_by_default(reference, tol):
    folder, expected = reference("parafac", "tv_degenerate")
    X = np.load(folder / "X.npz")["X"]
    for seed in range(5):
        with pytest.warns(lsfast.DegeneracyWarning, match="cancel"):
            fit = lsfast.parafac(X, expected["rank"], tol=tol, rng=seed)
        assert (fit.degenerate, fit.converged) == (True, True)
        assert fit.weights.max() <= 10 * np.linalg.norm(X)
        assert fit.loss <= 1.02 * expected["loss"]
        if tol is None:
            assert_stationary(X, fit)


BUNDLED = {"covid": "load_covid19_serology", "il2": "load_IL2data"}


@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
@pytest.mark.parametrize(
    "name", ["dom", "amino_masked", "dorrit_masked", "dryer_padded", "oslo_bikes", *BUNDLED]
)
def test_measured_arrays_get_bounded_and_converged_models(measured, name):
    cases = json.loads((measured / "cases.json").read_text())
    if name in BUNDLED:
        X = getattr(pytest.importorskip("tensorly.datasets"), BUNDLED[name])().tensor
    else:
        X = np.load(measured / f"{name}.npz")["X"]
    X = np.asarray(X, float)
    for case in (case for case in cases if case["array"] == name):
        fit = lsfast.parafac(X, case["rank"], constraints=case["constraints"])
        assert fit.converged, case
        assert fit.weights.max() <= 10 * np.sqrt(np.nanmean(X**2) * X.size), case
        assert np.nanmax(np.abs(fit.reconstruct())) <= 3 * np.nanmax(np.abs(X)), case
        assert fit.loss <= 1.1 * case["least_share"] * np.nansum(X**2), case
