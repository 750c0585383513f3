"""How the library behaves inside someone else's process."""

import os
import subprocess
import sys
import tempfile
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import lsfast
import numpy as np
import pytest
from oracles import planted


def run(code, **environment):
    prelude = "import os, sys, time, numpy as np, lsfast\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, timeout=120
    )


def output(code, **environment):
    process = run(code, **environment)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def test_import_loads_nothing_heavy():
    heavy = "{'scipy', 'pandas', 'tqdm', 'matplotlib', 'numpy.ma'}"
    assert output(f"print({heavy} & set(sys.modules))") == "set()"


def test_every_cpu_level_can_be_forced_and_agrees():
    code = """
        X = np.random.default_rng(0).random((20, 30, 40))
        print(lsfast.show_config().cpu_level, lsfast.parafac(X, 1).loss)
    """
    levels = lsfast.show_config().cpu_levels
    names, losses = zip(*(output(code, LSFAST_CPU=level).split() for level in levels), strict=True)
    assert names == levels
    np.testing.assert_allclose(np.array(losses, float), float(losses[0]), rtol=1e-12)
    assert "LSFAST_CPU must be one of" in run("", LSFAST_CPU="sse9").stderr


def test_threads_follow_the_environment():
    assert output("print(lsfast.show_config().threads)", OMP_NUM_THREADS="1") == "1"
    if hasattr(os, "sched_setaffinity"):
        code = """
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            print(lsfast.show_config().threads)
        """
        assert output(code) == "1"


@pytest.mark.parametrize(
    "call",
    [
        "parafac(X, 20, solver='als', tol=0, max_iter=10**9)",
        "parafac(X, 60, tol=0, max_iter=10**9)",
        "parafac(X[:9, :9, :9], 2, tol=0, max_iter=10**9)",
        "tucker(X, 10, tol=0, max_iter=10**9)",
    ],
)
def test_ctrl_c_ends_an_endless_fit(call):
    code = f"""
        import signal, threading
        X = np.random.default_rng(0).random((100, 100, 100))
        def interrupt():
            global sent
            sent = time.process_time()
            os.kill(os.getpid(), signal.SIGINT)
        threading.Timer(0.2, interrupt).start()
        try:
            lsfast.{call}
        except KeyboardInterrupt:
            # Unlike the clock's time, CPU time does not grow on a busy machine.
            print((time.process_time() - sent) / lsfast.show_config().threads)
            print(lsfast.parafac(X, 1).converged)
    """
    seconds, converged = output(code).split()
    assert float(seconds) < 1
    assert converged == "True"


def test_a_fit_works_after_fork():
    code = """
        X = np.random.default_rng(0).random((100, 100, 100))
        loss = lsfast.parafac(X, 1, threads=2).loss
        if os.fork() == 0:
            os._exit(0 if lsfast.parafac(X, 1, threads=2).loss == loss else 1)
        print(os.wait()[1])
    """
    assert output(code) == "0"


def test_saving_leaves_a_protected_file_alone():
    code = """
        table = np.random.default_rng(0).random((30, 5))
        os.chdir(os.environ["FOLDER"])
        lsfast.pca(table, 1).save("model.npz")
        os.chmod("model.npz", 0o444)
        other = lsfast.pca(table, 2)
        if os.getuid() == 0:
            # No file is protected from root, so go on as an ordinary user who owns both.
            for name in (".", "model.npz"):
                os.chown(name, 65534, -1)
            os.setuid(65534)
        try:
            other.save("model.npz")
        except PermissionError as error:
            print(os.path.basename(error.filename), os.listdir())
    """
    with tempfile.TemporaryDirectory() as folder:
        assert output(code, FOLDER=folder) == "model.npz ['model.npz']"
        assert lsfast.load(os.path.join(folder, "model.npz")).rank == 1


def test_other_threads_run_during_a_fit():
    X = np.random.default_rng(0).random((100, 100, 100))
    worker = threading.Thread(
        target=lsfast.parafac, args=(X, 5), kwargs=dict(solver="als", tol=0, max_iter=30, threads=1)
    )
    worker.start()
    naps = 0
    while worker.is_alive():
        worker.join(1e-4)
        naps += 1
    assert naps > 20


def test_threads_can_fit_at_once_and_share_a_result():
    X, _ = planted((60, 50, 40), 3)
    fit = lsfast.parafac(X, 3)
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(fit.transform, [X] * 8))
        losses = set(pool.map(lambda _: lsfast.parafac(X, 3).loss, range(8)))
    assert losses == {fit.loss}
    assert all(np.array_equal(each, scores[0]) for each in scores)


@pytest.mark.memory
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(
    ("dtype", "order", "call"),
    [
        ("f8", "C", "parafac(X, 4, solver='als', n_starts=3, max_iter=3)"),
        ("f4", "F", "parafac(X, 4, max_iter=5, center=0, scale=1, observed=X[0] < 99)"),
        ("i2", "C", "tucker(X, 4, max_iter=3)"),
    ],
)
def test_a_large_array_is_not_copied(dtype, order, call):
    code = f"""
        def kilobytes(field):
            return int(open("/proc/self/status").read().split(field)[1].split()[0])
        X = np.empty((350, 350, 350), "{dtype}", "{order}")
        for part in X if X.flags.c_contiguous else X.T:
            part[:] = np.random.default_rng().integers(100, size=part.shape, dtype="u1")
        before = kilobytes("VmRSS:")
        lsfast.{call}
        print((kilobytes("VmHWM:") - before) * 1024 / X.size)
    """
    assert float(output(code)) < 1  # bytes per cell: less than even a boolean copy
