"""The unconstrained and rank-constrained cells of Table 1, and unit-length regression."""

import numpy as np
import pandas as pd
import pytest
from lsfast import linalg
from numpy.testing import assert_allclose


def side(rng, rows, kind):
    if kind is None:
        return None
    columns, rank = {"full": (4, 4), "deficient": (5, 3), "wide": (12, rows)}[kind]
    return (
        rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns)) * 2.0 ** np.arange(columns)
    )


@pytest.mark.parametrize("left", [None, "full", "deficient", "wide"])
@pytest.mark.parametrize("right", [None, "full", "deficient"])
def test_against_pseudo_inverses(left, right):
    rng = np.random.default_rng(0)
    Y, sides = rng.normal(size=(9, 7)), {"left": side(rng, 9, left), "right": side(rng, 7, right)}
    A, B = (np.eye(n) if m is None else m for m, n in zip(sides.values(), Y.shape, strict=True))
    A_inverse, B_inverse = np.linalg.pinv(A, 1e-12), np.linalg.pinv(B, 1e-12)
    free = linalg.least_squares(Y, **sides)
    assert_allclose(free.x, A_inverse @ Y @ B_inverse.T, atol=1e-11)
    assert (free.left_rank, free.right_rank) == tuple(map(np.linalg.matrix_rank, (A, B)))

    fit = linalg.reduced_rank(Y, 2, **sides)
    P, d, Qt = np.linalg.svd(A @ free.x @ B.T)
    assert_allclose(fit.x, A_inverse @ (P[:, :2] * d[:2] @ Qt[:2]) @ B_inverse.T, atol=1e-11)
    assert fit.loss == pytest.approx(free.loss + np.sum(d[2:] ** 2))
    P, d, Qt = np.linalg.svd(fit.x + 1e-3 * rng.normal(size=(200, *fit.x.shape)))
    nearby = P[..., :2] * d[:, None, :2] @ Qt[:, :2]
    assert np.sum((A @ nearby @ B.T - Y) ** 2, axis=(1, 2)).min() >= fit.loss


def test_exercises_of_the_book():
    A, Y = [[2, 3], [1, 2], [1, 1], [1, 1]], [[1, 1], [1, 1], [1, 0], [-1, 0]]
    fit = linalg.least_squares(Y, left=A)
    assert_allclose(fit.x, [[-1, -1], [1, 1]])
    assert fit.loss == pytest.approx(2)
    fit = linalg.reduced_rank([[3.2, -2.4], [2.4, -1.8], [1.2, 1.6]], 1)
    assert_allclose(fit.x, [[3.2, -2.4], [2.4, -1.8], [0, 0]], atol=1e-14)
    assert fit.loss == pytest.approx(4)


def test_units_drop_no_column():
    rng = np.random.default_rng(0)
    A, x = rng.normal(size=(20, 4)), rng.normal(size=4)
    units = np.array([1e-150, 1, 1e20, 1e150])
    assert_allclose(linalg.least_squares(A @ x, left=A * units).x * units, x)
    twice = linalg.least_squares(A @ x, left=np.column_stack([A * units, A[:, 2] * 1e20]))
    assert twice.left_rank == 4
    assert_allclose(twice.x[[2, 4]] * 1e20, x[2] / 2)


def test_zero_sides():
    fit = linalg.reduced_rank(np.ones((3, 2)), 1, left=np.zeros((3, 2)), right=np.zeros((2, 2)))
    assert (fit.left_rank, fit.right_rank, fit.loss, fit.x.any()) == (0, 0, 6, False)


@pytest.mark.parametrize(
    ("y", "x", "loss"),
    [
        ([1.5, 1.6, 1], [0.6, 0.8], 1.73),
        ([1.05, 0.4, 0], [0.6, 0.8], 0.1825),
        ([0.9, 0, 1], [0.6, 0.8], 1.73),
        ([0.9, 1e-200, 1], [0.6, 0.8], 1.73),
        ([3, 0, 0], [1, 0], 1),
        ([1.5, 1e-30, 0], [1, 0], 0.25),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e-100, 1e150])
def test_unit_regression_examples(y, x, loss, unit):
    fit = linalg.unit_regression(
        np.multiply(y, unit), left=np.multiply([[2, 0], [0, 1], [0, 0]], unit)
    )
    assert_allclose(np.abs(fit.x), x, atol=1e-7)
    assert fit.loss / unit**2 == pytest.approx(loss)


@pytest.mark.parametrize("shape", [(8, 4), (4, 4), (2, 5), (5, 1)])
@pytest.mark.parametrize("last", [1, 1e-9, 0])
@pytest.mark.parametrize("length", [0, 0.1, 10])
def test_unit_regression_is_global(shape, last, length):
    rng = np.random.default_rng(1)
    A = rng.normal(size=shape)
    P = np.linalg.svd(A, full_matrices=False)[0]
    y = P @ (length * rng.normal(size=P.shape[1]) * np.append(np.ones(P.shape[1] - 1), last))
    x = linalg.unit_regression(y, left=A).x
    gradient = A.T @ (A @ x - y)
    multiplier = x @ gradient
    assert x @ x == pytest.approx(1, abs=1e-14)
    assert_allclose(gradient, multiplier * x, atol=1e-12)
    assert multiplier <= np.linalg.eigvalsh(A.T @ A)[0] + 1e-12


def test_bad_shapes():
    with pytest.raises(ValueError, match="left has 3 rows, but Y has 2"):
        linalg.least_squares([1, 2], left=np.eye(3))
    with pytest.raises(ValueError, match="right has 3 rows, but Y has 2 columns"):
        linalg.least_squares(np.eye(2), right=np.eye(3))
    with pytest.raises(ValueError, match="y must be a vector"):
        linalg.unit_regression(np.eye(2), left=np.eye(2))


def test_right_is_aligned_with_the_columns_by_name():
    Y = pd.DataFrame([[1, 2, 3], [2, 4, 6]], columns=list("abc"))
    right = pd.DataFrame([3, 1, 2], index=list("cab"))
    assert_allclose(linalg.least_squares(Y, right=right).x, [[1], [2]])


def test_columns_that_are_dependent_but_for_their_stored_rounding():
    rng = np.random.default_rng(0)
    A, y = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 4)), rng.normal(size=(40, 1))
    x, tolerance = np.linalg.pinv(A, 1e-12) @ y, 100 * np.finfo("f4").eps
    fit = linalg.least_squares(y, left=A.astype("f4"))
    assert fit.left_rank == 3
    assert_allclose(fit.x, x, atol=tolerance)
    assert_allclose(linalg.least_squares(y.T, right=A.astype("f4")).x, x.T, atol=tolerance)


@pytest.mark.parametrize("seed", range(6))
def test_a_singular_float32_matrix_has_a_pseudo_inverse_root(seed):
    A = np.random.default_rng(seed).normal(size=(4, 5))
    root = linalg.inverse_sqrt((A.T @ A).astype("f4"))
    assert_allclose(root @ root, np.linalg.pinv(A.T @ A, 1e-12), rtol=1e-3, atol=1e-4)
    assert_allclose(linalg.inverse_sqrt(np.diag([1, 1e-10]).astype("f4")), np.diag([1, 1e5]))


def test_a_reversed_axis_of_length_one():
    for Y in (np.ones((3, 1))[:, ::-1], np.ones((1, 3))[::-1], np.ones(1)[::-1]):
        assert_allclose(linalg.least_squares(Y).x, Y)
