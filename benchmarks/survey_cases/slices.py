"""PARAFAC2. TensorLy gets its defaults and one random start."""

from functools import partial

import lsfast
import numpy as np
from tensorly import decomposition
from tensorly.parafac2_tensor import parafac2_to_slices

from survey_cases.case import Contest, case, lower, same
from survey_cases.multiway import RANDOM, RANK, WAYS, floating
from survey_cases.ways import ARRAYS, fitted, fitting, held, plain

SLICES = {"small": (12, 10, 8), "large": (60, 200, 100)}
SCORING_TOL = 1e-14


def planted_slices(rng, way, n_slices, n_rows, n_columns):
    """Positive amounts, profiles with cosines of 0.4, and noise of a tenth of the signal."""
    root = np.linalg.cholesky(0.4 + 0.6 * np.eye(RANK)).T
    B = np.linalg.qr(rng.normal(size=(n_slices, n_rows, RANK)))[0] @ root
    X = B * rng.uniform(0.3, 1.3, (n_slices, 1, RANK)) @ rng.normal(size=(RANK, n_columns))
    return held(rng.normal(X, 0.1 * X.std()), way)


@case("parafac2", SLICES, WAYS)
def parafac2(rng, way, *shape):
    X = planted_slices(rng, way, *shape)
    return Contest(
        fitting(lsfast.parafac2, way, X, rank=RANK),
        {"TensorLy": lambda: decomposition.parafac2(floating(X), RANK, **RANDOM)},
        lower(lambda model: np.sum((plain(X) - parafac2_to_slices(model)) ** 2)),
    )


def numpy_scores(X, fit):
    """Procrustes steps and regressions in turn, for all slices at once."""
    X, C, root = plain(X), fit.factors[2], np.linalg.cholesky(fit.phi).T
    products, inverse = X @ C, np.linalg.inv(fit.phi * (C.T @ C))
    amounts = np.ones((len(X), RANK))
    for _ in range(1000):
        U, _, Vt = np.linalg.svd(products * amounts[:, None] @ root.T, full_matrices=False)
        B, before = U @ Vt @ root, amounts
        amounts = np.einsum("kir,kir->kr", B, products) @ inverse
        if np.sum((amounts - before) ** 2) < SCORING_TOL * np.sum(amounts**2):
            break
    return X, amounts, B


def scoring(method, rng, way, *shape):
    X = planted_slices(rng, way, *shape)
    model, fit = fitted(lsfast.parafac2, way, X, rank=RANK)

    def baseline():
        values, amounts, B = numpy_scores(X, fit)
        if method == "residual_ss":
            return np.sum((values - B * amounts[:, None] @ fit.factors[2].T) ** 2, axis=(1, 2))
        return amounts if method == "transform" else B

    return Contest(partial(getattr(model, method), X), {"NumPy": baseline}, same)


case("Parafac2Result.transform", SLICES, WAYS)(partial(scoring, "transform"))
case("Parafac2Result.profiles", SLICES, ARRAYS)(partial(scoring, "profiles"))
case("Parafac2Result.residual_ss", SLICES, ARRAYS)(partial(scoring, "residual_ss"))


@case("Parafac2Result.reconstruct", SLICES)
def reconstruct(rng, way, *shape):
    fit = lsfast.parafac2(planted_slices(rng, way, *shape), RANK)
    A, B, C = fit.factors
    root = np.linalg.cholesky(fit.phi).T
    model = fit.weights, (A, root, C), [b @ np.linalg.inv(root) for b in B]
    return Contest(fit.reconstruct, {"TensorLy": partial(parafac2_to_slices, model)})
