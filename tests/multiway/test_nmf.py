"""Non-negative matrix factorisation."""

import lsfast
import numpy as np
import oracles
import pandas as pd
import pytest
import scipy.sparse
from scipy.optimize import nnls


def assert_stationary(X, fit, W=1.0, accuracy=2e-3):
    """No entry could move without raising the loss, or leaving the non-negative ones."""
    residuals = W * np.nan_to_num(X - fit.reconstruct())
    assert fit.loss == pytest.approx(np.nansum(W * (X - fit.reconstruct()) ** 2), rel=1e-8)
    for axis, factor in enumerate(fit.factors):
        assert factor.min() >= 0
        pull = oracles.axis_product(residuals, list(fit.factors), axis)
        assert np.abs(np.where(factor > 0, pull, pull.clip(0))).max() < accuracy * fit.loss**0.5


@pytest.mark.parametrize(("shape", "rank"), [((40, 30), 3), ((700, 300), 4), ((9, 2000), 5)])
def test_the_loss_of_positive_data_is_that_of_their_svd(shape, rank):
    X = oracles.planted(shape, rank, positive=True)[0]
    fit = lsfast.nmf(X, rank)
    assert fit.loss == pytest.approx(np.sum(np.linalg.svd(X)[1][rank:] ** 2), rel=2e-3)
    assert_stationary(X, fit)
    assert np.all(np.diff(fit.history) <= 0)


@pytest.mark.parametrize("kind", ["plain", "missing", "weighted", "zeros", "listed"])
def test_the_conditions_for_a_minimum_hold(kind):
    rng = np.random.default_rng(0)
    X = rng.poisson(3 * oracles.outer_sum([rng.random((n, 3)) ** 4 for n in (90, 70)])) * 1.0
    W = rng.uniform(0.5, 1.5, X.shape) if kind == "weighted" else None
    data, absent = X, None
    if kind in ("missing", "listed"):
        X[rng.random(X.shape) < 0.3] = np.nan
    if kind == "zeros":
        data = scipy.sparse.csr_array(X)
    elif kind == "listed":
        cells = np.nonzero(~np.isnan(X))
        data, absent = scipy.sparse.coo_array((X[cells], cells), X.shape), "missing"
    fit = lsfast.nmf(data, 3, absent=absent, cell_weights=W)
    assert_stationary(X, fit, 1.0 if W is None else W)
    assert fit.loss == pytest.approx(lsfast.nmf(X, 3, cell_weights=W, n_starts=8).loss, rel=1e-5)


def test_a_frame_keeps_its_labels_and_new_rows_are_scored(tmp_path):
    X = oracles.planted((30, 6), 2, positive=True)[0]
    frame = pd.DataFrame(X, [f"row {i}" for i in range(30)], list("abcdef"))
    lsfast.nmf(frame, 2).save(tmp_path / "fit.npz")
    fit = lsfast.load(tmp_path / "fit.npz")
    assert list(fit.to_pandas()["axis_1_factor"].index) == list("abcdef")
    expected = [nnls(fit.factors[1], row)[0] for row in X - 0.3]
    np.testing.assert_allclose(fit.transform(frame.iloc[:, ::-1] - 0.3), expected, atol=1e-10)


def test_an_exact_product_is_found_on_any_threads():
    rng = np.random.default_rng(1)
    X = oracles.outer_sum([rng.random((n, 4)) * (rng.random((n, 4)) < 0.5) for n in (3000, 200)])
    one, three = (lsfast.nmf(X, 4, threads=threads) for threads in (1, 3))
    assert one.explained > 1 - 1e-12
    assert all(map(np.array_equal, one.factors, three.factors))


def test_other_shapes_are_refused():
    with pytest.raises(ValueError, match=r"must have 2 axes.*parafac"):
        lsfast.nmf(np.ones((3, 3, 3)), 1)


def test_the_estimator_reconstructs_its_samples():
    estimators = pytest.importorskip("lsfast.sklearn")
    X = oracles.planted((30, 8), 2, noise=0, positive=True)[0]
    model = estimators.NMF(2).fit(scipy.sparse.csr_array(X))
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-5)
