import lsfast
import numpy as np
import pytest
from oracles import design, planted
from scipy.optimize import nnls

ALL, _ = planted((40, 12, 10), 3, noise=0.2, positive=True)
TRAIN, NEW = ALL[:30], ALL[30:] - 0.2
HOLES = np.random.default_rng(1).random(ALL.shape) < 0.25
MIXED = np.where(HOLES[30:] & (np.arange(10) % 2 == 0)[:, None, None], np.nan, NEW)


@pytest.mark.parametrize("new", [NEW, MIXED, NEW.astype("f4"), np.asfortranarray(MIXED)])
@pytest.mark.parametrize("constraint", [None, "nonnegative", "orthogonal", "unimodal"])
def test_scores_are_least_squares(constraint, new):
    fit = lsfast.parafac(TRAIN, 3, constraints=(constraint, "nonnegative", "nonnegative"))
    U = design(list(fit.factors), 0)
    solve = nnls if constraint in ("nonnegative", "unimodal") else np.linalg.lstsq
    rows = new.reshape(len(new), -1).astype(float)
    expected = np.array([solve(U[~np.isnan(x)], x[~np.isnan(x)])[0] for x in rows])
    np.testing.assert_allclose(fit.transform(new), expected, atol=1e-10)
    np.testing.assert_allclose(
        fit.residual_ss(new), np.nansum((rows - expected @ U.T) ** 2, axis=1)
    )


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ridge": 0.01},
        {"constraints": "nonnegative"},
        {"center": 0, "scale": 1},
        {"center": 1},
        {"center": 1, "scale": 1},
        {"center": (1, 2)},
        {"center": (0, 2), "scale": 1},
        {"scale": 0},
        {"scale": (0, 2)},
        {"center": 0, "scale": 0},
        {"center": 2, "scale": 0},
        {"center": (0, 1), "scale": (0, 2)},
    ],
    ids=str,
)
def test_training_samples_get_their_own_scores_alone_or_in_a_batch(options, missing):
    X = np.where(HOLES[:30] & missing, np.nan, TRAIN)
    fit = lsfast.parafac(X, 2, tol=1e-13, **options)
    np.testing.assert_allclose(
        fit.transform(X), fit.factors[0] * fit.weights, atol=1e-6 * fit.weights[0]
    )
    assert fit.residual_ss(X).sum() == pytest.approx(fit.loss, rel=1e-7)
    for method in (fit.transform, fit.residual_ss):
        alone = np.concatenate([method(sample[None]) for sample in MIXED])
        np.testing.assert_allclose(method(MIXED), alone, rtol=1e-9, atol=1e-11)


def test_per_sample_offsets_are_fitted_with_the_scores():
    fit = lsfast.parafac(TRAIN, 2, center=1)
    U = np.hstack([design(list(fit.factors), 0), np.tile(np.eye(10), (12, 1))])
    rows = MIXED.reshape(10, -1)
    expected = [np.linalg.lstsq(U[~np.isnan(x)], x[~np.isnan(x)])[0][:2] for x in rows]
    np.testing.assert_allclose(fit.transform(MIXED), expected, atol=1e-6)


def test_residuals_pick_out_a_foreign_sample_and_an_empty_one_is_nan():
    fit = lsfast.parafac(TRAIN, 3)
    new = ALL[30:].copy()
    new[4], new[7] = new[4, ::-1], np.nan
    assert np.nanargmax(fit.residual_ss(new)) == 4
    assert np.flatnonzero(np.isnan(fit.transform(new)).any(axis=1)).tolist() == [7]
    assert np.flatnonzero(np.isnan(fit.residual_ss(new))).tolist() == [7]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (NEW[0], "new needs a sample axis"),
        (NEW[:, :5], r"new must have shape \(n_samples, 12, 10\)"),
        (np.where(np.arange(10) == 3, np.inf, NEW), r"new is infinite at index \(0, 0, 3\)"),
    ],
)
def test_bad_samples(new, message):
    with pytest.raises(ValueError, match=message):
        lsfast.parafac(TRAIN, 2).transform(new)
