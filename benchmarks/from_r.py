"""Runs the table of docs/from-r.md, and prints how far each result is from R's.

python benchmarks/from_r.py

Only psych's "promax" is another rotation.
It needs Rscript, with psych, GPArotation, lavaan, vegan, FactoMineR and MASS.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from types import SimpleNamespace

import lsfast
import numpy as np
import pandas as pd
from lsfast import linalg

PRELUDE = """
suppressMessages({library(psych); library(GPArotation); library(vegan)})
data(mite, mite.env); data(tea, package = "FactoMineR")
raw <- bfi[1:25]; X <- na.omit(raw); Y <- decostand(mite, "hellinger")
E <- mite.env[c("SubsDens", "WatrCont", "Substrate")]; Z <- mite.env["Topo"]
answers <- tea[1:18]; extra <- tea[c("sex", "SPC")]; age <- tea["age"]
binary <- as.data.frame(1 * (X[1:300, c("A3", "A5", "N1")] > 1))
binary$strong <- 1 * (X$A3[1:300] > 4)
L <- unclass(fa(X, 5, rotate = "none")$loadings)
zeros <- ifelse(kronecker(diag(5), rep(1, 5)) == 1, NA, 0); target <- ifelse(is.na(zeros), 0.5, 0)
w <- seq_len(nrow(X)) %% 4 + 1; shapes <- lapply(0:3, function(k) as.matrix(X[1:20 + 20 * k, 1:3]))
model <- rda(Y ~ SubsDens + WatrCont + Substrate + Condition(Topo), mite.env)
linear <- summary(lm(Y$Brachy ~ ., E)); f <- fa(X, 5)
survey <- cbind(answers, extra, age)
mca <- FactoMineR::MCA(survey, 2, quali.sup = 19:20, quanti.sup = 21, graph = FALSE)
keep <- function(x, name) write.csv(as.matrix(unclass(as.matrix(x))), name, row.names = FALSE)
"""
TABLES = [
    "raw",
    "X",
    "Y",
    "E",
    "Z",
    "answers",
    "extra",
    "age",
    "binary",
    "L",
    "zeros",
    "target",
    "w",
]


def same(ours, theirs):
    return np.abs(np.ravel(ours) - theirs.ravel()).max() / np.abs(theirs).max()


def absolute(ours, theirs):
    return np.abs(np.ravel(ours) - theirs.ravel()).max()


def sizes(ours, theirs):
    """For signs and orders that are a convention."""
    return same(np.sort(np.abs(ours), axis=None), np.sort(np.abs(theirs), axis=None))


def matched(ours, theirs):
    found = lsfast.match(np.asarray(ours), theirs)
    return absolute(ours, theirs[:, found.order] * found.signs[0])


def checks(d):
    """An expression in R, the same in lsfast, and how they are compared."""
    n, sites = len(d.X), len(d.Y)
    pca, factors = lsfast.pca(d.X, 5), lsfast.minres(d.X, 5)
    report = factors.rotate("oblimin", normalize=False).report()
    ordinal = lsfast.correlations(d.raw, "polychoric").matrix
    linear = lsfast.regression(d.E, d.Y.Brachy)
    rda = lsfast.redundancy(d.E, d.Y, 8, covariates=d.Z, standardize=False)
    numeric = d.E[["SubsDens", "WatrCont"]]
    mca = lsfast.homogeneity(d.answers, 2)
    figures = mca.report(d.answers, supplementary=d.extra, measurements=d.age)
    shapes = d.X.to_numpy()[:80, :3].reshape(4, 20, 3)
    w = d.w.to_numpy().ravel()

    def rotated(method, **options):
        return lsfast.rotate(d.L, method, **options).loadings

    return [
        ("linear$coefficients[-1, 1]", linear.coef, sizes),
        ("linear$coefficients[-1, 2]", linear.standard_errors, sizes),
        ("linear$adj.r.squared", linear.adjusted_explained, same),
        (
            "coef(lm(A1 ~ ., X, weights = w))[-1]",
            lsfast.regression(d.X.iloc[:, 1:], d.X.A1, sample_weight=w).coef,
            same,
        ),
        (
            "coef(lm(A1 ~ ., raw))[-1]",
            lsfast.regression(d.raw.iloc[:, 1:], d.raw.A1, missing="drop").coef,
            same,
        ),
        ("prcomp(X, scale. = TRUE)$sdev[1:5]^2", pca.eigenvalues, same),
        ("prcomp(X, scale. = TRUE)$rotation[, 1:5]", pca.loadings / pca.eigenvalues**0.5, matched),
        (
            "prcomp(X, scale. = TRUE)$x[, 1:5]",
            pca.scores * (pca.eigenvalues * (n - 1) / n) ** 0.5,
            matched,
        ),
        (
            "prcomp(X)$sdev[1:5]^2",
            lsfast.pca(d.X, 5, standardize=False).eigenvalues * n / (n - 1),
            same,
        ),
        ('principal(X, 5, rotate = "none")$loadings', pca.loadings, matched),
        (
            'principal(X, 5, rotate = "none", cor = "poly")$loadings',
            lsfast.pca(d.X, 5, correlation="polychoric").loadings,
            matched,
        ),
        (
            "cancor(X[1:10], X[11:25])$cor[1:3]",
            lsfast.cca(d.X.iloc[:, :10], d.X.iloc[:, 10:], 3).correlations,
            same,
        ),
        (
            "rda(Y, E[1:2], scale = TRUE)$CCA$eig",
            lsfast.redundancy(numeric, d.Y, 2).eigenvalues,
            same,
        ),
        ("model$CCA$eig", rda.eigenvalues * sites / (sites - 1), same),
        ("RsquareAdj(model)$adj.r.squared", rda.adjusted_explained, same),
        (
            "anova(model, permutations = 9)$F[1]",
            lsfast.permutation_test(d.E, d.Y, covariates=d.Z, standardize=False).statistic,
            same,
        ),
        (
            "cov.wt(X, w, cor = TRUE)$cor",
            lsfast.correlations(d.X, sample_weight=w).matrix,
            absolute,
        ),
        ('cor(raw, use = "pairwise")', lsfast.correlations(d.raw).matrix, absolute),
        ('lavaan::lavCor(raw, ordered = names(raw), missing = "pairwise")', ordinal, absolute),
        ("polychoric(raw, correct = 0, smooth = FALSE)$rho", ordinal, absolute),
        (
            "lavaan::lavCor(binary, ordered = names(binary))",
            lsfast.correlations(d.binary, "polychoric").matrix,
            absolute,
        ),
        ("L", factors.loadings, matched),
        ("f$loadings", factors.rotate("oblimin", normalize=False).loadings, matched),
        ('fa(raw, 5, rotate = "none")$loadings', lsfast.minres(d.raw, 5).loadings, matched),
        (
            'fa(X, 5, rotate = "none", cor = "poly")$loadings',
            lsfast.minres(d.X, 5, correlation="polychoric").loadings,
            matched,
        ),
        ('fa(X, 5, rotate = "promax")$loadings', factors.rotate("promax").loadings, matched),
        ('fa(X, 5, rotate = "Promax")$loadings', factors.rotate("promax").loadings, matched),
        ("f$Vaccounted[1, ]", report.variances, same),
        ("f$rms", report.rmsr, same),
        ("f$STATISTIC", report.chi_square, same),
        ("f$RMSEA[1:3]", [report.rmsea, *report.rmsea_interval], same),
        ("f$TLI", report.tli, same),
        ("f$BIC", report.bic, same),
        (
            "diag(factor.congruence(L, principal(X, 5, rotate = 'none'), digits = 12))",
            lsfast.match(factors, pca).congruences,
            sizes,
        ),
        ("varimax(L, eps = 1e-14)$loadings", rotated("varimax"), matched),
        ("promax(L)$loadings", rotated("promax"), matched),
        ("oblimin(L)$loadings", rotated("oblimin", normalize=False), matched),
        ("quartimax(L)$loadings", rotated("quartimax", normalize=False), matched),
        ("geominQ(L, randomStarts = 10)$loadings", rotated("geomin", normalize=False), matched),
        (
            "targetT(L, Target = target, randomStarts = 10)$loadings",
            rotated("target", target=d.target),
            matched,
        ),
        (
            "targetQ(L, Target = zeros, randomStarts = 10)$loadings",
            rotated("oblique_target", target=d.zeros),
            matched,
        ),
        ("MASS::mca(answers, 2)$d^2", mca.eigenvalues, same),
        ("mca$eig[1:2, 2] / 100", figures.shares, same),
        ("mca$var$coord", mca.quantifications, sizes),
        ("mca$ind$coord", mca.scores * mca.eigenvalues**0.5, matched),
        ("mca$var$eta2", mca.discrimination, same),
        ("mca$var$contrib / 100", figures.contributions, sizes),
        ("mca$var$cos2", figures.cos2, sizes),
        ("mca$quali.sup$coord", figures.supplementary_quantifications, sizes),
        ("mca$quanti.sup$coord", figures.measurement_correlations, sizes),
        (
            "vegan::procrustes(shapes[[1]], shapes[[2]])$ss",
            linalg.superimpose(shapes[1], shapes[0]).loss,
            same,
        ),
    ]


def run_r(folder, lines):
    Path(folder, "run.R").write_text("\n".join([PRELUDE, *lines]))
    done = subprocess.run(["Rscript", "run.R"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def main():
    with tempfile.TemporaryDirectory() as folder:
        run_r(folder, [f'write.csv({name}, "{name}", row.names = FALSE)' for name in TABLES])
        data = SimpleNamespace(**{name: pd.read_csv(Path(folder, name)) for name in TABLES})
        # As in R, the levels come in the order of their first rows, and the first is the reference.
        data.E["Substrate"] = pd.Categorical(data.E.Substrate, pd.unique(data.E.Substrate))
        cases = checks(data)
        run_r(folder, [f'keep({case[0]}, "out{i}")' for i, case in enumerate(cases)])
        for i, (expression, ours, compare) in enumerate(cases):
            theirs = pd.read_csv(Path(folder, f"out{i}")).to_numpy(float)
            print(f"{compare(ours, theirs):8.1e}  {expression}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
