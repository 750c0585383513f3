"""lsfast.linalg. Shapes are those of the main matrix."""

from functools import partial

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.sparse.linalg
import scipy.spatial
from lsfast import linalg

from survey_cases.case import Contest, case, lower
from survey_cases.ways import TABLES, held, plain

TALL = {"small": (30, 5), "large": (10_000, 60)}
SQUARE = {"small": (8,), "large": (400,)}
ITERATIVE = {"small": (30, 5), "large": (500, 40)}


def higher(value):
    return lower(lambda answer: -value(answer), lambda maximum: -maximum.value)


def polar(Y):
    u, _, vt = np.linalg.svd(Y, full_matrices=False)
    return u @ vt


def regression_data(rng, way, n, p, q):
    A = rng.normal(size=(n, p)) * rng.uniform(0.5, 2, p)
    Y = A @ rng.normal(size=(p, q)) / p**0.5 + rng.normal(size=(n, q))
    A, Y = held(A, way), held(Y[:, 0] if q == 1 else Y, way)
    return A, Y, lower(lambda x: np.sum((plain(A) @ x - plain(Y)) ** 2))


def gramian(rng, way, order):
    root = rng.normal(size=(2 * order, order)) * np.geomspace(3, 1, order)
    return held(root.T @ root, way)


@case("linalg.least_squares", TALL, TABLES, (1, 2))
def least_squares(rng, way, n, p):
    A, Y, excess = regression_data(rng, way, n, p, 4)
    peers = {"NumPy": lambda: np.linalg.lstsq(np.asarray(A), np.asarray(Y))[0]}
    return Contest(partial(linalg.least_squares, Y, left=A), peers, excess)


@case("linalg.reduced_rank", TALL, TABLES, (1, 2))
def reduced_rank(rng, way, n, p):
    A, Y, excess = regression_data(rng, way, n, p, p)

    def baseline():
        left = np.asarray(A)
        x = np.linalg.lstsq(left, np.asarray(Y))[0]
        fitted = left @ x
        axes = np.linalg.eigh(fitted.T @ fitted)[1][:, -2:]
        return x @ axes @ axes.T

    return Contest(partial(linalg.reduced_rank, Y, 2, left=A), {"NumPy": baseline}, excess)


@case("linalg.unit_regression", TALL, TABLES, (1, 2))
def unit_regression(rng, way, n, p):
    A, y, excess = regression_data(rng, way, n, p, 1)

    def baseline():
        left = plain(A)
        values, vectors = np.linalg.eigh(left.T @ left)
        c, gaps = vectors.T @ (left.T @ plain(y)), values - values[0]
        bracket = abs(c[0]), np.linalg.norm(c)
        shift = scipy.optimize.brentq(lambda t: np.sum((c / (gaps + t)) ** 2) - 1, *bracket)
        return vectors @ (c / (gaps + shift))

    return Contest(partial(linalg.unit_regression, y, left=A), {"SciPy": baseline}, excess)


@case("linalg.procrustes, square", TALL, TABLES, (1, 2))
def square_procrustes(rng, way, n, p):
    A, Y, excess = regression_data(rng, way, n, p, p)
    peers = {"SciPy": lambda: scipy.linalg.orthogonal_procrustes(np.asarray(A), np.asarray(Y))[0]}
    return Contest(partial(linalg.procrustes, Y, left=A), peers, excess)


def majorize(B, cross):
    """One start for min tr x'Bx - 2 tr x'cross over orthonormal x."""
    shifted = np.linalg.eigvalsh(B)[-1] * np.eye(len(B)) - B
    x, value = polar(cross), -np.inf
    while True:
        pull = shifted @ x + cross
        before, value = value, np.vdot(x, pull + cross)
        if value - before < 1e-12 * abs(value):
            return x
        x = polar(pull)


@case("linalg.procrustes, iterative", ITERATIVE, powers=(1, 3))
def iterative_procrustes(rng, way, n, p):
    A, Y, excess = regression_data(rng, way, n + p, p, 3)
    peers = {"NumPy": lambda: majorize(A.T @ A, A.T @ Y)}
    return Contest(partial(linalg.procrustes, Y, left=A), peers, excess)


@case("linalg.minimize_trace", {"small": (8,), "large": (60,)}, TABLES, (3,))
def minimize_trace(rng, way, p):
    A, B, C = held(p * rng.normal(size=(3, p)), way), gramian(rng, way, p), np.eye(3)
    return Contest(
        partial(linalg.minimize_trace, A, B, C),
        {"NumPy": lambda: majorize(plain(B), plain(A).T / -2)},
        lower(lambda x: np.trace(plain(A) @ x + x.T @ plain(B) @ x), lambda fit: fit.value),
    )


@case("linalg.superimpose", TALL, TABLES, (1, 2))
def superimpose(rng, way, n, p):
    X, Y, _ = regression_data(rng, way, n, p, p)
    return Contest(
        partial(linalg.superimpose, X, Y),
        {"SciPy": lambda: scipy.spatial.procrustes(Y, X)[2]},
        lower(our_loss=lambda fit: 1 - fit.explained),
    )


@case("Superimposition.transform", TALL, TABLES, (1, 2))
def superimposition_transform(rng, way, n, p):
    X, Y, _ = regression_data(rng, way, n, p, p)
    fit = linalg.superimpose(X, Y)
    return Contest(
        partial(fit.transform, X),
        {"NumPy": lambda: np.asarray(X) @ (fit.scale * fit.rotation) + fit.translation},
    )


@case("linalg.superimpose_all", {"small": (10, 12), "large": (1000, 100)})
def superimpose_all(rng, way, m, n):
    turns = np.linalg.qr(rng.normal(size=(m, 3, 3)))[0]
    shapes = (rng.normal(size=(n, 3)) + 0.3 * rng.normal(size=(m, n, 3))) @ turns

    def baseline():
        """One start, with SciPy's rotation of each configuration to the mean."""
        centred = shapes - shapes.mean(axis=1, keepdims=True)
        mean, loss = centred[0], np.inf
        while True:
            moved = np.array([X @ scipy.linalg.orthogonal_procrustes(X, mean)[0] for X in centred])
            mean = moved.mean(axis=0)
            before, loss = loss, np.sum((moved - mean) ** 2)
            if before - loss < 1e-12 * loss:
                return loss

    ours = partial(linalg.superimpose_all, shapes, scale=False)
    return Contest(ours, {"SciPy": baseline}, lower())


@case("linalg.max_linear_form", TALL, TABLES, (1, 2))
def max_linear_form(rng, way, n, p):
    Y = held(rng.normal(size=(n, p)), way)
    return Contest(
        partial(linalg.max_linear_form, Y),
        {"NumPy": lambda: polar(np.asarray(Y))},
        higher(lambda x: np.vdot(x, plain(Y))),
    )


@case("linalg.max_quadratic_form", SQUARE, TABLES, (3,))
def max_quadratic_form(rng, way, p):
    A = gramian(rng, way, p)
    peers = {
        "NumPy": lambda: np.linalg.eigh(np.asarray(A))[1][:, -3:],
        "SciPy": lambda: scipy.linalg.eigh(np.asarray(A), subset_by_index=(p - 3, p - 1))[1],
        "ARPACK": lambda: scipy.sparse.linalg.eigsh(plain(A), 3, which="LA")[1],
    }
    return Contest(
        partial(linalg.max_quadratic_form, A, 3), peers, higher(lambda x: np.vdot(x, plain(A) @ x))
    )


@case("linalg.max_bilinear_form", {"small": (30, 5), "large": (1000, 300)}, TABLES, (1, 2))
def max_bilinear_form(rng, way, n, p):
    A = held(rng.normal(size=(n, p)) * np.geomspace(3, 1, p), way)
    peers = {
        "NumPy": lambda: np.linalg.svd(np.asarray(A), full_matrices=False)[1][:3],
        "ARPACK": lambda: scipy.sparse.linalg.svds(plain(A), 3)[1],
    }
    return Contest(partial(linalg.max_bilinear_form, A, 3), peers, higher(np.sum))


def matrix_power(function, power, rng, way, p):
    A = gramian(rng, way, p)

    def baseline():
        values, vectors = np.linalg.eigh(np.asarray(A))
        return vectors * values**power @ vectors.T

    return Contest(partial(function, A), {"NumPy": baseline})


case("linalg.sqrt", SQUARE, TABLES, (3,))(partial(matrix_power, linalg.sqrt, 0.5))
case("linalg.inverse_sqrt", SQUARE, TABLES, (3,))(partial(matrix_power, linalg.inverse_sqrt, -0.5))
