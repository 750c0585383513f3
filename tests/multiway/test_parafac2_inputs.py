"""Slices give the same PARAFAC2 model however they are held, or a clear error."""

import tracemalloc

import dask.array as da
import lsfast
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from oracles import planted_slices, shifted_peaks

ROWS = (9, 14, 11, 12)
SLICES = [np.round(100 * X) for X in planted_slices(ROWS, 20, 2, noise=0.01, seed=3)[0]]
COLUMNS = [f"c{j}" for j in range(20)]
NAMES = ["w", "x", "y", "z"]
FRAMES = {name: pd.DataFrame(X, columns=COLUMNS) for name, X in zip(NAMES, SLICES, strict=True)}
LONG = pd.concat([frame.assign(run=name) for name, frame in FRAMES.items()], ignore_index=True)
EXPECTED = lsfast.parafac2(SLICES, 2)


def padded(slices):
    array = np.full((len(slices), max(map(len, slices)), slices[0].shape[1]), np.nan)
    for layer, X in zip(array, slices, strict=True):
        layer[: len(X)] = X
    return array


def assert_same_model(fit, expected=EXPECTED):
    assert fit.loss == pytest.approx(expected.loss, rel=1e-8)
    assert_allclose(fit.factors[0], expected.factors[0], atol=1e-4)
    assert_allclose(fit.factors[2], expected.factors[2], atol=1e-4)


FORMS = {
    "tuple": lambda: tuple(SLICES),
    "generator": lambda: (X for X in SLICES),
    "objects": lambda: np.array(SLICES, object),
    "lists": lambda: [X.tolist() for X in SLICES],
    "types": lambda: [X.astype(t) for X, t in zip(SLICES, ["f4", "i2", ">f8", "O"], strict=True)],
    "Fortran": lambda: list(map(np.asfortranarray, SLICES)),
    "dict": lambda: FRAMES,
    "shuffled columns": lambda: FRAMES | {"y": FRAMES["y"][COLUMNS[::-1]]},
    "groupby": lambda: LONG.groupby("run"),
    "groupby level": lambda: LONG.set_index("run").groupby(level=0),
    "groupby selection": lambda: LONG.assign(note="a").groupby(["run"])[COLUMNS],
    "groupby series": lambda: LONG.groupby(LONG["run"]),
    "grouper": lambda: LONG.groupby(pd.Grouper(key="run")),
    "polars": lambda: pl.from_pandas(LONG).group_by("run", maintain_order=True),
    "polars in any order": lambda: pl.from_pandas(LONG).group_by("run"),
    "padded": lambda: padded(SLICES),
    "masked": lambda: np.ma.masked_invalid(padded(SLICES)),
    "xarray": lambda: xr.DataArray(padded(SLICES), {"run": NAMES, "c": COLUMNS}, ("run", "t", "c")),
    "dask": lambda: [da.from_array(X, (5, 7)) for X in SLICES],
    "dask array": lambda: da.from_array(padded(SLICES), (2, 5, 7)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
@pytest.mark.parametrize("max_memory", [None, 1000])
def test_forms(form, max_memory):
    fit = lsfast.parafac2(form(), 2, max_memory=max_memory)
    assert_same_model(fit)
    amounts = fit.transform(form(), max_memory=max_memory)
    assert_allclose(amounts, EXPECTED.factors[0] * EXPECTED.weights, rtol=1e-4)


def test_labels_are_kept():
    fit = lsfast.parafac2(LONG.set_index(LONG.index * 0.5).groupby("run"), 2)
    assert list(fit.labels.coords[0]) == NAMES
    assert list(fit.labels.coords[2]) == COLUMNS
    assert_allclose(fit.row_labels[1], np.arange(9, 23) * 0.5)
    tables = fit.to_pandas()
    assert_allclose(tables["axis_1_factor"].loc["x"], fit.factors[1][1])
    assert list(tables["axis_0_factor"].index) == NAMES
    assert lsfast.parafac2(SLICES, 2).row_labels == (None,) * 4


def test_new_slices_are_aligned_by_name():
    fit = lsfast.parafac2(FORMS["xarray"](), 2)
    assert fit.labels.dims == ("run", "t", "c")
    expected, new = fit.transform(SLICES), FORMS["xarray"]()
    assert_allclose(fit.transform(new.transpose("c", "run", "t").sortby("c")), expected)
    assert_allclose(fit.transform([layer.T for layer in new]), expected)
    assert_allclose(
        fit.transform([f.assign(note="a").iloc[:, ::-1] for f in FRAMES.values()]), expected
    )


def test_rows_and_columns_without_a_cell_are_left_out():
    gappy = [np.insert(np.insert(X, 3, np.nan, axis=0), 5, np.nan, axis=1) for X in SLICES]
    for constraints in (None, "nonnegative"):
        with pytest.warns(lsfast.FitWarning, match=r"columns \[5\] have no observed cell"):
            fit = lsfast.parafac2(np.abs(padded(gappy)), 1, constraints=constraints)
        expected = lsfast.parafac2([np.abs(X) for X in SLICES], 1, constraints=constraints)
        assert fit.loss == pytest.approx(expected.loss)
        assert np.isnan(fit.factors[1][0][[3, 10, 11], 0]).all()
        assert np.flatnonzero(np.isnan(fit.factors[2][:, 0])).tolist() == [5]
    filled = [np.insert(np.abs(X), 5, 99.0, axis=1) for X in SLICES]
    assert_allclose(fit.residual_ss(filled), fit.slice_losses, rtol=1e-6)


class Counted:
    """An array in a file, which counts how often it is read."""

    def __init__(self, array):
        self._array, self.shape, self.dtype, self.n_reads = array, array.shape, array.dtype, 0

    def __getitem__(self, index):
        self.n_reads += self._array[index].size / self._array.size
        return self._array[index].copy()


@pytest.mark.parametrize("congruence", [0.3, 0.9])
def test_files_are_read_few_times_and_one_at_a_time(congruence):
    slices = planted_slices([400] * 60, 200, 4, noise=0.2, congruence=congruence)[0]
    files = list(map(Counted, slices))
    tracemalloc.start()
    fit = lsfast.parafac2(files, 4, max_memory="4MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same_model(fit, lsfast.parafac2(slices, 4))
    assert max(file.n_reads for file in files) <= 10
    assert peak < 0.1 * sum(X.nbytes for X in slices)


def test_hdf5_group(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        for name, X in zip(NAMES, SLICES, strict=True):
            file[name] = X
        fit = lsfast.parafac2(file, 2, max_memory=1000)
    assert_same_model(fit)
    assert list(fit.labels.coords[0]) == NAMES


def test_a_failed_read_passes_through():
    class Failing(Counted):
        def __getitem__(self, index):
            if self.n_reads >= 3:
                raise OSError("the disk is gone")
            return super().__getitem__(index)

    with pytest.raises(OSError, match="the disk is gone"):
        lsfast.parafac2(list(map(Failing, SLICES)), 2, max_memory=1000)


INFINITE = [SLICES[0], np.where(np.arange(20) == 7, np.inf, SLICES[1])]


@pytest.mark.parametrize(
    ("slices", "options", "error", "message"),
    [
        ([], {}, ValueError, "slices is empty"),
        (SLICES[0], {}, ValueError, r"for one table pass \[slices\]"),
        ([SLICES[0], SLICES[1][0]], {}, ValueError, r"slices\[1\] must be a table"),
        ([X.T for X in SLICES], {}, ValueError, r"slices\[1\] has 14 columns.*transpose"),
        (FRAMES | {"y": FRAMES["y"][:1]}, {}, ValueError, r"slices\['y'\] has 1 observed rows"),
        (FRAMES | {"y": FRAMES["y"][:0]}, {}, ValueError, r"slices\['y'\] is empty"),
        (FRAMES | {"y": FRAMES["y"] * np.nan}, {}, ValueError, r"\['y'\] has 0 observed rows"),
        (FRAMES | {"y": FRAMES["y"][COLUMNS[1:]]}, {}, ValueError, "lacks the label 'c0'"),
        (FRAMES | {"y": FRAMES["y"].assign(d=1)}, {}, ValueError, r"columns that slices\['w'\]"),
        (LONG.assign(note="a").groupby("run"), {}, TypeError, "column 'note'"),
        (INFINITE, {}, ValueError, r"slices\[1\] is infinite at index \(0, 7\)"),
        ([X[:, :1] for X in SLICES], {}, ValueError, "exceeds the 1 observed columns"),
        ([0 * X for X in SLICES], {}, ValueError, "nothing to fit"),
        (SLICES, {"constraints": "unimodal"}, ValueError, "constraints"),
        (SLICES, {"constraints": [None, None]}, ValueError, "three for A, B and C"),
        (SLICES, {"constraints": "nonnegative", "solver": "als"}, ValueError, "cannot constrain B"),
        (SLICES, {"center": 0}, TypeError, "center"),
        (SLICES, {"init": "svd"}, TypeError, "init must be"),
        (SLICES[:3], {"init": EXPECTED.factors}, ValueError, "A of init"),
    ],
)
def test_bad_input(slices, options, error, message):
    with pytest.raises(error, match=message):
        lsfast.parafac2(slices, 2, **options)


def test_bad_new_slices():
    with pytest.raises(ValueError, match="new has 19 columns, but the fit has 20"):
        EXPECTED.transform([SLICES[0][:, 1:]])
    with pytest.raises(ValueError, match=r"new\[1\] has 1 observed rows"):
        EXPECTED.transform([SLICES[0], SLICES[1][:1]])
    assert not EXPECTED.transform([np.zeros((5, 20))]).any()


def test_parafac_names_parafac2():
    for ragged in (SLICES, list(FRAMES.values()), [X.tolist() for X in SLICES]):
        with pytest.raises(ValueError, match="parafac2"):
            lsfast.parafac(ragged, 2)


def test_negative_data_leave_a_nonnegative_model_nothing():
    slices = [-np.abs(X) for X in shifted_peaks()[0]]
    with pytest.warns(lsfast.FitWarning, match=r"components \[0, 1\] are zero"):
        fit = lsfast.parafac2(slices, 2, constraints="nonnegative")
    assert fit.explained == pytest.approx(0, abs=1e-9)
    assert not fit.transform([-X for X in slices]).any()
