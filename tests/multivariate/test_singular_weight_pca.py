from contextlib import nullcontext

import lsfast
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

FULL = [[2, 1, 1], [1, 3, 0], [0, 1, 1], [1, 0, 2]]
CENTRED = [[1, -1, 0], [2, 0, -2], [0, 3, -3], [1, 1, -2]]
DEFICIENT = [[1, 0, 1, 2], [0, 1, 1, 1], [1, 1, 2, 3], [2, 1, 3, 5], [1, -1, 0, 1]]
CONTRASTS = 3 * np.eye(3) - 1


@pytest.mark.parametrize(
    ("Y", "A", "rank", "loss", "min_rank", "corner"),
    [
        (FULL, np.diag([4, 1, 0]), 2, 4.348162809038, 1, 1.630216646146),
        (FULL, np.diag([1, 1, 0]), 2, 1.764364558085, 1, 1.114134683593),
        (FULL, np.diag([4, 1, 0]), 1, 71 / 3, 1, 2 / 3),
        (CENTRED, CONTRASTS, 1, 22.381823957492, 0, -0.076556660197),
        (FULL, CONTRASTS, 2, 4.027076563533, 1, 1.408966988056),
        (FULL, np.diag([4, 5, 6]) - 1, 2, 5.823585309025, 0, 1.131883046852),
        (CENTRED, np.zeros((3, 3)), 2, 0, 2, 1),
        (DEFICIENT, np.diag([1, 4, 9, 0]), 1, 15.6, 1, 0.8),
        (DEFICIENT, np.diag([1, 4, 9, 0]), 3, 0, 1, 1),
        (np.zeros((4, 3)), CONTRASTS, 1, 0, 0, 0),
    ],
)
def test_worked_examples(Y, A, rank, loss, min_rank, corner):
    found = min(rank, np.linalg.matrix_rank(Y))
    with pytest.warns(lsfast.FitWarning, match="only") if found < rank else nullcontext():
        fit = lsfast.singular_weight_pca(Y, rank, weight=A)
    X = fit.reconstruct()
    assert_allclose([fit.loss, np.sum((X - Y) @ A * (X - Y))], loss, atol=1e-11)
    assert X[0, 0] == pytest.approx(corner, abs=1e-11)
    assert (fit.weight_rank, fit.data_rank) == tuple(map(np.linalg.matrix_rank, (A, Y)))
    assert fit.min_rank == min_rank
    assert_allclose(fit.scores.T @ fit.scores, np.diag(np.arange(rank) < found), atol=1e-13)
    assert_allclose(fit.loadings.T @ A @ fit.loadings, np.diag(fit.eigenvalues), atol=1e-11)
    assert_allclose(X @ fit.relations, 0, atol=1e-12)
    assert fit.relations.shape[1] == np.linalg.matrix_rank(fit.relations) == len(A) - found


@pytest.mark.parametrize(("Y", "A"), [(FULL, np.diag([1, 0, 0])), (CENTRED, np.zeros((3, 3)))])
def test_infeasible_rank(Y, A):
    with pytest.raises(ValueError, match="smallest feasible rank is 2"):
        lsfast.singular_weight_pca(Y, 1, weight=A)


@pytest.mark.parametrize("n", [5, 3000])
def test_is_the_limit_of_the_penalised_problem(n):
    rng = np.random.default_rng(0)
    Y, axes = rng.normal(size=(n, 7)), np.linalg.qr(rng.normal(size=(7, 7)))[0]
    roots = np.array([3, 2, 1, 1, 0.5, 0, 0])
    fit = lsfast.singular_weight_pca(Y, 4, weight=axes * roots**2 @ axes.T)
    half = axes * np.where(roots > 0, roots, 1e5)
    P, d, Qt = np.linalg.svd(Y @ half, full_matrices=False)
    assert_allclose(fit.reconstruct(), P[:, :4] * d[:4] @ Qt[:4] @ np.linalg.inv(half), atol=1e-6)
    assert_allclose(fit.transform(Y[:2]), fit.scores[:2])
    # Any column space that holds the exact part is feasible, and none does better.
    for _ in range(20):
        basis = np.linalg.qr(np.hstack([Y @ axes[:, 5:], Y @ rng.normal(size=(7, 2))]))[0]
        assert np.sum(((basis @ (basis.T @ Y) - Y) @ axes * roots) ** 2) >= fit.loss


def test_ranks_survive_units_and_an_ill_conditioned_weight():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    Y, A = rng.normal(size=(30, 3)) @ axes[:, :3].T, axes * [1, 1e-3, 1e-9, 0] @ axes.T
    for unit in (1, 1e-100, 1e100):
        fit = lsfast.singular_weight_pca(Y * unit, 1, weight=A / unit)
        assert (fit.weight_rank, fit.data_rank, fit.min_rank) == (3, 3, 0)
    assert (
        lsfast.singular_weight_pca(Y, 1, weight=A, weight_rtol=1e-6, data_rtol=1e-6).min_rank == 1
    )
    assert lsfast.singular_weight_pca(FULL, 1, weight=np.diag([1, 1e-14, 0])).min_rank == 1


def test_weight_is_checked_and_aligned():
    A = pd.DataFrame(np.diag([0, 1, 4]), columns=list("cba"))
    fit = lsfast.singular_weight_pca(pd.DataFrame(FULL, columns=list("abc")), 2, weight=A)
    assert fit.loss == pytest.approx(4.348162809038)
    for weight, message in [(np.eye(2), "shape"), (-np.eye(3), "semidefinite")]:
        with pytest.raises(ValueError, match=f"weight.*{message}"):
            lsfast.singular_weight_pca(FULL, 2, weight=weight)


@pytest.mark.parametrize("units", [[1e-9, 1, 1e9], [1e30, 1e30, 1], [1e100, 1e-100, 1e-50]])
@pytest.mark.parametrize(
    ("A", "loss"), [(np.diag([4, 1, 0]), 4.348162809038), (np.diag([4, 5, 6]) - 1, 5.823585309025)]
)
def test_each_column_may_have_its_own_unit(A, loss, units):
    rank = np.linalg.matrix_rank(A)
    expected = lsfast.singular_weight_pca(FULL, 2, weight=A).reconstruct()
    fit = lsfast.singular_weight_pca(np.multiply(FULL, units), 2, weight=A / np.outer(units, units))
    assert (fit.loss, fit.weight_rank, fit.min_rank) == (pytest.approx(loss), rank, 3 - rank)
    assert_allclose(fit.reconstruct() / units, expected, atol=1e-12)
    relation = fit.relations[:, 0] * units
    assert_allclose(expected @ relation / np.abs(relation).max(), 0, atol=1e-12)


def test_an_exact_combination_stays_exact_in_uneven_units():
    Y, half = np.multiply(FULL, [1, 10, 100]), CONTRASTS / [1, 10, 100]
    fit = lsfast.singular_weight_pca(Y, 2, weight=half.T @ half)
    assert_allclose(fit.reconstruct() @ [1, 10, 100], Y @ [1, 10, 100])


def test_a_weight_of_rounding_size_is_zero():
    fit = lsfast.singular_weight_pca(
        np.multiply(FULL, [1, 1, 100]), 2, weight=np.diag([4, 1, 1e-16])
    )
    assert fit.loss == pytest.approx(4.348162809038)


def test_a_weight_with_a_wrong_name_is_refused():
    Y, A = pd.DataFrame(FULL, columns=list("abc")), pd.DataFrame(np.eye(3), columns=list("cbx"))
    with pytest.raises(ValueError, match="weight lacks the variable 'a'"):
        lsfast.singular_weight_pca(Y, 2, weight=A)


@pytest.mark.parametrize("seed", range(4))
def test_a_singular_weight_stays_singular_in_float32(seed):
    rng = np.random.default_rng(seed)
    Y, half = rng.normal(size=(30, 5)), rng.normal(size=(5, 3))
    expected = lsfast.singular_weight_pca(Y, 3, weight=half @ half.T)
    fit = lsfast.singular_weight_pca(Y, 3, weight=(half @ half.T).astype("f4"))
    assert (fit.weight_rank, fit.min_rank) == (3, 2)
    assert_allclose(fit.reconstruct(), expected.reconstruct(), atol=1e-4)
