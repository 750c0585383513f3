"""A table gives the same model wherever it lives."""

import homes
import lsfast
import numpy as np
import pytest
from numpy.testing import assert_allclose

RNG = np.random.default_rng(0)
TALL = RNG.normal(size=(400, 3)) @ RNG.normal(size=(3, 14)) + RNG.normal(size=(400, 14)) + 1e6
TABLES = {
    "tall": TALL,
    "collinear": np.column_stack([TALL, TALL[:, 0]]),
    "wide": RNG.normal(size=(20, 300)) * np.logspace(0, -5, 20)[:, None],
}
METHODS = {
    "pca": lambda X, Y, **options: lsfast.pca(X, 3, **options),
    "regression": lambda X, Y, **options: lsfast.regression(X, Y[:, 0], **options),
    "cca": lambda X, Y, **options: lsfast.cca(X, Y, 2, ridge=0.1, **options),
    "redundancy": lambda X, Y, **options: lsfast.redundancy(X, Y, 2, **options),
}


def output(fit, new, **options):
    return getattr(fit, "predict", None if hasattr(fit, "coef") else fit.transform)(new, **options)


@pytest.mark.filterwarnings("ignore:.*any responses")
@pytest.mark.parametrize("method", METHODS.values(), ids=list(METHODS))
@pytest.mark.parametrize("X", TABLES.values(), ids=list(TABLES))
def test_methods(home, method, X):
    Y = np.random.default_rng(1).normal(size=(len(X), 8)) + X[:, :8] - X[0, :8]
    expected = method(X, Y)
    for x, y in [(home(X), Y), (home(X), home(Y)), (X, home(Y))]:
        fit = method(x, y, **home.options)
        assert fit.loss == pytest.approx(expected.loss, rel=1e-8, abs=1e-12)
        assert_allclose(output(fit, x, **home.options), output(expected, X), atol=1e-6)


def test_residuals_and_singular_weights(home):
    fit = lsfast.pca(TALL, 3)
    assert_allclose(fit.residual_ss(home(TALL), **home.options), fit.residual_ss(TALL))
    X, weight = TALL - 1e6, np.diag(np.arange(14.0))
    fit = lsfast.singular_weight_pca(home(X), 3, weight=weight, **home.options)
    assert fit.loss == pytest.approx(lsfast.singular_weight_pca(X, 3, weight=weight).loss, rel=1e-9)


def test_factors_with_missing_cells(home):
    X = np.where(np.random.default_rng(2).random(TALL.shape) < 0.1, np.nan, TALL)
    fit, expected = lsfast.minres(home(X), 3, **home.options), lsfast.minres(X, 3)
    assert fit.loss == pytest.approx(expected.loss, rel=1e-8)
    assert_allclose(fit.transform(home(X), **home.options), fit.transform(X), atol=1e-9)
    assert_allclose(fit.residual_ss(home(X), **home.options), fit.residual_ss(X))


def test_groups_and_similarities(home):
    groups = [TALL, TALL[::-1, ::-1].copy()]
    fit = lsfast.sca(list(map(home, groups)), 2, **home.options)
    assert fit.loss == pytest.approx(lsfast.sca(groups, 2).loss, rel=1e-8)
    S = np.array([np.cov(part) for part in np.split(TALL[:240], 12)])
    fit, expected = lsfast.indscal(home(S), 2, **home.options), lsfast.indscal(S, 2)
    assert fit.loss == pytest.approx(expected.loss, rel=1e-8)
    assert_allclose(fit.transform(home(S), **home.options), fit.transform(S), atol=1e-9)


@pytest.mark.parametrize(("solver", "step"), [("eigen", 2), ("homals", 2), ("eigen", 0.5)])
def test_answers(home, solver, step):
    X = np.clip((TALL - 1e6).round(), -2, 2) * step
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    fit = lsfast.homogeneity(home(X), 2, solver=solver, **home.options)
    expected = lsfast.homogeneity(X, 2, solver=solver)
    assert (fit.levels, fit.n_missing) == (expected.levels, expected.n_missing)
    assert_allclose(fit.scores, expected.scores, atol=1e-7)
    assert_allclose(expected.transform(home(X), **home.options), expected.scores, atol=1e-12)


def test_bad_cells_are_named(home):
    X = TALL.copy()
    X[333, 5] = np.nan
    with pytest.raises(ValueError, match=r"X has a missing cell at index \(333, 5\)"):
        lsfast.regression(home(X), X[:, 0], **home.options)
    X[390, 1] = -np.inf
    with pytest.raises(ValueError, match=r"X is infinite at index \(390, 1\)"):
        lsfast.pca(home(X), 2, **home.options)
    with pytest.raises(ValueError, match=r"X is infinite at index \(390, 1\)"):
        lsfast.minres(home(X), 2)
    with pytest.raises(ValueError, match=r"X is infinite at index \(390, 1\)"):
        lsfast.homogeneity(home(X), 2, **home.options)


def test_weights_and_missing_cells(home):
    X, weights = TALL.copy(), np.arange(len(TALL)) % 3
    X[:, 2], X[333, 5] = np.nan, np.inf
    with pytest.warns(lsfast.FitWarning, match="missing throughout"):
        fits = [
            lsfast.pca(given, 2, sample_weight=weights, **home.options) for given in (home(X), X)
        ]
    np.testing.assert_allclose(fits[0].scores, fits[1].scores, atol=1e-9)


def test_a_data_array_is_aligned_by_name_and_never_read_whole():
    xr = pytest.importorskip("xarray")
    file, names = homes.Recorded(TALL), list("abcdefghijklmn")
    coords = {"person": np.arange(400) + 7, "item": names}
    lazy = xr.DataArray(homes.dask(file, chunks=(100, 14)), coords)
    fit = lsfast.pca(lazy, 3)
    assert file.n_passes < 3.1
    assert fit.variables.names == tuple(names)
    assert fit.row_labels[0] == 7
    assert_allclose(fit.transform(lazy.isel(item=np.arange(14)[::-1]).T), fit.scores, atol=1e-9)
