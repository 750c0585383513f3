"""INDSCAL with missing judgements, condensed distances, named subjects and scaling."""

import lsfast
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform

N = 9


def condensed(noise=0.05, n_subjects=6):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(N, 2))
    pairs = np.array([pdist(points * own) for own in rng.uniform(0.3, 1, (n_subjects, 2))])
    return pairs * rng.normal(1, noise, pairs.shape)


def square(pairs):
    return np.array([squareform(row, checks=False) for row in pairs])


def centred(squares):
    J = np.eye(N) - 1 / N
    return -0.5 * J @ squares @ J


def with_holes(pairs, share=0.3):
    return np.where(np.random.default_rng(1).random(pairs.shape) < share, np.nan, pairs)


def best_residuals(D, model):
    """Of the scalar products, with the missing squared distances found by regression."""
    known = (centred(np.nan_to_num(D) ** 2) - model).ravel()
    holes = np.eye(N * (N - 1) // 2)[np.isnan(squareform(D, checks=False))]
    design = centred(square(holes)).reshape(len(holes), -1).T
    return (known - design @ np.linalg.lstsq(design, known)[0]).reshape(N, N)


@pytest.mark.parametrize("nonnegative", [True, False])
@pytest.mark.parametrize("distances", [True, False])
def test_missing_judgements_give_a_minimum(distances, nonnegative):
    D = square(with_holes(condensed()))
    S = D if distances else centred(square(condensed()) ** 2) + 0 * D
    fit = lsfast.indscal(S, 2, distances=distances, nonnegative=nonnegative)
    model = fit.reconstruct()
    E = np.array(list(map(best_residuals, D, model))) if distances else np.nan_to_num(S - model)
    A = fit.coordinates
    assert (fit.converged, fit.degenerate, fit.n_missing) == (True, False, np.isnan(S).sum())
    assert fit.loss == pytest.approx(np.sum(E**2))
    assert_allclose(np.einsum("kij,ih,jh->kh", E, A, A), 0, atol=1e-9)
    assert_allclose(np.einsum("kij,jh,kh->ih", E, A, fit.saliences), 0, atol=1e-4)
    assert_allclose(fit.transform(S), fit.saliences)
    assert_allclose(fit.residual_ss(S), np.sum(E**2, axis=(1, 2)))


@pytest.mark.parametrize("unit", [1, 1e-60])
def test_exact_distances_are_completed_exactly(unit):
    pairs = condensed(noise=0)
    fit = lsfast.indscal(with_holes(pairs, 0.4) * unit, 2, distances=True)
    assert_allclose(fit.reconstruct() / unit**2, centred(square(pairs) ** 2), atol=1e-5)


def test_every_form_gives_the_same_fit():
    pairs = condensed()
    D, names = square(pairs), list("uvwxyz")
    expected = lsfast.indscal(D, 2, distances=True)
    upper = np.broadcast_to(np.triu(np.ones((N, N), bool)), D.shape)
    frames = [pd.DataFrame(own, list("abcdefghi"), list("abcdefghi")) for own in D]
    frames[1] = frames[1].iloc[::-1, ::-1]
    named = [
        pd.DataFrame(pairs, names),
        *(dict(zip(names, each, strict=True)) for each in (pairs, D, frames)),
    ]
    triangles = [np.where(upper, np.nan, D), np.ma.array(np.where(upper, -9, D), mask=upper)]
    for i, S in enumerate([*named, pairs, list(pairs), *triangles]):
        fit = lsfast.indscal(S, 2, distances=True)
        assert_allclose(fit.saliences, expected.saliences, rtol=1e-5)
        assert_allclose(fit.transform(S), expected.saliences, rtol=1e-5)
        assert fit.n_missing == 0
        if i < len(named):
            assert list(fit.labels.coords[0]) == names


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize("distances", [True, False])
def test_scaled_subjects_count_alike(distances, share, tmp_path):
    products = centred(square(condensed()) ** 2)
    D = square(with_holes(condensed(), share))
    S = D if distances else products + 0 * D
    sizes = 10.0 ** np.arange(6)[:, None, None]
    fit = lsfast.indscal(S, 2, distances=distances, scale=True)
    lsfast.indscal(S * sizes, 2, distances=distances, scale=True).save(tmp_path / "fit.npz")
    other = lsfast.load(tmp_path / "fit.npz")
    assert_allclose(other.saliences, fit.saliences, rtol=1e-5)
    assert_allclose(other.reconstruct() / sizes ** (1 + distances), fit.reconstruct(), atol=1e-4)
    assert_allclose(other.transform(S), other.saliences)
    norms = np.linalg.norm(products, axis=(1, 2))
    assert_allclose(fit.scales, norms, rtol=0.25 if share else 1e-12)
    if not share:
        assert fit.loss == pytest.approx(lsfast.indscal(products / norms[:, None, None], 2).loss)


def test_subjects_and_stimuli_without_judgements():
    D = square(condensed())
    rest = lsfast.indscal(D[1:], 2, distances=True)
    D[0] = np.nan
    with pytest.warns(lsfast.FitWarning, match=r"no judgement.*u"):
        fit = lsfast.indscal(dict(zip("uvwxyz", D, strict=True)), 2, distances=True)
    assert_allclose(fit.saliences[1:], rest.saliences, rtol=1e-5)
    assert np.isnan([fit.saliences[0], fit.transform(D)[0]]).all()
    D[:, 3] = D[:, :, 3] = np.nan
    with pytest.raises(ValueError, match=r"no subject has judged.*3"):
        lsfast.indscal(D, 2, distances=True)


def test_bad_input_names_its_cause():
    pairs = with_holes(condensed())
    lopsided, negative = square(pairs), square(pairs)
    lopsided[2, 0, 1], lopsided[2, 1, 0] = 1, 2
    negative[3, 0, 1] = -1
    for S, distances, message in [
        (pairs, None, "distances=True"),
        (square(pairs), None, "distances=True"),
        (pairs[:, 1:], True, "condensed"),
        (square(pairs)[0], True, "subject axis"),
        (lopsided, True, r"S\[2\] is not symmetric"),
        (negative, True, r"negative distance at index \(3, 0, 1\)"),
        ({}, True, "axes"),
    ]:
        with pytest.raises(ValueError, match=message):
            lsfast.indscal(S, 2, distances=distances)
