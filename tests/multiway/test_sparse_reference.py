"""The losses that other software reaches on measured sparse and weighted data."""

import json

import lsfast
import numpy as np
import pytest
import scipy.sparse
from conftest import REFERENCE
from test_sparse import pytestmark as needs_sparse

pytestmark = [
    needs_sparse,
    pytest.mark.skipif(not REFERENCE.is_dir(), reason="the reference data are not here"),
    pytest.mark.filterwarnings("ignore::lsfast.FitWarning"),
]


def load(name, kept=...):
    data = np.load(REFERENCE / "sparse" / f"{name}.npz")
    cases = json.loads((REFERENCE / "sparse" / f"{name}_parafac.json").read_text())["cases"]
    cells = (data["values"][kept], tuple(data["coords"][kept].T))
    return scipy.sparse.coo_array(cells, shape=tuple(data["shape"])), cases


@pytest.mark.parametrize("name", ["flights_counts", "kinship_sparse"])
def test_counts(name):
    X, (clear, contested) = load(name)
    assert lsfast.parafac(X, clear["rank"]).loss == pytest.approx(clear["loss"], rel=1e-7)
    loss = lsfast.parafac(X, contested["rank"]).loss
    assert loss <= max(contested["loss"], (1 + 1e-4) * contested["best_known"])


def test_delays():
    data = np.load(REFERENCE / "sparse" / "flights_delay.npz")
    held = data["held_out"]
    X, (plain, weighted, _) = load("flights_delay", ~held)
    assert lsfast.parafac(X, 2, absent="missing").loss == pytest.approx(plain["loss"], rel=1e-8)
    fit = lsfast.parafac(X, 2, absent="missing", cell_weights=data["n_flights"][~held])
    assert fit.loss == pytest.approx(weighted["confirmed_by"]["NumPy weighted ALS"], rel=1e-8)
    errors = lsfast.parafac(X, 10, absent="missing").predict(data["coords"][held])
    assert np.sqrt(np.nanmean((errors - data["values"][held]) ** 2)) <= 0.93


def test_weighted_amino_acids():
    X = np.load(REFERENCE / "parafac" / "amino" / "X.npz")["X"]
    expected = json.loads((REFERENCE / "weighted" / "amino.json").read_text())["loss"]
    fit = lsfast.parafac(X, 3, cell_weights=1 / (10 + np.abs(X)))
    assert fit.loss == pytest.approx(expected, rel=1e-9)
