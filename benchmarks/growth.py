"""Time and memory at the usual size and at ten times it. The smaller size is the baseline."""

import contextlib
import random
import resource
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import Line, bound, compare, interleave
from benchmarks.lab import Lab
from benchmarks.waiting import FLEET_SIZE
from profremote.errors import ExitStatus
from profremote.units import MB, format_duration, format_size
from tests.hosts import REPOSITORY, Host

_MOST_MEMORY = 400 * MB
_USUAL_STACKS = 20_000
_NOT_OURS = ("sysbench", "sshd")
_REPORT = """
import pathlib, resource, sys
from profremote.profile.readers.perf_script import read_perf_script
from profremote.report.files import write_reports
write_reports(read_perf_script(open(sys.argv[1], "rb")), pathlib.Path(sys.argv[2]))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


class Cost(NamedTuple):
    seconds: float
    memory: int


class Recording(NamedTuple):
    samples: int
    added_seconds: float
    memory: int
    raw_bytes: int


@contextlib.contextmanager
def _watch_memory(host: Host) -> Iterator[list[int]]:
    """Readings of the resident size of all processes that are new on the host, but the load's."""
    proc, readings, done = host.path("/proc"), [0], threading.Event()
    older = set(proc.glob("[0-9]*"))

    def resident(process: Path) -> int:
        with contextlib.suppress(OSError):
            if (process / "comm").read_text().strip() not in _NOT_OURS:
                return int((process / "statm").read_text().split()[1]) * resource.getpagesize()
        return 0

    def watch() -> None:
        while not done.wait(0.1):
            readings.append(sum(map(resident, set(proc.glob("[0-9]*")) - older)))

    threading.Thread(target=watch).start()
    try:
        yield readings
    finally:
        done.set()


def _record(lab: Lab, seconds: int, cpu_share: float = 1) -> Recording:
    with _watch_memory(lab.mariadb) as readings:
        run = lab.run("db01", "--target", "mysqld", "--workload", lab.load(seconds, cpu_share))
    cost = run.summary["cost"]
    added = run.timed.seconds - run.summary["elapsed_ns"] / 1e9
    memory = max(*readings, cost["peak_memory_bytes"])
    return Recording(run.summary["samples"], added, memory, cost["raw_bytes"])


def minute(lab: Lab) -> Iterator[Line]:
    seconds = lab.seconds(60)
    found = _record(lab, seconds)
    what = f"{format_duration(seconds)} of MariaDB load: memory of all our processes on the host"
    yield bound(what, found.memory, format_size, at_most=_MOST_MEMORY)
    yield bound("Time added to that", found.added_seconds, format_duration)._replace(
        details=lab.phases(1)
    )
    yield bound("- raw data", found.raw_bytes, format_size)


def ten_minutes(lab: Lab, cpu_share: float = 1) -> Iterator[Line]:
    seconds = lab.seconds(60)
    found = interleave(
        lab.pairs,
        long=lambda: _record(lab, 10 * seconds, cpu_share),
        usual=lambda: _record(lab, seconds, cpu_share),
    )
    samples, added, memory, raw = zip(
        *(zip(*one, strict=True) for one in found.values()), strict=True
    )
    data = sum(samples[0]) / sum(samples[1])
    what = f"{format_duration(10 * seconds)} of MariaDB load against {format_duration(seconds)}"
    what += f", on {cpu_share:.0%} of the CPUs" * (cpu_share < 1)
    yield compare(f"{what}: samples", *samples, "{:,.0f}".format)
    yield compare("- raw data", *raw, format_size)
    yield compare("- time added", *added, format_duration, at_most=2)._replace(
        details=lab.phases(2 * lab.pairs)
    )
    yield compare("- memory of all our processes on the host", *memory, format_size, at_most=data)
    yield bound("- that memory at its peak", max(memory[0]), format_size, at_most=_MOST_MEMORY)


def ten_calm_minutes(lab: Lab) -> Iterator[Line]:
    return ten_minutes(lab, cpu_share=0.5)


def _write_script_text(path: Path, count: int) -> Path:
    """`count` samples, each with a stack of its own: a walk down a graph of 5,000 functions."""
    rng = random.Random(count)
    lines = [f"\t{4096 + 64 * n:16x} step_{n}+0x1c (/usr/sbin/server)\n" for n in range(5000)]
    callees = [rng.sample(range(len(lines)), 4) for _ in lines]
    stacks: set[tuple[int, ...]] = set()
    while len(stacks) < count:
        stack = [0]
        for branch in rng.choices(range(4), (85, 9, 4, 2), k=rng.randint(14, 44)):
            stack.append(callees[stack[-1]][branch])
        stacks.add(tuple(stack))
    with path.open("w") as text:
        for index, walk in enumerate(stacks):
            text.write(f"server 100/101 {index / 100:.6f}: 10000000 cpu-clock:u:\n")
            text.write("".join(lines[n] for n in reversed(walk)) + "\n")
    return path


def _growth(what: str, large: list[Cost], usual: list[Cost], memory_of: str) -> Iterator[Line]:
    seconds, memory = zip(zip(*large, strict=True), zip(*usual, strict=True), strict=True)
    yield compare(what, *seconds, format_duration, at_most=10)
    yield compare(f"- {memory_of}", *memory, format_size, at_most=10)


def stacks(lab: Lab) -> Iterator[Line]:
    large, usual = (
        _write_script_text(lab.folder / f"{count}.txt", count)
        for count in (10 * _USUAL_STACKS, _USUAL_STACKS)
    )

    def report(path: Path) -> Cost:
        timed = lab.time([sys.executable, "-c", _REPORT, path, lab.folder])
        return Cost(timed.seconds, int(timed.output))

    found = interleave(lab.pairs, large=lambda: report(large), usual=lambda: report(usual))
    what = f"Reading and reporting {10 * _USUAL_STACKS:,} distinct stacks against {_USUAL_STACKS:,}"
    yield from _growth(what, *found.values(), "memory")


def hosts(lab: Lab) -> Iterator[Line]:
    seconds, names = lab.seconds(2), [host.name for host in lab.start_fleet(FLEET_SIZE)]

    def added(count: int) -> Cost:
        words = ("--target", "busy", "--duration", seconds)
        run = lab.run(",".join(names[:count]), *words, also_fine=ExitStatus.PARTLY_DONE)
        return Cost(run.timed.seconds - seconds, run.controller_memory)

    few = FLEET_SIZE // 10
    found = interleave(lab.pairs, large=lambda: added(FLEET_SIZE), usual=lambda: added(few))
    what = f"Time added for {FLEET_SIZE} real hosts on this one machine against {few}"
    yield from _growth(what, *found.values(), "the controller's memory")


def _separate(what: str, module: str) -> Iterator[Line]:
    command = [sys.executable, "-m", f"benchmarks.{module}"]
    done = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
    yield Line(what, "see below", target="see below", met=not done.returncode, details=done.stdout)


def simulated(lab: Lab) -> Iterator[Line]:
    from benchmarks import simulated_fleet  # Playwright is slow to import.

    return simulated_fleet.measure(lab.pairs)


def viewer(lab: Lab) -> Iterator[Line]:
    return _separate("The viewer with a very large profile", "viewer_size")
