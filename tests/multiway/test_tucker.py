import pickle

import lsfast
import numpy as np
import pytest
from oracles import planted, unfold


def project(X, factors, skip=None):
    for axis, U in enumerate(factors):
        if axis != skip:
            X = np.moveaxis(np.tensordot(U, X, (0, axis)), 0, axis)
    return X


@pytest.mark.parametrize("seed", range(10))
def test_the_optimum_that_the_usual_start_misses(seed):
    slices = [
        [[4, 1, 0], [2, 3, 1], [0, 1, 2]],
        [[1, 0, 2], [0, 2, 1], [3, 1, 0]],
        [[2, 2, 1], [1, 0, 0], [1, 4, 3]],
    ]
    X = np.stack(slices, axis=2)
    assert lsfast.tucker(X, (2, 2, 2), rng=seed).loss == pytest.approx(17.001334457196, abs=1e-7)


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [
        ((40, 35, 30), (4, 3, 5)),
        ((3000, 9, 8), (5, 3, 2)),
        ((3, 50, 60), (3, 4, 4)),
        ((12, 11, 10, 9), (2, 3, 4, 2)),
        ((20, 1, 15), (3, 1, 3)),
        ((20, 18, 16), (7, 2, 2)),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda X: X.astype("f4")])
def test_each_basis_is_the_best_given_the_others(shape, ranks, form):
    X = form(planted(shape, 6, noise=0.2)[0])
    fit = lsfast.tucker(X, ranks)
    assert lsfast.tucker(X, ranks, init=fit).loss == pytest.approx(fit.loss, rel=1e-8)
    X = X.astype(float)
    assert fit.converged
    assert np.all(np.diff(fit.history) <= 0)
    assert fit.start_losses.min() == fit.loss
    assert fit.loss == pytest.approx(np.sum((X - fit.reconstruct()) ** 2), rel=1e-10)
    np.testing.assert_allclose(fit.core, project(X, fit.factors), atol=1e-9)
    for axis, U in enumerate(fit.factors):
        np.testing.assert_allclose(U.T @ U, np.eye(ranks[axis]), atol=1e-12)
        best = np.linalg.svd(unfold(project(X, fit.factors, axis), axis), compute_uv=False)
        assert np.sum(fit.core**2) == pytest.approx(np.sum(best[: ranks[axis]] ** 2), rel=1e-9)
        overlaps = unfold(fit.core, axis) @ unfold(fit.core, axis).T
        descending = np.diag(np.sort(np.diag(overlaps))[::-1])
        np.testing.assert_allclose(overlaps, descending, atol=1e-10 * overlaps.max())


@pytest.mark.parametrize("ranks", [3, (4, 3, 5)])
def test_an_exact_fit_has_no_cancellation_noise(ranks):
    X, _ = planted((20, 18, 16), 3, noise=0)
    fit = lsfast.tucker(X, ranks)
    assert max(fit.loss, np.sum((X - fit.reconstruct()) ** 2)) <= 1e-20 * np.sum(X**2)


def test_threads_and_units_do_not_matter():
    X, _ = planted((90, 80, 70), 4)
    fit = lsfast.tucker(X, 3, threads=1)
    assert pickle.dumps(fit) == pickle.dumps(lsfast.tucker(X, 3, threads=3))
    np.testing.assert_allclose(lsfast.tucker(X * 1e-150, 3).core * 1e150, fit.core, atol=1e-5)


def test_zeros():
    with pytest.warns(lsfast.FitWarning, match="zero"):
        fit = lsfast.tucker(np.zeros((5, 4, 3)), 2)
    assert fit.loss == 0
    np.testing.assert_allclose(fit.factors[0].T @ fit.factors[0], np.eye(2), atol=1e-14)


def test_the_first_missing_cell_is_named():
    X = np.ma.array(np.ones((5, 4, 3)))
    X[2, 1, 2], X[4, 0, 0] = np.ma.masked, np.nan
    with pytest.raises(ValueError, match=r"missing cell at index \(2, 1, 2\)"):
        lsfast.tucker(X, 2)


@pytest.mark.parametrize("ranks", [(2, 2), (2, 2, 4), (2, 0, 2), 2.5, "222"])
def test_bad_ranks(ranks):
    with pytest.raises((TypeError, ValueError), match="ranks"):
        lsfast.tucker(np.ones((5, 4, 3)), ranks)


@pytest.mark.parametrize(("shape", "ranks"), [((30, 2, 2), (5, 2, 2)), ((20, 20, 20), (15, 1, 1))])
def test_a_rank_beyond_what_the_others_can_fill(shape, ranks):
    X = np.random.default_rng(0).normal(size=shape)
    useful = (ranks[1] * ranks[2], *ranks[1:])
    fit = lsfast.tucker(X, ranks)
    assert fit.loss == pytest.approx(lsfast.tucker(X, useful).loss, rel=0.01, abs=1e-20)
    np.testing.assert_allclose(fit.factors[0].T @ fit.factors[0], np.eye(ranks[0]), atol=1e-12)


def test_a_start_that_sees_only_zeros():
    X, _ = planted((9, 13, 20), 1)
    X[0] = 0
    fit = lsfast.tucker(X, (1, 1, 1), init=[np.eye(n, 1) for n in X.shape])
    assert fit.loss == pytest.approx(lsfast.tucker(X, 1).loss, rel=1e-8)


@pytest.mark.parametrize("shape", [(12, 9, 8), (6, 190, 180), (7, 30, 29, 28)])
@pytest.mark.parametrize("noise", [0.1, 1e-9])
def test_scores_of_small_and_large_samples(shape, noise):
    X, _ = planted(shape, 3, noise=noise)
    fit = lsfast.tucker(X, 3)
    basis = np.linalg.pinv(fit.factors[0]) @ fit.reconstruct().reshape(len(X), -1)
    scores, squares = np.linalg.lstsq(basis.T, X.reshape(len(X), -1).T)[:2]
    np.testing.assert_allclose(fit.transform(X), scores.T, atol=1e-12)
    np.testing.assert_allclose(fit.residual_ss(X), squares, rtol=1e-5)


def test_one_start_is_taken_only_where_many_find_nothing_better():
    counts = set()
    for seed in range(40):
        X, _ = planted((14, 12, 13), 2 + seed % 3, noise=0.05 * seed, seed=seed)
        fit = lsfast.tucker(X, 3)
        counts.add(len(fit.start_losses))
        if len(fit.start_losses) == 1:
            assert fit.loss <= lsfast.tucker(X, 3, n_starts=30).loss * (1 + 1e-9)
    assert counts == {1, 10}
