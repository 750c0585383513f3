"""Runs each workload in a process of its own, with memory refused to every compiled call.

refused_memory.py cap THREADS    under a cap on address space, raised until the call succeeds
refused_memory.py malloc 1       with each allocation refused in turn; needs failing_malloc.c

Prints each workload's exit status and its number of MemoryErrors as JSON. NumPy's own calls are
spared, since OpenBLAS exits when it is refused memory.
"""

import ctypes
import json
import mmap
import multiprocessing
import resource
import sys
from functools import partial
from itertools import count
from pathlib import Path

from lsfast import _core
from workloads import NAMES, large_data, run_workload, small_data

FORKS = multiprocessing.get_context("fork")
refusals = FORKS.RawValue("i")


def mapping(name, permissions):
    """The first and last address of a part of this process."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    line = next(line for line in lines if name in line and permissions in line)
    return tuple(int(address, 16) for address in line.split()[0].split("-"))


def under_rising_cap(function, *arguments, **options):
    limits, room, stacks = resource.getrlimit(resource.RLIMIT_AS), 0, 0
    while True:
        used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_AS, (used + room, limits[1]))
        try:
            return function(*arguments, **options)
        except MemoryError as error:
            if "thread" in str(error):  # Keep the steps fine for what follows a thread's start.
                stacks = room
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)
        refusals.value += 1
        room += max(20_480, (room - stacks) // 12)


def with_each_allocation_refused(function, *arguments, **options):
    countdown = ctypes.c_long.in_dll(ctypes.CDLL(None), "countdown")
    for n_granted in count():
        countdown.value = n_granted
        try:
            result = function(*arguments, **options)
            if countdown.value >= 0:  # Otherwise it did without, as a stable sort can.
                return result
        except MemoryError:
            refusals.value += 1
        finally:
            countdown.value = -1


def check(name, data, threads, refusing):
    functions = {key: value for key, value in vars(_core).items() if callable(value)}
    vars(_core).update({key: partial(refusing, each) for key, each in functions.items()})
    result = run_workload(name, data, threads)
    vars(_core).update(functions)
    assert result == run_workload(name, data, threads)


def outcome(*arguments):
    refusals.value = 0
    process = FORKS.Process(target=check, args=arguments)
    process.start()
    process.join()
    return process.exitcode, refusals.value


if __name__ == "__main__":
    if sys.argv[1] == "cap":
        # The stack counts towards the cap, and no program survives a refusal to grow it.
        ctypes.string_at(mapping("[stack]", "rw")[1] - (1 << 20), 1)
        data, refusing = large_data(), under_rising_cap
    else:
        watched = (ctypes.c_size_t * 2 * 2).in_dll(ctypes.CDLL(None), "watched")
        watched[:] = mapping("/_core.cpython", "r-x"), mapping("/libstdc++", "r-x")
        data, refusing = small_data(), with_each_allocation_refused
    print(json.dumps({name: outcome(name, data, int(sys.argv[2]), refusing) for name in NAMES}))
