"""The threads and the memory that this process may use, and holding BLAS to a call's threads."""

import math
import os
from collections.abc import Callable, Iterator
from functools import cache, wraps
from importlib import import_module
from numbers import Integral
from pathlib import Path
from threading import RLock, get_ident
from typing import ParamSpec, TypeVar

import threadpoolctl

_P = ParamSpec("_P")
_T = TypeVar("_T")

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")

# OpenBLAS multiplies smaller matrices on one thread of its own accord.
_THREADED_ORDER = 64
# From here on its threads gain more than they cost.
_SHARED_ORDER = 1500

# The limit of each Python thread that is within a call under limits_blas.
_calls: dict[int, int] = {}
# Those of these threads whose BLAS is held to one thread.
_serial: set[int] = set()
# The user's setting for each BLAS that is held lower, by its file and the thread that it is for.
_settings: dict[tuple[str, int | None], int] = {}
_lock = RLock()


def default_threads() -> int:
    """What ``threads=None`` stands for: the least of all the limits in force."""
    threads = _process_threads()
    return min(threads, _calls.get(get_ident(), threads))


@cache
def memory_limit() -> int:
    """The bytes of physical memory, or the container's limit if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups("memory"):
        limits += _numbers(group, "memory.max", "memory.limit_in_bytes")
    return min(limits)


def limits_blas(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Within the function, hold BLAS and :func:`default_threads` to its keyword ``threads``."""

    @wraps(function)
    def limited(*args: _P.args, **options: _P.kwargs) -> _T:
        asked = options.get("threads")
        # The function itself refuses a bad value.
        limit = int(asked) if isinstance(asked, Integral) and int(asked) > 0 else default_threads()
        outer = _calls.get(get_ident())
        if outer is not None and outer <= limit:
            return function(*args, **options)
        if limit < _cpus():
            # SciPy has a BLAS of its own, which would escape the limit if the function loaded it.
            import_module("scipy.linalg")
        try:
            _hold_blas(limit)
            return function(*args, **options)
        finally:
            _hold_blas(outer)

    return limited


def serial_blas(order: int) -> None:
    """Hold BLAS to one thread for the rest of such a function, unless its matrices are large.

    After a call, the threads of BLAS spin for a while, on the cores that the next kernel needs.
    """
    thread = get_ident()
    if thread in _calls and _THREADED_ORDER <= order < _SHARED_ORDER:
        _serial.add(thread)
        _hold_blas(_calls[thread])


def _hold_blas(limit: int | None) -> None:
    """Set or lift this thread's limit. BLAS gets the least of all limits and the user's setting."""
    thread = get_ident()
    with _lock:
        if limit is None:
            _calls.pop(thread, None)
            _serial.discard(thread)
        else:
            _calls[thread] = limit
        for library in threadpoolctl.get_cached_controller().lib_controllers:
            if library.user_api == "blas":
                _adjust(library, thread if _is_set_per_thread(library) else None)


def _is_set_per_thread(library: threadpoolctl.LibController) -> bool:
    if library.internal_api == "openblas":
        return bool(library.threading_layer == "openmp")
    return bool(library.internal_api == "mkl")


def _adjust(library: threadpoolctl.LibController, owner: int | None) -> None:
    key, current = (library.filepath, owner), library.num_threads
    setting = _settings.setdefault(key, current)
    threads = [thread for thread in _calls if owner in (None, thread)]
    limits = [1 if thread in _serial else _calls[thread] for thread in threads]
    wanted = min([setting, *limits])
    if wanted != current:
        # The thread that sets OpenBLAS keeps the sole right to do so until it leaves such a block.
        with threadpoolctl.get_cached_controller().select(user_api=[]).limit():
            library.set_num_threads(wanted)
    if library.num_threads == setting:
        del _settings[key]


def _after_fork() -> None:
    """The calls of the other threads never end in a child, so their limits are lifted."""
    _lock.release()
    if _calls:
        own = _calls.get(get_ident())
        _calls.clear()
        _serial.clear()
        _hold_blas(own)


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """Makes ``threadpool_limits`` reach lsfast's own threads."""

    user_api = internal_api = "lsfast"
    # Many packages have a module named _core, so the kernels identify this one.
    filename_prefixes = ("_kernels_baseline.", "_kernels_x86_64_v")
    limit = math.inf

    def get_num_threads(self) -> int:
        return _process_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # threadpoolctl lifts a limit by setting the number that it found.
        _Controller.limit = num_threads if 0 < num_threads < _cpus() else math.inf

    def get_version(self) -> None:
        return None


def _process_threads() -> int:
    return int(min(_cpus(), _cpu_quota(), _Controller.limit))


def _cpus() -> int:
    """The CPUs of this process, or ``OMP_NUM_THREADS`` if fewer. BLAS hears both when it loads."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, int(limit) or cpus) if limit.isdecimal() else cpus


@cache
def _cpu_quota() -> float:
    """The container's CPU time over the period that it is granted for, rounded up."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [time, period]:
                quotas.append(math.ceil(time / period))
    return min(quotas)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and its ancestors, whose limits all apply."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        # Version 2 has one tree for all controllers, and version 1 a tree for each.
        if not controllers or controller in controllers.split(","):
            root = _CGROUPS / controller if controllers else _CGROUPS
            group = Path(name.lstrip("/"))
            yield from (root / folder for folder in (group, *group.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """Those in the files that exist, without the "max" or -1 that stands for no limit."""
    words = [word for file in files for word in _read(group / file).split()]
    return [int(word) for word in words if word.isdecimal()]


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


threadpoolctl.register(_Controller)
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
