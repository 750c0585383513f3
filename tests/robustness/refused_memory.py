"""Runs each workload in a process of its own, with every compiled call under a cap on address
space that is raised until the call succeeds.

Prints each workload's exit status and its number of MemoryErrors as JSON. NumPy's own calls are
spared, since OpenBLAS exits when it is refused memory.
"""

import ctypes
import json
import mmap
import multiprocessing
import resource
from contextlib import suppress
from functools import partial
from pathlib import Path

import lsfast
import numpy as np
from lsfast import _core
from workloads import NAMES, large_data, run_workload, small_data

FORKS = multiprocessing.get_context("fork")
refusals = FORKS.RawValue("i")


def top_of_stack():
    lines = Path("/proc/self/maps").read_text().splitlines()
    line = next(line for line in lines if "[stack]" in line)
    return int(line.split()[0].split("-")[1], 16)


def under_rising_cap(function, *arguments, **options):
    limits, room = resource.getrlimit(resource.RLIMIT_AS), 0
    while True:
        used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_AS, (used + room, limits[1]))
        try:
            return function(*arguments, **options)
        except MemoryError:
            pass
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)
        refusals.value += 1
        room += max(20_480, room // 12)


def check(name, data):
    functions = {key: value for key, value in vars(_core).items() if callable(value)}
    vars(_core).update({key: partial(under_rising_cap, each) for key, each in functions.items()})
    result = run_workload(name, data, 1)
    vars(_core).update(functions)
    assert result == run_workload(name, data, 1)


def outcome(*arguments):
    refusals.value = 0
    process = FORKS.Process(target=check, args=arguments)
    process.start()
    process.join()
    return process.exitcode, refusals.value


if __name__ == "__main__":
    # The stack counts towards the cap, and no program survives a refusal to grow it.
    ctypes.string_at(top_of_stack() - (1 << 20), 1)
    # Nor does glibc survive a refusal of a thread's own data, which a first fit and error allocate.
    run_workload("parafac_missing", small_data(), 1)
    with suppress(ValueError):
        lsfast.parafac(np.full((2, 2, 2), np.nan), 1, threads=1)
    data = large_data()
    print(json.dumps({name: outcome(name, data) for name in NAMES}))
