"""Regression, PCA, CCA and redundancy analysis against short NumPy oracles."""

from contextlib import nullcontext

import lsfast
import numpy as np
import pytest
from numpy.testing import assert_allclose

SHAPES = [(40, 5), (700, 30), (600, 290), (12, 40), (280, 600), (900, 640), (600, 700), (20, 20)]


def table(n, p, seed=0):
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(n, 2)) @ rng.normal(size=(2, p))
    return (common + rng.normal(size=(n, p))) * rng.uniform(1, 9, p) + rng.normal(size=p)


def prepared(X, standardize=True):
    return (X - X.mean(axis=0)) / (X.std(axis=0) if standardize else 1)


def warns_if_saturated(saturated):
    return pytest.warns(lsfast.FitWarning, match="any responses") if saturated else nullcontext()


def graded(n, p, smallest):
    """Centred, with singular values from 1 down to ``smallest``."""
    rng = np.random.default_rng(0)
    k = min(n - 1, p)
    P = np.linalg.qr(prepared(rng.normal(size=(n, k))))[0]
    values = np.geomspace(1, smallest, k)
    return P * values @ np.linalg.qr(rng.normal(size=(p, k)))[0].T, values


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("standardize", [True, False])
def test_pca(shape, order, standardize):
    X, n = np.asarray(table(*shape), order=order), shape[0]
    fit, Z = lsfast.pca(X, 3, standardize=standardize), prepared(X, standardize)
    d = np.linalg.svd(Z, compute_uv=False)
    assert_allclose(fit.eigenvalues, d[:3] ** 2 / n)
    assert_allclose(fit.scores.T @ fit.scores / n, np.eye(3), atol=1e-12)
    assert_allclose(fit.scores, Z @ fit.weights, atol=1e-11)
    assert_allclose(fit.loadings, Z.T @ fit.scores / n, atol=1e-11)
    assert_allclose(fit.transform(X), fit.scores, atol=1e-11)
    assert_allclose([fit.loss, fit.residual_ss(X).sum()], np.sum(d[3:] ** 2))
    assert_allclose(np.sum(((X - fit.reconstruct()) / fit.variables.scale) ** 2), fit.loss)
    assert_allclose([fit.explained, fit.leverage.sum()], [1 - fit.loss / np.sum(Z**2), 3])
    assert np.all(fit.loadings.max(axis=0) >= -0.999 * fit.loadings.min(axis=0))
    assert fit.data_rank == min(n - 1, shape[1])


@pytest.mark.parametrize("shape", [(300, 12), (13, 300)])
def test_pca_keeps_the_digits_of_small_components(shape):
    X, values = graded(*shape, 1e-11)
    fit = lsfast.pca(X, 11, standardize=False)
    assert fit.data_rank == 12
    assert_allclose(fit.eigenvalues * len(X), values[:11] ** 2, rtol=1e-4)
    assert fit.loss == pytest.approx(1e-22, rel=1e-3, abs=0)


@pytest.mark.parametrize("standardize", [True, False])
def test_pca_precomputed(standardize):
    X = table(50, 6)
    raw = lsfast.pca(X, 2, standardize=standardize)
    options = {"standardize": standardize, "precomputed": True}
    fit = lsfast.pca(np.cov(X.T, bias=True), 2, n_samples=50, **options)
    assert_allclose(fit.loadings, raw.loadings)
    assert_allclose(fit.weights, raw.weights)
    assert fit.loss == pytest.approx(raw.loss)
    assert lsfast.pca(np.cov(X.T, bias=True), 2, **options).loss == pytest.approx(raw.loss / 50)
    for needs_data in (lambda: fit.scores, lambda: fit.transform(X), fit.reconstruct):
        with pytest.raises(ValueError, match="raw data"):
            needs_data()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_responses", [3, 140])
def test_regression(shape, intercept, n_responses):
    X, Y = np.hsplit(table(shape[0], shape[1] + n_responses), [shape[1]])
    with warns_if_saturated(shape[1] >= shape[0]):
        fit = lsfast.regression(X, Y, intercept=intercept)
    A, B = (prepared(X, False), prepared(Y, False)) if intercept else (X, Y)
    coef, _, rank, _ = np.linalg.lstsq(A, B, rcond=1e-12)
    assert_allclose(fit.coef, coef, atol=1e-9)
    assert fit.rank == rank
    assert_allclose(Y - fit.predict(X), B - A @ coef, atol=1e-8)
    assert fit.loss == pytest.approx(np.sum((B - A @ coef) ** 2))
    assert fit.explained == pytest.approx(1 - fit.loss / np.sum(B**2))
    assert_allclose(fit.multiple_r, np.linalg.norm(A @ coef, axis=0) / np.linalg.norm(B, axis=0))


def test_regression_on_a_vector():
    fit = lsfast.regression([[2, 1], [0, -1], [-2, 0], [0, 0]], [1, 1, -2, 0])
    assert_allclose([*fit.coef, fit.intercept, fit.multiple_r], [1, -1, 0, 1], atol=1e-14)
    assert fit.predict([[1, 0]]).shape == (1,)


@pytest.mark.parametrize("smallest", [1e-1, 1e-3, 3e-5, 1e-7, 1e-11])
def test_regression_loses_no_more_digits_than_qr(smallest):
    X = graded(500, 40, smallest)[0]
    fit = lsfast.regression(X, X.sum(axis=1))
    assert fit.rank == 40
    assert_allclose(fit.coef, 1, rtol=3e-14 / smallest)
    assert fit.loss < 1e-27


@pytest.mark.parametrize(("n", "p", "q"), [(50, 4, 3), (400, 30, 40), (15, 40, 3), (15, 30, 40)])
@pytest.mark.parametrize("ridge", [0, 0.5])
def test_cca(n, p, q, ridge):
    X, Y = np.hsplit(table(n, p + q), [p])
    ridge += n < p
    fit, Z1, Z2 = lsfast.cca(X, Y, 3, ridge=ridge), prepared(X), prepared(Y)
    L1, L2 = (np.linalg.cholesky(Z.T @ Z / n + ridge * np.eye(Z.shape[1])) for Z in (Z1, Z2))
    P, d, _ = np.linalg.svd(np.linalg.solve(L1, Z1.T) @ np.linalg.solve(L2, Z2.T).T / n)
    assert_allclose(fit.penalized_correlations, d[:3])
    F1, F2 = fit.transform(X), fit.transform_y(Y)
    assert_allclose(np.abs(F1), np.abs(prepared(Z1 @ np.linalg.solve(L1.T, P[:, :3]))), atol=1e-9)
    assert_allclose(F1.T @ F2 / n, np.diag(fit.correlations), atol=1e-11)
    assert_allclose(F2.std(axis=0), 1)
    assert_allclose(fit.x_loadings, Z1.T @ F1 / n, atol=1e-11)
    assert_allclose(fit.y_loadings, Z2.T @ F2 / n, atol=1e-11)
    assert fit.loss == pytest.approx(np.sum((F1 - F2) ** 2))
    left = [np.linalg.lstsq(F, Z)[1].sum() for F, Z in ((F1, Z1), (F2, Z2))]
    assert fit.explained == pytest.approx(1 - sum(left) / (n * (p + q)))
    assert fit.mean_correlation == pytest.approx(np.mean(F1 * F2))


def test_cca_takes_the_largest_correlation_first():
    F = np.linalg.qr(prepared(table(100, 4)))[0]
    Y = F[:, :2] * [0.3, 0.9] + F[:, 2:] * np.sqrt([0.91, 0.19])
    assert lsfast.cca(F[:, :2], Y, 1).correlations == pytest.approx([0.9])


def test_cca_warns_of_artefacts():
    with pytest.warns(lsfast.FitWarning, match="artefact.*ridge"):
        fit = lsfast.cca(table(20, 30), table(20, 5, seed=1), 2)
    assert (fit.x_rank, fit.y_rank) == (19, 5)
    assert_allclose(fit.correlations, 1)


@pytest.mark.parametrize(("n", "p", "q"), [(50, 4, 6), (15, 40, 3), (15, 4, 40), (15, 30, 40)])
@pytest.mark.parametrize("standardize", [True, False])
def test_redundancy(n, p, q, standardize):
    X, Y = np.hsplit(table(n, p + q), [p])
    with warns_if_saturated(p >= n):
        fit = lsfast.redundancy(X, Y, 2, standardize=standardize)
    Z1, Z2 = prepared(X, standardize), prepared(Y, standardize)
    coef = np.linalg.lstsq(Z1, Z2, rcond=1e-12)[0]
    _, d, Qt = np.linalg.svd(Z1 @ coef)
    assert_allclose(fit.coef, coef @ Qt[:2].T @ Qt[:2], atol=1e-10)
    assert_allclose(fit.eigenvalues, d[:2] ** 2 / n)
    assert_allclose(fit.scores.T @ fit.scores / n, np.eye(2), atol=1e-12)
    assert_allclose(fit.predict(X), fit.reconstruct())
    assert_allclose(np.sum(((fit.predict(X) - Y) / fit.y_variables.scale) ** 2), fit.loss)


def test_redundancy_of_a_table_with_itself_is_pca():
    X = table(60, 5)
    assert_allclose(lsfast.redundancy(X, X, 2).scores, lsfast.pca(X, 2).scores, atol=1e-11)


def test_duplicated_columns():
    X, Y = np.hsplit(table(80, 9), [4])
    twice = np.column_stack([X, 3 * X[:, 0] + 1e6])
    once, fit = lsfast.regression(X, Y), lsfast.regression(twice, Y)
    assert fit.rank == 4
    assert_allclose(fit.coef[[0, 4]], np.outer([0.1, 0.3], once.coef[0]), atol=1e-9)
    assert_allclose(lsfast.cca(twice, Y, 3).correlations, lsfast.cca(X, Y, 3).correlations)
    assert_allclose(lsfast.redundancy(twice, Y, 2).loss, lsfast.redundancy(X, Y, 2).loss)
    assert lsfast.pca(twice, 2).data_rank == 4
    for method, tables in [(lsfast.pca, ()), (lsfast.cca, (Y,)), (lsfast.redundancy, (Y,))]:
        with pytest.warns(lsfast.FitWarning, match="only 4 components"):
            assert not method(twice, *tables, 5).transform(twice)[:, 4].any()


@pytest.mark.parametrize("shape", [(30, 3), (3, 30)])
@pytest.mark.filterwarnings("ignore:.*(is constant|any responses)")
def test_nothing_varies(shape):
    X, y = np.full(shape, 0.1), np.arange(shape[0])
    fit = lsfast.regression(X, y)
    assert (fit.rank, fit.coef.any(), fit.intercept) == (0, False, y.mean())
    assert lsfast.regression(table(*shape), X[:, 0]).loss == 0
    with pytest.warns(lsfast.FitWarning, match="only 0"):
        assert not lsfast.pca(X, 2, standardize=False).scores.any()
    with pytest.warns(lsfast.FitWarning, match="only 0"):
        assert not lsfast.redundancy(X, y, 1, standardize=False).coef.any()


@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
def test_constant_predictors_never_explain_a_negative_share():
    for seed in range(10):
        Y = np.random.default_rng(seed).normal(size=(4, 5))
        assert 0 <= lsfast.regression(np.ones((4, 9)), Y).explained < 1e-14
