"""What `--mode memory` costs a database, and a target that does little but fault."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.costs.database import Bench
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
    bench = Bench(lab, lab.mariadb)
    # A warm server may have no page fault at all, and then the verdict is `unusable`.
    found = interleave(
        lab.pairs, ours=lambda: bench.recorded(*_MODE, also_fine=1), alone=bench.alone
    )
    yield from bench.kept("`--mode memory`", found["ours"], found["alone"], 0.95)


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
    what = "A thread that only takes memory and frees it: `--mode memory`, against no profiler"
    rates, base = ([one.rate for one in found[name]] for name in ("ours", "alone"))
    yield compare(what, rates, base, "{:,.0f} faults/s".format)
    share = statistics.median(one.profiler_cpu_share for one in found["ours"])
    yield bound("- the profiler's own CPU", share, "{:.1%} of one".format)
