"""Whole weights on the rows must give the moments of so many copies."""

import numpy as np
import pytest
from lsfast._inputs.tables import as_table
from lsfast._moments.complete import find_moments
from lsfast._moments.pairwise import pairwise_moments


def weighted_rows(order):
    r = np.random.default_rng(0)
    X = np.asarray(r.normal(size=(700, 14)) @ r.normal(size=(14, 14)) + 1e6, order=order)
    X[:, 3] = 0.1
    weights = r.integers(0, 4, len(X))
    X[weights == 0] = r.choice([np.nan, np.inf, 1e300], (np.sum(weights == 0), 1))
    return X, weights


@pytest.mark.parametrize("home", ["C", "F", "dask"])
@pytest.mark.parametrize("pairwise", [False, True])
def test_weights_are_copies(home, pairwise):
    X, weights = weighted_rows("F" if home == "F" else "C")
    copies = np.repeat(X, weights, axis=0)
    given = pytest.importorskip("dask.array").from_array(X, (300, 8)) if home == "dask" else X
    table = as_table(given, "X").weighted(weights)
    if pairwise:
        moments, counts = pairwise_moments(table)
        assert (counts == len(copies)).all()
    else:
        moments = find_moments(table, correlations=True, threads=2)
    varies = np.arange(14) != 3
    assert table.n_samples == len(copies)
    assert moments.spread[3] == 0
    np.testing.assert_allclose(moments.mean, copies.mean(axis=0), rtol=1e-13)
    np.testing.assert_allclose(moments.spread[varies], copies.std(axis=0)[varies], rtol=1e-10)
    expected = np.corrcoef(copies[:, varies].T)
    np.testing.assert_allclose(moments.correlations[varies][:, varies], expected, atol=1e-10)
