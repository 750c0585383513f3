"""Every kind of table gives the same result as clean data, or a clear error."""

import pickle
import subprocess
import sys
import tracemalloc

import lsfast
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def questionnaire(n=300, p=14):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(n, 3)) @ rng.normal(size=(3, p)) + rng.normal(size=(n, p))
    return np.clip(latent.round() + 3, 0, 6)


Q = questionnaire()
Y = np.random.default_rng(1).normal(size=(300, 3)) + Q[:, :3]
NAMES = list("abcdefghijklmn")
METHODS = {
    "pca": lambda X, **options: lsfast.pca(X, 3, **options),
    "regression": lambda X, **options: lsfast.regression(X, Y[: len(X)], **options),
    "cca": lambda X, **options: lsfast.cca(X, Y[: len(X)], 2, ridge=0.1, **options),
    "redundancy": lambda X, **options: lsfast.redundancy(X, Y[: len(X)], 2, **options),
}
wide_tables = pytest.mark.filterwarnings("ignore:.*would fit any responses exactly")
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=list(METHODS))


def output(fit, new):
    return fit.predict(new) if isinstance(fit, lsfast.RegressionResult) else fit.transform(new)


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), float, offset=1).reshape(X.shape)


FORMS = {
    **{name: lambda X, t=name: X.astype(t) for name in ["f4", "f2", "u1", "i8", ">f8", "O"]},
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "lists": np.ndarray.tolist,
    "masked": np.ma.array,
    "pandas": pd.DataFrame,
    "mixed": lambda X: pd.DataFrame(X).astype({0: "i2", 1: "Int64", 2: "f4", 3: object}),
    "polars": lambda X: pl.from_numpy(X).cast({"column_1": pl.Int8, "column_2": pl.Decimal(5, 1)}),
    "offset": lambda X: X + 1e9,
    "offset f4": lambda X: (X + 1e4).astype("f4"),
    "tiny": lambda X: X * 1e-150,
    "huge": lambda X: X * 1e150,
    "extreme": lambda X: X * 1e300,
}


@each_method
@pytest.mark.parametrize("n", [300, 12])
@wide_tables
def test_forms_of_the_same_data(method, n):
    clean = method(Q[:n])
    for name, form in FORMS.items():
        X = form(Q[:n])
        fit = method(X)
        # An intercept near 1e9 cannot hold more digits than this.
        atol = 1e-5 if "offset" in name and hasattr(fit, "intercept") else 1e-10
        assert_allclose(output(fit, X), output(clean, Q[:n]), atol=atol, err_msg=name)
        assert fit.loss == pytest.approx(clean.loss, rel=1e-11), name


@each_method
def test_wildly_different_units(method):
    X = Q * np.logspace(-150, 150, 14)
    assert_allclose(output(method(X), X), output(method(Q), Q), atol=1e-10)


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_columns_that_mislead_the_first_guess(size):
    X = questionnaire(6000)
    X[:, 0] = 0
    X[7, 0] = 1
    X[:, 1] += 1e6 * (np.arange(6000) % 500 == 0)
    expected = np.linalg.eigvalsh(np.corrcoef(X.T))[::-1]
    assert_allclose(lsfast.pca(X * size, 14).eigenvalues, expected, rtol=1e-12)


@pytest.mark.parametrize("shape", [(9000, 40), (1500, 300), (60, 9000)])
@pytest.mark.parametrize("order", "CF")
@wide_tables
def test_threads_change_no_bit_of_a_pass(shape, order):
    X = np.asarray(np.random.default_rng(0).normal(size=shape), order=order)
    one, three = (lsfast.pca(X, 3, threads=n) for n in (1, 3))
    assert_array_equal(one.variables.scale, three.variables.scale)
    assert_array_equal(one.transform(X, threads=1), one.transform(X, threads=3))
    # LAPACK's own sums depend on its threads.
    assert_allclose(one.scores, three.scores, rtol=0, atol=1e-11)
    slopes = (lsfast.regression(X, X.sum(1), threads=n).coef for n in (1, 3))
    assert_allclose(*slopes, rtol=0, atol=1e-12)


@pytest.mark.parametrize("form", ["f4", "Fortran", "pandas", "columns", "polars"])
def test_large_tables_are_not_copied(form):
    by_column = {"columns": lambda X: pd.DataFrame(X).astype({0: int}), "polars": pl.from_numpy}
    X = (FORMS | by_column)[form](questionnaire(20_000, 50))
    tracemalloc.start()
    lsfast.pca(X, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 20_000 * 50 * 8


@each_method
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_new_data(method, frame):
    columns = dict(zip(NAMES, Q.T, strict=True))
    fit = pickle.loads(pickle.dumps(method(frame(columns))))
    expected = output(fit, Q)
    assert_allclose(output(fit, Q[5:6]), expected[5:6])
    shuffled = {"note": ["text"] * len(Q)} | dict(reversed(columns.items()))
    assert_allclose(output(fit, frame(shuffled)), expected, atol=1e-12)
    del shuffled["c"]
    with pytest.raises(ValueError, match="lacks the column 'c'"):
        output(fit, frame(shuffled))
    with pytest.raises(ValueError, match="13 columns, but the fit has 14"):
        output(fit, Q[:, 1:])
    with pytest.raises(ValueError, match="one sample is one row"):
        output(fit, Q[0])
    bad, message = (
        (np.inf, "is infinite") if method is METHODS["pca"] else (np.nan, "has a missing cell")
    )
    with pytest.raises(ValueError, match=rf"new {message} at index \(0, 2\)"):
        output(fit, [[1, 1, bad] + [1] * 11])


def test_labels_are_kept_as_plain_data():
    frame = pd.DataFrame(Q, columns=NAMES)
    assert lsfast.pca(frame, 1).row_labels is None
    fit = lsfast.pca(frame.rename(index="row {}".format), 1)
    assert fit.variables.names == tuple(NAMES)
    assert (fit.row_labels.dtype.kind, fit.row_labels[2]) == ("U", "row 2")
    frame.index = pd.date_range("2020", periods=len(Q), tz="UTC")
    assert lsfast.pca(frame, 1).row_labels[1] == np.datetime64("2020-01-02")


@each_method
@pytest.mark.parametrize("n", [300, 12])
def test_bad_cells(method, n):
    X = Q[:n].copy()
    X[7, 2] = np.inf
    with pytest.raises(ValueError, match=r"X is infinite at index \(7, 2\)"):
        method(X)
    X[7, 2] = np.nan
    masked = np.ma.array(Q[:n], mask=np.isnan(X))
    for missing in (
        X,
        masked,
        list(masked),
        pd.DataFrame(X).astype("Int8"),
        pl.from_numpy(X).fill_nan(None),
    ):
        if method is METHODS["pca"]:
            assert method(missing).n_missing == 1
            continue
        with pytest.raises(ValueError, match=r"X has a missing cell at index \(7, 2\)"):
            method(missing)


@pytest.mark.parametrize("name", ["pca", "cca", "redundancy"])
@pytest.mark.parametrize("value", [0, 0.1, 1e9 + 0.1])
def test_constant_column(name, value):
    with pytest.warns(lsfast.FitWarning, match=r"X is constant.* \['e'\]"):
        METHODS[name](pd.DataFrame(Q, columns=NAMES).assign(e=value))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lsfast.pca(Q[:, :10], 11), ValueError, "limit of 10"),
        (lambda: lsfast.pca(Q, 2.5), TypeError, "rank"),
        (lambda: lsfast.pca(Q, 1, standardize="no"), TypeError, "standardize"),
        (lambda: lsfast.pca(Q, 1, n_samples=5), ValueError, "n_samples"),
        (lambda: lsfast.pca(np.corrcoef(Q.T), 2), ValueError, "precomputed=True"),
        (lambda: lsfast.pca(Q, 2, precomputed=True), ValueError, "square"),
        (lambda: lsfast.pca([[1, 0.5], [0.2, 1]], 1, precomputed=True), ValueError, "symmetric"),
        (lambda: lsfast.pca([[1, 2], [2, 1]], 1, precomputed=True), ValueError, "beyond 1"),
        (lambda: lsfast.pca(Q[:0], 1), ValueError, "empty"),
        (lambda: lsfast.pca(Q[:1], 1), ValueError, "1 sample"),
        (lambda: lsfast.pca(Q * 1e-310, 1), ValueError, "rescale"),
        (lambda: lsfast.pca(Q + 1j, 1), TypeError, "complex"),
        (lambda: lsfast.pca([[1, 2], [3]], 1), ValueError, "ragged"),
        (lambda: lsfast.pca(pd.DataFrame({"a": ["x", "y"]}), 1), TypeError, "column 'a' of X"),
        (lambda: lsfast.pca(pl.DataFrame({"a": ["x", "y"]}), 1), TypeError, "column 'a' of X"),
        (lambda: lsfast.pca(np.broadcast_to(1, (10**6, 10**6)), 1), ValueError, "limit"),
        (lambda: lsfast.regression(Q, Y[1:]), ValueError, "X has 300 rows, but y has 299"),
        (lambda: lsfast.regression(pd.DataFrame(Q), pd.Series(Y[:, 0])[::-1]), ValueError, "index"),
        (lambda: lsfast.cca(pd.DataFrame(Q), pd.DataFrame(Y)[::-1], 1), ValueError, "row indexes"),
        (lambda: lsfast.cca(Q, Y, 4), ValueError, "limit of 3"),
        (lambda: lsfast.cca(Q, Y, 1, ridge=-1), ValueError, "ridge"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_tables_need_no_other_package():
    code = (
        "import sys, lsfast; assert 'scipy' not in sys.modules;"
        "lsfast.pca([[1, 2], [2, 1], [4, 4]], 1); lsfast.homogeneity([[1], [2]], 1);"
        "assert not {'narwhals', 'pandas', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("largest", [1e5, 1e8, 1e40])
@wide_tables
def test_wide_tables_with_a_few_large_columns(largest):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 30)), rng.normal(size=(12, 2))
    X[:, :2] *= largest
    assert_allclose(lsfast.regression(X, y).predict(X), y, atol=1e-10)
    assert_allclose(lsfast.redundancy(X, y, 2, standardize=False).predict(X), y, atol=1e-10)
    fit = lsfast.pca(X, 5 if largest < 1e10 else 2, standardize=False)
    assert_allclose(fit.transform(X), fit.scores, atol=1e-10)
    if largest < 1e10:
        assert fit.residual_ss(X).sum() == pytest.approx(fit.loss)
        assert np.sum((fit.reconstruct() - X) ** 2) == pytest.approx(fit.loss)


@pytest.mark.parametrize("largest", [1e9, 1e11, 1e13])
@pytest.mark.parametrize("shape", [(12, 30), (30, 12)])
def test_small_components_beside_huge_columns(shape, largest):
    X = np.random.default_rng(0).normal(size=shape)
    # In the limit the huge columns are two components, and the others are those of what is left.
    basis = np.linalg.qr(np.column_stack([np.ones(len(X)), X[:, :2]]))[0]
    P, d, _ = np.linalg.svd(X[:, 2:] - basis @ basis.T @ X[:, 2:], full_matrices=False)
    X[:, :2] *= largest
    fit = lsfast.pca(X, 5, standardize=False)
    assert_allclose(fit.residual_ss(X), P[:, 3:] ** 2 @ d[3:] ** 2, rtol=1e-15 * largest)
    assert_allclose(fit.transform(X), fit.scores, atol=1e-15 * largest)
    assert fit.loss == pytest.approx(np.sum(d[3:] ** 2), rel=1e-15 * largest)


NARROW = {
    "array": lambda X: X.astype("f4"),
    "swapped": lambda X: X.astype(">f4"),
    "one column": lambda X: pd.DataFrame(X).astype({4: "f4"}),
    "nullable": lambda X: pd.DataFrame(X).astype("Float32"),
    "polars": lambda X: pl.from_numpy(X).cast(pl.Float32),
}


@pytest.mark.parametrize("form", NARROW.values(), ids=list(NARROW))
@pytest.mark.parametrize("offset", [0, 100])
def test_columns_that_are_dependent_but_for_float32_rounding(form, offset):
    X = np.random.default_rng(0).normal(size=(300, 4)) + offset
    X = np.column_stack([X, 0.3 * X[:, 0] - 1.7 * X[:, 1]])
    narrow, fit = form(X), lsfast.regression(form(X), Y)
    assert fit.rank == lsfast.pca(narrow, 2).data_rank == 4
    assert_allclose(fit.coef, np.linalg.lstsq(X - X.mean(0), Y, rcond=1e-9)[0], atol=1e-4)
    for method, field in [(lsfast.cca, "x_weights"), (lsfast.redundancy, "weights")]:
        ours, clean = method(narrow, Y, 2), method(X, Y, 2)
        assert ours.x_rank == 4
        assert_allclose(getattr(ours, field), getattr(clean, field), atol=1e-3)
    fit = lsfast.singular_weight_pca(narrow, 3, weight=np.diag([0, 0, 1, 1, 0]))
    assert (fit.data_rank, fit.min_rank) == (4, 2)


@pytest.mark.parametrize("unit", [1, 1e-3, 1e-6])
def test_float32_rounding_does_not_draw_other_columns_into_a_dependence(unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)) + 3000
    y = X @ [1, 2, 3, 4] + rng.normal(size=300)
    X = np.column_stack([X * [1, 1, 1, unit], 0.3 * X[:, 0] - 1.7 * X[:, 1]])
    fit = lsfast.regression(narrow := X.astype("f4"), y)
    assert_allclose(fit.coef, lsfast.regression(X, y).coef, rtol=1e-3)
    assert fit.loss == pytest.approx(np.sum((y - fit.predict(narrow)) ** 2), rel=1e-9)


def test_float16_values_count_as_exact():
    a, b = np.random.default_rng(0).normal(size=(2, 200))
    X = np.column_stack([a, a + 1e-3 * b]).astype("f2")
    assert_allclose(lsfast.regression(X, X @ np.array([-1.0, 1.0])).coef, [-1, 1])


def test_float32_rounding_adds_no_rank_to_a_wide_table():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(20, 3)) @ rng.normal(size=(3, 90)) + 10).astype("f4")
    assert lsfast.pca(X, 2).data_rank == lsfast.regression(X, Y[:20]).rank == 3


def test_float32_keeps_a_direction_above_its_rounding():
    X = np.random.default_rng(0).normal(size=(300, 2)) @ [[1, 1], [0, 1e-5]]
    fit = lsfast.regression(X.astype("f4"), X @ [-1e5, 1e5])
    assert_allclose(fit.coef, [-1e5, 1e5], rtol=1e-2)


@pytest.mark.parametrize("shape", [(7, 3), (4000, 37), (900, 300)])
@pytest.mark.parametrize("name", ["f4", "Fortran", "strided", "offset", "i8", "pandas"])
def test_scores_residuals_and_fitted_values(shape, name):
    clean = questionnaire(*shape)
    X = FORMS[name](clean)
    fit, Z = lsfast.pca(X, 2), (clean - clean.mean(axis=0)) / clean.std(axis=0)
    model = Z @ fit.weights @ fit.loadings.T
    assert_allclose(fit.transform(X), Z @ fit.weights, atol=1e-11)
    assert_allclose(fit.residual_ss(X), np.sum((Z - model) ** 2, axis=1), atol=1e-10)
    expected = model * clean.std(axis=0) + np.mean(np.asarray(X, float), axis=0)
    assert_allclose(fit.reconstruct(), expected, rtol=1e-12, atol=1e-11)
