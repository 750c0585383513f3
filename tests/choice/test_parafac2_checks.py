"""select_rank, split_half, match and core_consistency on PARAFAC2."""

import lsfast
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from oracles import planted_slices, shifted_peaks

ROWS = [20, 31, 25, 40, 22, 28, 35, 24, 30, 27]
N = "nonnegative"


def with_holes(slices, share=0.1):
    rng = np.random.default_rng(1)
    return [np.where(rng.random(x.shape) < share, np.nan, x) for x in slices]


def as_frames(slices):
    names = [f"v{j}" for j in range(slices[0].shape[1])]
    return {f"run{k}": pd.DataFrame(x, columns=names) for k, x in enumerate(slices)}


def test_match_undoes_order_and_every_sign():
    _, (A, B, C) = planted_slices(ROWS, 12, 3)
    order, flips = [2, 0, 1], np.array([1, -1, 1, 1, -1, -1, 1, 1, -1, 1.0])
    of_a, of_c = np.array([1, -1, -1]), np.array([-1, -1, 1])
    other_a, other_c = A[:, order] * of_a * flips[:, None], C[:, order] * of_c
    other_b = [b[:, order] * of_a * of_c * flip for b, flip in zip(B, flips, strict=True)]
    found = lsfast.match((A, B, C), (other_a, other_b, other_c))
    assert found.axes == (0, 1, 2)
    assert found.similarity == pytest.approx(1)
    assert np.allclose(other_a[:, found.order] * found.signs[0] * found.slice_signs[:, None], A)
    for b, other, sign in zip(B, other_b, found.slice_signs, strict=True):
        assert np.allclose(other[:, found.order] * found.signs[1] * sign, b)
    by_phi = lsfast.match((A, B, C), (other_a[:6], other_b[:6], other_c))
    assert by_phi.axes == (1, 2)
    assert by_phi.similarity == pytest.approx(1)
    shorter = [np.linalg.qr(b, mode="r") for b in other_b]
    same_amounts = lsfast.match((A, B, C), (other_a, shorter, other_c), axes=(0, 1, 2))
    assert same_amounts.similarity == pytest.approx(1)


def test_match_sees_other_profiles_and_another_phi():
    _, (A, B, C) = planted_slices(ROWS, 12, 3)
    turned = planted_slices(ROWS, 12, 3, seed=1)[1][1]
    assert lsfast.match((A, B, C), (A, turned, C)).similarity < 0.3
    assert lsfast.match((A, B, C), (A, turned, C), axes=(1, 2)).similarity == pytest.approx(1)
    parallel = planted_slices(ROWS, 12, 3, congruence=0.99)[1][1]
    assert lsfast.match((A, B, C), (A, parallel, C), axes=(1, 2)).similarity < 0.9
    with pytest.raises(ValueError, match="B alone"):
        lsfast.match((A, B, C), (A, B, C), axes=1)
    with pytest.raises(ValueError, match="a B for each"):
        lsfast.match((A, B, C), (A, B[1:], C))


def test_match_takes_results_labels_and_more_components():
    slices, truth = planted_slices(ROWS, 12, 3)
    frames = as_frames(slices)
    fit = lsfast.parafac2(frames, 3)
    assert lsfast.match(fit, truth).similarity > 0.98
    assert lsfast.match(fit, fit.factors).similarity == pytest.approx(1)
    backwards = {name: frames[name].iloc[:, ::-1] for name in reversed(frames)}
    assert lsfast.match(fit, lsfast.parafac2(backwards, 3)).similarity == pytest.approx(1)
    A, B, C = truth
    for axes in (None, (1, 2)):
        two = lsfast.match((A[:, :2], [b[:, :2] for b in B], C[:, :2]), fit, axes=axes)
        assert two.similarity > 0.98


def test_match_with_parafac_where_nothing_shifts():
    A, B, C = np.random.default_rng(0).random((3, 9, 2))
    fit = lsfast.parafac2(np.einsum("ir,jr,kr->ijk", A, B, C), 2)
    assert lsfast.match(fit, [A, B, C]).similarity == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("share", [0, 0.1])
def test_core_consistency_follows_the_definition(share):
    slices = with_holes(planted_slices(ROWS, 8, 3, noise=0.8)[0], share)
    fit = lsfast.parafac2(slices, 3, center=True, scale=True)
    A, B, C = fit.factors
    F = np.linalg.cholesky(fit.phi).T
    filled = [np.where(np.isnan(x), m, x) for x, m in zip(slices, fit.reconstruct(), strict=True)]
    bases = [b @ np.linalg.inv(F) for b in B]
    Y = np.array([p.T @ ((x - fit.mean) / fit.scale) for p, x in zip(bases, filled, strict=True)])
    core = np.linalg.lstsq(np.kron(np.kron(A * fit.weights, F), C), Y.ravel())[0]
    core[::13] -= 1
    assert lsfast.core_consistency(slices, fit) == pytest.approx(100 * (1 - core @ core / 3))


def test_core_consistency_aligns_and_checks_the_slices():
    slices = planted_slices(ROWS, 8, 2)[0]
    frames = as_frames(slices)
    fit = lsfast.parafac2(frames, 2)
    backwards = {name: frames[name].iloc[:, ::-1] for name in reversed(frames)}
    assert lsfast.core_consistency(backwards, fit) == pytest.approx(100, abs=0.1)
    for wrong, text in [
        (slices[1:], "10 fitted slices"),
        (slices[::-1], "fitted shape"),
        (with_holes(slices), "missing cells"),
    ]:
        with pytest.raises(ValueError, match=text):
            lsfast.core_consistency(wrong, fit)


@pytest.mark.parametrize(
    ("rank", "n_columns", "noise", "share"),
    [(1, 12, 0.3, 0), (2, 12, 0, 0), (3, 6, 0.1, 0), (4, 20, 0.1, 0), (3, 15, 0.1, 0.2)],
)
def test_select_rank_finds_planted_ranks(rank, n_columns, noise, share):
    slices = with_holes(planted_slices(ROWS, n_columns, rank, noise)[0], share)
    selection = lsfast.select_rank(slices, rank + 2)
    assert selection.best == rank
    assert selection.fit.converged
    assert not selection.fit.degenerate
    assert selection.fit.loss == lsfast.parafac2(slices, rank).loss
    assert np.isfinite(selection.held_out_error).all()


def test_select_rank_passes_over_a_degenerate_model():
    slices = planted_slices(ROWS, 20, 4, noise=0.3)[0]
    with pytest.warns(lsfast.DegeneracyWarning):
        lsfast.parafac2(slices, 4)
    selection = lsfast.select_rank(slices, 5)
    assert selection.best == 3 < selection.best_predicting
    assert "rank 4 is degenerate" in selection.reason


def test_held_out_errors_are_on_the_preprocessed_scale():
    slices = planted_slices(ROWS, 12, 2)[0]
    moved = [1e3 + x * np.geomspace(1e-3, 1e3, 12) for x in slices]
    one, other = (lsfast.select_rank(x, 2, center=True, scale=True) for x in (slices, moved))
    assert one.held_out_error == pytest.approx(other.held_out_error, rel=1e-2)


@pytest.mark.parametrize("constraints", [None, N])
def test_select_rank_on_shifted_peaks(constraints):
    slices = np.array(shifted_peaks()[0])
    selection = lsfast.select_rank(slices, 5, model="parafac2", constraints=constraints)
    assert selection.best == 3
    assert selection.fit.constraints == (constraints,) * 3


def test_a_grouped_frame_keeps_its_labels_and_plots():
    frames = as_frames(planted_slices(ROWS[:3], 10, 2, noise=0.01)[0])
    grouped = pd.concat(frames, names=["run"]).reset_index("run").groupby("run")
    selection = lsfast.select_rank(grouped, 3, constraints=(N, None, None))
    assert selection.best == 2
    assert selection.fit.labels.coords[0].tolist() == list(frames)
    assert np.isnan(selection.split_half[1:]).all()
    plt.switch_backend("agg")
    assert len(lsfast.plot.rank_selection(selection)) == 3
    plt.close("all")


def test_split_half():
    frames = as_frames(planted_slices(ROWS * 2, 12, 3)[0])
    halves = lsfast.split_half(frames, 3, n_splits=4, constraints=(N, None, None))
    assert halves.axes == (1, 2)
    assert halves.similarity > 0.97
    for fit, chosen in zip(halves.fits, halves.samples, strict=True):
        assert fit.labels.coords[0].tolist() == [f"run{k}" for k in chosen]
    started = lsfast.split_half(frames, 3, n_splits=2, init=lsfast.parafac2(frames, 3))
    assert started.similarity > 0.97


def test_few_slices_and_bad_options():
    slices = planted_slices(ROWS, 8, 2)[0]
    with pytest.raises(ValueError, match="too few slices"):
        lsfast.split_half(slices[:3], 2)
    with pytest.warns(lsfast.FitWarning) as caught:
        lsfast.split_half(slices[:6], 2)
    assert "only 6 slices" in str(caught[0].message)
    with pytest.raises(TypeError, match="of parafac2's"):
        lsfast.select_rank(slices, 2, observed=True)
    with pytest.raises(ValueError, match="8 observed columns"):
        lsfast.select_rank(slices, 9)
    with pytest.raises(ValueError, match="model"):
        lsfast.select_rank(slices, 2, model="tucker")
