"""The passes over weighted and over listed cells against NumPy, at every CPU level."""

from itertools import combinations

import numpy as np
import oracles
import pytest
from lsfast import _core
from numpy_source import NumpySource
from test_passes import PLAIN, assert_close, cpu_level  # noqa: F401

KINDS = ["dense", "missing", "weighted", "zero", "zero with holes", "zero with weights"]


def make(kind, shape, share, rng):
    """The data as the passes take them, their values, and their weights."""
    listed = rng.random(shape) < share
    listed[0] = False
    X = rng.normal(size=shape) * listed
    W = {"missing": 1.0 * listed, "zero": np.ones(shape)}.get(kind)
    if kind == "dense":
        W = rng.random(shape) * listed
        return (X, [(W.astype("f8"), None)]), X, W
    weights = zero_weights = None
    if kind == "weighted":
        W = rng.random(shape) * listed
        weights = W[listed]
    elif kind == "zero with holes":
        W = 1.0 - listed * (rng.random(shape) < 0.2)
    elif kind == "zero with weights":
        zero_weights = 0.5 + rng.random((shape[0], 1, *shape[2:]))
        W = np.where(listed, rng.random(shape), zero_weights)
        weights = W[listed]
    order = rng.permutation(listed.sum())
    cells = (
        [along[order] for along in listed.nonzero()],
        np.where(W > 0, X, np.nan)[listed][order],
        None if weights is None else weights[order],
    )
    absent = "zero" if kind.startswith("zero") else "missing"
    return _core.Listing(cells, shape, absent, zero_weights, "X", str, 2), X, W


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("shape", "share", "rank"),
    [((7, 6, 5), 0.3, 3), ((3, 90, 110), 0.9, 10), ((400, 4, 3, 2), 0.1, 41), ((9, 8, 1), 0.5, 20)],
)
def test_each_reading_is_multiplied_by_the_weights(kind, shape, share, rank):
    rng = np.random.default_rng(0)
    data, X, W = make(kind, shape, share, rng)
    factors, model = ([rng.normal(size=(n, rank)) for n in shape] for _ in range(2))
    scales = [np.empty(0)] * len(shape)
    scales[1] = 1 + rng.random(shape[1])
    Z = np.moveaxis(np.moveaxis(2 * X, 1, -1) * scales[1], -1, 1)
    plain = PLAIN | dict(complete=False, unit=2.0, scales=scales)
    if kind in ("dense", "weighted", "zero with weights"):
        plain["weight_unit"], W = 3.0, 3 * W
    readings = {"values": Z, "observed": 1, "residuals": Z - oracles.outer_sum(model)}
    for reading, read in readings.items():
        cells = plain | dict(reading=reading, model=model if reading == "residuals" else [])
        products, squares = _core.axis_products(data, cells, factors, 2)
        for axis, got in enumerate(products):
            assert_close(got, oracles.axis_product(W * read, factors, axis), 1e-11)
        assert _core.scan(data, cells, 2)[0] == pytest.approx(np.sum(W * read**2), rel=1e-11)
        if reading == "residuals":
            assert squares == pytest.approx(np.sum(W * read**2), rel=1e-11)
        two = [factor[:, :2] ** 2 for factor in factors]
        got = _core.contract_factors(data, cells | dict(squared=True), two, range(1, len(shape)), 2)
        assert_close(got, oracles.axis_product(W * read**2, two, 0), 1e-11)
        bases = [factor[:, : 1 + axis] for axis, factor in enumerate(factors)]
        oracle, kept = NumpySource(W * read), list(range(len(shape)))
        results = _core.project(data, cells, bases, kept, 2), oracle.project(PLAIN, bases, kept)
        for got, expected in zip(*results, strict=True):
            assert_close(got, expected, 1e-10)
    for axes in map(list, combinations(range(len(shape)), len(shape) - 2)):
        got = _core.contract_factors(data, plain, factors, axes, 2)
        assert_close(got, oracles.contract(W * Z, factors, axes), 1e-11)
