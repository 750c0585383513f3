import lsfast
import numpy as np
import pandas as pd
import pytest
from claims import (
    assert_alone_as_in_batch,
    assert_close,
    assert_descends,
    assert_finite,
    assert_loss,
    assert_orthonormal,
    attempt,
    least_loss,
    squares,
    standard_scores,
)
from drawing import draws
from hypothesis import given


def assert_standardised(scores):
    """Components that the data lack are zero."""
    assert_finite(scores)
    assert_close(scores.mean(axis=0), 0, 1e-5, 1)
    assert_orthonormal(scores[:, scores.any(axis=0)] / len(scores) ** 0.5, 1e-5)


def slack(X):
    """Directions within float32's rounding are dropped, which turns the others a little."""
    with np.errstate(over="ignore", under="ignore"):
        return 1e-5 if np.array_equal(X, X.astype("f4")) and np.any(X % 1) else 1e-9


@given(draws)
def test_pca_attains_the_eckart_young_bound(draw):
    n, p, standardize = draw.length(2, 14), draw.length(1, 7), draw.flag()
    held, X = draw.table(n, p)
    rank = draw.integer(1, min(n, p))
    fit = attempt(lsfast.pca, held, rank, standardize=standardize)

    Z = standard_scores(X, standardize)
    total, values = squares(Z), np.linalg.svd(Z, compute_uv=False) ** 2
    assert_standardised(fit.scores)
    assert_close(fit.eigenvalues, values[:rank] / n)
    assert_loss(fit.loss, values[rank:].sum(), total)
    assert_loss(fit.loss, squares(Z - fit.scores @ fit.loadings.T), total)
    assert_loss(fit.loss, fit.residual_ss(held).sum(), total)
    assert_loss(fit.explained * total, total - fit.loss, total)
    assert_close(fit.transform(held), fit.scores, 1e-5)
    assert_alone_as_in_batch(fit.transform, X, draw.integer(0, n - 1), 1e-6)


@given(draws)
def test_pca_of_covariances_is_that_of_the_data(draw):
    n, p, standardize = draw.length(3, 14), draw.integer(1, 7), draw.flag()
    Z, rank = standard_scores(draw.values(n, p), False) * draw.unit(), draw.integer(1, min(n, p))
    fit = attempt(lsfast.pca, Z, rank, standardize=standardize)
    given = lsfast.pca(Z.T @ Z / n, rank, standardize=standardize, precomputed=True, n_samples=n)
    assert_close(given.eigenvalues, fit.eigenvalues)
    assert_loss(given.loss, fit.loss, n * p * fit.eigenvalues[0])


@given(draws)
def test_regression_reports_the_least_loss(draw):
    n, p, q, intercept = draw.length(2, 14), draw.length(1, 7), draw.length(1, 3), draw.flag()
    (held, X), (held_y, Y) = draw.table(n, p), draw.table(n, q)
    fit = attempt(lsfast.regression, held, held_y, intercept=intercept)

    A, B = (standard_scores(M, False) if intercept else M for M in (X, Y))
    assert_finite(fit.coef, fit.intercept, fit.multiple_r)
    assert np.all((fit.multiple_r >= 0) & (fit.multiple_r <= 1))
    assert_loss(fit.loss, squares(Y - X @ fit.coef - fit.intercept), squares(Y), 1e-9)
    assert fit.loss <= least_loss(A, B) + slack(X) * squares(B)
    assert_loss(fit.explained * squares(B), squares(B) - fit.loss, squares(B), 1e-9)
    assert_loss(fit.loss, squares(Y - fit.predict(held)), squares(Y), 1e-9)
    assert_alone_as_in_batch(fit.predict, X, draw.integer(0, n - 1), 1e-6)


@given(draws)
def test_redundancy_reports_its_loss(draw):
    n, p, q, standardize = draw.length(3, 14), draw.length(1, 6), draw.length(1, 5), draw.flag()
    (held, X), (held_y, Y) = draw.table(n, p), draw.table(n, q)
    rank = draw.integer(1, min(p, q))
    fit = attempt(lsfast.redundancy, held, held_y, rank, standardize=standardize)

    A, B = standard_scores(X, standardize), standard_scores(Y, standardize)
    assert_standardised(fit.scores)
    assert_descends(fit.eigenvalues)
    assert_close(fit.scores, A @ fit.weights, 1e-5)
    assert_loss(fit.loss, squares(B - A @ fit.coef), squares(B), 1e-7)
    if rank == min(p, q):
        assert fit.loss <= least_loss(A, B) + slack(X) * squares(B)
    assert_alone_as_in_batch(fit.predict, X, draw.integer(0, n - 1), 1e-6)


@given(draws)
def test_cca_reports_the_correlations_of_its_variates(draw):
    n, p, q = draw.length(3, 14), draw.length(1, 5), draw.length(1, 5)
    (held, X), (held_y, Y) = draw.table(n, p), draw.table(n, q)
    ridge = draw.one_of(0, 0, 0.1, (0, 1.0))
    fit = attempt(lsfast.cca, held, held_y, draw.integer(1, min(p, q)), ridge=ridge)

    U, V = standard_scores(X) @ fit.x_weights, standard_scores(Y) @ fit.y_weights
    for variates in U, V:
        assert_close(variates.var(axis=0), variates.any(axis=0) * 1.0, 1e-5)
        if not ridge:
            assert_standardised(variates)
    assert_close(fit.correlations, np.mean(U * V, axis=0), 1e-5, 1)
    assert_close(fit.x_loadings, standard_scores(X).T @ U / n, 1e-5, 1)
    assert_descends(fit.penalized_correlations)
    assert_loss(fit.loss, squares(U - V), squares(U), 1e-5)
    assert_close(fit.transform_y(held_y), V, 1e-5)
    assert_alone_as_in_batch(fit.transform, X, draw.integer(0, n - 1), 1e-6)


@given(draws)
def test_singular_weight_pca_keeps_the_exact_part(draw):
    n, p = draw.length(2, 14), draw.integer(2, 7)
    held, Y = draw.table(n, p)
    n_exact = draw.integer(0, p - 1)
    basis = np.linalg.qr(draw.random.normal(size=(p, p)))[0] if draw.flag() else np.eye(p)
    exact, root = basis[:, :n_exact], basis[:, n_exact:] * draw.random.uniform(0.3, 3, p - n_exact)
    rank = draw.integer(max(n_exact, 1), p)
    fit = attempt(lsfast.singular_weight_pca, held, rank, weight=root @ root.T)

    X = fit.reconstruct()
    assert_orthonormal(fit.scores[:, fit.scores.any(axis=0)], 1e-5)
    assert_close(X @ exact, Y @ exact, 1e-6, np.abs(Y).max())
    assert_loss(fit.loss, squares((X - Y) @ root), squares(Y), 1e-8)
    assert_alone_as_in_batch(fit.transform, Y, draw.integer(0, n - 1), 1e-6)


def answers(draw):
    """Codes with NaN for a missing answer, and the same as a user might hold them."""
    n, m, k = draw.length(4, 14), draw.length(1, 5), draw.integer(2, 5)
    codes = np.floor(draw.values(n, m) % k)
    codes[draw.gaps((n, m))] = np.nan
    frame = pd.DataFrame(codes)
    text = frame.map(lambda code: f"level {code}", na_action="ignore")
    held = draw.one_of(codes, np.asfortranarray(codes, "f4"), frame.astype("Int16"), text)
    return codes, (text.astype("category") if draw.flag() else held)


@given(draws)
def test_homogeneity_reports_its_loss(draw):
    (codes, held), solver = answers(draw), draw.one_of("auto", "eigen", "homals")
    fit = attempt(lsfast.homogeneity, held, draw.integer(1, 3), solver=solver)

    assert fit.n_missing == np.isnan(codes).sum()
    active = [j not in fit.constant for j, _ in fit.categories]
    codes = np.delete(codes, fit.constant, axis=1)
    answered, points, loss = ~np.isnan(codes), iter(fit.quantifications[active]), 0
    assert np.array_equal(np.isnan(fit.scores).any(axis=1), ~answered.any(axis=1))
    for column in codes.T:
        for level in np.unique(column[~np.isnan(column)]):
            scores, point = fit.scores[column == level], next(points)
            assert_close(point, scores.mean(axis=0), 1e-5, 1)
            loss += squares(scores - point)
    assert_loss(fit.loss, loss, codes.size, 1e-6)
    # Each row counts once for each of its answers.
    weighted = np.nan_to_num(fit.scores).repeat(answered.sum(axis=1), axis=0)
    assert_standardised(weighted * (answered[answered.any(axis=1)].mean()) ** 0.5)
    assert_close(fit.transform(held), fit.scores)
    assert_close(fit.transform(held[-1:]), fit.scores[-1:], size=1)


@given(draws)
def test_homogeneity_ignores_order_and_the_names_of_levels(draw):
    codes, _ = answers(draw)
    fit = attempt(lsfast.homogeneity, codes, draw.integer(1, 3))
    other = 9 - 2 * codes[np.ix_(*map(draw.random.permutation, codes.shape))]
    assert_close(lsfast.homogeneity(other, fit.rank).eigenvalues, fit.eigenvalues, size=1)


@pytest.mark.parametrize("name", ["pca", "regression", "redundancy", "cca"])
@given(draws)
def test_units_offsets_and_order_of_columns_do_not_matter(name, draw):
    p, q, random = draw.integer(1, 6), draw.integer(1, 4), draw.random
    n, rank = p + q + draw.length(3, 10), draw.integer(1, min(p, q))
    X, Y = random.normal(size=(n, p)), random.normal(size=(n, q))
    rows, columns = random.permutation(n), random.permutation(p)
    units = [draw.one_of(1, -1) * draw.unit() for _ in range(p)]
    other = ((X + draw.one_of(0, 1e4)) * units)[np.ix_(rows, columns)]

    def fitted(X, Y):
        arguments = {"pca": (X, rank), "regression": (X, Y)}.get(name, (X, Y, rank))
        fit = getattr(lsfast, name)(*arguments)
        return fit.loss, fit.predict(X) if name == "regression" else fit.transform(X)

    (loss, outputs), (other_loss, other_outputs) = fitted(X, Y), fitted(other, Y[rows])
    assert_loss(other_loss, loss, X.size, 1e-9)
    assert_close(other_outputs @ other_outputs.T, outputs[rows] @ outputs[rows].T, 1e-6)
