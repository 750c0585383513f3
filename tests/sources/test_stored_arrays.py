"""An array gives the same model wherever it lives."""

import homes
import lsfast
import numpy as np
import pytest
from lsfast._inputs import readers
from numpy.testing import assert_allclose
from oracles import planted

SHAPE = (22, 18, 16)
FIXED = planted(SHAPE, 2, positive=True)[1][1]


@pytest.mark.parametrize(
    ("missing", "options"),
    [
        (0, {}),
        (0, {"solver": "als", "init": planted(SHAPE, 2)[1], "max_iter": 4, "tol": 0}),
        (0, {"constraints": ("nonnegative", FIXED, None), "ridge": 1e-3}),
        (0, {"center": (0, 2), "scale": 1, "constraints": ("orthogonal", None, None)}),
        (0.2, {"constraints": "nonnegative", "n_starts": 2}),
        (0.1, {"center": 0, "scale": 1, "n_starts": 1}),
    ],
)
def test_parafac(home, missing, options):
    X, _ = planted(SHAPE, 2, positive=not options.get("center"), missing=missing)
    stored = home(X)
    fit = lsfast.parafac(stored, 2, **options, **home.options)
    expected = lsfast.parafac(X, 2, **options)
    assert fit.loss == pytest.approx(expected.loss, rel=1e-9)
    assert fit.n_missing == expected.n_missing
    assert_allclose(fit.reconstruct(), expected.reconstruct(), atol=1e-4)
    assert_allclose(fit.transform(stored, **home.options), fit.transform(X), atol=1e-9)
    assert_allclose(fit.residual_ss(stored, **home.options), fit.residual_ss(X), rtol=1e-9)


@pytest.mark.parametrize(("shape", "ranks"), [(SHAPE, (3, 3, 2)), ((12, 10, 9, 8), 3)])
def test_tucker(home, shape, ranks):
    X, _ = planted(shape, 3)
    stored = home(X)
    fit = lsfast.tucker(stored, ranks, **home.options)
    assert fit.loss == pytest.approx(lsfast.tucker(X, ranks).loss, rel=1e-8)
    assert fit.loss == pytest.approx(np.sum((fit.reconstruct() - X) ** 2), rel=1e-9)
    assert np.all(np.diff(fit.history) <= 0)
    assert_allclose(fit.transform(stored, **home.options), fit.transform(X), atol=1e-12)
    assert_allclose(fit.residual_ss(stored, **home.options), fit.residual_ss(X), rtol=1e-9)


@pytest.mark.parametrize("mask_shape", [SHAPE, SHAPE[1:], (22, 1, 16)])
@pytest.mark.parametrize("where", ["memory", "beside", "dask"])
def test_observed(home, mask_shape, where):
    X, _ = planted(SHAPE, 2)
    observed = np.random.default_rng(1).random(mask_shape) > 0.1
    options = {
        "solver": "als",
        "n_starts": 1,
        "max_iter": 1,
        "tol": 0,
        "init": planted(SHAPE, 2)[1],
    }
    expected = lsfast.parafac(X, 2, observed=observed, **options)
    mask = {"memory": np.asarray, "beside": home, "dask": homes.dask}[where](observed)
    stored = home(np.where(observed, X, np.inf))
    fit = lsfast.parafac(stored, 2, observed=mask, **options, **home.options)
    assert (fit.loss, fit.n_missing) == (pytest.approx(expected.loss), expected.n_missing)


@pytest.mark.parametrize(("dtype", "size"), [("f4", 1), ("i2", 10), ("f8", 1e150), ("f8", 1e-150)])
def test_types_and_sizes(home, dtype, size):
    X = (planted(SHAPE, 2)[0] * size).astype(dtype)
    fit = lsfast.parafac(home(X), 2, max_memory=home.options["max_memory"] * X.itemsize // 8)
    assert fit.loss == pytest.approx(lsfast.parafac(X.astype(float), 2).loss, rel=1e-8, abs=0)


def test_bad_cells_are_named(home):
    X, _ = planted(SHAPE, 2)
    model = lsfast.tucker(X, 2)
    X[19, 3, 12] = np.inf
    for call in (lambda X, **options: lsfast.tucker(X, 2, **options), model.transform):
        with pytest.raises(ValueError, match=r"infinite at index \(19, 3, 12\)"):
            call(home(X), **home.options)
    X[19, 3, 12], X[20, 17, 1] = np.nan, np.inf
    with pytest.raises(ValueError, match=r"X is infinite at index \(20, 17, 1\)"):
        lsfast.parafac(home(X), 2, **home.options)


def test_bad_arrays_are_refused(home):
    with pytest.raises(TypeError, match="X must hold real numbers"):
        lsfast.parafac(home(np.ones(SHAPE, complex)), 2, **home.options)
    with pytest.raises(ValueError, match="X must have 3 to 16 axes"):
        lsfast.parafac(home(np.ones((99, 99))), 2, **home.options)
    with pytest.raises(TypeError, match="observed must be a boolean"):
        lsfast.parafac(home(np.ones(SHAPE)), 1, observed=home(np.ones(SHAPE)), **home.options)


def test_the_other_methods_take_it_too(home):
    X, _ = planted(SHAPE, 2)
    fit = lsfast.parafac(X, 2)
    assert lsfast.core_consistency(home(X), fit) == pytest.approx(lsfast.core_consistency(X, fit))
    assert lsfast.split_half(home(X), 2).similarity == pytest.approx(
        lsfast.split_half(X, 2).similarity
    )


def test_only_xarray_names_the_axes(home):
    xr = pytest.importorskip("xarray")
    X, _ = planted((12, 9, 9), 2)
    fit = lsfast.parafac(home(X), 2)
    assert fit.labels.dims == ("axis_0", "axis_1", "axis_2")
    variable = xr.Variable(("a", "b", "c"), X)
    fit = lsfast.parafac(variable, 2)
    assert_allclose(fit.transform(variable.transpose("a", "c", "b")), fit.transform(X))


def test_pytorch_as_if_on_a_gpu(monkeypatch):
    torch = pytest.importorskip("torch")
    X = planted(SHAPE, 2, missing=0.1)[0]
    options = {"center": 0, "scale": 1, "observed": X[0] < 9, "n_starts": 1}
    expected = pytest.approx(lsfast.parafac(X, 2, **options).loss, rel=1e-9)
    tensor, table = torch.tensor(X, requires_grad=True), np.nan_to_num(X).reshape(-1, 16)
    assert lsfast.parafac(tensor, 2, **options).loss == expected
    monkeypatch.setattr(readers, "_is_on_device", torch.is_tensor)
    assert lsfast.parafac(tensor, 2, **options, max_memory=10**5).loss == expected
    narrow = torch.tensor(table).bfloat16()
    clean = narrow.double().numpy()
    assert lsfast.pca(narrow, 2).loss == pytest.approx(lsfast.pca(clean, 2).loss, rel=1e-9)
    fit = lsfast.tucker(narrow.reshape(SHAPE), 2, max_memory=10**5)
    assert fit.loss == pytest.approx(lsfast.tucker(clean.reshape(SHAPE), 2).loss, rel=1e-8)


def test_a_device_without_float64_is_refused():
    with pytest.raises(TypeError, match="lacks the float64"):
        lsfast.parafac(homes.device(np.ones(SHAPE, "f4"), name="no_float64"), 1)


@pytest.mark.parametrize("inside", ["dask", "file"])
def test_data_arrays_keep_their_labels_and_stay_where_they_are(inside, tmp_path):
    xr = pytest.importorskip("xarray")
    X, _ = planted(SHAPE, 2)
    coords = {"sample": np.arange(22), "emission": np.arange(18) * 2.0, "time": np.arange(16) + 5}
    labelled = xr.DataArray(X, coords, name="X")
    observed = xr.DataArray(
        np.random.default_rng(0).random((16, 18)) > 0.1, dims=["time", "emission"]
    )
    observed = observed.assign_coords(time=coords["time"][::-1], emission=coords["emission"])
    file = homes.Recorded(X, (5, 18, 16))

    class Backend(xr.backends.BackendArray):
        shape, dtype = X.shape, X.dtype

        def __getitem__(self, key):
            basic = xr.core.indexing.IndexingSupport.BASIC
            return xr.core.indexing.explicit_indexing_adapter(key, X.shape, basic, file.__getitem__)

    if inside == "dask":
        lazy = labelled.copy(data=homes.dask(file, chunks=file.chunks))
    else:
        unread = xr.core.indexing.LazilyIndexedArray(Backend())
        lazy = xr.DataArray(xr.Variable(labelled.dims, unread), coords)
    options = {"observed": observed, "max_memory": homes.MEMORY}
    fit = lsfast.parafac(lazy, 2, scale="time", **options)
    assert fit.loss == pytest.approx(lsfast.parafac(labelled, 2, scale=2, **options).loss, rel=1e-9)
    assert fit.labels.dims == labelled.dims
    shuffled = lazy.transpose("time", "sample", "emission").isel(emission=slice(None, None, -1))
    assert_allclose(fit.transform(shuffled, **options), fit.transform(labelled, **options))
    assert max(X[index].size for index in file.reads) < X.size / 2


def test_cell_weights_may_be_stored_too(home):
    X = planted((30, 24, 20), 2, missing=0.1)[0]
    W = np.random.default_rng(0).random(X.shape).round(1)
    expected = lsfast.parafac(X, 2, cell_weights=W)
    fit = lsfast.parafac(home(X), 2, cell_weights=home(W), **home.options)
    assert fit.loss == pytest.approx(expected.loss, rel=1e-9)
    assert fit.n_missing == np.sum(np.isnan(X) | (W == 0))
    scores = fit.transform(home(X), cell_weights=W[0], **home.options)
    np.testing.assert_allclose(scores, fit.transform(X, cell_weights=W[0]), atol=1e-9)
    with pytest.raises(ValueError, match="cell_weights must be finite"):
        lsfast.parafac(home(X), 2, cell_weights=home(W - 0.5), **home.options)
