"""Residuals, monitors and their chart, and models without their samples."""

from functools import partial

import lsfast
import numpy as np
from problems import planted
from tables import measurements
from tensorly.tenalg import khatri_rao

from survey_cases.case import Contest, case
from survey_cases.multiway import RANK
from survey_cases.plots import draw
from survey_cases.tables import TALL, rank_for

SAMPLES = {"small": (30, 10, 8), "large": (2000, 30, 20)}
SLICES = {"small": (8, 12, 10), "large": (40, 100, 60)}


def least_squares_residuals(flat, basis):
    return flat - flat @ np.linalg.pinv(basis).T @ basis.T


@case("ParafacResult.residuals", SAMPLES)
def parafac_residuals(rng, way, *shape):
    X = planted(rng, shape, RANK)
    fit = lsfast.parafac(X, RANK, ridge=0)
    peer = partial(least_squares_residuals, X.reshape(len(X), -1), khatri_rao(fit.factors[1:]))
    return Contest(partial(fit.residuals, X), {"NumPy": peer})


@case("TuckerResult.residuals", SAMPLES)
def tucker_residuals(rng, way, *shape):
    X = planted(rng, shape, RANK)
    fit = lsfast.tucker(X, (RANK,) * 3)
    basis = np.kron(*fit.factors[1:]) @ fit.core.reshape(RANK, -1).T
    peer = partial(least_squares_residuals, X.reshape(len(X), -1), basis)
    return Contest(partial(fit.residuals, X), {"NumPy": peer})


@case("Parafac2Result.residuals", SLICES)
def parafac2_residuals(rng, way, *shape):
    X = planted(rng, shape, RANK)
    return Contest(partial(lsfast.parafac2(X, RANK).residuals, X))


@case("PcaResult.residuals", TALL)
def pca_residuals(rng, way, n, p):
    X = measurements(rng, n, p)
    fit = lsfast.pca(X, rank_for(p))
    mean, scale = fit.variables.mean, fit.variables.scale
    peers = {"NumPy": lambda: least_squares_residuals((X - mean) / scale, fit.loadings)}
    return Contest(partial(fit.residuals, X), peers)


@case("Result.without_samples", TALL)
def without_samples(rng, way, n, p):
    return Contest(lsfast.pca(measurements(rng, n, p), rank_for(p)).without_samples)


@case("monitor", SAMPLES)
def monitor(rng, way, *shape):
    X = planted(rng, shape, RANK)
    return Contest(partial(lsfast.monitor, lsfast.parafac(X, RANK), X))


@case("Monitor.check", SAMPLES)
def check(rng, way, *shape):
    X = planted(rng, shape, RANK)
    return Contest(partial(lsfast.monitor(lsfast.parafac(X, RANK), X).check, X))


def checked(rng, *shape):
    X = planted(rng, shape, RANK)
    return [lsfast.monitor(lsfast.parafac(X, RANK), X).check(2 * X)]


@case("Check.causes", SAMPLES)
def causes(rng, way, *shape):
    return Contest(partial(checked(rng, *shape)[0].causes, 0))


case("plot.control_chart", SAMPLES)(partial(draw, "control_chart", checked))
