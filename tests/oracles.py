"""Short NumPy statements of what the compiled multiway code should do."""

import numpy as np


def outer_sum(factors):
    operands = [x for axis, A in enumerate(factors) for x in (A, [axis, len(factors)])]
    return np.einsum(*operands, range(len(factors)), optimize=True)


def contract(X, factors, axes):
    """Sums X against the columns of the factors of `axes`."""
    operands = [x for axis in axes for x in (factors[axis], [axis, X.ndim])]
    kept = [axis for axis in range(X.ndim) if axis not in axes]
    return np.einsum(X, range(X.ndim), *operands, [*kept, X.ndim], optimize=True)


def axis_product(X, factors, axis):
    return contract(X, factors, [other for other in range(X.ndim) if other != axis])


def design(factors, axis):
    """The Khatri-Rao product of the other factors, with rows as in `unfold`."""
    rows = np.ones((1, factors[0].shape[1]))
    for A in factors[:axis] + factors[axis + 1 :]:
        rows = (rows[:, None] * A).reshape(-1, A.shape[1])
    return rows


def unfold(X, axis):
    return np.moveaxis(X, axis, 0).reshape(X.shape[axis], -1)


def als_sweep(X, factors):
    factors = list(factors)
    for axis in range(X.ndim):
        U = design(factors, axis)
        factors[axis] = np.array(
            [np.linalg.lstsq(U[~np.isnan(x)], x[~np.isnan(x)])[0] for x in unfold(X, axis)]
        )
    return factors


def planted(shape, rank, noise=0.05, seed=0, positive=False, missing=0.0):
    rng = np.random.default_rng(seed)
    factors = [rng.random((n, rank)) if positive else rng.normal(size=(n, rank)) for n in shape]
    X = outer_sum(factors)
    X = np.ascontiguousarray(X + noise * X.std() * rng.normal(size=shape))
    X[rng.random(shape) < missing] = np.nan
    return X, factors


def recovery(factors, truth):
    """The congruence over all axes of the worst recovered true component."""
    cosines = 1
    for A, B in zip(factors, truth, strict=True):
        cosines *= (A / np.linalg.norm(A, axis=0)).T @ (B / np.linalg.norm(B, axis=0))
    return np.abs(cosines).max(axis=0).min()


def scaled_residuals(X, fit):
    residuals = np.nan_to_num(np.asarray(X, float) - fit.reconstruct())
    for scale in fit.preprocessing.scales:
        residuals /= scale
    return residuals


def assert_honest(X, fit):
    """The reported loss is the model's, the history never rises, and columns have unit length."""
    true = np.sum(scaled_residuals(X, fit) ** 2)
    total = fit.loss / (1 - fit.explained) if fit.explained < 1 else np.nansum(np.square(X))
    np.testing.assert_allclose(fit.loss, true, rtol=1e-9, atol=1e-24 * total)
    assert np.all(np.diff(fit.history) <= 0)
    assert fit.start_losses.min() == fit.history[-1]
    for A in fit.factors:
        np.testing.assert_allclose(np.nansum(A**2, axis=0), 1, rtol=1e-10)


def observed_share(X):
    """Of the cells in slices that are not empty."""
    seen = ~np.isnan(np.asarray(X, float))
    lengths = [unfold(seen, axis).any(axis=1).sum() for axis in range(seen.ndim)]
    return seen.sum() / np.prod(lengths)


def assert_stationary(X, fit, tol=1e-4):
    """No feasible first-order move of any factor lowers the criterion."""
    residuals = scaled_residuals(X, fit)
    factors = [np.nan_to_num(A) for A in fit.factors]
    bound = tol * np.sqrt(fit.history[-1])
    ridge = fit.ridge * observed_share(X)
    for axis, (A, constraint) in enumerate(zip(factors, fit.constraints, strict=True)):
        pull = axis_product(residuals, factors, axis) - ridge * A * fit.weights
        assert np.abs(np.sum(pull * A, axis=0)).max() < bound  # the weights are optimal
        if constraint is None:
            assert np.abs(pull).max() < bound
        elif constraint == "nonnegative":
            assert A.min() >= 0
            assert np.abs(np.where(A > 0, pull, np.maximum(pull, 0))).max() < bound
        elif constraint == "orthogonal":
            np.testing.assert_allclose(A.T @ A, np.eye(fit.rank), atol=1e-12)
            pull *= fit.weights / fit.weights.max()
            assert np.abs(pull - A @ (A.T @ pull + pull.T @ A) / 2).max() < bound
        elif constraint == "unimodal":
            for column, column_pull in zip(A.T, pull.T, strict=True):
                peak = column.argmax()
                assert column.min() >= 0
                assert np.all(np.diff(column[: peak + 1]) >= 0)
                assert np.all(np.diff(column[peak:]) <= 0)
                # Raising any interval around the peak is feasible.
                sums = np.concatenate([[0], np.cumsum(column_pull)])
                assert sums[peak + 1 :].max() - sums[: peak + 1].min() < bound


def planted_slices(rows, n_columns, rank, noise=0.05, seed=0, congruence=0.4):
    """Slices of a PARAFAC2 model with positive amounts, and its factors A, B and C."""
    rng = np.random.default_rng(seed)
    root = np.linalg.cholesky(congruence + (1 - congruence) * np.eye(rank)).T
    *B, C = (np.linalg.qr(rng.normal(size=(n, rank)))[0] @ root for n in (*rows, n_columns))
    A = rng.uniform(0.3, 1.3, (len(rows), rank))
    models = [b * a @ C.T for a, b in zip(A, B, strict=True)]
    size = noise * np.sqrt(np.mean(np.vstack(models) ** 2))
    return [model + size * rng.normal(size=model.shape) for model in models], (A, B, C)


def shifted_peaks(n_slices=8, n_rows=50, n_columns=30, rank=3, noise=0.05, seed=0):
    """Chromatograms whose peaks shift together from run to run, and their factors A, B and C."""
    rng = np.random.default_rng(seed)
    distances = np.arange(n_rows)[:, None] - np.linspace(0.35, 0.65, rank) * n_rows
    B = [np.exp(-((distances - shift) ** 2) / 32) for shift in rng.uniform(-4, 4, n_slices)]
    A, C = rng.uniform(0.3, 1.3, (n_slices, rank)), rng.random((n_columns, rank)) ** 3
    models = [b * a @ C.T for a, b in zip(A, B, strict=True)]
    size = noise * np.sqrt(np.mean(np.square(models)))
    return [model + size * rng.normal(size=model.shape) for model in models], (A, B, C)
