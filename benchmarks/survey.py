"""Every public function, through each way in, on small and large inputs from a fresh seed.

    python benchmarks/survey.py                              # time and memory beside the peers
    python benchmarks/survey.py 'pca' 'Pca*' --sizes small --ways C pandas --seed 1
    python benchmarks/survey.py --mode growth                # ten times the length of each axis
    python benchmarks/survey.py --mode hardware              # one thread, and AVX2

Each measurement goes to stderr as it is made, and a Markdown table to stdout. The exit status is 1
if a public function has no case, or if an answer is worse than a peer's.
"""

import argparse
import inspect
import os
import secrets
import sys
import warnings
import zlib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from statistics import median
from string import ascii_uppercase
from typing import Any, NamedTuple
from unittest import mock

import lsfast
import numpy as np
from lsfast._config import use_level
from memory import extra_memory
from survey_cases import CASES
from survey_cases.case import Call, Case, Contest, Shape
from survey_cases.ways import ESTIMATORS
from threadpoolctl import threadpool_limits
from timing import best_time

# Their methods are steps of the results' `transform` and `reconstruct`.
PARTS_OF_RESULTS = (lsfast.Variables, lsfast.Preprocessing)
# An array that outgrows the cache is read at a third of the speed.
GROWTH_SLACK = 3
MEGABYTE = 1e6
# After a threaded call, OpenBLAS keeps a core busy for a little over 0.1 s.
BLAS_SPIN = 0.12

Row = Sequence[str]


def public_names() -> Iterator[str]:
    for prefix, module in [("", lsfast), ("linalg.", lsfast.linalg), ("plot.", lsfast.plot)]:
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value):
                yield prefix + name
            elif inspect.isclass(value) and value not in PARTS_OF_RESULTS:
                methods = inspect.getmembers(value, inspect.isfunction)
                yield from (method.__qualname__ for name, method in methods if name[0] != "_")
    yield from (f"{function.__name__} as an estimator" for function in ESTIMATORS)


def without_case() -> list[str]:
    covered = {case.name.partition(",")[0] for case in CASES}
    covered |= {f"{case.name} as an estimator" for case in CASES if "estimator" in case.ways}
    return sorted(set(public_names()) - covered)


def contest_of(case: Case, seed: int, way: str, shape: Shape) -> Contest:
    """A case's data depend on the seed and its name, not on what else is run."""
    return case.build(np.random.default_rng([seed, zlib.crc32(case.name.encode())]), way, *shape)


def timed(call: Call, size: str) -> tuple[float, Any]:
    """The best of 20 ms of runs, and of at least three, or two if the call is slow."""
    first, answer = best_time(call, 1, 0, pause=0 if size == "small" else BLAS_SPIN)
    return min(first, best_time(call, 1 if first > 0.1 else 3, 0.02, pause=0)[0]), answer


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{figure(value)} {unit}"


def figure(value: float) -> str:
    return f"{value:.{0 if value >= 9.95 else 1 if value >= 0.995 else 2}f}"


def log(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Measurement(NamedTuple):
    size: str
    way: str
    seconds: float
    memory: float
    peer: str
    ratio: float
    worse: bool


def measure(case: Case, seed: int, size: str, way: str) -> Measurement:
    contest = contest_of(case, seed, way, case.shapes[size])
    seconds, ours = timed(contest.ours, size)
    memory = extra_memory(contest.ours)
    line = f"{case.name:36}{size:7}{way:13}{duration(seconds):>8}{memory / MEGABYTE:7.1f} MB"
    if not contest.peers:
        log(line)
        return Measurement(size, way, seconds, memory, "", np.nan, False)
    runs = {name: timed(call, size) for name, call in contest.peers.items()}
    peer = min(runs, key=lambda name: runs[name][0])
    excess = np.max([contest.excess(ours, a) for _, a in runs.values()]) if contest.excess else 0
    worse = not excess <= (1e-4 if way == "float32" else 1e-6)
    ratio = runs[peer][0] / seconds
    line += f" | {peer:13}{duration(runs[peer][0]):>8}{ratio:8.2f}x {excess:+.0e}"
    log(line + " SLOWER" * (ratio < 1) + " WORSE" * worse)
    return Measurement(size, way, seconds, memory, peer, ratio, worse)


def beside_peers(cases: list[Case], options: argparse.Namespace) -> Iterator[Row]:
    yield "Call", "Peer", "Small", "Ratio", "Large", "Ratio", "Peak memory", "Worst ratio"
    for case in cases:
        found = [
            measure(case, options.seed, size, way)
            for size in case.shapes
            for way in (case.ways if size in ("small", "large") else case.ways[:1])
            if size in (options.sizes or [size]) and way in (options.ways or [way])
        ]
        if not found:
            continue
        options.faults += [f"{case.name}, {m.size}, {m.way}" for m in found if m.worse]
        peers = sorted({m.peer for m in found} - {""})
        row = [f"`{case.name}`", ", ".join(peers)]
        for size in ("small", "large"):
            part = [m for m in found if m.size == size]
            row.append(duration(median(m.seconds for m in part)) if part else "")
            row.append(figure(median(m.ratio for m in part)) if part and peers else "")
        memory = max((m.memory for m in found if m.size == "large"), default=None)
        row.append("" if memory is None else f"{memory / MEGABYTE:.1f} MB")
        worst = min(found, key=lambda m: m.ratio)
        yield *row, f"{figure(worst.ratio)} ({worst.size}, {worst.way})" if peers else ""


def growth(cases: list[Case], options: argparse.Namespace) -> Iterator[Row]:
    """Memory is measured from a floor of 1 MB. A factor in bold exceeds what the job needs."""

    def cost(case: Case, shape: Shape) -> np.ndarray:
        ours = contest_of(case, options.seed, case.ways[0], shape).ours
        return np.array([timed(ours, "large")[0], max(extra_memory(ours), MEGABYTE)])

    yield "Call", "Shape", "Work grows by", "Time grows by", "Memory grows by"
    for case in cases:
        shape = case.shapes["large"]
        usual, factors = cost(case, shape), []
        for axis, power in enumerate(case.powers):
            longer = (*shape[:axis], 10 * shape[axis], *shape[axis + 1 :])
            factors.append(
                [
                    f"**{figure(factor)}**" if factor > GROWTH_SLACK * 10**power else figure(factor)
                    for factor in cost(case, longer) / usual
                ]
            )
        needs = ", ".join(str(10**power) for power in case.powers)
        grown = map(", ".join, zip(*factors, strict=True))
        row = f"`{case.name}`", ", ".join(map(str, shape)), needs, *grown
        log("   ".join(row))
        yield row


def hardware(cases: list[Case], options: argparse.Namespace) -> Iterator[Row]:
    """The switches that OMP_NUM_THREADS and LSFAST_CPU set, turned within one process."""
    config = lsfast.show_config()
    yield "Call", f"{config.threads} threads, {config.cpu_level}", "One thread", "x86-64-v3"
    for case in cases:
        ours = contest_of(case, options.seed, case.ways[0], case.shapes["large"]).ours
        usual = min(timed(ours, "large")[0] for _ in range(2))
        with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"), threadpool_limits(1):
            alone = timed(ours, "large")[0]
        use_level("x86-64-v3")
        narrower = timed(ours, "large")[0]
        use_level(config.cpu_level)
        row = f"`{case.name}`", duration(usual), f"{alone / usual:.1f}", f"{narrower / usual:.1f}"
        log("   ".join(row))
        yield row


def main() -> None:
    modes = {"peers": beside_peers, "growth": growth, "hardware": hardware}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=["*"], help="shell patterns for the calls")
    parser.add_argument("--mode", choices=modes, default="peers")
    parser.add_argument("--sizes", nargs="+", choices=sorted({s for c in CASES for s in c.shapes}))
    parser.add_argument("--ways", nargs="+", choices=sorted({w for c in CASES for w in c.ways}))
    parser.add_argument("--functions", action="store_true", help="no methods of results, or plots")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args(namespace=argparse.Namespace(faults=[]))
    if missing := without_case():
        sys.exit(f"no case for {', '.join(missing)}")
    cases = [
        case
        for case in CASES
        if any(fnmatchcase(case.name.partition(",")[0], pattern) for pattern in options.names)
        and not (options.functions and case.name.startswith((*ascii_uppercase, "plot.")))
        and (options.mode == "peers" or "large" in case.shapes)
    ]
    if not cases:
        parser.error(f"no call matches {options.names}")
    log(f"--seed {options.seed}")
    warnings.simplefilter("ignore")
    header, *rows = modes[options.mode](cases, options)
    print(f"Seed {options.seed}.\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    if options.faults:
        sys.exit(f"worse than a peer's answer: {'; '.join(options.faults)}")


if __name__ == "__main__":
    main()
