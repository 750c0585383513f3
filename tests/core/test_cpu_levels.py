"""A CPU level is offered exactly where the CPU has every feature that it was compiled for."""

import platform
from pathlib import Path

import pytest
from lsfast import _core

# The levels of the x86-64 psABI, under Linux's names for their features.
FEATURES = {
    "x86-64-v3": (
        "cx16 lahf_lm popcnt pni ssse3 sse4_1 sse4_2 avx avx2 bmi1 bmi2 f16c fma abm movbe"
    ),
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="reads x86 flags"
)
def test_the_levels_match_the_flags_that_linux_reports():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    flags = set(next(line for line in lines if line.startswith("flags")).split())
    expected = ["baseline"]
    for level, features in FEATURES.items():
        if not flags.issuperset(features.split()):
            break
        expected.append(level)
    assert _core.supported_levels() == expected
