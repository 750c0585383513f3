"""Limits on threads and memory: a container's, threadpoolctl's, and a call's on BLAS."""

import inspect
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import permutations
from types import SimpleNamespace

import lsfast
import numpy as np
import pytest
import scipy.linalg  # noqa: F401
import threadpoolctl
from lsfast import _limits
from lsfast._limits import default_threads, limits_blas, memory_limit
from threadpoolctl import threadpool_info, threadpool_limits

PHYSICAL = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Eight CPUs. Gives a function that puts the process in made-up cgroups."""

    def contain(membership="", files=None):
        for name, text in {"membership": membership, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        forget()

    def forget():
        memory_limit.cache_clear()
        _limits._cpu_quota.cache_clear()

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(_limits, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(_limits, "_CGROUPS", tmp_path)
    forget()
    yield contain
    forget()


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def blas_of_four(machine):
    """The user's setting, made by a thread that has ended and so has no further claim on BLAS."""
    if not blas_threads():
        pytest.skip("threadpoolctl does not know this BLAS")
    with ThreadPoolExecutor(1) as pool:
        limits = pool.submit(threadpool_limits, 4, "blas").result()
    yield
    with limits:
        pass


@limits_blas
def call(action=blas_threads, *, threads=None):
    """Run the action."""
    return action()


@contextmanager
def call_in_a_thread(threads):
    """Gives a function that ends the call. Its thread lives on until the block ends."""
    entered, leave = threading.Event(), threading.Event()

    def wait():
        entered.set()
        leave.wait(60)

    def end():
        leave.set()
        future.result()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(call, wait, threads=threads)
        assert entered.wait(60)
        try:
            yield end
        finally:
            end()


V1 = "5:memory:/job\n3:cpuset:/\n2:cpu,cpuacct:/job\n0::/\n"
PERIOD = {"cpu/cpu.cfs_period_us": "100000\n", "cpu/job/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "6400000 100000\n"}, 8),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 8),
        ("0::/a/b:c\n", {"a/cpu.max": "150000 50000\n", "a/b:c/cpu.max": "500000 100000\n"}, 3),
        ("0::/a\n", {"other/cpu.max": "100000 100000\n"}, 8),
        (V1, PERIOD | {"cpu/job/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_quota_us": "-1\n"}, 4),
        (V1, PERIOD | {"cpu/job/cpu.cfs_quota_us": "-1\n"}, 8),
        # Docker shows the host's name for the group, but mounts the group as the root.
        ("2:cpu,cpuacct:/docker/1f\n", PERIOD | {"cpu/cpu.cfs_quota_us": "200000\n"}, 2),
    ],
)
def test_a_cpu_quota(machine, membership, files, threads):
    machine(membership, files)
    assert lsfast.show_config().threads == threads


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/\n", {"memory.max": "1048576\n"}, 2**20),
        ("0::/\n", {"memory.max": "max\n"}, PHYSICAL),
        ("0::/a/b\n", {"a/memory.max": "1048576\n", "a/b/memory.max": "max\n"}, 2**20),
        (V1, {"memory/job/memory.limit_in_bytes": "1048576\n"}, 2**20),
        (V1, {"memory/job/memory.limit_in_bytes": "9223372036854771712\n"}, PHYSICAL),
    ],
)
def test_a_memory_limit(machine, membership, files, limit):
    machine(membership, files)
    assert memory_limit() == limit


def test_a_request_beyond_the_container_is_refused(machine):
    machine("0::/\n", {"memory.max": "1048576\n"})
    with pytest.raises(ValueError, match="the memory that this process may use"):
        lsfast.parafac(np.ones((3, 3, 3)), 100)


def test_a_system_without_cgroups(machine):
    assert (default_threads(), memory_limit()) == (8, PHYSICAL)


def test_threadpoolctl_is_heard_and_leaves_no_trace(machine, monkeypatch):
    with threadpool_limits(3):
        assert default_threads() == 3
        with threadpool_limits(1, "lsfast"):
            assert default_threads() == 1
        assert default_threads() == 3
    with threadpool_limits(1, "blas"):
        assert default_threads() == 8
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    assert default_threads() == 16


def test_a_call_lowers_blas_but_never_raises_it(blas_of_four, machine):
    assert [call(threads=threads) for threads in (1, 3, 6, None)] == [{1}, {3}, {4}, {4}]
    machine("0::/\n", {"cpu.max": "200000 100000\n"})
    assert call() == {2}
    assert blas_threads() == {4}


@pytest.mark.parametrize(("order", "threads"), [(10, 4), (200, 1), (5000, 4)])
def test_blas_is_serial_on_moderate_matrices_until_the_call_ends(blas_of_four, order, threads):
    def action():
        _limits.serial_blas(order)
        return blas_threads(), default_threads()

    assert call(action) == ({threads}, 8)
    assert call() == {4}


class Watched:
    """Data that note how many threads BLAS has whenever they are read."""

    def __init__(self, values):
        self.values, self.seen = values, set()

    def __array__(self, dtype=None, copy=None):
        self.seen |= blas_threads()
        return self.values


_RANDOM = np.random.default_rng(0)
TABLE = _RANDOM.normal(size=(40, 1)) + _RANDOM.normal(size=(40, 4))
CUBE = np.einsum("i,j,k->ijk", *_RANDOM.random((3, 4)))
SQUARES = CUBE @ CUBE.transpose(0, 2, 1)
# The data, and the other arguments.
CALLS = {
    "cca": (TABLE, TABLE[:, :2] ** 2, 1),
    "core_consistency": (CUBE, lsfast.parafac(CUBE, 1)),
    "homogeneity": (TABLE > 0, 1),
    "indscal": (SQUARES, 1),
    "minimize_trace": (np.eye(2), np.eye(2), np.eye(2)),
    "minres": (TABLE, 1),
    "mrfa": (TABLE, 1),
    "parafac": (CUBE, 1),
    "parafac2": (CUBE, 1),
    "parallel_analysis": (TABLE,),
    "pca": (TABLE, 1),
    "procrustes": (TABLE,),
    "redundancy": (TABLE, TABLE[:, :2] ** 2, 1),
    "regression": (TABLE, TABLE[:, 0] ** 2),
    "rotate": (TABLE,),
    "sca": (TABLE, 1),
    "select_rank": (CUBE, 1),
    "singular_weight_pca": (TABLE, 1),
    "split_half": (CUBE, 1),
    "tucker": (CUBE, 1),
    "uls": (TABLE, 1),
}


def takes_threads(value):
    names = inspect.signature(value).parameters if inspect.isfunction(value) else ()
    return "threads" in names or "options" in names


PUBLIC = {
    name: getattr(module, name)
    for module in (lsfast, lsfast.linalg)
    for name in module.__all__
    if takes_threads(getattr(module, name))
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
def test_threads_reach_blas_from_each_function(blas_of_four, name):
    values, *rest = CALLS[name]
    data = Watched(values)
    keywords = {"singular_weight_pca": {"weight": np.eye(4)}, "procrustes": {"left": TABLE[::-1]}}
    options = keywords.get(name, {})
    PUBLIC[name]([data, data] if name == "sca" else data, *rest, **options, threads=1)
    assert (data.seen, blas_threads()) == ({1}, {4})


def test_each_function_that_takes_threads_holds_blas():
    assert [name for name, each in PUBLIC.items() if each.__code__ is not call.__code__] == []


def test_nested_calls_and_errors(blas_of_four):
    def nested():
        return call(threads=1), call(threads=8), call(), blas_threads(), default_threads()

    assert call(nested, threads=2) == ({1}, {2}, {2}, {2}, 2)
    with pytest.raises(ZeroDivisionError):
        call(lambda: 1 / 0, threads=1)
    assert (blas_threads(), default_threads()) == ({4}, 8)


@pytest.mark.parametrize("threads", [0, -1, 1.5, "two"])
def test_a_bad_value_is_left_to_the_function(threads):
    with pytest.raises((TypeError, ValueError), match="threads must"):
        limits_blas(lsfast.pca)([[1, 2], [2, 1], [3, 4]], 1, threads=threads)


def test_the_signature_is_kept():
    assert list(inspect.signature(call).parameters) == ["action", "threads"]
    assert call.__doc__ == "Run the action."


@pytest.mark.parametrize("order", list(permutations([1, 2, 3])))
def test_overlapping_calls_end_in_any_order(blas_of_four, order):
    with ExitStack() as stack:
        ends = {threads: stack.enter_context(call_in_a_thread(threads)) for threads in (2, 1, 3)}
        assert default_threads() == 8
        for threads in order:
            assert blas_threads() == {min(ends)}
            ends.pop(threads)()
        assert blas_threads() == {4}
        # The threads that made the calls are alive, and must not keep this one from setting BLAS.
        with threadpool_limits(3, "blas"):
            assert blas_threads() == {3}


def test_a_blas_with_a_setting_for_each_thread(machine, monkeypatch):
    class Mkl(threading.local):
        user_api, internal_api, filepath, num_threads = "blas", "mkl", "libmkl_rt.so", 4

        def set_num_threads(self, num_threads):
            self.num_threads = num_threads

    library, select = Mkl(), threadpoolctl.ThreadpoolController().select
    controller = SimpleNamespace(lib_controllers=[library], select=select)
    monkeypatch.setattr(threadpoolctl, "get_cached_controller", lambda: controller)
    with call_in_a_thread(1):
        assert call(lambda: library.num_threads, threads=2) == 2
        assert library.num_threads == 4


def output(code):
    prelude = """
        import os, sys, threading
        from lsfast._limits import limits_blas
        from threadpoolctl import threadpool_info
        def blas_threads():
            return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
        call = limits_blas(lambda action, threads=None: action())
    """
    command = [sys.executable, "-c", textwrap.dedent(prelude) + textwrap.dedent(code)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120).stdout.strip()


def test_a_blas_that_the_call_loads_is_held_too():
    code = """
        def load():
            import scipy.linalg
            return blas_threads()
        print(max(call(load, threads=1), default=1))
    """
    assert output(code) == "1"


def test_a_child_is_free_of_the_calls_of_other_threads():
    code = """
        import scipy.linalg
        before, entered = blas_threads(), threading.Event()
        def wait():
            entered.set()
            threading.Event().wait()
        threading.Thread(target=lambda: call(wait, threads=1), daemon=True).start()
        entered.wait()
        if os.fork() == 0:
            held = max(call(blas_threads, threads=1), default=1)
            os._exit(0 if held == 1 and blas_threads() == before else 1)
        print(os.wait()[1])
    """
    assert output(code) == "0"
