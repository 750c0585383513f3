"""Matching weights with listed cells."""

import lsfast
import numpy as np
import oracles
import pandas as pd
import pytest
from lsfast._inputs.cell_weights import weighted
from lsfast._inputs.sparse import read_cells
from test_sparse import coo
from test_sparse import pytestmark as needs_sparse

pytestmark = needs_sparse
DIMS = ["user", "item", "week"]
# All axes have the same labels, so that a wrong match would raise no error.
X = oracles.planted((8, 8, 8), 2, noise=0.3)[0]
LONG = pd.Series(X.ravel(), pd.MultiIndex.from_product([range(1, 9)] * 3, names=DIMS))


@pytest.mark.parametrize("levels", [["user"], ["item"], ["week", "user"]])
def test_a_series_of_weights_is_matched_by_the_names_of_its_levels(levels):
    squares = LONG**2
    weights = squares.groupby(levels).mean().sample(frac=1, random_state=0)
    dense = squares.groupby(levels).transform("mean").to_numpy().reshape(X.shape)
    expected = pytest.approx(lsfast.parafac(X, 2, cell_weights=dense).loss)
    assert lsfast.parafac(LONG, 2, absent="missing", cell_weights=weights).loss == expected
    if len(levels) == 1:
        assert lsfast.parafac(LONG, 2, absent="zero", cell_weights=weights).loss == expected
        pytest.importorskip("xarray")
        assert lsfast.parafac(LONG.to_xarray(), 2, cell_weights=weights).loss == expected


def test_weights_that_do_not_match_the_cells_are_refused():
    ones = LONG * 0 + 1
    for data, weights, message in [
        (LONG, pd.concat([ones, ones[9:10]]), r"lists the cell at \(1, 2, 2\) more than once"),
        (LONG, ones.drop((3, 2, 1)), r"\(3, 2, 1\) has no weight"),
        (LONG, np.ones(511), "its 512 listed cells"),
        (LONG[:8], np.ones(8), "or along its last axis"),
    ]:
        with pytest.raises(ValueError, match=message):
            lsfast.parafac(data, 1, absent="missing", cell_weights=weights)


def test_a_missing_cell_among_zeros_needs_no_weight():
    holed = np.where(X > 0, X, 0)
    holed[1, 2, 3] = np.nan
    weights = 1 / (1 + holed)
    fit = lsfast.parafac(coo(holed, holed != 0), 1, cell_weights=weights)
    assert fit.loss == pytest.approx(lsfast.parafac(holed, 1, cell_weights=weights).loss)


def test_chunks_with_and_without_weights_are_gathered():
    sparse, da = pytest.importorskip("sparse"), pytest.importorskip("dask.array")
    kept = np.ones(X.shape, bool)
    kept[0, 0] = False
    chunks = read_cells(da.from_array(sparse.COO(X), (4, 8, 8)), "X", "missing")
    cells = weighted(chunks, sparse.COO(kept), "X").values.gathered()
    np.testing.assert_array_equal(cells.weights, kept[cells.indices])
