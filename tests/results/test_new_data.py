import lsfast
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from models import ANSWERS, CASES, CUBE, PRODUCTS, SCORING, TABLE, fitted, outputs
from numpy.testing import assert_allclose, assert_array_equal
from oracles import shifted_peaks

SEEN = xr.DataArray(np.random.default_rng(1).random(CUBE.shape) > 0.2, CUBE.coords)


def shuffled(array):
    """The same labelled cells, with all axes but the samples reversed, and the samples last."""
    return array.isel({dim: slice(None, None, -1) for dim in array.dims[1:]}).T


@pytest.mark.parametrize("name", SCORING)
def test_one_sample_alone_or_in_a_batch(name):
    fit, new = fitted(name), CASES[name].new
    alone = np.vstack([outputs(name, fit, new[i : i + 1]) for i in range(len(new))])
    assert_allclose(alone, outputs(name, fit, new), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", SCORING)
def test_aligned_by_name(name):
    fit, new = fitted(name), CASES[name].new
    if isinstance(new, pd.DataFrame):
        reverse = new.iloc[:, ::-1]
        forms = [
            reverse,
            reverse.assign(extra="text"),
            pl.from_pandas(reverse),
            xr.DataArray(reverse),
            xr.DataArray(reverse).T,
        ]
        short, message = new.drop(columns="b"), "lacks the column 'b'"
        if name == "nmf":
            # It reads its samples as PARAFAC does: along axis 0, unless the fit named its axes.
            forms, message = forms[:-1], "lacks the label 'b'"
    else:
        forms = [shuffled(new), shuffled(new).rename({new.dims[0]: "batch"}), new.values]
        forms += [[sample.T[::-1] for sample in new], [sample.to_pandas()[::-1] for sample in new]]
        short, message = new[:, :, 1:], f"lacks the label '{new[new.dims[2]].item(0)}'"
    for form in forms:
        assert_allclose(outputs(name, fit, form), outputs(name, fit, new), rtol=1e-9, atol=1e-12)
    with pytest.raises(ValueError, match=message):
        outputs(name, fit, short)


@pytest.mark.parametrize("constraints", [None, "nonnegative"])
def test_a_column_that_all_new_slices_lack_is_missing(constraints):
    X = np.array(shifted_peaks(noise=0)[0])
    fit = lsfast.parafac2(X, 3, constraints=constraints)
    new = np.where(np.arange(30) < 10, np.nan, X[:2])
    assert_allclose(fit.transform(new), (fit.factors[0] * fit.weights)[:2], rtol=1e-3)
    assert fit.residual_ss(new).max() < 1e-6 * np.sum(X[0] ** 2)


def test_dimensions_and_coordinates_that_do_not_match():
    fit = fitted("parafac")
    with pytest.raises(ValueError, match="lacks the dimension 'sensor'"):
        fit.transform(CUBE.rename(sensor="probe"))
    with pytest.raises(ValueError, match="sample axis"):
        fit.transform(CUBE[0])
    with pytest.raises(ValueError, match="repeat"):
        fit.transform(CUBE.isel(sensor=[0, 1, 2, 3, 4, 4]))
    single = CUBE.assign_coords(emission=CUBE.emission.astype("f4"))
    assert_allclose(fit.transform(shuffled(single)), fit.transform(CUBE))


def test_masks_are_aligned_by_name():
    fit = lsfast.parafac(CUBE.values, 2, observed=SEEN.values)
    labelled = lsfast.parafac(CUBE, 2, observed=shuffled(SEEN))
    assert labelled.loss == pytest.approx(fit.loss)
    expected = labelled.transform(CUBE.values, observed=SEEN.values)
    for new, mask in [
        (CUBE, shuffled(SEEN)),
        (shuffled(CUBE), SEEN),
        (shuffled(CUBE), shuffled(SEEN).values),
        (CUBE.values, shuffled(SEEN)),
    ]:
        assert_allclose(labelled.transform(new, observed=mask), expected)
    plane = SEEN[0].drop_vars("day")
    expected = labelled.transform(CUBE.values, observed=plane.values)
    for mask in plane.T[::-1], plane.to_pandas()[::-1]:
        assert_allclose(labelled.transform(CUBE, observed=mask), expected)
    with pytest.raises(ValueError, match="'sensor' of observed lacks the label 'p'"):
        lsfast.parafac(CUBE, 2, observed=SEEN[:, :, 1:])


def test_fixed_factors_and_square_matrices_are_aligned():
    fixed = fitted("parafac").to_pandas()["sensor_factor"]
    assert_allclose(
        lsfast.parafac(CUBE, 2, constraints=(None, None, fixed[::-1])).factors[2], fixed
    )
    assert_allclose(lsfast.indscal(PRODUCTS[:, :, ::-1], 2).saliences, fitted("indscal").saliences)


def test_categories():
    fit, unseen = fitted("homogeneity"), ANSWERS[:2].assign(b=9)
    with pytest.raises(ValueError, match=r"column 'b'.* level 9"):
        fit.transform(unseen)
    assert_array_equal(
        fit.transform(unseen, unknown="missing"), fit.transform(unseen.assign(b=np.nan))
    )
    assert_array_equal(fit.transform(ANSWERS.astype({"b": float})), fit.transform(ANSWERS))


def test_times_as_categories_match_in_any_unit():
    days = ANSWERS.assign(b=pd.to_datetime(ANSWERS.b, unit="D").astype("M8[s]"))
    fit = lsfast.homogeneity(days, 2)
    assert_array_equal(fit.transform(days.astype({"b": "M8[ns]"})), fit.transform(days))


def test_a_labelled_table_may_be_a_data_array():
    fit = lsfast.pca(xr.DataArray(TABLE), 2)
    assert fit.variables.names == tuple(TABLE)
    assert list(fit.row_labels) == list(TABLE.index)


@pytest.mark.parametrize(
    "name",
    ["parafac", "tucker", "indscal", "pca", "redundancy", "singular_weight_pca", "homogeneity"],
)
def test_leverage_is_the_diagonal_of_the_hat_matrix(name):
    fit = fitted(name)
    scores = fit.transform(CASES[name].new)
    assert_allclose(fit.leverage, np.diag(scores @ np.linalg.pinv(scores)), atol=1e-4)


def test_leverage_and_residuals_find_the_outliers():
    X = CUBE.values.copy()
    X[1] = 20 * fitted("parafac").reconstruct()[1]
    X[4] += 0.1 * np.random.default_rng(2).normal(size=X[4].shape)
    X[6] = np.nan
    with pytest.warns(lsfast.FitWarning, match="no observed cell"):
        fit = lsfast.parafac(X, 2, constraints="nonnegative")
    assert np.isnan(fit.leverage[6])
    assert np.nansum(fit.leverage) == pytest.approx(2)
    assert np.nanargmax(fit.leverage) == 1
    assert np.nanargmax(fit.residual_ss(X)) == 4


def test_tucker_scores_and_residuals():
    fit = fitted("tucker")
    assert_allclose(fit.transform(CUBE), fit.factors[0], atol=1e-5)
    squares = np.sum((CUBE.values - fit.reconstruct()) ** 2, axis=(1, 2))
    assert_allclose(fit.residual_ss(CUBE), squares, rtol=1e-5)
    masked = np.ma.array(CUBE.values, mask=~SEEN.values)
    assert_allclose(fit.transform(masked), fit.transform(CUBE, observed=SEEN))
