"""Awkward arrays, and bad ones."""

import warnings

import lsfast
import numpy as np
import pytest
import scipy.sparse
from oracles import assert_honest, outer_sum, planted

rng = np.random.default_rng(0)
E = outer_sum([rng.random((n, 3)) for n in (12, 10, 8)]).copy()
X = E + 0.01 * rng.normal(size=E.shape)
both_solvers = pytest.mark.parametrize("solver", ["auto", "als"])


def assert_same_fit(fit, expected, atol, unit=1):
    for A, B in zip(fit.factors, expected.factors, strict=True):
        np.testing.assert_allclose(A, B, atol=atol)
    np.testing.assert_allclose(fit.weights / unit, expected.weights, rtol=10 * atol)
    assert fit.explained == pytest.approx(expected.explained, abs=1e-3 * atol)


@both_solvers
@pytest.mark.parametrize(
    ("array", "rank"),
    [(X[:, :, :2], 4), (X[:, :1], 3), (X[:1], 3), (X[:1, :1], 1), (X[:1, :1, :1], 1)],
)
def test_short_axes(array, rank, solver):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lsfast.FitWarning)
        fit = lsfast.parafac(array, rank, solver=solver)
    assert_honest(array, fit)
    if 1 in array.shape:
        spare = np.linalg.svd(np.atleast_2d(array.squeeze()), compute_uv=False)[rank:]
        assert fit.loss == pytest.approx(np.sum(spare**2), rel=1e-7, abs=1e-25)
    assert fit.explained > 0.999


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("array", "rank"), [(X[:, :2, :2], 5), (E, 5), (np.ones(E.shape), 2)])
def test_too_many_components_fit_exactly_and_warn(array, rank, seed):
    with pytest.warns(lsfast.FitWarning, match="redundant"):
        fit = lsfast.parafac(array, rank, rng=seed)
    assert np.sum((array - fit.reconstruct()) ** 2) <= 1e-20 * np.sum(array**2)
    assert not fit.degenerate


def test_singular_normal_equations_get_the_minimum_norm():
    start = [np.ones((n, 2)) for n in E.shape]
    fit = lsfast.parafac(E, 2, solver="als", init=start, max_iter=3, tol=0)
    single = lsfast.parafac(E, 1, solver="als", init=[A[:, :1] for A in start], max_iter=3, tol=0)
    np.testing.assert_allclose(fit.weights, single.weights[0] / 2)


@both_solvers
@pytest.mark.parametrize(
    "array", [E, planted((40, 30, 20), 3, noise=0)[0], planted((9, 8, 7, 6), 3, noise=0)[0]]
)
def test_an_exact_fit_has_no_cancellation_noise(array, solver):
    fit = lsfast.parafac(array, 3, solver=solver)
    assert fit.converged
    assert 0 <= fit.loss <= 1e-20 * np.sum(array**2)
    assert np.sum((array - fit.reconstruct()) ** 2) <= 1e-20 * np.sum(array**2)


@pytest.mark.parametrize("constraints", [None, "nonnegative", "orthogonal", "unimodal"])
def test_zeros(constraints):
    with pytest.warns(lsfast.FitWarning, match="zero") as caught:
        fit = lsfast.parafac(0 * X, 3, constraints=constraints)
    assert len(caught) == 1
    assert fit.loss == 0
    assert not fit.weights.any()
    assert_honest(0 * X, fit)


@pytest.mark.parametrize("scale", [None, 0, 1, (0, 1)])
def test_a_zero_slice_scores_zero(scale):
    array = X.copy()
    array[0] = 0
    fit = lsfast.parafac(array, 3, scale=scale)
    np.testing.assert_allclose(fit.factors[0][0], 0, atol=1e-9)
    assert_honest(array, fit)


@both_solvers
@pytest.mark.parametrize("unit", [1e150, 1e-150, 1e9, 1e-9, 3e-4, 1e300, 1e-300])
def test_units_do_not_matter(unit, solver):
    fit, expected = lsfast.parafac(X * unit, 3, solver=solver), lsfast.parafac(X, 3, solver=solver)
    assert_same_fit(fit, expected, 1e-6, unit)
    assert fit.loss == pytest.approx(expected.loss * unit * unit, rel=1e-9, abs=0)
    np.testing.assert_allclose(fit.transform(X * unit) / unit, expected.transform(X), atol=1e-5)


@both_solvers
@pytest.mark.parametrize("unit", [1, 1e20, 1e-20])
@pytest.mark.parametrize("array", [X, planted((60, 50, 40), 3, noise=0.02)[0]])
def test_float32_neither_stops_early_nor_chases_noise(array, unit, solver):
    single = (array * unit).astype("f4")
    fit, expected = (lsfast.parafac(each, 3, solver=solver) for each in (single, array))
    assert fit.converged
    assert fit.loss == pytest.approx(expected.loss * unit**2, rel=1e-5, abs=0)
    assert fit.n_iter <= 2 * expected.n_iter + 5
    assert_same_fit(fit, expected, 1e-4, unit)
    assert_honest(single, fit)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "?", "f2", object])
def test_other_types_equal_float64(dtype):
    array = (X.mean() < X if dtype == "?" else np.round(80 * np.abs(X))).astype(dtype)
    assert_same_fit(lsfast.parafac(array, 2), lsfast.parafac(array.astype(float), 2), 1e-9)


@both_solvers
@pytest.mark.parametrize(
    "present",
    [
        np.asfortranarray,
        lambda A: A.transpose(1, 0, 2).copy().transpose(1, 0, 2),
        lambda A: np.repeat(A, 2, axis=2)[:, :, ::2],
        lambda A: A[::-1, :, ::-1].copy()[::-1, :, ::-1],
        lambda A: np.frombuffer(b"_" + A.tobytes(), offset=1).reshape(A.shape),
        lambda A: A.astype(">f8"),
        lambda A: A.tolist(),
        list,
    ],
)
@pytest.mark.parametrize("array", [X, planted((30, 28, 26), 3)[0]])
def test_layouts_agree_and_stay_untouched(array, present, solver):
    given = present(array)
    fit = lsfast.parafac(given, 3, solver=solver)
    assert_same_fit(fit, lsfast.parafac(array, 3, solver=solver), 1e-6)
    assert np.array_equal(given, array)


def test_a_read_only_memory_map(tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert lsfast.parafac(mapped, 3).loss == lsfast.parafac(X, 3).loss


@pytest.mark.parametrize("order", "CF")
def test_infinity_is_located(order):
    array = X.copy(order)
    array[0, 0, 0], array[3, 7, 2], array[3, 8, 1] = np.nan, -np.inf, np.inf
    with pytest.raises(ValueError, match=r"X is infinite at index \(3, 7, 2\)"):
        lsfast.parafac(array, 3)


@pytest.mark.parametrize(
    ("array", "error", "message"),
    [
        (X + 0j, TypeError, "complex"),
        (X.astype(str), TypeError, "text"),
        (X.astype(str).astype(object), TypeError, "str"),
        ([[[1, 2], [3]]], ValueError, "ragged"),
        (scipy.sparse.eye_array(3), ValueError, "3 to 16 axes"),
        (X[:0], ValueError, "empty"),
        (X[0], ValueError, "3 to 16 axes"),
        (X * np.nan, ValueError, "no observed cell"),
        (np.broadcast_to(1.0, (10**5,) * 3), ValueError, "limit"),
    ],
)
def test_bad_arrays(array, error, message):
    with pytest.raises(error, match=f"X .*{message}"):
        lsfast.parafac(array, 3)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("rank", 0, ValueError),
        ("rank", 2.5, TypeError),
        ("rank", True, TypeError),
        ("rank", 10**6, ValueError),
        ("solver", "ALS", ValueError),
        ("constraints", "nonneg", ValueError),
        ("constraints", True, TypeError),
        ("constraints", (None, None), ValueError),
        ("constraints", (None, None, np.ones((7, 3))), ValueError),
        ("constraints", (None, None, np.zeros((8, 3))), ValueError),
        ("observed", np.ones(X.shape), TypeError),
        ("observed", np.ones((12, 10), bool), ValueError),
        ("center", True, TypeError),
        ("center", (0, -3), ValueError),
        ("scale", 3, ValueError),
        ("scale", "time", ValueError),
        ("ridge", -1, ValueError),
        ("tol", np.nan, ValueError),
        ("max_iter", 0, ValueError),
        ("n_starts", 10**9, ValueError),
        ("threads", 0, ValueError),
        ("rng", "seed", TypeError),
        ("init", "svd", TypeError),
        ("init", [np.ones((n, 2)) for n in X.shape], ValueError),
        ("init", [np.full((n, 3), np.nan) for n in X.shape], ValueError),
        ("callback", 3, TypeError),
        ("progress", "yes", TypeError),
    ],
)
def test_bad_options_are_named(name, value, error):
    with pytest.raises(error, match=name):
        lsfast.parafac(X, **{"rank": 3, name: value})


def test_a_workspace_beyond_memory_is_refused():
    with pytest.raises(ValueError, match="GB of workspace; the limit"):
        lsfast.parafac(np.broadcast_to(1.0, (10**9, 10, 10)), 1000)
