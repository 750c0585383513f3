"""Sample weights in the factor methods and in homogeneity analysis, and given means and spreads."""

import dask.array as da
import lsfast
import numpy as np
import pandas as pd
import pytest
from lsfast._inputs.iteration import iteration_options
from lsfast._moments.source import CorrelationSource
from lsfast.multivariate.factor_problem import FactorProblem
from lsfast.multivariate.minres import fit_residuals
from numpy.testing import assert_allclose

rng = np.random.default_rng(0)
NUMBERS = rng.normal(size=(200, 1)) + rng.normal(size=(200, 6)) + np.arange(6)
ANSWERS = np.digitize(NUMBERS - np.arange(6), [-1, 0, 1]).astype(float)
GAPS = rng.random(NUMBERS.shape) < 0.1
COPIES = rng.integers(0, 4, 200)


def weighted_and_repeated(X, gaps):
    """Rows of weight 0 get an answer that no other row has."""
    X = np.where(GAPS[: len(X), : X.shape[1]], np.nan, X) if gaps else X.copy()
    copies = COPIES[: len(X)]
    X[copies == 0, 0] = 77
    return X, copies, np.repeat(X, copies, axis=0)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("correlation", ["pearson", "polychoric"])
def test_whole_weights_are_copies(correlation, gaps):
    X, copies, repeated = weighted_and_repeated(ANSWERS, gaps)
    expected = lsfast.correlations(repeated, correlation)
    for held in X, da.from_array(X, (70, 6)):
        found = lsfast.correlations(held, correlation, sample_weight=copies, max_memory=8000)
        assert_allclose(found.matrix, expected.matrix, atol=1e-10)
        assert_allclose(found.counts, expected.counts)
    options = {"correlation": correlation}
    for method in lsfast.minres, lsfast.uls, lsfast.mrfa:
        fit, plain = method(X, 1, sample_weight=copies, **options), method(repeated, 1, **options)
        assert_allclose(fit.transform(repeated), plain.transform(repeated), atol=1e-5)
        assert fit.report().chi_square == pytest.approx(plain.report().chi_square, rel=1e-4)
    options["n_draws"] = 5
    analysis = lsfast.parallel_analysis(X, sample_weight=copies, **options)
    assert_allclose(analysis.to_pandas(), lsfast.parallel_analysis(repeated, **options).to_pandas())


@pytest.mark.parametrize("correlation", ["pearson", "polychoric"])
def test_data_that_were_read_once_are_fitted_under_new_weights(correlation):
    X, copies, repeated = weighted_and_repeated(ANSWERS, True)
    source = CorrelationSource.of(X, correlation=correlation).weighted(copies)
    problem = FactorProblem.from_moments(source, 1, *source.moments())
    with iteration_options(1, 1000, 1e-13, 0, 1, False, None) as options:
        fit = fit_residuals("minres", problem, None, False, options)
    assert_allclose(
        fit.loadings, lsfast.minres(repeated, 1, correlation=correlation).loadings, atol=1e-6
    )


def test_whole_weights_in_the_parallel_analysis_of_a_wide_table():
    X, copies, repeated = weighted_and_repeated(NUMBERS.T[:, :50], False)
    analysis = lsfast.parallel_analysis(X, sample_weight=copies, n_draws=5)
    expected = lsfast.parallel_analysis(repeated, n_draws=5)
    assert_allclose(analysis.to_pandas(), expected.to_pandas(), atol=1e-10)


@pytest.mark.parametrize("correlation", ["pearson", "polychoric"])
def test_uneven_weights_make_no_factors_out_of_noise(correlation):
    rng = np.random.default_rng(0)
    found = [
        lsfast.parallel_analysis(
            rng.integers(0, 4, (600, 10)),
            correlation=correlation,
            sample_weight=rng.lognormal(size=600),
            n_draws=30,
        ).best
        for _ in range(6)
    ]
    assert np.count_nonzero(found) <= 1


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(("n", "solver"), [(200, "eigen"), (200, "homals"), (14, "eigen")])
def test_whole_weights_in_homogeneity(n, solver, gaps):
    X, copies, repeated = weighted_and_repeated(ANSWERS[:n], gaps)
    plain = lsfast.homogeneity(repeated, 2)
    for held in X, da.from_array(X, (70, 6)):
        fit = lsfast.homogeneity(held, 2, sample_weight=copies, solver=solver, max_memory=8000)
        assert (fit.levels, fit.n_missing) == (plain.levels, plain.n_missing)
        for name in (
            "eigenvalues",
            "quantifications",
            "discrimination",
            "counts",
            "loss",
            "explained",
        ):
            assert_allclose(getattr(fit, name), getattr(plain, name), atol=1e-7)
    assert_allclose(np.repeat(fit.scores, copies, axis=0), plain.scores, atol=1e-6)
    assert_allclose(
        np.repeat(fit.leverage / np.maximum(copies, 1), copies), plain.leverage, atol=1e-7
    )
    report, expected = fit.report(X), plain.report(repeated)
    for name in "adjusted_shares", "contributions", "cos2":
        assert_allclose(getattr(report, name), getattr(expected, name), atol=1e-7)
    assert_allclose(np.repeat(report.sample_cos2, copies, axis=0), expected.sample_cos2, atol=1e-7)
    scaled = lsfast.homogeneity(X, 2, sample_weight=copies / 7e5, solver=solver)
    assert_allclose(scaled.quantifications, plain.quantifications, atol=1e-7)
    assert scaled.explained == pytest.approx(plain.explained)


@pytest.mark.parametrize("method", [lsfast.minres, lsfast.uls, lsfast.mrfa])
def test_a_matrix_with_means_and_spreads_scores_raw_rows(method):
    X = pd.DataFrame(NUMBERS, columns=[*"abcdef"])
    expected, means = method(X, 1).transform(X), X.mean()[::-1]
    for matrix, spreads in (X.corr(), X.std(ddof=0)[::-1]), (X.cov(ddof=0), None):
        fit = method(matrix, 1, precomputed=True, means=means, spreads=spreads)
        assert_allclose(fit.transform(X), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"means": np.zeros(6)}, "means needs spreads"),
        ({"spreads": np.ones(6)}, "spreads goes with means"),
        (
            {"means": np.zeros(5), "spreads": np.ones(6)},
            "means must have one entry for each of the 6",
        ),
        ({"means": np.zeros(6), "spreads": -np.ones(6)}, "spreads is negative"),
        ({"means": np.full(6, np.nan), "spreads": np.ones(6)}, "means is missing"),
        ({"sample_weight": np.ones(6)}, "sample_weight needs raw data"),
        ({"correlation": "polychoric"}, "needs the answers"),
        ({"means": np.zeros(6), "precomputed": False}, "go with precomputed=True"),
    ],
)
def test_options_that_do_not_suit_a_matrix(options, message):
    with pytest.raises(ValueError, match=message):
        lsfast.minres(np.corrcoef(NUMBERS.T), 1, **{"precomputed": True} | options)


@pytest.mark.parametrize("method", [lsfast.minres, lsfast.pca])
def test_a_variance_of_rounding_size_is_none(method):
    covariances = np.cov(np.column_stack([NUMBERS, np.full((200, 2), [0.1, 1234.567])]).T)
    assert covariances.diagonal().all()
    with pytest.warns(lsfast.FitWarning, match=r"constant.*\[6, 7\]"):
        fit = method(covariances, 1, precomputed=True)
    assert_allclose(fit.loadings, np.r_[method(NUMBERS, 1).loadings, [[0], [0]]], atol=1e-6)
    in_tiny_units = np.cov((NUMBERS * [1e-20, 1e-20, 1, 1, 1, 1]).T)
    assert_allclose(
        method(in_tiny_units, 1, precomputed=True).loadings, fit.loadings[:6], atol=1e-6
    )


def test_the_means_show_a_total_of_shares_to_be_constant():
    shares = np.exp(NUMBERS) / np.exp(NUMBERS).sum(axis=1, keepdims=True)
    X = np.column_stack([NUMBERS, shares.sum(axis=1)])
    with pytest.warns(lsfast.FitWarning, match=r"constant.*\[6\]"):
        fit = lsfast.minres(np.cov(X.T, bias=True), 1, precomputed=True, means=X.mean(axis=0))
    assert_allclose(fit.transform(X), lsfast.minres(NUMBERS, 1).transform(NUMBERS), atol=1e-6)
