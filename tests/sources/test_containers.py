"""Each kind of container gives the model of the same numbers in a NumPy array."""

import subprocess
import sys
from decimal import Decimal

import homes
import lsfast
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from oracles import planted

RNG = np.random.default_rng(0)
TABLE = (RNG.normal(size=(60, 2)) @ RNG.normal(size=(2, 6)) + RNG.normal(size=(60, 6))).round(1)
CODES = np.digitize(TABLE, [-1, 0, 1])
CUBE = planted((8, 8, 8), 2)[0]
NAMES = list("abcdef")


def assert_same_models(form, table=TABLE, cube=CUBE):
    assert lsfast.pca(form(table), 2).loss == pytest.approx(lsfast.pca(table, 2).loss)
    assert lsfast.parafac(form(cube), 2).loss == pytest.approx(lsfast.parafac(cube, 2).loss)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(TABLE).astype(pd.SparseDtype(float, 0)),
        pd.DataFrame(TABLE).astype("float64[pyarrow]").astype(pd.ArrowDtype(pa.decimal128(9, 1))),
        pd.DataFrame(TABLE).map(lambda x: Decimal(str(x))),
        pd.DataFrame(TABLE, columns=list("aabbcc")).astype("Float64"),
        pa.table(dict(zip(NAMES, TABLE.T, strict=True))),
        pa.table(pd.DataFrame(TABLE, index=RNG.permutation(60))),
    ],
)
def test_column_types(frame):
    assert_allclose(lsfast.pca(frame, 2).scores, lsfast.pca(TABLE, 2).scores, atol=1e-12)
    assert lsfast.homogeneity(frame, 1).loss == pytest.approx(lsfast.homogeneity(TABLE, 1).loss)


@pytest.mark.parametrize("kind", [pd.DataFrame.convert_dtypes, pl.from_pandas, pa.table])
def test_nulls_are_missing_in_every_type(kind):
    X = np.where(RNG.random(TABLE.shape) < 0.05, np.nan, TABLE.round())
    X[:, 2] = np.sign(X[:, 2] + 0.5) / 2 + 0.5
    frame = pd.DataFrame(X, columns=NAMES).astype({"a": "Int8", "b": "Float32", "c": "boolean"})
    given = kind(frame)
    if isinstance(given, pa.Table):
        given = given.replace_schema_metadata()
    assert_allclose(lsfast.minres(given, 1).loadings, lsfast.minres(X, 1).loadings)
    assert lsfast.homogeneity(given, 1).loss == pytest.approx(lsfast.homogeneity(X, 1).loss)


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="X is a lazy frame; collect"):
        lsfast.pca(pl.from_numpy(TABLE).lazy(), 1)


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table, pd.DataFrame])
def test_a_list_of_frames_goes_by_name(kind):
    frames = [dict(zip("abcdefgh", sample.T, strict=True)) for sample in CUBE]
    frames[1] = dict(reversed(frames[1].items()))
    fit = lsfast.parafac(list(map(kind, frames)), 2)
    assert fit.loss == pytest.approx(lsfast.parafac(CUBE, 2).loss)
    assert_allclose(fit.transform([kind(frames[1])]), fit.transform(CUBE[1:2]))


def test_a_list_of_series_goes_by_name():
    rows = [pd.Series(row, NAMES).sample(frac=1, random_state=i) for i, row in enumerate(TABLE)]
    fit = lsfast.pca(pd.DataFrame(TABLE, columns=NAMES), 2)
    assert_allclose(fit.transform(rows), fit.scores, atol=1e-12)


@pytest.mark.parametrize(
    "kind",
    [
        pl.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns, dtype="Int64"),
        lambda columns: [list(row) for row in zip(*columns.values(), strict=True)],
        lambda columns: [[x or np.nan for x in row] for row in zip(*columns.values(), strict=True)],
    ],
)
def test_long_codes_with_nulls_stay_apart(kind):
    codes = [2**60 + 1, 2**60 + 2, 2**60 + 3]
    columns = {NAMES[j]: [[*codes, None][code] for code in CODES[:, j]] for j in range(6)}
    fit = lsfast.homogeneity(kind(columns), 2)
    assert fit.levels[0] == tuple(codes)
    assert fit.loss == pytest.approx(lsfast.homogeneity(np.ma.masked_equal(CODES, 3), 2).loss)


def test_arrow_text_and_dictionaries():
    words = np.array(["no", "maybe", "yes", None], object)[CODES]
    plain = {
        name: pa.array(column, pa.string()) for name, column in zip(NAMES, words.T, strict=True)
    }
    expected = lsfast.homogeneity(words, 2).loss

    def as_view(column):
        return pa.array(column.to_pylist(), pa.string_view())

    for change in (lambda c: c, pa.Array.dictionary_encode, as_view):
        parts = [{k: change(c[rows]) for k, c in plain.items()} for rows in np.s_[:25, 25:]]
        table = pa.concat_tables(map(pa.table, parts))
        assert lsfast.homogeneity(table, 2).loss == pytest.approx(expected)


def test_a_number_and_its_text_are_one_answer():
    numbers = pd.DataFrame(CODES)
    text, floats = numbers.astype(str), numbers.astype(float).astype(str)
    expected = lsfast.homogeneity(numbers, 2)
    waves = lsfast.homogeneity(pd.concat([text[:20], numbers[20:40], floats[40:]]), 2)
    assert waves.levels == expected.levels
    assert_allclose(waves.scores, expected.scores, atol=1e-12)
    assert_allclose(expected.transform(text), expected.scores, atol=1e-12)
    assert_allclose(lsfast.homogeneity(text, 2).transform(numbers), expected.scores, atol=1e-12)


def test_codes_that_only_look_like_numbers_stay_apart():
    codes = ["01", "1", "1.0", "1.10"]
    assert lsfast.homogeneity(np.array(codes)[CODES], 2).levels[0] == tuple(codes)


def test_no_label_is_invented():
    timed = xr.DataArray(TABLE, dims=("time", "sensor"), coords={"time": np.arange(60)})
    fit = lsfast.pca(timed, 2)
    assert fit.variables.names is None
    assert_allclose(fit.transform(timed.assign_coords(sensor=NAMES)), fit.scores, atol=1e-12)
    for y in pd.Series(TABLE[:, 0]), pl.Series(TABLE[:, 0]), timed[:, 0]:
        assert lsfast.regression(TABLE[:, 1:], y).y_names is None
    named = xr.DataArray(TABLE, dims=("time", "sensor"), coords={"sensor": NAMES})
    y = pd.Series(RNG.normal(size=60), index=np.arange(60) + 2000)
    assert_allclose(lsfast.regression(named, y).coef, lsfast.regression(TABLE, y).coef)


def test_two_tables_must_have_the_sample_dimension_first():
    square = xr.DataArray(TABLE[:6], dims=("sample", "channel"))
    with pytest.raises(ValueError, match="transpose one"):
        lsfast.regression(square, square.T.rename(channel="response"))


def test_coordinates_count_whatever_their_index():
    X = xr.DataArray(CUBE, {"em": np.arange(8.0)}, ("sample", "ex", "em"))
    fit, backwards = lsfast.parafac(X, 2), X[:, :, ::-1]
    assert_allclose(fit.transform(backwards.drop_indexes("em")), fit.transform(CUBE))
    table = lsfast.pca(X[0], 2)
    assert_allclose(table.transform(backwards[0].drop_indexes("em")), table.scores)
    if not hasattr(getattr(xr, "indexes", None), "RangeIndex"):
        return
    index = xr.indexes.RangeIndex.arange(7.0, -1.0, -1.0, dim="em")
    ranged = backwards.drop_vars("em").assign_coords(xr.Coordinates.from_xindex(index))
    assert_allclose(fit.transform(ranged), fit.transform(CUBE))
    assert_allclose(table.transform(ranged[0]), table.scores)


def test_a_factor_goes_by_its_dimension_name():
    X = xr.DataArray(CUBE, dims=("sample", "ex", "em"))
    fixed = lsfast.parafac(X, 2).factors[2]
    given = xr.DataArray(fixed.T, dims=("component", "em"))
    assert_allclose(lsfast.parafac(X, 2, constraints=(None, None, given)).factors[2], fixed)


def test_a_labelled_array_on_a_device_is_aligned_there():
    X = xr.DataArray(CUBE, {"em": np.arange(8)}, ("sample", "ex", "em"))
    fit, moved = lsfast.parafac(X, 2), X[:, :, ::-1].T
    assert_allclose(fit.transform(moved.copy(data=homes.device(moved.values))), fit.transform(X))


def test_quantities_are_read_as_their_magnitudes():
    pint = pytest.importorskip("pint")
    assert_same_models(lambda X: pint.Quantity(X, "m"))
    assert_same_models(lambda X: xr.DataArray(pint.Quantity(homes.dask(X), "m")))


def test_jax_on_several_cpus_and_in_bfloat16():
    pytest.importorskip("jax")
    code = """if True:
        import jax, lsfast, numpy as np
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        jax.config.update("jax_num_cpu_devices", 2)
        X = jax.numpy.asarray(np.random.default_rng(0).normal(size=(40, 6)), "bfloat16")
        expected = lsfast.pca(np.asarray(X, float), 2).loss
        rows = NamedSharding(Mesh(jax.devices("cpu"), "rows"), PartitionSpec("rows"))
        for form in X, np.asarray(X), jax.device_put(X, rows):
            assert np.isclose(lsfast.pca(form, 2).loss, expected)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_bit_of_a_long_seed_counts():
    def losses(seed):
        return lsfast.parafac(CUBE, 2, rng=seed, solver="als", max_iter=2, tol=0).start_losses

    assert_array_equal(losses(2**127 + 1), losses(2**127 + 1))
    assert len({tuple(losses(seed)) for seed in (1, 2**127 + 1, 2**126 + 1)}) == 3


def test_groups_go_by_dimension_name():
    groups = [xr.DataArray(part, dims=("sample", "item")) for part in (TABLE[:30], TABLE[30:36])]
    fit = lsfast.sca([groups[0], groups[1].T], 2)
    assert fit.loss == pytest.approx(lsfast.sca([TABLE[:30], TABLE[30:36]], 2).loss)


@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
@pytest.mark.parametrize("labels", [{}, {"sample": range(6), "item": range(6)}])
@pytest.mark.parametrize(
    ("fit", "method"),
    [
        (lambda X: lsfast.pca(X, 2), "transform"),
        (lambda X: lsfast.minres(X, 1), "transform"),
        (lambda X: lsfast.sca([X], 2), "transform"),
        (lambda X: lsfast.redundancy(X, TABLE[:6], 1), "predict"),
        (lambda X: lsfast.regression(X, TABLE[:6]), "predict"),
        (lambda X: lsfast.homogeneity(X, 1), "transform"),
        (lambda X: lsfast.linalg.superimpose(X, TABLE[:6]), "transform"),
    ],
)
def test_a_square_table_goes_by_dimension_name(fit, method, labels, tmp_path):
    X = xr.DataArray(CODES[:6], labels, ("sample", "item"))
    fit(X).save(tmp_path / "fit.npz")
    apply = getattr(lsfast.load(tmp_path / "fit.npz"), method)
    assert_allclose(apply(X.T), apply(CODES[:6]), atol=1e-12)
