import warnings

import lsfast
import numpy as np
import pytest
from oracles import assert_honest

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
    for seed in seeds:
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = lsfast.parafac(
                X, expected["rank"], constraints=constraints, solver=solver, rng=seed
            )
        assert fit.loss <= expected["loss"] * (1 + rtol["loss"])
        assert fit.degenerate == expected["degenerate"]
        assert [each.category for each in caught] == [lsfast.DegeneracyWarning] * fit.degenerate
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
