"""What `--mode memory` costs a database, and a target that does little but fault."""

import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks.costs.overhead import Load
from benchmarks.costs.pace import watch_pace
from benchmarks.figures import Line, bound, compare, interleave
from benchmarks.lab import Lab, Run, figure
from tests.programs import build

_MODE = ("--mode", "memory", "--debuginfo", "none")
_STEPS_A_SECOND = 200


class Speed(NamedTuple):
    rate: float
    profiler_cpu_share: float = 0


def memory(lab: Lab) -> Iterator[Line]:
    yield from _database(lab)
    yield from _churn(lab)


def _database(lab: Lab) -> Iterator[Line]:
    seconds, host = lab.seconds(20), lab.mariadb
    load = lab.load(seconds)
    host.put("/tmp/load.sh", load)
    pace = lab.enter_context(watch_pace())

    def recorded() -> Load:
        # A warm server may have no page fault at all, and then the verdict is `unusable`.
        run = lab.run("db01", "--target", "mysqld", "--workload", load, *_MODE, also_fine=1)
        return Load.of(run.workload_log(), pace, run.summary["cost"]["recording_cpu_seconds"])

    def alone() -> Load:
        return Load.of(lab.time(["ssh", host.name, "sh /tmp/load.sh"]).output, pace)

    found = interleave(lab.pairs, ours=recorded, alone=alone)
    usual = statistics.median(one.pace for one in found["alone"])
    ours, base = (
        [Speed(one.queries_per_second * usual / one.pace, one.profiler_cpu_share) for one in loads]
        for loads in (found["ours"], found["alone"])
    )
    what = f"sysbench on MariaDB for {seconds} s"
    yield from _lines(what, ours, base, "{:,.0f} queries/s".format, at_least=0.95)


def _churn(lab: Lab) -> Iterator[Line]:
    host = lab.mariadb
    host.put("/usr/local/bin/grower", build("grower", lab.folder / "grower"))
    command = f"env MALLOC_MMAP_THRESHOLD_=65536 grower flat-out {_STEPS_A_SECOND * lab.seconds(5)}"

    def speed(run: Run) -> Speed:
        share = run.summary["cost"]["recording_cpu_seconds"] * 1e9 / run.summary["elapsed_ns"]
        return Speed(figure(run.workload_log(), "faults a second"), share)

    found = interleave(
        lab.pairs,
        ours=lambda: speed(lab.run("db01", "--launch", command, *_MODE, also_fine=1)),
        alone=lambda: Speed(figure(host.run(command).stdout, "faults a second")),
    )
    what = "A thread that only takes memory and frees it"
    yield from _lines(what, found["ours"], found["alone"], "{:,.0f} faults/s".format)


def _lines(
    what: str,
    ours: list[Speed],
    alone: list[Speed],
    show: Callable[[float], str],
    at_least: float | None = None,
) -> Iterator[Line]:
    rates, base = [one.rate for one in ours], [one.rate for one in alone]
    what += ": `--mode memory`, against no profiler"
    yield compare(what, rates, base, show, at_least=at_least)
    share = statistics.median(one.profiler_cpu_share for one in ours)
    yield bound("- the profiler's own CPU", share, "{:.1%} of one".format)
