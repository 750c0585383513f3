"""Each route to eigenvectors, singular vectors and regressions, beside LAPACK."""

import numpy as np
import pytest
from lsfast import linalg
from numpy.testing import assert_allclose

SPECTRA = {
    "spread": lambda n: np.linspace(3, -4, n),
    "repeated": lambda n: np.arange(n) // 7 * -1.0,
    "clustered": lambda n: 1 - 1e-15 * np.arange(n) ** 1.5,
    "graded": lambda n: np.logspace(0, -18, n),
    "rank two": lambda n: np.r_[2, 1, np.zeros(n - 2)],
    "zero": np.zeros,
}


def orthonormal(rng, rows, columns):
    return np.linalg.qr(rng.normal(size=(rows, columns)))[0]


@pytest.mark.parametrize("kind", SPECTRA)
@pytest.mark.parametrize(("n", "rank"), [(5, 2), (17, 1), (32, 9), (65, 13), (230, 40), (600, 2)])
@pytest.mark.parametrize("diagonal", [False, True])
def test_leading_eigenvectors(kind, n, rank, diagonal):
    rng, values = np.random.default_rng(n), SPECTRA[kind](n)
    axes = rng.permutation(np.eye(n)) if diagonal else orthonormal(rng, n, n)
    A = axes * values @ axes.T
    best, tolerance = linalg.max_quadratic_form(A, rank), 3e-13 * np.abs(values).max()
    assert_allclose(best.terms, values[:rank], rtol=0, atol=tolerance)
    assert_allclose(A @ best.x, best.x * best.terms, rtol=0, atol=tolerance)
    assert_allclose(best.x.T @ best.x, np.eye(rank), atol=1e-13)


@pytest.mark.parametrize("shape", [(1, 1), (900, 2), (4, 4), (5, 12), (2000, 30), (110, 400)])
@pytest.mark.parametrize("condition", [1, 20, 1e4, 1e30])
def test_singular_vectors(shape, condition):
    rng, order = np.random.default_rng(0), min(shape)
    values = np.geomspace(1, 1 / condition, order)
    A = orthonormal(rng, shape[0], order) * values @ orthonormal(rng, shape[1], order).T
    for rank in {1, order // 2 or 1, order}:
        best = linalg.max_bilinear_form(A, rank)
        assert np.all(np.diff(best.terms) <= 0)
        assert_allclose(best.terms, values[:rank], rtol=0, atol=1e-14)
        assert_allclose(A @ best.y, best.x * best.terms, atol=1e-13)
        assert_allclose(A.T @ best.x, best.y * best.terms, atol=1e-13)
        for vectors in (best.x, best.y):
            assert_allclose(vectors.T @ vectors, np.eye(rank), atol=1e-12)


@pytest.mark.parametrize("A", [np.zeros((4, 3)), np.ones((3, 3)), np.eye(4)[:, [0, 0, 1]]])
def test_singular_vectors_of_exactly_dependent_columns(A):
    best = linalg.max_bilinear_form(A, 3)
    assert_allclose(best.x * best.terms @ best.y.T, A, atol=1e-15)
    assert_allclose(best.x.T @ best.x, np.eye(3), atol=1e-14)


@pytest.mark.parametrize("shape", [(9, 4), (3000, 20), (400, 130)])
@pytest.mark.parametrize("condition", [1, 10, 300, 1e5, 1e10])
def test_regression_loses_no_more_digits_than_its_condition(shape, condition):
    rng, (n, p) = np.random.default_rng(0), shape
    A = orthonormal(rng, n, p) * np.geomspace(1, 1 / condition, p) @ orthonormal(rng, p, p)
    x = rng.normal(size=(p, 3))
    fit = linalg.least_squares(A @ x, left=A)
    assert_allclose(fit.x, x, rtol=0, atol=2e-14 * condition)
    assert fit.loss < 1e-25
    assert_allclose(linalg.least_squares(x.T @ A.T, right=A).x, x.T, rtol=0, atol=2e-14 * condition)


@pytest.mark.parametrize("seed", range(8))
def test_a_proven_global_minimum_needs_no_other_start(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(40, 5)) * rng.uniform(0.5, 2, 5)
    Y = A @ orthonormal(rng, 5, 3) + 0.3 * rng.normal(size=(40, 3))
    fit = linalg.procrustes(Y, left=A)
    assert len(fit.start_losses) == 1
    others = [linalg.procrustes(Y, left=A, init=rng.normal(size=(5, 3))).loss for _ in range(20)]
    assert fit.loss <= min(others) * (1 + 1e-12)
    assert len(linalg.procrustes(0.1 * Y, left=A).start_losses) == 40


@pytest.mark.parametrize("shape", [(7, 3, 2), (1100, 9, 1), (1100, 30, 11), (700, 230, 210)])
@pytest.mark.parametrize("layouts", ["CC", "CF", "FC", "FF"])
def test_either_layout_is_read_in_place_and_left_alone(shape, layouts):
    rng, (n, p, q) = np.random.default_rng(0), shape
    A, Y = (rng.normal(size=(n, m)).copy(o) for m, o in zip((p, q), layouts, strict=True))
    A.flags.writeable = Y.flags.writeable = False
    x, squares = np.linalg.lstsq(A, Y)[:2]
    for fit in (linalg.least_squares(Y, left=A), linalg.least_squares(Y[::-1], left=A[::-1])):
        assert_allclose(fit.x, x, atol=1e-13)
        assert fit.loss == pytest.approx(squares.sum(), rel=1e-13)
    assert_allclose(linalg.least_squares(Y.T, right=A).x, x.T, atol=1e-13)
    for matrix in (A, A.T):
        values = np.linalg.svd(matrix, compute_uv=False)
        assert_allclose(linalg.max_bilinear_form(matrix, 2).terms, values[:2])
    unit = linalg.unit_regression(Y[:, 0], left=A).x
    gradient = A.T @ (A @ unit - Y[:, 0])
    assert_allclose(gradient, unit @ gradient * unit, atol=1e-9)
    assert unit @ gradient <= values[-1] ** 2
