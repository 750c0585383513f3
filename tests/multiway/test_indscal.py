import warnings

import lsfast
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls

EXAMPLE = [[[1, -2], [-2, 5]], [[5, -3], [-3, 2]], [[1, 1], [1, 2]]]


def judgements(subjects=12, n=10, rank=3, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(n, rank))
    errors = noise * rng.normal(size=(subjects, n, n))
    return A * rng.random((subjects, 1, rank)) @ A.T + errors + errors.transpose(0, 2, 1)


@pytest.mark.parametrize("case", ["helm_rank2", "helm_rank3", "kinship"])
@pytest.mark.parametrize("kind", ["nonnegative", "unconstrained"])
def test_reference(reference, case, kind):
    folder, expected = reference("indscal", case)
    S = np.moveaxis(np.load(folder / "X.npz")["X"], -1, 0)
    fit = lsfast.indscal(S, expected["rank"], nonnegative=kind == "nonnegative")
    A, saliences = np.array(expected[kind]["A"]), np.array(expected[kind]["saliences"])
    assert (fit.ridge, fit.degenerate, fit.converged) == (0, False, True)
    assert fit.loss == pytest.approx(expected[kind]["loss"], rel=1e-10)
    order = abs(fit.coordinates.T @ A).argmax(axis=0)
    got = fit.coordinates[:, order]
    assert_allclose(got * np.sign((got * A).sum(axis=0)), A, atol=1e-5)
    assert_allclose(fit.saliences[:, order], saliences, atol=2e-5 * saliences.max())


def test_worked_examples():
    free, bounded = lsfast.indscal(EXAMPLE, 2, nonnegative=False), lsfast.indscal(EXAMPLE, 2)
    assert free.loss == pytest.approx(4.654062015647, abs=1e-9)
    assert_allclose(free.saliences[2], [-0.46673192315, 1.935554121291], atol=1e-6)
    assert bounded.loss == pytest.approx(4.81444911517, abs=1e-9)
    assert_allclose(bounded.saliences[1:], [[6.851449252132, 0], [0, 1.756027667944]], atol=1e-6)


def test_slices_on_which_splitting_fails():
    assert lsfast.indscal([[[1, 0], [0, -1]], [[0, 1], [1, 0]]], 1).loss == pytest.approx(3)
    assert lsfast.indscal([np.eye(2), 2 * np.eye(2)], 2).loss < 1e-20
    slices = [[[3, 1, 0], [1, 3, 0], [0, 0, 0]], [[3, -1, 0], [-1, 3, 0], [0, 0, 1]]]
    assert lsfast.indscal(slices, 1).loss == pytest.approx(21)


@pytest.mark.parametrize("n", [10, 60])
@pytest.mark.parametrize("rank", [2, 3, 5])
def test_no_step_of_sympres_improves_the_fit(n, rank):
    S = judgements(n=n, noise=1)
    fit = lsfast.indscal(S, rank)
    A, C, residuals = fit.coordinates, fit.saliences, S - fit.reconstruct()
    assert fit.converged
    assert fit.loss == pytest.approx(np.sum(residuals**2), rel=1e-11)
    assert fit.loss == fit.history[-1] == fit.start_losses.min()
    assert np.all(np.diff(fit.history) <= 0)
    design = (A[:, None] * A).reshape(-1, rank)
    assert_allclose(C, [nnls(design, X.ravel())[0] for X in S], atol=1e-9)
    for a, c in zip(A.T, C.T, strict=True):
        leading = np.linalg.eigh(np.tensordot(c, residuals, 1) + c @ c * np.outer(a, a))[1][:, -1]
        assert abs(leading @ a) == pytest.approx(1, abs=1e-9)
    assert_allclose(fit.transform(S[3:4]), C[3:4], atol=1e-9)
    assert_allclose(fit.residual_ss(S), np.sum(residuals**2, axis=(1, 2)))


@pytest.mark.parametrize("n", [10, 60])
def test_exact_data(n):
    S = judgements(n=n, noise=0)
    fit = lsfast.indscal(S, 3)
    assert max(fit.loss, np.sum((S - fit.reconstruct()) ** 2)) < 1e-20 * np.sum(S**2)
    # Spare dimensions leave flat valleys, and rounding decides which starts end in them.
    for k in range(6):
        with pytest.warns(lsfast.FitWarning, match="redundant"):
            fit = lsfast.indscal(S * (1 + k * 1e-15), 5)
        assert fit.converged
        assert fit.loss < 1e-20 * np.sum(S**2)


@pytest.mark.parametrize("n", [10, 60])
def test_distances_are_double_centred(n):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n, 3)) * rng.random((8, 1, 3)) + 0.1 * rng.normal(size=(8, n, 3))
    D = np.linalg.norm(points[:, :, None] - points[:, None], axis=-1)
    J = np.eye(n) - 1 / n
    expected = lsfast.indscal(-J @ D**2 @ J / 2, 3)
    for unit in (1, 1e-70, 1e70):
        fit = lsfast.indscal(D * unit, 3, distances=True)
        assert fit.loss / unit**4 == pytest.approx(expected.loss, rel=1e-9)
        assert_allclose(fit.coordinates, expected.coordinates, atol=1e-6)
        assert_allclose(fit.transform(D[:1] * unit), fit.saliences[:1])
        assert fit.residual_ss(D * unit).sum() == pytest.approx(fit.loss, rel=1e-9, abs=0)
    with pytest.raises(ValueError, match="negative distance"):
        lsfast.indscal(-D, 2, distances=True)
    with pytest.raises(ValueError, match=r"must be 0 at index \(0, 0, 0\)"):
        lsfast.indscal(D + 1, 2, distances=True)


@pytest.mark.parametrize("n", [10, 60])
def test_units_layouts_and_threads_do_not_matter(n):
    S = np.round(10 * judgements(n=n))
    fit = lsfast.indscal(S, 3, threads=1)
    assert_array_equal(lsfast.indscal(S, 3, threads=3).coordinates, fit.coordinates)
    rounded = S * (1 + 1e-7 * np.random.default_rng(0).normal(size=S.shape))
    variants = [S * 1e150, S * 1e-150, (S * 1e20).astype("f4"), S.astype("i2"), S.astype(">f8")]
    for data in [*variants, np.asfortranarray(S), S[::-1], S.tolist(), rounded]:
        assert_allclose(lsfast.indscal(data, 3).coordinates, fit.coordinates, atol=1e-6)
    assert lsfast.indscal(S, 3, init=fit).loss == pytest.approx(fit.loss, rel=1e-11)


def test_a_dimension_without_saliences_is_revived():
    S = [np.diag([3, 2, -5.0]), np.diag([1, 4, -5.0])]
    assert lsfast.indscal(S, 2, init=np.eye(3)[:, [0, 2]]).loss == pytest.approx(50)


def test_nothing_to_fit():
    for S in (np.zeros((4, 5, 5)), [-np.eye(5)]):
        with pytest.warns(lsfast.FitWarning, match="saliences are zero"):
            fit = lsfast.indscal(S, 2)
        assert fit.loss == pytest.approx(np.sum(np.square(S)))
        assert_allclose(np.linalg.norm(fit.coordinates, axis=0), 1)
    S = judgements()
    S[0] = 0
    assert not lsfast.indscal(S, 3).saliences[0].any()


def test_free_saliences_can_diverge():
    S = [[[0, 1], [1, 0]], [[1, 0], [0, 0]]]
    with pytest.warns(lsfast.DegeneracyWarning, match="dimensions 0 and 1"):
        assert lsfast.indscal(S, 2, nonnegative=False).degenerate
    assert not lsfast.indscal(S, 2).degenerate


def test_bad_input():
    S = judgements()
    with pytest.raises(ValueError, match="subject axis is last"):
        lsfast.indscal(np.moveaxis(S, 0, -1), 2)
    with pytest.raises(ValueError, match="first axis"):
        lsfast.indscal(np.moveaxis(S[:10], 0, -1), 2)
    with pytest.raises(ValueError, match="limit"):
        lsfast.indscal(S, 10**6)
    with pytest.raises(ValueError, match="9 stimuli"):
        lsfast.indscal(S, 2).transform(S[:, :9, :9])
    for value, message in (
        (S[4, 1, 2] + 0.01, r"S\[4\] is not symmetric"),
        (np.inf, r"infinite at index \(4, 1, 2\)"),
    ):
        S[4, 1, 2] = value
        with pytest.raises(ValueError, match=message):
            lsfast.indscal(S, 2)


@pytest.mark.parametrize("seed", range(4))
def test_dimensions_as_weak_as_noise_are_sought_on_the_full_data(seed):
    S, rng = judgements(subjects=6, n=45, seed=seed), np.random.default_rng(seed)
    best = min(lsfast.indscal(S, 4, init=rng.normal(size=(45, 4))).loss for _ in range(6))
    assert lsfast.indscal(S, 4).loss <= best * (1 + 1e-9)


def test_one_new_subject_needs_its_axis():
    S = np.array([np.diag([3.0, 2, 1]), np.diag([1.0, 2, 4])])
    with pytest.raises(ValueError, match="subject axis"):
        lsfast.indscal(S, 2).transform(S[0])


def test_a_labelled_init_is_aligned_by_name():
    names = list("abcdefghij")
    S = xr.DataArray(judgements(), {"row": names, "column": names}, ("subject", "row", "column"))
    fit, order = lsfast.indscal(S, 3), np.random.default_rng(0).permutation(10)
    shuffled, frame = S[:, order][:, :, order], pd.DataFrame(fit.coordinates, names)
    array = xr.DataArray(fit.coordinates, {"row": names}, ("row", "dimension"))
    for data in (shuffled, [matrix.to_pandas() for matrix in shuffled]):
        for init in (fit, frame, array):
            assert lsfast.indscal(data, 3, init=init).history[0] == pytest.approx(fit.loss)
    assert lsfast.indscal(shuffled, 3, init=array.T).history[0] == pytest.approx(fit.loss)
    with pytest.raises(ValueError, match="init lacks the label 'a'"):
        lsfast.indscal(S, 3, init=frame.rename({"a": "z"}))


def test_a_late_subject_can_revive_a_dimension():
    S = [np.diag([3, -1, -5.0])] * 250 + [np.diag([1, 4, -5.0])]
    assert lsfast.indscal(S, 2, init=np.eye(3)[:, [0, 2]]).loss == pytest.approx(250 * 26 + 25)


def test_the_loss_is_true_where_dimensions_cancel():
    S = np.array(
        [
            [[-54.80198, 256.22261], [256.22261, -1042.50433]],
            [[0.09673, 5.56336], [5.56336, -27.06792]],
        ]
    )
    with warnings.catch_warnings(action="ignore", category=lsfast.FitWarning):
        fits = [
            lsfast.indscal(S, 2, nonnegative=False, ridge=ridge, n_starts=1, rng=seed)
            for ridge in (0, "auto")
            for seed in range(8)
        ]
    assert any(fit.degenerate for fit in fits)
    for fit in fits:
        assert fit.loss == pytest.approx(np.sum((S - fit.reconstruct()) ** 2), rel=1e-8)


@pytest.mark.parametrize("kind", ["array", "file", "dask"])
def test_a_zero_diagonal_needs_a_stated_meaning(kind, tmp_path):
    def held(array):
        if kind == "file":
            return pytest.importorskip("zarr").create_array(tmp_path, data=array, overwrite=True)
        return pytest.importorskip("dask.array").from_array(array, 3) if kind == "dask" else array

    rng = np.random.default_rng(0)
    points = rng.normal(size=(9, 2)) * rng.uniform(0.2, 1, (6, 1, 2))
    D = np.linalg.norm(points[:, :, None] - points[:, None], axis=3)
    with pytest.raises(ValueError, match="pass distances=True, or distances=False"):
        lsfast.indscal(held(D), 2)
    as_given = lsfast.indscal(held(D), 1, distances=False)
    assert_allclose(as_given.transform(held(D)), as_given.saliences, atol=1e-8)
    of_products = lsfast.indscal(held(points @ points.swapaxes(1, 2)), 2)
    for score in (of_products.transform, of_products.residual_ss):
        with pytest.raises(ValueError, match="the fit was to scalar products"):
            score(held(D))
    D[-1, 2, 2] = 1
    assert not lsfast.indscal(held(D), 1).distances


@pytest.mark.parametrize("distances", [False, True])
def test_explained_is_a_share_of_the_scalar_products_and_grows_with_the_rank(distances):
    points = np.random.default_rng(0).normal(size=(6, 9, 5))
    points -= points.mean(axis=1, keepdims=True)
    S = points @ points.swapaxes(1, 2)
    data = np.linalg.norm(points[:, :, None] - points[:, None], axis=3) if distances else S
    fits = [lsfast.indscal(data, rank, distances=distances) for rank in range(1, 5)]
    for fit in fits:
        left = np.sum((S - fit.reconstruct()) ** 2) / np.sum(S**2)
        assert fit.explained == pytest.approx(1 - left)
    assert np.all(np.diff([fit.explained for fit in fits]) > 0)
