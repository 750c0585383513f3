import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import lsfast
import numpy as np
import pytest
import xarray as xr
from oracles import outer_sum, planted


def test_finds_the_planted_rank_of_a_seeded_suite():
    found = []
    for seed, rank in enumerate([*range(2, 9)] * 2):
        noise, missing = (0.1, 0.2, 0.3)[seed % 3], (0, 0.2)[seed % 2]
        X, _ = planted((18, 16, 14), rank, noise, seed, missing=missing)
        found.append(lsfast.select_rank(X, range(1, rank + 3)).best == rank)
    assert np.mean(found) >= 0.9


@pytest.mark.parametrize("case", ["amino", "amino_missing"])
def test_amino_has_three_components(reference, case):
    folder, expected = reference("parafac", case)
    selection = lsfast.select_rank(np.load(folder / "X.npz")["X"], 6)
    assert selection.best == 3
    assert selection.fit.loss <= expected["loss"] * (1 + expected["rtol"]["loss"])


@pytest.mark.parametrize(
    ("shape", "missing", "options"),
    [
        ((12, 10, 8), 0, {}),
        ((9, 8, 7, 6), 0.2, {"constraints": "nonnegative"}),
        ((20, 14, 12), 0.1, {"center": 0, "scale": 1}),
        ((20, 14, 12), 0, {"solver": "als", "n_starts": 3, "max_iter": 1000}),
        ((50, 50, 45), 0, {}),
        ((90, 80, 75), 0, {}),
        ((90, 80, 75), 0.2, {}),
    ],
)
def test_table_describes_fits_to_all_cells(shape, missing, options):
    X, _ = planted(shape, 3, 0.02, positive=True, missing=missing)
    selection = lsfast.select_rank(X, [4, 2, 3], **options)
    assert (selection.best, selection.ranks.tolist()) == (3, [2, 3, 4])
    alone = lsfast.parafac(X, 3, **options)
    assert selection.fit.converged
    assert selection.fit.loss == pytest.approx(alone.loss, rel=1e-7)
    assert selection.explained[1] == pytest.approx(alone.explained)
    assert selection.core_consistency[1] == pytest.approx(
        lsfast.core_consistency(X, alone), abs=0.1
    )
    assert 0.6 < selection.held_out_error[1] / (1 - alone.explained) < 2
    assert selection.agreement[1] > 0.5
    assert selection.split_half[1] > 0.95
    assert selection.to_pandas().shape == (3, 7)


@pytest.mark.parametrize("shape", [(15, 14, 13), (90, 80, 75)])
def test_held_out_cells_do_not_leak(shape):
    selection = lsfast.select_rank(np.random.default_rng(0).normal(size=shape), 4)
    assert selection.explained[-1] > 0
    assert selection.held_out_error[-1] > 1
    assert selection.best == 1


@pytest.mark.parametrize("shape", [(12, 10, 8), (90, 80, 75)])
def test_exact_data_in_any_unit(shape):
    X, _ = planted(shape, 3, 0, positive=True)
    for scaled in (X * 1e150, X * 1e-150, X.astype("f4")):
        assert lsfast.select_rank(scaled, 5).best == 3


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_losses_beyond_float64_leave_only_the_agreement_unknown(unit):
    selection = lsfast.select_rank(planted((12, 10, 8), 2)[0] * unit, 3)
    assert selection.best == 2
    assert np.isnan(selection.agreement).all()


def test_other_threads_keep_their_warnings():
    """The callback runs while select_rank holds back the warnings of its own trial fits."""
    filters, errors = list(warnings.filters), []

    def meanwhile(iteration, loss):
        if not errors:
            with ThreadPoolExecutor(1) as pool:
                errors.append(pool.submit(lsfast.parafac, np.zeros((2, 2, 2)), 1).exception())

    lsfast.select_rank(planted((8, 7, 6), 2)[0], 3, callback=meanwhile)
    assert isinstance(errors[0], lsfast.FitWarning)
    assert warnings.filters == filters


def test_low_core_consistency_does_not_hide_a_rank_that_leaves_only_noise():
    X, _ = planted((30, 30, 3), 5, 0.05)
    selection = lsfast.select_rank(X, 5)
    assert selection.core_consistency[-1] < 80
    assert selection.best == 5


def test_all_marks_of_missing_cells_agree_and_labels_are_kept():
    X, _ = planted((12, 10, 8), 2, missing=0.1)
    holes = np.isnan(X)
    hidden, expected = np.where(holes, np.inf, X), lsfast.select_rank(X, 3, center=0)
    named = xr.DataArray(hidden, dims=("s", "a", "b"))
    for data, options in [
        (np.ma.MaskedArray(hidden, holes), {"center": 0}),
        (named, {"center": "s", "observed": named.copy(data=~holes).T}),
    ]:
        selection = lsfast.select_rank(data, 3, **options)
        np.testing.assert_allclose(selection.held_out_error, expected.held_out_error, rtol=1e-6)
    assert selection.fit.labels.dims == ("s", "a", "b")
    assert repr(pickle.loads(pickle.dumps(selection))) == repr(selection)


def test_empty_slice_is_reported_once():
    X, _ = planted((12, 10, 8), 2)
    X[3] = np.nan
    with pytest.warns(lsfast.FitWarning, match="at rank 2, X has slices") as caught:
        selection = lsfast.select_rank(X, 3)
    assert [each.filename for each in caught] == [__file__]
    assert np.isfinite([selection.held_out_error, selection.core_consistency]).all()


def test_large_array_is_not_copied():
    X = planted((300, 300, 200), 2)[0].astype("f4")
    tracemalloc.start()
    assert lsfast.select_rank(X, 3).best == 2
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_progress(capsys):
    lsfast.select_rank(planted((8, 7, 6), 2)[0], 2, progress=True)
    assert "/4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("ranks", "options", "error", "message"),
    [
        ([], {}, ValueError, "ranks is empty"),
        ([0, 1], {}, ValueError, "each of ranks"),
        (2.5, {}, TypeError, "ranks"),
        (range(1, 10**9), {}, ValueError, "limit"),
        (np.array(1000), {}, ValueError, "limit of 42"),
        (2, {"holdout": 1}, ValueError, "holdout"),
        (2, {"init": None}, TypeError, "no option 'init'"),
        (7, {"constraints": "orthogonal"}, ValueError, "orthogonal"),
    ],
)
def test_bad_requests(ranks, options, error, message):
    with pytest.raises(error, match=message):
        lsfast.select_rank(planted((8, 7, 6), 2)[0], ranks, **options)


def test_infinite_cell_is_named_wherever_it_falls():
    for i in range(30):
        X, _ = planted((30, 4, 3), 1)
        X[i, 1, 2] = np.inf
        with pytest.raises(ValueError, match=rf"\({i}, 1, 2\)"):
            lsfast.select_rank(X, 1)


def test_nearly_parallel_factors_beside_a_background():
    rng = np.random.default_rng(0)
    X = outer_sum([1 + rng.random((n, 2)) for n in (20, 12, 10, 8)])
    X += 0.004 * outer_sum([rng.normal(size=(n, 12)) for n in X.shape])
    selection = lsfast.select_rank(X, 4)
    assert selection.held_out_error[3] < selection.held_out_error[1]
    assert selection.best == 2


def test_weak_components_of_a_large_array():
    _, factors = planted((100, 90, 80), 6, seed=3)
    X = outer_sum([factors[0] * np.geomspace(300, 1, 6), *factors[1:]])
    X += 1e-3 * X.std() * np.random.default_rng(0).normal(size=X.shape)
    selection = lsfast.select_rank(X, 8)
    assert selection.best == 6
    np.testing.assert_allclose(selection.held_out_error, 1 - selection.explained, rtol=0.15)
