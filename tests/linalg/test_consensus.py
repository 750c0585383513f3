import lsfast
import numpy as np
import pandas as pd
import pytest
from lsfast import linalg
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

rng = np.random.default_rng(0)
SHAPE = rng.normal(size=(9, 3))
TURNS = Rotation.from_quat(rng.normal(size=(6, 4))).as_matrix()
EXACT = SHAPE @ TURNS * rng.uniform(0.5, 3, (6, 1, 1)) + rng.normal(size=(6, 1, 3))
NOISY = (EXACT + 0.3 * rng.normal(size=EXACT.shape)) * np.reshape([1, 1, -1, 1, 1, 1], (6, 1, 1))


@pytest.mark.parametrize("reflection", [True, False])
@pytest.mark.parametrize("scale", [True, False])
def test_no_configuration_can_come_closer(scale, reflection):
    fit = linalg.superimpose_all(NOISY, scale=scale, reflection=reflection)
    moved = fit.scales[:, None, None] * NOISY @ fit.rotations + fit.translations[:, None]
    assert_allclose(fit.aligned, moved, atol=1e-12)
    assert_allclose(fit.consensus, moved.mean(axis=0), atol=1e-12)
    assert_allclose(fit.losses, np.sum((moved - fit.consensus) ** 2, axis=(1, 2)))
    total = np.sum((NOISY - NOISY.mean(axis=1, keepdims=True)) ** 2)
    assert np.sum(moved**2) == pytest.approx(total)
    assert fit.loss == pytest.approx(fit.losses.sum()) == pytest.approx(total * (1 - fit.explained))
    assert np.linalg.det(fit.rotations).round().tolist() == [1, 1, -1 if reflection else 1, 1, 1, 1]
    singles = [linalg.superimpose(each, fit.consensus, reflection=reflection) for each in moved]
    assert_allclose([each.rotation for each in singles], [np.eye(3)] * 6, atol=1e-6)
    # Under a fixed sum of squares, the best scales leave all with the same regression slope.
    assert_allclose(
        [each.scale for each in singles] if scale else fit.scales,
        fit.explained if scale else 1,
        1e-6,
    )


def test_two_configurations_are_ordinary_procrustes():
    pair = linalg.superimpose(NOISY[1], NOISY[0], scale=False)
    fit = linalg.superimpose_all(NOISY[:2], scale=False)
    assert fit.loss == pytest.approx(pair.loss / 2)
    assert_allclose(fit.rotations, [np.eye(3), pair.rotation], atol=1e-9)


@pytest.mark.parametrize("unit", [1e-150, 1, 1e150])
def test_copies_of_one_shape_coincide(unit):
    fit = linalg.superimpose_all(EXACT * unit)
    assert fit.converged
    assert_allclose(fit.aligned / unit, [fit.consensus / unit] * 6, atol=1e-12)


def test_flat_shapes_are_not_mirrored():
    assert_allclose(np.linalg.det(linalg.superimpose_all(NOISY[:, :3]).rotations), 1)


def test_labelled_configurations():
    expected = linalg.superimpose_all(NOISY)
    frames = {f"skull {k}": pd.DataFrame(X, [*"abcdefghi"], [*"xyz"]) for k, X in enumerate(NOISY)}
    long = pd.concat(frames, names=["skull"]).reset_index(0).reset_index(drop=True)
    frames["skull 3"] = frames["skull 3"].iloc[::-1, ::-1]
    for given in frames, long.groupby("skull"):
        fit = linalg.superimpose_all(given)
        assert_allclose(fit.aligned, expected.aligned, atol=1e-12)
        assert list(fit.to_pandas()["losses"].index) == list(frames)


def test_a_stopped_fit_goes_on():
    with pytest.warns(lsfast.ConvergenceWarning):
        early = linalg.superimpose_all(NOISY, max_iter=1)
    fit = linalg.superimpose_all(NOISY, init=early)
    assert fit.loss == pytest.approx(linalg.superimpose_all(NOISY).loss)
    assert fit.loss < early.loss


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ([], "needs at least 2"),
        ([SHAPE[1:]], r"configurations\[1\] has shape \(8, 3\)"),
        ([SHAPE * 0 + 0.1], r"all points of configurations\[1\] coincide"),
        ([np.where(SHAPE > 1, np.nan, SHAPE)], r"configurations\[1\] has a missing cell"),
    ],
)
def test_bad_configurations(others, message):
    with pytest.raises(ValueError, match=message):
        linalg.superimpose_all([SHAPE, *others])
