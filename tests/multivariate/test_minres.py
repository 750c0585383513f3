import pickle

import lsfast
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq, minimize

HEYWOOD = np.array([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]])
FIVE = np.array(
    [
        [1, 0.6, 0.5, 0.4, 0.3],
        [0.6, 1, 0.45, 0.3, 0.35],
        [0.5, 0.45, 1, 0.4, 0.2],
        [0.4, 0.3, 0.4, 1, 0.3],
        [0.3, 0.35, 0.2, 0.3, 1],
    ]
)
METHODS = [lsfast.minres, lsfast.uls, lsfast.mrfa]
# Many of these problems reach the bound on purpose. The warning has its own test.
pytestmark = pytest.mark.filterwarnings("ignore:.*Heywood")


def answers(n=300, p=12, k=3, seed=0):
    rng = np.random.default_rng(seed)
    loadings = 0.15 * rng.normal(size=(p, k))
    loadings[np.arange(p), np.arange(p) % k] = 1
    values = rng.normal(size=(n, k)) @ loadings.T + rng.normal(size=(n, p))
    return np.clip(np.round(values + 4), 1, 7)


def frame(values):
    return pd.DataFrame(values, columns=[f"q{j}" for j in range(values.shape[1])])


def pair_weights(X):
    seen = np.isfinite(X).astype(int)
    counts = seen.T @ seen
    return counts / np.triu(counts, 1).max()


def off_diagonal_loss(R, A, W=1):
    return np.nansum(W * np.triu(R - A @ A.T, 1) ** 2)


def oracle_sweep(R, A, W=1):
    A, W = A.copy(), np.broadcast_to(W, R.shape)
    for i in range(len(R)):
        others = ~np.isnan(R[i]) & (np.arange(len(R)) != i)
        weighted = A[others].T * W[i, others]
        G, c = weighted @ A[others], weighted @ R[i, others]

        def row(mu, G=G, c=c):
            return np.linalg.solve(G + mu * np.eye(len(G)), c)

        long = row(0) @ row(0) > 1
        A[i] = row(brentq(lambda mu: row(mu) @ row(mu) - 1, 0, 1e3, xtol=1e-15) if long else 0)
    return A


@pytest.mark.parametrize(
    "case", ["harman23", "harman74", "bfi", "harman5_heywood", "political_heywood"]
)
def test_reference(reference, case):
    folder, expected = reference("minres", case)
    R = pd.read_csv(folder / "R.csv")
    fit = lsfast.minres(R, expected["n_factors"], precomputed=True)
    loadings = np.array(expected["loadings"])
    assert fit.converged
    assert fit.loss == pytest.approx(expected["loss"], rel=1e-9)
    assert_allclose(fit.communalities, expected["communalities"], atol=3e-6, rtol=0)
    assert_allclose(fit.loadings * np.sign((fit.loadings * loadings).sum(0)), loadings, atol=3e-6)
    assert list(fit.heywood) == expected["heywood"]


def test_worked_examples():
    fit = lsfast.minres(HEYWOOD, 1, precomputed=True)
    assert_allclose(fit.loadings.ravel(), [1, 0.751426477126, 0.751426477126], atol=1e-7)
    assert fit.loss == pytest.approx(0.00889733016)
    assert fit.heywood == (0,)
    with pytest.warns(lsfast.FitWarning, match="communalities up to 1.05"):
        fit = lsfast.uls(HEYWOOD, 1, precomputed=True)
    assert_allclose(fit.loadings.ravel(), [1.026701855, 0.742764845, 0.742764845], atol=1e-7)
    assert_allclose(fit.uniquenesses, [0, 0.448300384, 0.448300384], atol=1e-7)
    assert 2 * fit.loss == pytest.approx(0.013869942686)
    assert fit.heywood == (0,)
    for method in (lsfast.minres, lsfast.uls):
        fit = method(FIVE, 1, precomputed=True)
        assert fit.loss == pytest.approx(0.025728859484)
        expected = [0.788305898, 0.717648853, 0.634562928, 0.530277161, 0.425018038]
        assert_allclose(fit.loadings.ravel(), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("R", "rank", "psi", "loss"),
    [
        (FIVE, 0, [0.4236714, 0.2739095, 0.510116, 0.4778743, 0.665413], 2.6490158),
        (FIVE, 1, [0.4283531, 0.260757, 0.502079, 0.4827119, 0.6757865], 0.5352233),
        (FIVE, 2, [0.4003171, 0.3418156, 0.5386975, 0, 0.745037], 0.1579233),
        (HEYWOOD, 1, [0, 0.22, 0.22], 0.28),
    ],
)
def test_mrfa_worked_examples(R, rank, psi, loss):
    fit = lsfast.mrfa(R, rank, precomputed=True)
    assert_allclose(fit.uniquenesses, psi, atol=2e-6)
    assert fit.loss == pytest.approx(loss, abs=1e-6)
    assert fit.explained_common_variance == pytest.approx(1 - loss / (len(R) - sum(psi)), abs=1e-6)
    assert fit.heywood == tuple(np.flatnonzero(np.array(psi) == 0))
    assert fit.converged


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_mrfa_is_feasible_and_has_a_dual_certificate(rank):
    X = answers()
    fit = lsfast.mrfa(X, rank)
    values, vectors = np.linalg.eigh(np.corrcoef(X.T) - np.diag(fit.uniquenesses))
    assert values[0] > -1e-13
    assert fit.loss == pytest.approx(values[: 12 - rank].sum())
    # At a minimum, the slopes are the diagonal of a Gramian matrix within the null space.
    slopes, null = (vectors[:, : 12 - rank] ** 2).sum(axis=1), vectors[:, values < 1e-7]
    free = fit.uniquenesses > 1e-7
    design = (null[:, :, None] * null[:, None, :]).reshape(12, -1)[free]
    dual = np.linalg.lstsq(design, slopes[free])[0]
    assert_allclose(design @ dual, slopes[free], atol=1e-5)
    assert np.linalg.eigvalsh(dual.reshape(null.shape[1], -1))[0] > -1e-6
    assert fit.rotate("oblimin").transform(X).shape == (300, rank)


@pytest.mark.parametrize("case", ["plain", "heywood", "blocks", "unpaired", "weighted blocks"])
def test_als_matches_the_oracle_sweep_by_sweep(case):
    X = answers(n=25 if case == "heywood" else 400, p=230 if "blocks" in case else 12)
    if case in ("unpaired", "weighted blocks"):
        X[:200, 0] = X[200:, 3] = np.nan
    R, rank = frame(X).corr().to_numpy(), 5 if case == "heywood" else 3
    A = start = np.random.default_rng(1).uniform(-0.4, 0.4, (len(R), rank))
    for n in range(1, 9):
        A = oracle_sweep(R, A, pair_weights(X))
        fit = lsfast.minres(X, rank, solver="als", init=start, max_iter=n, tol=0)
        assert fit.n_iter == n
        assert_allclose(fit.loadings @ fit.loadings.T, A @ A.T, atol=1e-10)
        assert fit.loss == pytest.approx(off_diagonal_loss(R, A, pair_weights(X)), rel=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_minres_is_stationary_when_overfactored(seed):
    X = answers(n=60, seed=seed)
    fit, R = lsfast.minres(X, 5), np.corrcoef(X.T)
    assert fit.converged
    assert np.all(np.diff(fit.history) <= 0)
    assert fit.history[-1] == fit.loss == fit.start_losses.min()
    assert (fit.loadings**2).sum(axis=1).max() <= 1 + 1e-14
    assert off_diagonal_loss(R, oracle_sweep(R, fit.loadings)) > fit.loss * (1 - 1e-9)


def test_uls_is_as_good_as_a_search_over_uniquenesses():
    R = np.corrcoef(answers(n=30).T)

    def loss(psi):
        return np.sum(np.linalg.eigvalsh(R - np.diag(psi))[:-5] ** 2) / 2

    fit = lsfast.uls(R, 5, precomputed=True)
    assert fit.heywood
    assert fit.loss == pytest.approx(loss(fit.uniquenesses))
    assert fit.loss <= minimize(loss, np.full(12, 0.5), bounds=[(0, 1)] * 12).fun * (1 + 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_units_types_and_threads_do_not_matter(method):
    X = answers()
    fit = method(X, 3, threads=1)
    assert_array_equal(method(X, 3, threads=3).loadings, fit.loadings)
    variants = [X * 1e150, X * 1e-150, X + 1e9, X * np.logspace(-9, 9, 12), X.astype("u1")]
    for data in [*variants, (X + 1e4).astype("f4"), frame(X), np.asfortranarray(X)]:
        assert_allclose(method(data, 3).loadings, fit.loadings, atol=1e-6)
    assert_allclose(method(np.cov(X.T), 3, precomputed=True).loadings, fit.loadings, atol=1e-6)
    assert method(X, 3, init=fit.rotate("promax")).loss == pytest.approx(fit.loss, rel=1e-8)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).transform(X), fit.transform(X))


@pytest.mark.parametrize("method", METHODS)
def test_missing_answers_give_pairwise_correlations(method):
    X = answers()
    # Each row lacks one answer, and all pairs share 250 rows.
    X[np.arange(300), np.arange(300) % 12] = np.nan
    expected = method(frame(X).corr(), 3, precomputed=True).loadings
    masked = np.ma.array(np.nan_to_num(X, nan=np.inf), mask=np.isnan(X))
    for data in (X, X + 1e9, X * 1e150, X * 1e-150, masked, frame(X).astype("Int64")):
        assert_allclose(method(data, 3).loadings, expected, atol=1e-6)


def test_items_never_answered_together_get_zero_weight():
    X = answers()
    X[:150, 0] = X[150:, 3] = np.nan
    fit, R = lsfast.minres(X, 3), frame(X).corr().to_numpy()
    W = pair_weights(X)
    swept = oracle_sweep(R, fit.loadings, W)
    assert fit.loss == pytest.approx(off_diagonal_loss(R, swept, W), rel=1e-9)
    assert fit.reconstruct()[0, 3] > 0.3
    with pytest.raises(ValueError, match="column 0 and column 3"):
        lsfast.mrfa(X, 3)


@pytest.mark.parametrize("rotation", ["varimax", "oblimin"])
def test_scores_are_the_regression_on_the_observed_values(rotation):
    X = answers()
    fit = lsfast.minres(frame(X), 3).rotate(rotation)
    new = X[:6].copy()
    new[1, :4] = new[2, ::2] = new[3] = np.nan
    scores, z = fit.transform(frame(new).iloc[:, ::-1]), (new - X.mean(0)) / X.std(0)
    assert np.isnan(scores[3]).all()
    for i in (0, 1, 2):
        seen = ~np.isnan(z[i])
        weights = np.linalg.solve(fit.reconstruct()[np.ix_(seen, seen)], fit.structure[seen])
        assert_allclose(scores[i], z[i, seen] @ weights, atol=1e-12)
        assert_allclose(fit.transform(new[i : i + 1])[0], scores[i], atol=1e-13)
    assert_allclose(fit.residual_ss(new), np.nansum((z - scores @ fit.loadings.T) ** 2, axis=1))
    with pytest.raises(ValueError, match="lacks the column 'q0'"):
        fit.transform(frame(new).iloc[:, 1:])
    new[4, 2] = np.inf
    with pytest.raises(ValueError, match=r"infinite at index \(4, 2\)"):
        fit.transform(new)


@pytest.mark.parametrize("method", METHODS)
def test_singular_correlations(method):
    X = answers()
    for data in (np.c_[X, X[:, 0]], X[:9]):
        fit = method(data, 3)
        assert fit.converged
        assert np.isfinite(fit.transform(data)).all()
        if method is lsfast.mrfa:
            values = np.linalg.eigvalsh(np.corrcoef(data.T) - np.diag(fit.uniquenesses))
            assert values[0] > -1e-12
            assert fit.loss == pytest.approx(values[:-3].sum())
            assert 0 in fit.heywood


@pytest.mark.parametrize("method", METHODS)
def test_exact_models(method):
    A = np.random.default_rng(0).uniform(-0.6, 0.6, (9, 2))
    R = A @ A.T
    np.fill_diagonal(R, 1)
    assert_allclose(method(R, 2, precomputed=True).communalities, (A**2).sum(1), atol=1e-6)
    assert method(R, 3, precomputed=True).loss < 1e-9
    assert method(np.eye(5), 1, precomputed=True).loss < 1e-9


def test_warnings():
    indefinite = [[1, 0.9, 0.9], [0.9, 1, -0.5], [0.9, -0.5, 1]]
    with pytest.warns(lsfast.FitWarning, match="indefinite") as caught:
        assert lsfast.minres(indefinite, 1, precomputed=True).communalities.max() <= 1
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="indefinite"):
        lsfast.mrfa(indefinite, 1, precomputed=True)
    with pytest.warns(lsfast.FitWarning, match="negative degrees of freedom") as caught:
        lsfast.minres(FIVE[:4, :4], 3, precomputed=True)
    assert caught[0].filename == __file__
    with pytest.warns(lsfast.ConvergenceWarning):
        assert not lsfast.minres(answers(), 3, max_iter=2).converged
    assert lsfast.minres([[1, 0.8, 0.7], [0.8, 1, 0.4], [0.7, 0.4, 1]], 1, precomputed=True).heywood


@pytest.mark.parametrize("method", METHODS)
def test_bad_input(method):
    X = answers()
    with pytest.raises(ValueError, match="precomputed=True"):
        method(FIVE, 1)
    with pytest.raises(ValueError, match="limit of 11"):
        method(X, 12)
    with pytest.raises(TypeError, match="rank"):
        method(X, 2.5)
    with pytest.raises(ValueError, match="raw data"):
        method(FIVE, 1, precomputed=True).transform(FIVE)
    with pytest.raises(ValueError, match="limit"):
        method(np.broadcast_to(1.0, (5, 10**6)), 2)
    X[0, 0] = np.nan
    for value, message in ((np.nan, "all missing"), (np.inf, "infinite")):
        X[:, 2] = value
        with pytest.raises(ValueError, match=f"'q2'.*{message}|{message}.*'q2'"):
            method(frame(X), 2)


def test_a_start_needs_every_factor():
    with pytest.raises(ValueError, match="column 1 of init is zero"):
        lsfast.minres(answers(), 2, init=np.full((12, 2), [0.5, 0]))
