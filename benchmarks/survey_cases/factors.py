"""Factor analysis, SCA and rotation. Shapes are samples by variables, after groups for SCA."""

from functools import partial

import lsfast
import numpy as np
import pandas as pd
from factors import groups_of, questionnaire, ratings, scipy_sca, simple_structure
from scipy.optimize import minimize
from statsmodels.multivariate.factor import Factor
from statsmodels.multivariate.factor_rotation import rotate_factors

from survey_cases.case import Contest, case, lower, same
from survey_cases.tables import (
    ANSWERS,
    TALL,
    WAYS,
    in_units,
    numpy_scores,
    rank_for,
    row_squares,
    standard_scores,
    standardized_as,
)
from survey_cases.ways import TABLES, fitted, fitting, held, plain

ITEMS = {"small": (200, 12), "large": (20_000, 100)}
GROUPS = {"small": (3, 100, 12), "large": (10, 2000, 60)}
LOADINGS = {"small": (25, 5), "large": (500, 12)}


def items(rng, way, n, p):
    return held(questionnaire(n, p, rank_for(p), rng), way)


def common_factors(function, rng, way, n, p):
    X, rank = items(rng, way, n, p), rank_for(p)

    def loss(loadings):
        return np.sum(np.triu(np.corrcoef(plain(X).T) - loadings @ loadings.T, 1) ** 2)

    peers = {"statsmodels": lambda: Factor(np.asarray(X), rank, method="pa").fit().loadings}
    return Contest(fitting(function, way, X, rank=rank), peers, lower(loss))


case("minres", ITEMS, WAYS, (1, 2))(partial(common_factors, lsfast.minres))
case("uls", ITEMS, WAYS, (1, 2))(partial(common_factors, lsfast.uls))


@case("mrfa", {"small": (200, 12), "large": (2000, 40)}, WAYS, (1, 3))
def mrfa(rng, way, n, p):
    X, rank = items(rng, way, n, p), rank_for(p)

    def baseline():
        """One start of SLSQP, with all eigenvalues of R - Psi as constraints."""
        R = np.corrcoef(np.asarray(X).T)

        def criterion(psi):
            values, vectors = np.linalg.eigh(R - np.diag(psi))
            return values[:-rank].sum(), -np.sum(vectors[:, :-rank] ** 2, axis=1)

        gramian = {
            "type": "ineq",
            "fun": lambda psi: np.linalg.eigvalsh(R - np.diag(psi)),
            "jac": lambda psi: -(np.linalg.eigh(R - np.diag(psi))[1].T ** 2),
        }
        start, bounds = np.zeros(p), [(0, 1)] * p
        return minimize(criterion, start, jac=True, bounds=bounds, constraints=gramian).x

    def loss(psi):
        """At the nearest feasible point along the diagonal."""
        values = np.linalg.eigvalsh(np.corrcoef(plain(X).T) - np.diag(psi))
        return np.sum(values[:-rank] - min(values[0], 0))

    return Contest(fitting(lsfast.mrfa, way, X, rank=rank), {"SciPy": baseline}, lower(loss))


@case("FactorResult.transform", TALL, WAYS)
def factor_transform(rng, way, n, p):
    X = items(rng, way, n, p)
    model, fit = fitted(lsfast.minres, way, X, rank=rank_for(p))
    baseline = partial(numpy_scores, fit.variables, X, fit.weights)
    return Contest(partial(model.transform, X), {"NumPy": baseline})


def residual_baseline(variables, X, weights, loadings):
    Z = standardized_as(variables, X)
    Z -= Z @ weights @ loadings.T
    return row_squares(Z)


@case("FactorResult.residual_ss", TALL, TABLES)
def factor_residuals(rng, way, n, p):
    X = items(rng, way, n, p)
    fit = lsfast.minres(X, rank_for(p))
    baseline = partial(residual_baseline, fit.variables, X, fit.weights, fit.loadings)
    return Contest(partial(fit.residual_ss, X), {"NumPy": baseline})


@case("FactorResult.reconstruct", ITEMS, powers=(0, 2))
def factor_reconstruct(rng, way, n, p):
    fit = lsfast.minres(items(rng, way, n, p), rank_for(p))

    def baseline():
        R = fit.loadings @ fit.phi @ fit.loadings.T
        np.fill_diagonal(R, 1)
        return R

    return Contest(fit.reconstruct, {"NumPy": baseline})


@case("correlations", ITEMS, WAYS, (1, 2))
def correlations(rng, way, n, p):
    X = items(rng, way, n, p)
    return Contest(
        lambda: lsfast.correlations(X).matrix, {"NumPy": lambda: np.corrcoef(np.asarray(X).T)}
    )


@case("correlations, polychoric", ITEMS, TABLES, (1, 2))
def polychoric(rng, way, n, p):
    X = held(ratings(n, p, 5, rng).astype(float), way)
    return Contest(partial(lsfast.correlations, X, "polychoric"))


@case("FactorResult.report", ITEMS, powers=(0, 3))
def factor_report(rng, way, n, p):
    return Contest(lsfast.minres(items(rng, way, n, p), rank_for(p)).report)


@case("FactorReport.summary", ITEMS, powers=(0, 1))
def report_summary(rng, way, n, p):
    return Contest(lsfast.minres(items(rng, way, n, p), rank_for(p)).report().summary)


@case("HomogeneityResult.report", ANSWERS, powers=(1, 2))
def homogeneity_report(rng, way, n, p):
    X = ratings(n, p, 5, rng)
    return Contest(partial(lsfast.homogeneity(X, 2).report, X))


@case("HomogeneityResult.quantify", ANSWERS)
def quantify(rng, way, n, p):
    X = ratings(n, p, 3, rng)
    fit = lsfast.homogeneity(X, 2)

    def baseline():
        points = fit.to_pandas()["quantifications"]
        return np.stack([points.loc[j].loc[column] for j, column in pd.DataFrame(X).items()], 1)

    return Contest(partial(fit.quantify, X), {"pandas": baseline})


def rotation_contest(ours, loadings, method="varimax"):
    """Both rotate rows of unit length, as lsfast does by default."""
    arguments = ("varimax",) if method == "varimax" else ("oblimin", 0, "oblique")
    lengths = np.linalg.norm(plain(loadings), axis=1, keepdims=True)

    def criterion(rotated):
        s = (rotated / lengths) ** 2
        return -s.var(axis=0).sum() if method == "varimax" else np.triu(s.T @ s, 1).sum()

    def peer():
        return rotate_factors(np.asarray(loadings) / lengths, *arguments)[0] * lengths

    return Contest(ours, {"statsmodels": peer}, lower(criterion, criterion))


def rotate(method, rng, way, p, k):
    A = held(simple_structure(p, k, rng) @ np.linalg.qr(rng.normal(size=(k, k)))[0], way)
    return rotation_contest(lambda: lsfast.rotate(A, method).loadings, A, method)


case("rotate, varimax", LOADINGS, TABLES, (1, 3))(partial(rotate, "varimax"))
case("rotate, oblimin", LOADINGS, powers=(1, 3))(partial(rotate, "oblimin"))


@case("rotate, geomin", LOADINGS, powers=(1, 3))
def geomin(rng, way, p, k):
    A = simple_structure(p, k, rng) @ np.linalg.qr(rng.normal(size=(k, k)))[0]
    return Contest(partial(lsfast.rotate, A, "geomin"))


@case("rotate, oblique target", LOADINGS, powers=(1, 3))
def oblique_target(rng, way, p, k):
    pattern = simple_structure(p, k, rng)
    A, target = (
        pattern @ np.linalg.qr(rng.normal(size=(k, k)))[0],
        np.where(pattern > 0.4, np.nan, 0),
    )
    return Contest(partial(lsfast.rotate, A, "oblique_target", target=target))


def rotate_result(function, rng, way, n, p):
    fit = function(items(rng, way, n, p), rank_for(p))
    contest = rotation_contest(lambda: fit.rotate("varimax").loadings, fit.loadings)
    if function is lsfast.pca:
        rotate_loadings = contest.peers["statsmodels"]

        def with_scores():
            loadings = rotate_loadings()
            fit.scores @ (fit.weights.T @ loadings)
            return loadings

        contest.peers["statsmodels"] = with_scores
    return contest


case("PcaResult.rotate", ITEMS)(partial(rotate_result, lsfast.pca))
case("FactorResult.rotate", ITEMS)(partial(rotate_result, lsfast.minres))


def groups(rng, way, m, n, p):
    return [held(group, way) for group in groups_of(m, n, p, rank_for(p), 0.1, rng)]


@case("sca", GROUPS, TABLES, (1, 1, 2))
def sca(rng, way, m, n, p):
    data, rank = groups(rng, way, m, n, p), rank_for(p)

    def baseline():
        return n * scipy_sca(np.array([np.corrcoef(np.asarray(X).T) for X in data]), rank)

    return Contest(partial(lsfast.sca, data, rank), {"SciPy": baseline}, lower())


def sca_fit(rng, way, n, p):
    data = groups(rng, way, 2, n, p)
    return data[0], lsfast.sca(data, rank_for(p))


@case("ScaResult.transform", ITEMS, TABLES)
def sca_transform(rng, way, n, p):
    X, fit = sca_fit(rng, way, n, p)
    baseline = partial(numpy_scores, fit.variables[0], X, fit.weights)
    return Contest(partial(fit.transform, X, group=0), {"NumPy": baseline})


@case("ScaResult.residual_ss", ITEMS, TABLES)
def sca_residuals(rng, way, n, p):
    X, fit = sca_fit(rng, way, n, p)
    baseline = partial(residual_baseline, fit.variables[0], X, fit.weights, fit.patterns[0])
    return Contest(partial(fit.residual_ss, X, group=0), {"NumPy": baseline})


@case("ScaResult.cross_validate", ITEMS, TABLES, (1, 2))
def sca_cross_validate(rng, way, n, p):
    X, fit = sca_fit(rng, way, n, p)

    def baseline():
        Z = standard_scores(X)
        R = Z.T @ Z / n
        structure = R @ fit.weights
        pattern = structure @ np.linalg.inv(fit.weights.T @ structure)
        return np.sum(pattern * structure) / p, np.linalg.eigvalsh(R)[-fit.rank :].sum() / p

    return Contest(
        partial(fit.cross_validate, X),
        {"NumPy": baseline},
        lambda ours, theirs: same((ours.explained, ours.bound), theirs),
    )


@case("ScaResult.reconstruct", ITEMS)
def sca_reconstruct(rng, way, n, p):
    fit = sca_fit(rng, way, n, p)[1]
    return Contest(
        fit.reconstruct,
        {"NumPy": lambda: list(map(in_units, fit.variables, fit.scores, fit.patterns))},
    )


def changed_components(fit, change):
    patterns = fit.patterns @ np.linalg.inv(change).T
    phi = change.T @ fit.group_phi @ change
    return fit.weights @ change, patterns, phi, [scores @ change for scores in fit.scores]


@case("ScaResult.orthonormalize", ITEMS)
def sca_orthonormalize(rng, way, n, p):
    fit = sca_fit(rng, way, n, p)[1]

    def baseline():
        values, vectors = np.linalg.eigh(fit.group_phi[0])
        return changed_components(fit, vectors / np.sqrt(values) @ vectors.T)[0]

    return Contest(lambda: fit.orthonormalize(group=0).weights, {"NumPy": baseline})


@case("ScaResult.rotate", ITEMS)
def sca_rotate(rng, way, n, p):
    fit = sca_fit(rng, way, n, p)[1]
    contest = rotation_contest(lambda: fit.rotate("varimax").weights, fit.weights)
    rotate_weights, inverse = contest.peers["statsmodels"], np.linalg.pinv(fit.weights)
    contest.peers["statsmodels"] = lambda: changed_components(fit, inverse @ rotate_weights())[0]
    return contest
