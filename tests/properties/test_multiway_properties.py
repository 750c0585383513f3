import math

import lsfast
import numpy as np
import pytest
from claims import (
    assert_alone_as_in_batch,
    assert_close,
    assert_descends,
    assert_finite,
    assert_loss,
    assert_orthonormal,
    attempt,
    squares,
    standard_scores,
)
from drawing import draws
from hypothesis import given
from oracles import design, outer_sum, scaled_residuals, unfold
from scipy.linalg import orth

CONSTRAINTS = [None, None, "nonnegative", "orthogonal", "unimodal", "fixed"]


def gappy_array(draw):
    """The array as a user holds it, its ``observed``, and its values with NaN where missing."""
    shape = draw.shape()
    held, X = draw.held(draw.values(*shape))
    gaps, marking = draw.gaps(shape), draw.one_of("observed", "masked", "nan")
    X[gaps] = np.nan
    if not gaps.any():
        return held, None, X
    if marking == "observed":
        return held, ~gaps, X
    return (np.ma.MaskedArray(held, gaps) if marking == "masked" else X.copy()), None, X


def parafac_options(draw, shape, rank):
    options = draw.iteration() | {"solver": draw.one_of("auto", "als")}
    if draw.flag():
        names = [draw.one_of(*CONSTRAINTS) for _ in shape]
        options["constraints"] = [
            draw.random.random((n, rank))
            if name == "fixed"
            else (None if name == "orthogonal" and n < rank else name)
            for name, n in zip(names, shape, strict=True)
        ]
    if draw.flag():
        options |= {"center": draw.subset(len(shape)), "scale": draw.subset(len(shape))}
    if draw.one_of(False, False, False, True):
        options |= {"init": [draw.values(n, rank) for n in shape], "n_starts": None}
    return options | {"ridge": draw.one_of(0, 0, 1e-3)}


def preprocessed_size(X, fit):
    for scale in fit.preprocessing.scales:
        X = X / scale
    return squares(X)


def assert_feasible(A, constraint):
    assert_close(np.sum(A**2, axis=0), 1, 1e-10)
    if isinstance(constraint, np.ndarray):
        assert_close(A, constraint / np.linalg.norm(constraint, axis=0))
    elif constraint == "orthogonal":
        assert_orthonormal(A)
    elif constraint is not None:
        assert A.min() >= 0
    if isinstance(constraint, str) and constraint == "unimodal":
        for column in A.T:
            assert_descends(column[column.argmax() :])
            assert_descends(column[column.argmax() :: -1])


@given(draws)
def test_parafac_is_feasible_and_reports_its_loss(draw):
    held, observed, X = gappy_array(draw)
    rank = draw.integer(1, 4)
    options = parafac_options(draw, X.shape, rank)
    fit = attempt(lsfast.parafac, held, rank, observed=observed, **options)

    seen = ~np.isnan(X)
    assert fit.n_missing == np.sum(~seen)
    assert_finite(fit.weights, fit.explained, fit.history, fit.reconstruct()[seen])
    for axis, constraint in enumerate(options.get("constraints", [None] * X.ndim)):
        A, known = fit.factors[axis], unfold(seen, axis).any(axis=1)
        if not isinstance(constraint, np.ndarray):
            assert np.isnan(A[~known]).all()
            A = A[known]
        assert_feasible(A, constraint)
    if "fixed" not in fit.constraints:
        assert_descends(np.append(fit.weights, 0))
    assert_loss(fit.loss, squares(scaled_residuals(X, fit)), preprocessed_size(X, fit))
    assert_descends(fit.history)


def scoring_condition(fit, seen):
    """That of one sample's normal equations, once its own offsets are eliminated."""
    if not seen.any():
        return 1
    steps, offsets = fit.preprocessing, [np.zeros((seen.sum(), 1))]
    scales = math.prod(steps.scales, start=np.ones(fit.shape))[0][seen]
    fibres = np.arange(seen.size).reshape(seen.shape)
    for axis in set(steps.center) - {0}:
        fibre = np.broadcast_to(fibres.min(axis - 1, keepdims=True), seen.shape)[seen]
        offsets.append((fibre[:, None] == np.unique(fibre)) / scales[:, None])
    cells, basis = np.nan_to_num(design(fit.factors, 0)[seen.ravel()]), orth(np.hstack(offsets))
    cells -= basis @ (basis.T @ cells)
    return 1 / max(np.linalg.eigvalsh(cells.T @ cells)[0], 1e-16)


@given(draws)
def test_parafac_scores_a_sample_alone_as_in_a_batch(draw):
    _, _, X = gappy_array(draw)
    rank = draw.integer(1, 3)
    fit = attempt(lsfast.parafac, X, rank, **parafac_options(draw, X.shape, rank))
    row = draw.integer(0, len(X) - 1)
    assert_finite(fit.transform(X)[~np.isnan(X).reshape(len(X), -1).all(axis=1)])
    # Rounding errors grow where the observed cells can hardly tell the components apart.
    tol = 1e-6 + 1e-14 * scoring_condition(fit, ~np.isnan(X[row]))
    assert_alone_as_in_batch(fit.transform, X, row, tol)
    alone, batch = fit.residual_ss(X[[row]]), fit.residual_ss(X)[[row]]
    assert_close(alone, batch, 1e-9, preprocessed_size(X, fit))


@given(draws)
def test_tucker_is_feasible_and_reports_its_loss(draw):
    shape = draw.shape()
    held, X = draw.held(draw.values(*shape))
    ranks = [draw.integer(1, min(n, 5)) for n in shape]
    fit = attempt(lsfast.tucker, held, ranks, **draw.iteration())

    assert fit.core.shape == tuple(ranks)
    model, total = fit.core, squares(X)
    for A in fit.factors:
        assert_orthonormal(A)
        model = np.tensordot(model, A, (0, 1))
    assert_loss(fit.loss, squares(X - model), total)
    assert_loss(fit.explained * total, total - fit.loss, total)
    assert_descends(fit.history, total)
    # Scoring solves for axis 0 anew, which cannot raise the loss.
    assert fit.residual_ss(held).sum() <= fit.loss + 1e-10 * total
    assert_alone_as_in_batch(fit.transform, X, draw.integer(0, len(X) - 1))


@given(draws)
def test_indscal_is_feasible_and_reports_its_loss(draw):
    m, n, rank = draw.length(1, 5), draw.length(2, 6), draw.integer(1, 4)
    distances, nonnegative, points = draw.flag(), draw.flag(), draw.values(m, n, 3)
    if distances:
        S = np.linalg.norm(points[:, :, None] - points[:, None], axis=-1)
    else:
        S = points * [1, 1, draw.one_of(1, -1)] @ points.mT
    held, S = draw.held(S + S.mT, dtypes=["f8", "f8", "f4", ">f8", "i2"])
    options = {"distances": distances, "nonnegative": nonnegative, **draw.iteration()}
    options["ridge"] = draw.one_of("auto", "auto", 0, 1e-3, 1e300)
    fit = attempt(lsfast.indscal, held, rank, **options)

    A, J = fit.coordinates, np.eye(n) - 1 / n
    products = -J @ S**2 @ J / 2 if distances else S
    assert_feasible(A, None)
    assert_finite(fit.saliences)
    assert not nonnegative or fit.saliences.min() >= 0
    with np.errstate(over="ignore", under="ignore"):
        total = squares(products)
    if total < np.inf:
        true = squares(products - outer_sum([fit.saliences, A, A]))
        assert_loss(fit.loss, true, total)
        assert_loss(fit.residual_ss(held).sum(), true, total, 1e-9)
    # Nearly equal dimensions magnify the rounding errors of the normal equations.
    tol = 1e-8 + 1e-14 * min(np.linalg.cond((A.T @ A) ** 2), 1e16)
    assert_alone_as_in_batch(fit.transform, S, draw.integer(0, m - 1), tol)


def clear_array(draw, shape, rank):
    """Separate, positive components with little noise, so that one minimum stands out."""
    factors = [np.eye(n, rank) + 0.3 * draw.random.random((n, rank)) for n in shape]
    X = outer_sum(factors)
    return X + 0.02 * X.std() * draw.random.normal(size=shape)


@pytest.mark.parametrize("method", [lsfast.parafac, lsfast.tucker])
@given(draws)
def test_units_and_order_do_not_matter(method, draw):
    rank, unit = draw.integer(1, 3), draw.one_of(1e-100, 1e-4, 7.0, 1e100)
    shape = [draw.integer(5, 8) for _ in range(draw.integer(3, 4))]
    X, options = clear_array(draw, shape, rank), {}
    if method is lsfast.parafac:
        X[draw.random.random(shape) < draw.one_of(0, 0.05)] = np.nan
        X[(range(rank),) * X.ndim] = 1.5
        options = {
            "constraints": draw.one_of(None, "nonnegative"),
            "solver": draw.one_of("auto", "als"),
        }
    places = np.ix_(*map(draw.random.permutation, shape))
    axes = draw.random.permutation(X.ndim)
    fit = method(X, rank, **options)
    other = method(unit * X[places].transpose(axes), rank, **options)
    assert_close(other.loss / unit**2, fit.loss, 1e-7)
    assert_close(other.reconstruct() / unit, fit.reconstruct()[places].transpose(axes), 1e-4)


@given(draws)
def test_parafac_takes_the_same_first_steps_in_any_unit(draw):
    """Ties, an undetermined step or a long, flat path would leave the outcome to rounding."""
    shape, rank = [draw.integer(5, 7) for _ in range(draw.integer(3, 4))], draw.integer(1, 3)
    X, unit = draw.random.normal(1, size=shape), draw.one_of(1e-100, 1e-4, 7.0, 1e100)
    X[draw.random.random(shape) < draw.one_of(0, 0.1)] = np.nan
    options = parafac_options(draw, shape, rank) | {"max_iter": 2, "n_starts": 1, "init": None}
    fit = lsfast.parafac(X, rank, **options)
    other = lsfast.parafac(X * unit, rank, **options)
    assert_close(other.explained, fit.explained, 1e-9, 1)
    seen = ~np.isnan(X)
    assert_close(other.reconstruct()[seen] / unit, fit.reconstruct()[seen], 1e-6)


@given(draws)
def test_indscal_ignores_units_and_order(draw):
    m, n, rank = draw.integer(4, 8), draw.integer(5, 9), draw.integer(1, 3)
    A = standard_scores(np.eye(n, rank) + 0.3 * draw.random.random((n, rank)))
    S = outer_sum([np.eye(m, rank) + 0.3 * draw.random.random((m, rank)), A, A])
    S = S + 0.01 * draw.random.normal(size=S.shape)
    S, unit, nonnegative = S + S.mT, draw.one_of(1e-100, 7.0, 1e100), draw.flag()
    stimuli = draw.random.permutation(n)
    places = np.ix_(draw.random.permutation(m), stimuli, stimuli)
    fit = lsfast.indscal(S, rank, nonnegative=nonnegative)
    other = lsfast.indscal(unit * S[places], rank, nonnegative=nonnegative)
    assert_close(other.loss / unit**2, fit.loss, 1e-7)
    assert_close(other.reconstruct() / unit, fit.reconstruct()[places], 1e-5)
