"""What a PARAFAC result says about how far it can be trusted."""

import logging
import pickle

import lsfast
import numpy as np
import pytest
from oracles import outer_sum, planted


def with_noise(factors):
    X = outer_sum(factors)
    return X + 0.01 * X.std() * np.random.default_rng(1).normal(size=X.shape)


def proportional(shape, axes):
    """Three components, of which the two largest are the same along `axes`."""
    factors = [np.linalg.qr(A)[0] for A in planted(shape, 3)[1]]
    for axis in axes:
        factors[axis][:, 1] = factors[axis][:, 0]
    factors[0] *= [8, 6, 1]
    return with_noise(factors)


def two_instruments():
    """The first five samples were measured at other bands than the rest."""
    X, _ = planted((10, 24, 9), 2, noise=0.01, positive=True)
    X[:5, 12:] = X[5:, :12] = np.nan
    return X


def named(X):
    coords = {
        "sample": [f"s{i}" for i in range(len(X))],
        "band": 400 + 10 * np.arange(X.shape[1]),
        "time": np.arange(X.shape[2]),
    }
    return pytest.importorskip("xarray").DataArray(X, coords, dims=list(coords))


@pytest.mark.parametrize("solver", ["auto", "als"])
def test_a_clear_model_raises_no_doubt(solver):
    fit = lsfast.parafac(planted((30, 25, 20), 3)[0], 3, solver=solver, n_starts=6)
    assert (fit.degenerate, fit.ambiguous, fit.noise_components) == (False, False, ())
    assert 2 <= fit.n_agreeing == np.sum(fit.start_losses <= fit.loss * (1 + 1e-6))
    assert f"starts_agreeing={fit.n_agreeing} of 6" in repr(fit)


def test_a_given_start_agrees_only_with_itself():
    X, truth = planted((30, 25, 20), 3)
    fit = lsfast.parafac(X, 3, init=truth)
    assert (fit.n_agreeing, len(fit.start_losses)) == (1, 1)


@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
@pytest.mark.parametrize("extra", [1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_components_beyond_the_true_rank_are_noise(seed, extra):
    fit = lsfast.parafac(planted((30, 25, 20), 3, noise=0.1, seed=seed)[0], 3 + extra)
    assert fit.noise_components == tuple(range(3, 3 + extra))
    assert "noise_components" in fit.summary()


@pytest.mark.parametrize(
    ("shape", "axes", "where"),
    [
        ((20, 15, 12), [0], "axis 0"),
        ((20, 15, 12), [2], "axis 2"),
        ((9, 8, 7, 6), [1, 3], "axis 1 and axis 3"),
    ],
)
def test_a_proportional_pair_is_named(shape, axes, where):
    with pytest.warns(lsfast.FitWarning) as caught:
        fit = lsfast.parafac(proportional(shape, axes), 3)
    assert f"components 0 and 1 are proportional along {where}" in str(caught[0].message)
    assert fit.ambiguous


def test_a_pair_that_differs_on_three_axes_is_unique():
    assert not lsfast.parafac(proportional((9, 8, 7, 6), [1]), 3).ambiguous


def test_equally_good_starts_with_different_components_are_reported():
    """Five of the six dimensions of 2 x 3 slices hold infinitely many matrices of rank 1."""
    X, _ = planted((20, 2, 3), 5, noise=0)
    with pytest.warns(lsfast.FitWarning, match="not unique"):
        fit = lsfast.parafac(X, 5)
    assert fit.ambiguous
    assert fit.explained > 1 - 1e-10


@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_groups_without_a_common_scale_are_reported(order):
    X = two_instruments().transpose(order)
    with pytest.warns(lsfast.FitWarning, match="2 groups with no common scale"):
        fit = lsfast.parafac(X, 2)
    assert fit.ambiguous
    rescaled = [fit.factors[order.index(axis)].copy() for axis in range(3)]
    rescaled[0][:5] *= 7
    rescaled[1][:12] /= 7
    rescaled[2] *= fit.weights
    assert np.nansum((two_instruments() - outer_sum(rescaled)) ** 2) == pytest.approx(fit.loss)


def test_complete_samples_join_the_groups():
    X = two_instruments()
    X[[0, 9]] = planted((10, 24, 9), 2, noise=0.01, positive=True)[0][[0, 9]]
    assert not lsfast.parafac(X, 2).ambiguous


@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
def test_messages_use_the_labels():
    with pytest.warns(lsfast.FitWarning, match="'sample', the slices s0, s1, .* 'band' .* s5, s6"):
        lsfast.parafac(named(two_instruments()), 2)
    with pytest.warns(lsfast.FitWarning, match="proportional along 'time'"):
        lsfast.parafac(named(proportional((20, 15, 12), [2])), 3)
    X, _ = planted((10, 9, 8), 2)
    X[3] = X[:, [1, 4]] = np.nan
    with pytest.warns(lsfast.FitWarning, match="'sample' at s3; 'band' at 410, 440"):
        lsfast.parafac(named(X), 2)


def test_the_trace_is_logged_at_debug_level_and_changes_nothing(caplog):
    X, _ = planted((30, 25, 20), 3)
    with caplog.at_level(logging.INFO, logger="lsfast"):
        silent = lsfast.parafac(X, 3)
    assert not caplog.records
    with caplog.at_level(logging.DEBUG, logger="lsfast"):
        traced = lsfast.parafac(X, 3)
    assert {(each.name, each.levelno) for each in caplog.records} == {("lsfast", logging.DEBUG)}
    assert "loss" in caplog.text
    assert pickle.dumps(traced) == pickle.dumps(silent)


class File:
    def __init__(self, cells):
        self.cells, self.shape, self.dtype, self.n_read = cells, cells.shape, cells.dtype, 0

    def __getitem__(self, index):
        block = self.cells[index]
        self.n_read += block.size
        return block


@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_noise_component_costs_few_passes_over_a_file(seed):
    X, _ = planted((110, 85, 80), 3, noise=0.1, seed=seed)
    file = File(X)
    fit = lsfast.parafac(file, 4, max_memory=X.nbytes // 3)
    assert fit.converged
    assert fit.loss < lsfast.parafac(X, 3).loss
    assert file.n_read <= 30 * X.size
