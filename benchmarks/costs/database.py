"""Whole runs of sysbench on MariaDB, with a profiler and without."""

import os
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.costs.pace import watch_pace
from benchmarks.figures import Line, bound, compare
from benchmarks.lab import Lab, figure
from tests.hosts import Host

TICK = 1 / os.sysconf("SC_CLK_TCK")


class Load(NamedTuple):
    queries_per_second: float
    server_cpu_per_query: float
    pace: float
    profiler_cpu_share: float
    observers_cpu_share: float


class Bench:
    def __init__(self, lab: Lab, host: Host) -> None:
        self.host, self.seconds = host, lab.seconds(20)
        self._lab, self._load = lab, lab.load(self.seconds)
        self._pace = lab.enter_context(watch_pace())
        self.command = f"sh {host.put('/tmp/load.sh', self._load)}"
        """Runs the load, on the host."""

    def alone(self) -> Load:
        return self.read(self._lab.time(["ssh", self.host.name, self.command]).output)

    def recorded(
        self, *options: str, also_fine: int = 0, env: dict[str, str] | None = None
    ) -> Load:
        words = "--target", "mysqld", "--workload", self._load, *options
        run = self._lab.run(self.host.name, *words, also_fine=also_fine, env=env)
        cost = run.summary["cost"]
        used = cost["recording_cpu_seconds"], cost.get("observers_cpu_seconds", 0)
        return self.read(run.workload_log(), *used)

    def read(self, log: str, profiler_cpu: float = 0, observers_cpu: float = 0) -> Load:
        queries, seconds, began = (figure(log, one) for one in ("queries", "total time", "began"))
        return Load(
            queries / seconds,
            figure(log, "server ticks") * TICK / queries,
            self._pace.between(began, began + seconds),
            profiler_cpu / seconds,
            observers_cpu / seconds,
        )

    def kept(
        self, caption: str, loads: Sequence[Load], alone: Sequence[Load], least: float | None = None
    ) -> Iterator[Line]:
        """The plain rate is judged: sampling slows the pace's work too, so correcting flatters."""
        usual, both = statistics.median(one.pace for one in alone), (loads, alone)
        what = f"sysbench on MariaDB for {self.seconds} s: {caption}, against no profiler"
        shown = "{:,.0f} queries/s".format
        ours, base = ([one.queries_per_second for one in of] for of in both)
        yield compare(what, ours, base, shown, at_least=least)
        ours, base = ([one.queries_per_second * usual / one.pace for one in of] for of in both)
        yield compare("- corrected for the machine's pace", ours, base, shown)
        ours, base = (
            [1e6 * one.server_cpu_per_query * one.pace / usual for one in of] for of in both
        )
        yield compare("- the server's CPU per query", ours, base, "{:.1f} µs".format)
        if share := statistics.median(one.profiler_cpu_share for one in loads):
            yield bound("- the profiler's own CPU", share, "{:.1%} of one".format)
