"""Every compiled solver at a size where threads share the work, and fail in it."""

import pytest
from threadpoolctl import threadpool_limits
from workloads import ITERATIVE, NAMES, large_data, run_workload


@pytest.fixture(scope="module")
def data():
    return large_data()


@pytest.mark.parametrize("name", NAMES)
def test_threads_change_no_bit(name, data):
    # LAPACK's own sums depend on its threads, so it gets one in both runs.
    with threadpool_limits(1, user_api="blas"):
        assert run_workload(name, data, 4) == run_workload(name, data, 1)


@pytest.mark.parametrize("name", ITERATIVE)
def test_an_error_in_the_callback_ends_all_threads(name, data):
    with pytest.raises(ZeroDivisionError):
        run_workload(name, data, 4, n_starts=8, callback=lambda iteration, loss: 1 / 0)
