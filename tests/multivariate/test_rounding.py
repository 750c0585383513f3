"""What is only rounding must not count as variation, and what is exact must."""

from decimal import Decimal
from fractions import Fraction

import lsfast
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

pytestmark = pytest.mark.filterwarnings("ignore:.*any responses")

METHODS = {
    "pca": lambda X, Y: lsfast.pca(X, 2),
    "centred pca": lambda X, Y: lsfast.pca(X, 2, standardize=False),
    "regression": lsfast.regression,
    "cca": lambda X, Y: lsfast.cca(X, Y, 2, ridge=0.3),
    "redundancy": lambda X, Y: lsfast.redundancy(X, Y, 2),
    "centred redundancy": lambda X, Y: lsfast.redundancy(X, Y, 2, standardize=False),
}


def outputs(fit, X):
    return fit.predict(X) if hasattr(fit, "predict") else fit.transform(X)


def total_of_shares(n, dtype):
    shares = np.random.default_rng(1).random((n, 7)).astype(dtype)
    totals = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(totals) > 0
    return totals


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("shape", [(200, 5), (25, 40)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_constant_predictors_are_left_out(name, shape, dtype):
    rng = np.random.default_rng(0)
    X, Y = pd.DataFrame(rng.normal(size=shape)).add_prefix("x"), rng.normal(size=(shape[0], 3))
    wider = X.assign(total=100 * total_of_shares(shape[0], dtype), zero=0, tenth=0.1)
    with pytest.warns(lsfast.FitWarning, match=r"\['total', 'zero', 'tenth'\]"):
        fit = METHODS[name](wider, Y)
    expected = METHODS[name](X, Y)
    assert_allclose([fit.loss, fit.explained], [expected.loss, expected.explained], atol=1e-12)
    # Other values in those columns change nothing.
    assert_allclose(outputs(fit, wider.assign(total=3, zero=9)), outputs(expected, X), atol=1e-10)


@pytest.mark.parametrize("q", [3, 60])
def test_constant_responses_get_zeros(q):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(50, 4)), rng.normal(size=(50, q))
    wider = np.column_stack([Y, total_of_shares(50, "f8")])
    assert_allclose(lsfast.regression(X, wider).coef[:, -1], 0)
    for method, field in [(METHODS["cca"], "y_loadings"), (METHODS["redundancy"], "loadings")]:
        with pytest.warns(lsfast.FitWarning, match=rf"Y is constant.*\[{q}\]"):
            fit = method(X, wider)
        expected = method(X, Y)
        assert_allclose(getattr(fit, field)[:-1], getattr(expected, field), atol=1e-10)
        assert not getattr(fit, field)[-1].any()
        assert fit.explained == pytest.approx(expected.explained)


def test_a_constant_column_is_reconstructed():
    X = np.column_stack([np.random.default_rng(0).normal(size=(30, 3)), np.full(30, 7.5)])
    with pytest.warns(lsfast.FitWarning, match="constant"):
        fit = lsfast.pca(X, 2)
    assert_allclose(fit.reconstruct()[:, 3], 7.5)
    assert fit.residual_ss(X).sum() == pytest.approx(fit.loss)


@pytest.mark.parametrize(("dtype", "origin"), [("f4", 2**24 - 4), ("f8", 2**52), ("i8", 2**52)])
def test_large_whole_numbers_vary(dtype, origin):
    steps = np.arange(40) % 3
    fit = lsfast.regression((origin + steps).astype(dtype)[:, None], 5.0 * steps)
    assert_allclose(fit.coef, [5])


@pytest.mark.parametrize("method", ["regression", "least_squares", "pca"])
def test_whole_numbers_in_float32_keep_their_rank(method):
    day = np.arange(300) % 5 + 3000
    X = np.column_stack([day, day**2]).astype("f4")
    y = (day - 3002.0) ** 2
    if method == "regression":
        assert_allclose(lsfast.regression(X, y).coef, [-6004, 1], rtol=1e-7)
    elif method == "least_squares":
        design = np.column_stack([X, np.ones(300, "f4")])
        assert_allclose(lsfast.linalg.least_squares(y, left=design).x[:2], [-6004, 1], rtol=1e-6)
    else:
        assert lsfast.pca(X, 1).data_rank == 2


def test_a_polynomial_of_high_degree_against_exact_arithmetic():
    t = np.linspace(3, 9, 60)
    X, y = t[:, None] ** np.arange(1, 10), np.sin(t)
    # The normal equations, by elimination in fractions.
    rows = np.array([[Fraction(Decimal(v)) for v in row] for row in np.c_[np.ones(60), X, y]])
    system = rows[:, :-1].T @ rows
    for j in range(10):
        system[j] /= system[j, j]
        others = np.arange(10) != j
        system[others] -= np.outer(system[others, j], system[j])
    fit = lsfast.regression(X, y)
    assert_allclose([fit.intercept, *fit.coef], system[:, -1].astype(float), rtol=1e-6)


@pytest.mark.parametrize("n_points", [2, 3, 12])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_points_in_a_plane_are_not_mirrored(n_points, dtype):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        flat = rng.normal(size=(n_points, 2)) @ rng.normal(size=(2, 3)) + 50
        moved = flat @ Rotation.from_rotvec(rng.normal(size=3)).as_matrix()
        noisy = moved + 0.01 * rng.normal(size=moved.shape)
        for target in (moved, noisy):
            fit = lsfast.linalg.superimpose(flat.astype(dtype), target.astype(dtype))
            assert np.linalg.det(fit.rotation) > 0


def test_a_mirror_image_with_little_depth_is_still_mirrored():
    points = np.random.default_rng(0).normal(size=(20, 3)) * [1, 1, 1e-5]
    fit = lsfast.linalg.superimpose(points, points * [1, 1, -1])
    assert_allclose(fit.rotation, np.diag([1, 1, -1]), atol=1e-8)


def test_shares_that_were_centred_in_float32_stay_dependent():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([20, 300, 150, 40], 80)
    y = shares[:, 0] + 0.01 * rng.normal(size=80)
    narrow = shares.astype("f4")
    fit = lsfast.regression((narrow - narrow.mean(axis=0)) / narrow.std(axis=0), y)
    expected = lsfast.regression((shares - shares.mean(axis=0)) / shares.std(axis=0), y)
    assert fit.rank == 3
    assert_allclose(fit.coef, expected.coef, rtol=1e-3)


@pytest.mark.parametrize("method", [lsfast.pca, lsfast.minres])
def test_printed_correlations(method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 1)) + rng.normal(size=(200, 6))).add_prefix("q")
    R = table.corr().round(3)
    expected = method(R, 1, precomputed=True)
    assert_allclose(method(R[::-1], 1, precomputed=True).loadings, expected.loadings)
    with pytest.raises(ValueError, match="index of X lacks the variable 'q0'"):
        method(R.iloc[1:, :-1], 1, precomputed=True)
    R.iloc[0, 1] += 0.001
    with pytest.raises(ValueError, match="precomputed=True"):
        method(R, 1)
