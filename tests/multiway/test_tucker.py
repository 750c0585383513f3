import logging
import pickle

import lsfast
import numpy as np
import pytest
from oracles import outer_sum, planted, unfold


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


def smooth_tail(shape, seed=0):
    """Like a measured array: many components whose sizes fall slowly, on an offset."""
    rng = np.random.default_rng(seed)
    factors = [rng.normal(size=(n, 150)) for n in shape]
    factors[0] /= np.arange(1, 151)
    return outer_sum(factors) + 2 + 0.02 * rng.normal(size=shape)


def hooi_loss(X, ranks, n_sweeps):
    """Higher-order orthogonal iteration from the truncated HOSVD."""

    def leading(Y, axis):
        return np.linalg.svd(unfold(Y, axis), full_matrices=False)[0][:, : ranks[axis]]

    factors = [leading(X, axis) for axis in range(X.ndim)]
    for axis in list(range(X.ndim)) * n_sweeps:
        factors[axis] = leading(project(X, factors, axis), axis)
    return np.sum(X**2) - np.sum(project(X, factors) ** 2)


GENEROUS = [
    ((60, 70, 50), (30, 30, 20)),
    ((200, 260, 3), (50, 50, 3)),
    ((3, 130, 120), (2, 30, 40)),
    ((900, 12, 11), (40, 8, 8)),
    ((40, 12, 10, 30), (15, 12, 6, 15)),
]


@pytest.mark.parametrize(("shape", "ranks"), GENEROUS)
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda X: X.astype("f4")])
def test_generous_ranks_take_one_start_and_few_passes(shape, ranks, form):
    X = form(smooth_tail(shape))
    fit = lsfast.tucker(X, ranks, threads=1)
    assert pickle.dumps(fit) == pickle.dumps(lsfast.tucker(X, ranks, threads=3))
    X = X.astype(float)
    assert fit.converged
    assert fit.n_iter <= 10
    assert fit.start_losses.tolist() == [fit.loss]
    assert fit.loss == pytest.approx(np.sum((X - fit.reconstruct()) ** 2), rel=1e-9)
    assert fit.loss <= hooi_loss(X, ranks, 2) * (1 + 1e-3)
    for U in fit.factors:
        np.testing.assert_allclose(U.T @ U, np.eye(U.shape[1]), atol=1e-12)


@pytest.mark.parametrize(("shape", "ranks"), GENEROUS[:2])
def test_a_given_tolerance_is_honoured_in_a_flat_tail(shape, ranks):
    X = smooth_tail(shape)
    default, tight = lsfast.tucker(X, ranks), lsfast.tucker(X, ranks, tol=1e-10)
    assert tight.converged
    assert tight.history[-2] - tight.history[-1] < 1e-10 * tight.loss
    assert tight.loss == pytest.approx(np.sum((X - tight.reconstruct()) ** 2), rel=1e-9)
    assert tight.loss < default.loss < 1.005 * tight.loss
    assert lsfast.tucker(X, ranks, tol=0, max_iter=30).n_iter == 30


@pytest.mark.parametrize(
    ("shape", "ranks"), [((90, 20, 15), (25, 20, 15)), ((9, 40, 8), (9, 3, 8))]
)
def test_with_one_axis_to_shrink_the_fit_is_a_truncated_svd(shape, ranks):
    X = smooth_tail(shape)
    axis = np.argmax(np.subtract(shape, ranks))
    left_out = np.linalg.svd(unfold(X, axis), compute_uv=False)[ranks[axis] :]
    assert lsfast.tucker(X, ranks).loss == pytest.approx(np.sum(left_out**2), rel=1e-9)


@pytest.mark.parametrize(("rank", "noise"), [(6, 2), (12, 1), (20, 0.01)])
def test_clear_components_reach_their_minimum_however_weak(rank, noise):
    X, _ = planted((70, 60, 50), rank, noise=noise)
    settled = lsfast.tucker(X, rank, tol=0, max_iter=40, n_starts=1)
    assert lsfast.tucker(X, rank).loss == pytest.approx(settled.loss, rel=1e-9)


@pytest.mark.parametrize("offset", [0, 1e4, 1e8])
def test_wide_bases_of_low_rank_data_are_orthonormal(offset):
    X = planted((300, 40, 30), 10, noise=0)[0] + offset
    for fit in (lsfast.tucker(X, (60, 25, 20)), lsfast.tucker(X, (60, 25, 20), n_starts=2)):
        assert np.sum((X - fit.reconstruct()) ** 2) <= 1e-20 * np.sum(X**2)
        for U in fit.factors:
            np.testing.assert_allclose(U.T @ U, np.eye(U.shape[1]), atol=1e-12)


def test_competing_components_get_several_starts_and_those_that_agree_are_equal():
    X, _ = planted((40, 35, 30), 9, noise=0.01)
    losses = np.sort(lsfast.tucker(X, 6).start_losses)
    steps = np.diff(losses) / losses[1:]
    assert len(losses) == 10
    assert np.all((steps == 0) | (steps > 1e-7))
    assert len(lsfast.tucker(smooth_tail((30, 30, 30)), 10, n_starts=3).start_losses) == 3


class CountedFile:
    def __init__(self, X):
        self.X, self.shape, self.dtype, self.n_passes = X, X.shape, X.dtype, 0

    def __getitem__(self, index):
        self.n_passes += self.X[index].size / self.X.size
        return self.X[index]


@pytest.mark.parametrize("shape", [(110, 70, 90), (400, 30, 40), (30, 25, 28, 26)])
@pytest.mark.parametrize(("rank", "noise"), [(2, 0.01), (3, 0.1), (6, 0.5)])
@pytest.mark.parametrize("share", [2, 16])
def test_one_rank_too_many_takes_few_reads_of_a_file(shape, rank, noise, share):
    X, _ = planted(shape, rank, noise=noise)
    file = CountedFile(X)
    fit = lsfast.tucker(file, rank + 1, max_memory=X.nbytes // share)
    assert fit.converged
    assert 1 < file.n_passes <= 30
    assert fit.loss < lsfast.tucker(X, rank).loss
    assert fit.loss == pytest.approx(lsfast.tucker(X, rank + 1).loss, rel=1e-3)


def test_the_search_can_be_traced(caplog):
    with caplog.at_level(logging.DEBUG, "lsfast"):
        lsfast.tucker(smooth_tail((60, 70, 50)), 20)
    assert "the only start" in caplog.text
    assert "flat tail" in caplog.text
