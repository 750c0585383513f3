"""The table methods against values from independent software."""

import csv

import lsfast
import numpy as np
import pytest
from numpy.testing import assert_allclose


def read(folder, name):
    return np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1, ndmin=2)


def signs(found, expected):
    return np.sign(np.sum(found * expected, axis=0))


def compare(expected, **found):
    for key, value in found.items():
        wanted = np.array(expected[key])[: len(value)] if key == "eigenvalues" else expected[key]
        tolerance = expected["rtol"][key] * np.abs(wanted).max()
        assert_allclose(value, wanted, rtol=0, atol=tolerance, err_msg=key)


@pytest.mark.parametrize("case", ["norris", "pontius", "longley", "wampler1", "wampler5", "filip"])
def test_regression(reference, case):
    folder, expected = reference("regression", case)
    X, y = read(folder, "X"), read(folder, "y")[:, 0]
    fit, rtol = lsfast.regression(X, y), expected["rtol"]
    assert_allclose(
        [fit.intercept, *fit.coef], expected["coef"], rtol=1e-7 if case == "filip" else rtol["coef"]
    )
    assert abs(fit.loss - expected["rss"]) <= rtol["rss"] * (expected["rss"] or y @ y)
    compare(expected, r_squared=fit.explained)
    compare(expected, r_squared=fit.multiple_r**2)
    solution = lsfast.linalg.least_squares(y, left=np.column_stack([np.ones(len(y)), X]))
    assert_allclose(solution.x, expected["coef"], rtol=rtol["coef"])


@pytest.mark.parametrize("case", ["usarrests", "wine", "bfi"])
def test_pca(reference, case):
    folder, expected = reference("pca", case)
    fit = lsfast.pca(read(folder, "data"), expected["n_components"])
    loadings = fit.loadings * signs(fit.loadings, expected["loadings"])
    compare(expected, eigenvalues=fit.eigenvalues, loadings=loadings)
    compare(expected, communalities=fit.communalities, loss=fit.loss)


@pytest.mark.parametrize("case", ["savings", "linnerud", "bfi"])
def test_cca(reference, case):
    folder, expected = reference("cca", case)
    fit = lsfast.cca(read(folder, "X"), read(folder, "Y"), len(expected["correlations"]))
    flip = signs(fit.x_weights, expected["x_weights"])
    keys = ["x_weights", "y_weights", "x_loadings", "y_loadings"]
    compare(expected, correlations=fit.correlations, **{k: getattr(fit, k) * flip for k in keys})


@pytest.mark.parametrize("case", ["linnerud", "varespec"])
def test_redundancy(reference, case):
    folder, expected = reference("rda", case)
    X, Y = read(folder, "X"), read(folder, "Y")
    fit = lsfast.redundancy(X, Y, expected["n_components"])
    fitted = (fit.predict(X) - Y.mean(axis=0)) / Y.std(axis=0)
    compare(expected, eigenvalues=fit.eigenvalues, loss=fit.loss, fitted=fitted)


@pytest.mark.parametrize("case", ["tea", "galo", "senate_missing"])
@pytest.mark.parametrize("solver", ["auto", "homals"])
def test_homogeneity(reference, case, solver):
    folder, expected = reference("homogeneity", case)
    names, *rows = csv.reader((folder / "data.csv").read_text().splitlines())
    fit = lsfast.homogeneity(rows, expected["n_components"], solver=solver)
    order = [fit.categories.index((names.index(v), level)) for v, level in expected["categories"]]
    points = fit.quantifications[order]
    assert fit.n_missing == expected["n_missing"]
    compare(expected, eigenvalues=fit.eigenvalues, loss=fit.loss, discrimination=fit.discrimination)
    compare(expected, quantifications=points * signs(points, expected["quantifications"]))
