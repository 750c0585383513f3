"""Going on from an earlier fit, and factors that are partly known."""

import lsfast
import numpy as np
import oracles
import pandas as pd
import pytest
import xarray as xr

X, TRUTH = oracles.planted((30, 20, 15), 3, positive=True)
COORDS = {"batch": np.arange(30) + 100, "emission": np.arange(20) * 5.0, "time": np.arange(15)}
LABELLED = xr.DataArray(X, COORDS)
METHODS = {"parafac": lsfast.parafac, "tucker": lsfast.tucker, "parafac2": lsfast.parafac2}


@pytest.mark.parametrize("data", [X, LABELLED], ids=["array", "labelled"])
@pytest.mark.parametrize("rows", [slice(None), slice(3, 20), slice(25, 5, -1)], ids=str)
@pytest.mark.parametrize("name", METHODS)
@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
def test_a_fit_starts_one_of_other_samples(name, rows, data):
    method = METHODS[name]
    earlier = method(data[:22], 3)
    fit = method(data[rows], 3, init=earlier)
    assert fit.loss <= method(data[rows], 3).loss * (1 + (1e-2 if name == "parafac2" else 1e-8))
    assert len(fit.start_losses) == 1


@pytest.mark.parametrize("ranks", [(2, 3), (1, 3), (3, 2)], ids=str)
@pytest.mark.parametrize("name", METHODS)
@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
def test_a_fit_starts_one_of_another_rank(name, ranks):
    method = METHODS[name]
    fit = method(X, ranks[1], init=method(X[:25], ranks[0]))
    assert fit.loss <= method(X, ranks[1]).loss * (1 + (1e-2 if name == "parafac2" else 1e-8))


def test_a_refit_follows_the_labels_of_the_other_axes():
    earlier = lsfast.parafac(LABELLED[:20, :17], 3)
    turned = LABELLED[:, ::-1].transpose("batch", "time", "emission")
    one_sweep = lsfast.parafac(turned, 3, init=earlier, solver="als", max_iter=3, tol=0)
    assert one_sweep.loss < 1.2 * lsfast.parafac(X, 3).loss
    with pytest.raises(ValueError, match="only the samples may change"):
        lsfast.parafac(X, 3, init=earlier)


@pytest.mark.parametrize("others", [None, "nonnegative"])
@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("known", [[0], [0, 2], [1]], ids=str)
def test_known_columns_stay_and_the_others_are_fitted(known, missing, others):
    data = np.where(np.random.default_rng(1).random(X.shape) < missing, np.nan, X)
    columns = np.full((20, max(known) + 1), np.nan)
    columns[:, known] = 7 * TRUTH[1][:, known]
    fit = lsfast.parafac(data, 3, constraints=[others, lsfast.Fixed(columns, others), others])
    unit = TRUTH[1] / np.linalg.norm(TRUTH[1], axis=0)
    np.testing.assert_allclose(fit.factors[1][:, known], unit[:, known], atol=1e-14)
    assert fit.fixed_columns == ((), tuple(known), ())
    assert oracles.recovery(fit.factors, TRUTH) > 0.99
    oracles.assert_honest(data, fit)
    residuals = np.nan_to_num(data - fit.reconstruct())
    for axis, factor in enumerate(fit.factors):
        pull = oracles.axis_product(residuals, list(fit.factors), axis) * (factor != 0)
        assert np.abs(np.delete(pull, known if axis == 1 else [], 1)).max() < 1e-4


def test_constraints_go_by_the_names_of_axes():
    spectrum = pd.Series(TRUTH[1][:, 1], COORDS["emission"])[::-1]
    named = {"emission": lsfast.Fixed(spectrum), "batch": "nonnegative"}
    fit = lsfast.parafac(LABELLED, 3, constraints=named)
    expected = lsfast.parafac(
        X, 3, constraints={1: lsfast.Fixed(TRUTH[1][:, 1]), -3: "nonnegative"}
    )
    assert fit.constraints == ("nonnegative", None, None)
    assert fit.loss == expected.loss
    assert lsfast.select_rank(LABELLED, 4, constraints=named).best == 3
    scores = {"batch": lsfast.Fixed(TRUTH[0][:, 0])}
    assert lsfast.split_half(LABELLED, 3, constraints=scores, n_splits=1).similarity > 0.9


def test_a_bootstrap_keeps_the_known_columns():
    fit = lsfast.parafac(X, 3, constraints={1: lsfast.Fixed(TRUTH[1][:, 0])})
    errors = lsfast.bootstrap(X, fit, n_draws=40).standard_errors["factors"][1]
    assert errors[:, 0].max() < 1e-14 < 1e-4 < errors[:, 1:].min()


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"wavelength": "nonnegative"}, "not a dimension of X"),
        ({"time": None, 2: None}, "names an axis twice"),
        ({1: TRUTH[1][:, :2]}, r"lsfast.Fixed\(columns\)"),
        ({1: lsfast.Fixed(np.ones((20, 4)))}, "at most rank=3"),
        ({1: lsfast.Fixed(TRUTH[1][:, 0], "orthogonal")}, "others in constraints"),
        ([lsfast.Fixed(A[:, 0]) for A in TRUTH], "component 0 on every axis"),
    ],
)
def test_bad_constraints_are_refused(constraints, message):
    with pytest.raises(ValueError, match=message):
        lsfast.parafac(LABELLED, 3, constraints=constraints)
