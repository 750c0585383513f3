"""``n_agreeing`` counts the starts that reached the best minimum, in every iterative method."""

import lsfast
import numpy as np
import pytest
from models import fitted, quietly


def table(rng):
    return rng.normal(size=(200, 3)) @ rng.normal(size=(3, 10)) + rng.normal(size=(200, 10))


def products(rng):
    halves = rng.normal(size=(6, 8, 4))
    return halves @ halves.mT


METHODS = {
    "minres": lambda rng: quietly(lsfast.minres, table(rng), 4),
    "uls": lambda rng: quietly(lsfast.uls, table(rng), 4),
    "mrfa": lambda rng: quietly(lsfast.mrfa, table(rng), 4),
    "sca": lambda rng: lsfast.sca([table(rng), table(rng)], 2),
    "tucker": lambda rng: lsfast.tucker(table(rng).reshape(20, 10, 10), (3, 3, 2)),
    "indscal": lambda rng: lsfast.indscal(products(rng), 3),
    "indscal_free": lambda rng: quietly(lsfast.indscal, products(rng), 3, nonnegative=False),
    "procrustes": lambda rng: lsfast.linalg.procrustes(
        rng.normal(size=(12, 6)), left=rng.normal(size=(12, 4)), right=rng.normal(size=(6, 3))
    ),
}


@pytest.mark.parametrize("name", METHODS)
def test_starts_at_one_minimum_are_counted(name):
    rng, counts = np.random.default_rng(0), []
    for _ in range(25):
        fit = METHODS[name](rng)
        losses = fit.start_losses
        assert fit.n_agreeing == np.sum(losses <= losses.min() * (1 + 1e-7))
        assert f"starts_agreeing={fit.n_agreeing} of {len(losses)}" in repr(fit)
        counts.append(fit.n_agreeing)
    assert max(counts) > 1


@pytest.mark.parametrize("name", ["homogeneity", "procrustes"])
def test_a_closed_form_shows_no_starts(name):
    assert (fitted(name).n_iter, fitted(name).n_agreeing) == (0, 1)
    assert "starts" not in fitted(name).summary()
