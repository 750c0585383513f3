"""Separate three overlapping signals in noisy measurements with holes, then score new samples."""

import lsfast
import numpy as np

rng = np.random.default_rng(0)
amounts = rng.random((60, 3))
emission = np.exp(-(((np.arange(200)[:, None] - [70, 95, 130]) / 25) ** 2))
excitation = np.exp(-(((np.arange(50)[:, None] - [15, 30, 22]) / 9) ** 2))
X = np.einsum("ir,jr,kr->ijk", amounts, emission, excitation)
X += rng.normal(scale=0.02, size=X.shape)
X[rng.random(X.shape) < 0.2] = np.nan

fit = lsfast.parafac(X[:50], 3, constraints="nonnegative")
scores = fit.transform(X[50:])

print(fit)
for component in range(3):
    peaks = [int(factor[:, component].argmax()) for factor in fit.factors[1:]]
    agreement = np.corrcoef(scores[:, component], amounts[50:].T)[0, 1:].max()
    print(
        f"component {component}: weight {fit.weights[component]:.1f}, peaks at {peaks}, "
        f"new samples' scores correlate {agreement:.4f} with the true amounts"
    )
