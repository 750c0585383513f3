"""Factor analysis of data as they come: with gaps, constant columns, or as a printed triangle."""

import lsfast
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

METHODS = [lsfast.minres, lsfast.uls, lsfast.mrfa]
PATTERN = np.repeat([[0.8, 0], [0, 0.7]], 5, axis=0)


def survey(n=1000, seed=1):
    rng = np.random.default_rng(seed)
    unique = np.sqrt(1 - np.sum(PATTERN**2, axis=1))
    return rng.normal(size=(n, 2)) @ PATTERN.T + unique * rng.normal(size=(n, 10))


def two_forms(X, n_shared_rows):
    forms = X.copy()
    forms[n_shared_rows:500, [0, 1, 5]] = forms[500:, [2, 3, 6]] = np.nan
    return forms


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("ignore:.*Heywood")
def test_explained_is_the_share_of_the_variance(method):
    one, two = (method(survey(20_000), rank) for rank in (1, 2))
    assert one.explained < two.explained
    assert two.explained == pytest.approx(np.sum(PATTERN**2) / 10, abs=0.015)
    rotated = two.rotate("oblimin")
    assert rotated.explained == pytest.approx(np.sum(rotated.loadings * rotated.structure) / 10)


@pytest.mark.parametrize("method", METHODS)
def test_a_heywood_case_is_named(method):
    R = pd.DataFrame([[1, 0.5, 0.8], [0.5, 1, 0.8], [0.8, 0.8, 1]], [*"abc"], [*"abc"])
    with pytest.warns(lsfast.FitWarning, match=r"\['c'\].*Heywood") as caught:
        assert method(R, 1, precomputed=True).heywood == (2,)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:.*indefinite")
def test_correlations_from_three_rows_do_not_bend_the_factors(method, seed):
    fit = method(two_forms(survey(seed=seed), 3), 2)
    without_them = lsfast.minres(two_forms(survey(seed=seed), 0), 2)
    assert_allclose(fit.reconstruct(), without_them.reconstruct(), atol=0.03)


@pytest.mark.parametrize("method", ["pca", "minres"])
@pytest.mark.parametrize("n_shared_rows", [0, 3, 30])
def test_gaps_make_no_factors(n_shared_rows, method):
    assert lsfast.parallel_analysis(two_forms(survey(), n_shared_rows), method=method).best == 2


@pytest.mark.parametrize("design", ["scattered", "forms", "empty rows"])
def test_thresholds_agree_with_random_tables_that_lack_the_same_cells(design):
    rng = np.random.default_rng(0)
    missing = rng.random((120, 8)) < (0.25 if design == "scattered" else 0)
    if design == "forms":
        missing[4:60, :2] = missing[60:, 2:4] = True
    missing[:70] |= design == "empty rows"
    counts = (1 - missing).T @ (1 - missing)
    weights = counts / np.triu(counts, 1).max()
    np.fill_diagonal(weights, 1)
    tables = np.where(missing, np.nan, rng.normal(size=(1500, 120, 8)))
    spectra = [np.linalg.eigvalsh(weights * pd.DataFrame(X).corr())[::-1] for X in tables]
    found = lsfast.parallel_analysis(tables[0], n_draws=3000)
    assert_allclose(found.thresholds, np.quantile(spectra, 0.95, axis=0), rtol=0.02)


@pytest.mark.parametrize("gaps", ["none", "scattered", "block"])
def test_parallel_analysis_of_a_wide_table_needs_no_matrix_of_all_variables(gaps):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 40_000)) + rng.normal(size=(30, 40_000))
    if gaps == "scattered":
        X[rng.random(X.shape) < 0.1] = np.nan
    if gaps == "block":
        X[:10, :15_000] = np.nan
    assert lsfast.parallel_analysis(X, n_draws=3).best == 3


@pytest.mark.parametrize("n_common", [0, 1, 2])
def test_forms_need_a_common_item_for_each_factor(n_common):
    X = survey()[:, [0, 5, 1, 6, 2, 7, 3, 8, 4, 9]]
    X[:500, n_common:6] = X[500:, 6:] = np.nan
    if n_common == 2:
        assert_allclose(lsfast.minres(X, 2).reconstruct()[2, 6], 0.64, atol=0.08)
        return
    with pytest.warns(lsfast.FitWarning, match=r"\[6, 7, 8, 9\] of X are observed together"):
        lsfast.minres(X, 2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("missing", [0, 0.1])
def test_constant_columns_change_nothing_else(method, missing):
    rng = np.random.default_rng(0)
    totals = rng.dirichlet(np.ones(5), 1000).sum(axis=1)
    X = np.column_stack([np.full(1000, 0.1), survey(), totals])
    X[rng.random(X.shape) < missing] = np.nan
    with pytest.warns(lsfast.FitWarning, match=r"constant.*\[0, 11\]") as caught:
        fit = method(X, 2).rotate("oblimin")
    expected = method(X[:, 1:-1], 2).rotate("oblimin")
    assert len(caught) == 1
    assert (fit.loss, fit.explained) == pytest.approx((expected.loss, expected.explained))
    assert_array_equal(fit.loadings[[0, -1]], 0)
    assert_allclose(fit.loadings[1:-1], expected.loadings, atol=1e-5)
    X[:, 0] = 7
    X[3, 1:-1] = np.nan
    assert_allclose(fit.transform(X), expected.transform(X[:, 1:-1]), atol=1e-4)


@pytest.mark.parametrize("n", [8, 200])
@pytest.mark.parametrize("gap", [1.0, np.nan])
def test_parallel_analysis_leaves_out_constant_columns(n, gap):
    X = survey(n)
    X[0, 0] = gap
    with pytest.warns(lsfast.FitWarning, match=r"constant.*\[10\]"):
        found = lsfast.parallel_analysis(np.c_[X, np.full(n, 0.1)])
    expected = lsfast.parallel_analysis(X)
    assert_allclose(found.eigenvalues, expected.eigenvalues)
    assert_allclose(found.thresholds, expected.thresholds)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("statistic", ["cov", "corr"])
def test_a_given_matrix_may_have_a_constant_variable(method, statistic):
    matrix = getattr(pd.DataFrame(survey()).assign(same=1.0), statistic)()
    with pytest.warns(lsfast.FitWarning, match=r"constant.*\['same'\]"):
        fit = method(matrix, 2, precomputed=True)
    assert_allclose(fit.loadings, np.r_[method(survey(), 2).loadings, [[0, 0]]], atol=1e-6)


def test_rank_must_be_below_the_number_of_columns_that_vary():
    with pytest.warns(lsfast.FitWarning), pytest.raises(ValueError, match="only 2 of the columns"):
        lsfast.minres(np.c_[survey()[:, :2], np.ones(1000)], 2)


def sca_of_one(matrix, rank, **options):
    return lsfast.sca([matrix], rank, **options)


@pytest.mark.parametrize("method", [*METHODS, lsfast.pca, sca_of_one])
@pytest.mark.parametrize("blank", [np.nan, 0])
def test_one_triangle_serves_for_the_matrix(method, blank):
    C = np.cov(survey().T * np.arange(1, 11)[:, None])
    options = {"precomputed": True} | ({"n_samples": 1000} if method is lsfast.pca else {})
    expected, lower = method(C, 2, **options).loss, np.where(np.tri(10), C, blank)
    for triangle in lower, lower.T:
        assert method(triangle, 2, **options).loss == pytest.approx(expected)


def test_a_pair_that_is_blank_on_both_sides_was_not_observed():
    R = PATTERN @ PATTERN.T
    np.fill_diagonal(R, 1)
    R[0, 1] = R[1, 0] = np.nan
    for method in lsfast.minres, lsfast.uls:
        assert method(R, 2, precomputed=True).reconstruct()[0, 1] == pytest.approx(0.64)
    assert lsfast.parallel_analysis(R, precomputed=True, n_samples=1000).best == 2
    for method in lsfast.mrfa, lsfast.pca, sca_of_one:
        with pytest.raises(ValueError, match=r"column 0 and column 1 .* is missing"):
            method(R, 2, precomputed=True)


def test_faulty_triangles():
    R = np.corrcoef(survey().T)
    for matrix, message in (
        (np.tril(R, -1), "covariances but no variance"),
        (np.where(np.tri(10, k=-1), R, np.nan), "missing variance"),
        (np.tril(R, 1), "not symmetric, nor one triangle"),
    ):
        with pytest.raises(ValueError, match=message):
            lsfast.minres(matrix, 2, precomputed=True)
    with pytest.raises(ValueError, match="pass precomputed=True"):
        lsfast.minres(np.where(np.tri(10), R, np.nan), 2)
