import inspect

import dask.array as da
import lsfast
import numpy as np
import pytest
from lsfast import sklearn as estimators
from models import ANSWERS, CUBE, PRODUCTS, RESPONSES, TABLE, fitted
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

TABLES = [
    getattr(estimators, name)()
    for name in estimators.__all__
    if name not in ("Parafac", "Tucker", "Indscal")
]
# The checks' tiny random tables rightly draw warnings.
pytestmark = pytest.mark.filterwarnings("ignore::lsfast.FitWarning")


@pytest.mark.parametrize("estimator", TABLES, ids=repr)
def test_estimator_checks(estimator):
    found = checks.check_estimator(estimator, on_skip=None, on_fail=None)
    assert {c["check_name"]: repr(c["exception"]) for c in found if c["status"] == "failed"} == {}


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize("estimator", [e for e in TABLES if hasattr(e, "transform")], ids=repr)
def test_set_output_and_feature_names(estimator):
    for check in (
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_dataframe_column_names_consistency,
    ):
        check(type(estimator).__name__, estimator)


@pytest.mark.parametrize("name", estimators.__all__)
def test_parameters_are_those_of_the_function(name):
    estimator = getattr(estimators, name)
    own = estimator().get_params().keys() - {"rotation", "unknown"}
    theirs = inspect.signature(estimator._function).parameters.keys()
    assert own == theirs - {"X", "Y", "S", "y", "precomputed", "n_samples"}


@pytest.mark.parametrize(
    ("name", "estimator", "data"),
    [
        ("parafac", estimators.Parafac(2, constraints="nonnegative"), [CUBE]),
        ("tucker", estimators.Tucker((2, 3, 2)), [CUBE]),
        ("indscal", estimators.Indscal(2), [PRODUCTS]),
        ("minres", estimators.Minres(2, rotation="promax"), [TABLE]),
        ("homogeneity", estimators.Homogeneity(2), [ANSWERS]),
        ("redundancy", estimators.Redundancy(2), [TABLE, RESPONSES]),
    ],
)
def test_same_as_the_function(name, estimator, data):
    scores = estimator.set_output(transform="pandas").fit_transform(*data)
    assert_array_equal(scores, fitted(name).transform(data[0]))
    assert list(scores) == [f"{name}0", f"{name}1"]
    assert estimator.result_.summary() == fitted(name).summary()


def test_regression_agrees_with_scikit_learn():
    ours, theirs = (m.fit(TABLE, RESPONSES) for m in (estimators.Regression(), LinearRegression()))
    assert_allclose(ours.coef_, theirs.coef_)
    assert_allclose(ours.intercept_, theirs.intercept_)


def test_masks_survive_validation():
    masked = np.ma.masked_greater(TABLE.to_numpy(), 7)
    assert estimators.Minres().fit(masked).result_.loss == lsfast.minres(masked, 1).loss


def test_parafac_in_a_parallel_grid_search():
    rng = np.random.default_rng(0)
    A, B, C = (rng.normal(size=(n, 3)) for n in (45, 8, 6))
    X = np.einsum("ir,jr,kr->ijk", A, B, C) + 0.01 * rng.normal(size=(45, 8, 6))
    pipeline = make_pipeline(estimators.Parafac(), LinearRegression())
    search = GridSearchCV(pipeline, {"parafac__rank": [1, 2, 3]}, cv=3, n_jobs=2)
    search.fit(X, A @ [1, 2, 3])
    assert search.best_params_ == {"parafac__rank": 3}
    assert search.best_score_ > 0.999


@pytest.mark.parametrize("estimator", TABLES, ids=repr)
def test_a_table_in_dask_stays_there(estimator):
    rng = np.random.default_rng(0)
    X = np.rint(rng.normal(size=(400, 1)) + rng.normal(size=(400, 5)))
    y = X[:, 0] + rng.normal(size=400)

    class Unconverted(da.Array):
        def __array__(self, *_, **__):
            raise AssertionError("the table was converted")

    lazy = da.from_array(X, (100, 5))
    lazy.__class__ = Unconverted
    ours, clean = clone(estimator).fit(lazy, y), clone(estimator).fit(X, y)
    method = "transform" if hasattr(ours, "transform") else "predict"
    assert_allclose(getattr(ours, method)(lazy), getattr(clean, method)(X), atol=1e-6)
