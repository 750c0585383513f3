"""Peak memory."""

import ctypes
import tracemalloc
from collections.abc import Callable


def extra_memory(call: Callable[[], object]) -> float:
    """The rise in peak resident memory during a call, in bytes. Needs Linux and glibc."""

    def status(field: str) -> int:
        with open("/proc/self/status") as lines:
            return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024

    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before = status("VmRSS")
    tracemalloc.start()  # Memory that the allocator already held does not show as resident.
    call()
    traced = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(status("VmHWM") - before, traced)
