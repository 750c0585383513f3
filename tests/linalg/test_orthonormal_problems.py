"""Procrustes problems, and general trace functions."""

import lsfast
import numpy as np
import pytest
from lsfast import linalg
from numpy.testing import assert_allclose, assert_array_equal

A = np.array([[3, 1, 0], [0, 2, 1], [1, 0, 1], [1, 1, 0]])


def orthonormal(rng, *shape):
    P, _, Qt = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    return P @ Qt


@pytest.mark.parametrize(
    ("Y", "sides", "first_row", "loss"),
    [
        ([[3.2, -2.4], [2.4, -1.8], [1.2, 1.6]], {}, [0.64, -0.48], 17),
        ([[2, 1], [1, -2], [0, 1], [3, 0]], {"left": A}, [0.60232577, 0.66200571], 3.723347991956),
        (
            [[-2, 1], [0, -1], [0, -2]],
            {"left": np.diag([4, 2, 1])},
            [-0.62347466, 0.28711812],
            3.156892974552,
        ),
        (
            [[5, 1, 2], [1, -2, 3], [0, 1, 1], [4, 0, -1]],
            {"left": A, "right": [[2, 1], [0, 1], [1, 0]]},
            [0.35851898, 0.6066588],
            11.710333261984,
        ),
    ],
)
def test_worked_examples(Y, sides, first_row, loss):
    fit = linalg.procrustes(Y, **sides)
    assert fit.converged
    assert fit.loss == pytest.approx(loss, abs=1e-11)
    assert_allclose(fit.x[0], first_row, atol=1e-8)


def test_init_stays_in_its_local_minimum():
    start = [[-0.62, 0.2], [-0.73, -0.51], [0.3, -0.83]]
    fit = linalg.procrustes([[-2, 1], [0, -1], [0, -2]], left=np.diag([4, 2, 1]), init=start)
    assert fit.start_losses == pytest.approx([3.825378087942])


@pytest.mark.parametrize(("p", "q"), [(2, 2), (3, 1), (3, 2), (3, 3), (6, 3)])
@pytest.mark.parametrize("left_rank", [None, 2, 6])
@pytest.mark.parametrize("right_rank", [None, 1, 6])
def test_no_feasible_point_is_better(p, q, left_rank, right_rank):
    rng = np.random.default_rng(p * q)
    left, right = (
        np.eye(order)
        if rank is None
        else rng.normal(size=(7, rank)) @ rng.normal(size=(rank, order))
        for order, rank in [(p, left_rank), (q, right_rank)]
    )
    Y = 3 * rng.normal(size=(len(left), len(right)))
    fit = linalg.procrustes(Y, left=left_rank and left, right=right_rank and right)
    assert_allclose(fit.x.T @ fit.x, np.eye(q), atol=1e-12)
    residuals = left @ fit.x @ right.T - Y
    assert fit.loss == pytest.approx(np.sum(residuals**2))
    assert np.all(np.diff(fit.history) <= 0)
    gradient = left.T @ residuals @ right
    assert_allclose(gradient, fit.x @ gradient.T @ fit.x, atol=1e-5)
    tried = left @ orthonormal(rng, 1000, p, q) @ right.T - Y
    assert np.sum(tried**2, axis=(1, 2)).min() >= fit.loss


@pytest.mark.parametrize("unit", [1, 1e-140, 1e140])
def test_ill_conditioned_exact_fit(unit):
    rng = np.random.default_rng(0)
    left = orthonormal(rng, 20, 8) * np.logspace(0, -4, 8) @ orthonormal(rng, 8, 8) * unit
    x = orthonormal(rng, 8, 3)
    assert_allclose(linalg.procrustes(left @ x, left=left).x, x, atol=1e-4)


def test_threads_callback_and_max_iter():
    rng = np.random.default_rng(0)
    Y, left = rng.normal(size=(30, 8)), rng.normal(size=(30, 20))
    one, two = (linalg.procrustes(Y, left=left, threads=n) for n in (1, 3))
    assert_array_equal(one.x, two.x)
    assert not linalg.procrustes(Y, left=left, callback=lambda i, loss: i >= 2).converged
    assert linalg.procrustes(Y, left=left, init=one, tol=0, max_iter=30).n_iter == 30
    with pytest.warns(lsfast.ConvergenceWarning):
        linalg.procrustes(Y, left=left, max_iter=1)
    with pytest.raises(ValueError, match="too wide"):
        linalg.procrustes(np.ones((2, 3)))


def test_kiers_example():
    B = [[[2, 1, 0], [0, -1, 1], [1, 0, 3]], np.diag([1, 2, 0])]
    fit = linalg.minimize_trace([[1, -2, 0], [3, 1, -1]], B, [[[1, 2], [0, 1]], [[1, 0], [1, -1]]])
    assert fit.value == pytest.approx(-6.274138471997, abs=1e-11)
    assert_allclose(fit.x[0], [0.292854014199, -0.831432795427], atol=1e-7)
    assert np.all(np.diff(fit.history) <= 0)


def test_majorization_reaches_known_bounds():
    rng = np.random.default_rng(0)
    Y, B = rng.normal(size=(6, 3)), rng.normal(size=(6, 6))
    assert linalg.minimize_trace(-Y.T).value == pytest.approx(-np.linalg.norm(Y, "nuc"))
    values, none = np.linalg.eigvalsh(B + B.T) / 2, np.zeros((3, 6))
    assert linalg.minimize_trace(none, B, np.eye(3)).value == pytest.approx(values[:3].sum())
    free = linalg.minimize_trace(none, B, np.eye(3), constraint="unit_length")
    assert free.value == pytest.approx(3 * values[0])
    tiny = linalg.minimize_trace(none, B * 1e-100, np.eye(3))
    assert tiny.value * 1e100 == pytest.approx(values[:3].sum())
    assert linalg.minimize_trace(none).value == 0


def test_superimpose_recovers_a_similarity():
    rng = np.random.default_rng(0)
    X, T = rng.normal(size=(10, 3)), orthonormal(rng, 3, 3)
    T *= -np.linalg.det(T)
    Y = 2.5 * X @ T + [1, 2, 3]
    fit = linalg.superimpose(X, Y)
    assert_allclose(fit.rotation, T)
    assert_allclose([fit.scale, *fit.translation], [2.5, 1, 2, 3])
    assert_allclose(fit.transform(X[:1]), Y[:1])
    proper = linalg.superimpose(X, Y, scale=False, reflection=False)
    assert (np.linalg.det(proper.rotation), proper.scale) == pytest.approx((1, 1))
    tried = orthonormal(rng, 2000, 3, 3)
    moved = (X - X.mean(axis=0)) @ tried[np.linalg.det(tried) > 0] + Y.mean(axis=0)
    assert np.sum((moved - Y) ** 2, axis=(1, 2)).min() >= proper.loss
    assert proper.loss == pytest.approx(np.sum((proper.transform(X) - Y) ** 2))


@pytest.mark.parametrize("case", ["macaca", "bfi_loadings"])
def test_reference(reference, case):
    folder, expected = reference("procrustes", case)
    X, Y = (np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1) for name in "XY")
    plain, fit = linalg.procrustes(Y, left=X), linalg.superimpose(X, Y)
    found = {
        "orthogonal_rotation": plain.x,
        "orthogonal_loss": plain.loss,
        "rotation": fit.rotation,
        "scale": fit.scale,
        "translation": fit.translation,
        "similarity_loss": fit.loss,
        "rigid_loss": linalg.superimpose(X, Y, scale=False).loss,
        "rigid_loss_no_reflection": linalg.superimpose(X, Y, scale=False, reflection=False).loss,
        "disparity": 1 - fit.explained,
    }
    for key, rtol in expected["rtol"].items():
        assert_allclose(found[key], expected[key], rtol=0, atol=rtol * np.abs(expected[key]).max())


@pytest.mark.parametrize("unit", [1, 1e-60, 1e60])
@pytest.mark.parametrize("rank", [1, 2, 4])
def test_rank_constraint_solves_reduced_rank_regression(rank, unit):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(9, 5)) * np.logspace(0, -2, 5), rng.normal(size=(6, 4))
    Y = rng.normal(size=(9, 6))
    best = linalg.reduced_rank(Y, rank, left=A, right=B)
    terms = -2 * unit * B.T @ Y.T @ A, A.T @ A, B.T @ B
    fit = linalg.minimize_trace(*terms, constraint="rank", rank=rank)
    assert fit.converged
    assert fit.value / unit**2 == pytest.approx(best.loss - np.sum(Y**2), rel=1e-10)
    assert_allclose(fit.x / unit, best.x, atol=1e-6 * np.abs(best.x).max())
    assert linalg.minimize_trace(*terms, constraint="rank", rank=rank, init=fit).n_iter <= 2


def test_rank_constraint_needs_a_minimum():
    with pytest.raises(ValueError, match="no minimum"):
        linalg.minimize_trace(np.eye(2), np.diag([1, -1]), np.eye(2), constraint="rank", rank=1)
    with pytest.raises(ValueError, match="go together"):
        linalg.minimize_trace(np.eye(2), rank=1)


def test_a_zero_term_sets_no_scale():
    A = np.random.default_rng(0).normal(size=(4, 4))
    smallest, none = np.linalg.eigvalsh(A.T @ A)[:2].sum(), np.zeros((4, 2))
    assert linalg.procrustes(none, left=A * 1e-100).loss * 1e200 == pytest.approx(smallest)
    fit = linalg.minimize_trace(none.T, A.T @ A * 1e-200, np.eye(2))
    assert fit.value * 1e200 == pytest.approx(smallest)
    fit = linalg.minimize_trace(A * 1e-200, 0 * A, A)
    assert fit.value * 1e200 == pytest.approx(-np.linalg.norm(A, "nuc"))
