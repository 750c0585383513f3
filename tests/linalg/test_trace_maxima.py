"""The three trace maxima, and symmetric square roots."""

import numpy as np
import pytest
from lsfast import linalg
from numpy.testing import assert_allclose

BOOK = [[2.56, 2.4, 1.92], [0.384, -0.64, 0.288], [0.288, -0.48, 0.216], [1.92, 1.8, 1.44]]


def feasible(rng, p, q):
    return np.linalg.qr(rng.normal(size=(300, p, q)))[0] * rng.choice([-1, 1], (300, 1, q))


def test_vectors_of_the_book():
    best = linalg.max_linear_form([3, 4])
    assert best.value == pytest.approx(5)
    assert_allclose(best.x, [0.6, 0.8])
    best = linalg.max_quadratic_form(np.transpose(BOOK) @ BOOK, 1)
    assert best.value == pytest.approx(25)
    assert_allclose(best.x[:, 0], [0.64, 0.6, 0.48])
    best = linalg.max_bilinear_form(BOOK, 2)
    assert_allclose(best.terms, [5, 1])
    assert_allclose(best.x, [[0.8, 0], [0, 0.8], [0, 0.6], [0.6, 0]], atol=1e-12)
    assert_allclose(best.y, [[0.64, 0.48], [0.6, -0.8], [0.48, 0.36]])


def test_asymmetric_and_indefinite_forms():
    assert linalg.max_quadratic_form([[2, 0], [3, -1]]).value == pytest.approx(2.62132034356)
    assert linalg.max_quadratic_form([[1, -1], [1, 2]]).value == pytest.approx(2)
    assert linalg.max_quadratic_form(np.diag([4, 1, -6]), 2).value == pytest.approx(5)
    assert linalg.max_bilinear_form(np.diag([4, 1, -6]), 2).value == pytest.approx(10)


@pytest.mark.parametrize(
    ("Y", "value"),
    [([[1, 2], [0, 1], [3, 1], [2, 5]], 5.486592758207), ([[1, 2], [2, 4], [3, 6]], 10**0.5)],
)
def test_centred_linear_form(Y, value):
    best = linalg.max_linear_form(Y, centered=True)
    assert [best.value, np.sum(best.x * Y)] == pytest.approx([value, value])
    assert_allclose(best.x.sum(axis=0), 0, atol=1e-14)
    assert_allclose(best.x.T @ best.x, np.eye(2), atol=1e-14)


@pytest.mark.parametrize(("p", "q"), [(2, 1), (2, 2), (3, 2), (6, 3)])
def test_bounds_are_attained_and_never_beaten(p, q):
    rng = np.random.default_rng(p + q)
    Y, A = rng.normal(size=(p, q)), rng.normal(size=(p, p))
    x, y = feasible(rng, p, q), feasible(rng, p, q)
    linear, quadratic = linalg.max_linear_form(Y), linalg.max_quadratic_form(A, q)
    bilinear = linalg.max_bilinear_form(A, q)
    for best, attained, tried in [
        (linear, linear.x * Y, x * Y),
        (quadratic, quadratic.x * (A @ quadratic.x), x * (A @ x)),
        (bilinear, bilinear.x * (A @ bilinear.y), x * (A @ y)),
    ]:
        assert_allclose(best.x.T @ best.x, np.eye(q), atol=1e-14)
        assert best.value == pytest.approx(attained.sum())
        assert tried.sum(axis=(1, 2)).max() <= best.value + 1e-12


@pytest.mark.parametrize("top", [[9, 9, 9, 9], [1.002, 1.001, 1.0005, 1.0004], [1e8, 5, 4, 3]])
def test_few_eigenvectors_of_a_large_matrix(top):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(620, 620)))[0]
    A = axes * np.append(top, rng.uniform(-20, 1, 616)) @ axes.T
    best = linalg.max_quadratic_form(A, 3)
    assert_allclose(best.terms, top[:3], atol=1e-14 * top[0])
    assert_allclose(A @ best.x, best.x * best.terms, atol=1e-12 * max(top[0], 20))
    assert_allclose(best.x.T @ best.x, np.eye(3), atol=1e-13)


def test_square_roots():
    S = [[2.92, 1.44], [1.44, 2.08]]
    assert_allclose(linalg.sqrt(S), [[1.64, 0.48], [0.48, 1.36]])
    assert_allclose(linalg.inverse_sqrt(S), [[0.68, -0.24], [-0.24, 0.82]])
    half = np.random.default_rng(0).normal(size=(6, 3))
    singular = half @ half.T
    root, inverse = linalg.sqrt(singular), linalg.inverse_sqrt(singular)
    assert_allclose(root @ root, singular, atol=1e-13)
    assert_allclose(inverse, np.linalg.pinv(root, 1e-10), atol=1e-12)
    assert not linalg.inverse_sqrt(np.zeros((2, 2))).any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.sqrt([[1, 0], [0, -1]]), ValueError, "semidefinite"),
        (lambda: linalg.sqrt([[1, 1], [0, 1]]), ValueError, "symmetric"),
        (lambda: linalg.max_linear_form(np.ones((2, 3))), ValueError, "limit"),
        (lambda: linalg.max_linear_form([1, np.inf]), ValueError, r"Y is infinite at index \(1"),
        (lambda: linalg.max_linear_form([1j]), TypeError, "complex"),
        (lambda: linalg.max_quadratic_form(np.ones((2, 3))), ValueError, "square"),
        (lambda: linalg.max_bilinear_form(BOOK, 4), ValueError, "limit of 3"),
        (lambda: linalg.max_bilinear_form(BOOK, True), TypeError, "rank"),
        (lambda: linalg.sqrt(np.broadcast_to(1.0, (10**6, 10**6))), ValueError, "limit"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
