"""The solvers see their data through the passes alone."""

import lsfast
import numpy as np
import pytest
from lsfast._inputs import arrays
from lsfast._inputs.labelled import Labelled
from lsfast._sources.stored import InDask
from numpy_source import NumpySource
from oracles import planted


def passed(source):
    """As data that are never loaded."""
    return Labelled(InDask(source, np.dtype(float)))


@pytest.fixture(autouse=True)
def sources_do_their_own_passes(monkeypatch):
    monkeypatch.setattr(arrays, "StoredArray", lambda stored, *_: stored.array)


@pytest.mark.parametrize(
    ("missing", "options"),
    [
        (0, {}),
        (0, {"solver": "als", "n_starts": 2}),
        (0, {"constraints": "nonnegative", "scale": (1, 2)}),
        (0.2, {"center": 0, "scale": 1}),
    ],
)
def test_parafac_matches_the_array(missing, options):
    X, _ = planted((20, 18, 16), 2, positive=True, missing=missing)
    fit, expected = (
        lsfast.parafac(passed(NumpySource(X)), 2, **options),
        lsfast.parafac(X, 2, **options),
    )
    assert fit.loss == pytest.approx(expected.loss, rel=1e-9)
    np.testing.assert_allclose(fit.reconstruct(), expected.reconstruct(), atol=1e-5)
    np.testing.assert_allclose(fit.transform(passed(NumpySource(X))), fit.transform(X), atol=1e-10)


def test_tucker_matches_the_array():
    X, _ = planted((20, 18, 16, 5), 3)
    assert lsfast.tucker(passed(NumpySource(X)), 2).loss == pytest.approx(
        lsfast.tucker(X, 2).loss, rel=1e-9
    )


def test_a_separated_problem_takes_few_passes():
    source = NumpySource(planted((60, 60, 60), 8, noise=0.2)[0])
    assert lsfast.parafac(passed(source), 8).converged
    assert source.n_passes <= 8


def test_als_reads_three_times_in_two_sweeps():
    X, start = planted((60, 60, 60), 3)
    source = NumpySource(X)
    lsfast.parafac(passed(source), 3, solver="als", init=start, max_iter=10, tol=0)
    assert source.n_passes == 1 + 15


@pytest.mark.parametrize("failing_pass", [0, 1, 3, 4])
def test_an_exception_in_a_pass_surfaces_unchanged(failing_pass):
    class DiskError(Exception):
        pass

    class Failing(NumpySource):
        def values(self, cells):
            if self.n_passes == failing_pass:
                raise DiskError("bad sector")
            return super().values(cells)

    with pytest.raises(DiskError, match="bad sector"):
        lsfast.parafac(passed(Failing(planted((20, 18, 16), 2)[0])), 2)


def test_a_result_of_the_wrong_shape_is_refused():
    class Short(NumpySource):
        def contract(self, cells, *arguments):
            return super().contract(cells, *arguments)[1:]

    with pytest.raises(ValueError, match="wrong shape"):
        lsfast.parafac(passed(Short(planted((20, 18, 16), 2)[0])), 2)
