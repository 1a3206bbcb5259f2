"""What `--mode wall` costs MariaDB, and what the BPF tools do."""

import contextlib
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from benchmarks.costs import bpf_peers
from benchmarks.costs.overhead import Load
from benchmarks.costs.pace import watch_pace
from benchmarks.figures import Line, bound, compare, interleave
from benchmarks.lab import Lab
from tests.hosts import Host

_Peer = Callable[[Host, int], contextlib.AbstractContextManager[None]]


class _Bench:
    def __init__(self, lab: Lab, host: Host) -> None:
        self.seconds = lab.seconds(20)
        self._lab, self._host, self._load = lab, host, lab.load(self.seconds)
        self._pace = lab.enter_context(watch_pace())
        host.put("/tmp/load.sh", self._load)

    def alone(self) -> Load:
        log = self._lab.time(["ssh", self._host.name, "sh /tmp/load.sh"]).output
        return Load.of(log, self._pace)

    def recorded(self, mode: str) -> Load:
        words = "--target", "mysqld", "--workload", self._load, "--debuginfo", "none"
        run = self._lab.run(self._host.name, *words, "--mode", mode)
        return Load.of(run.workload_log(), self._pace, run.summary["cost"]["recording_cpu_seconds"])

    def beside(self, peer: _Peer) -> Load:
        with peer(self._host, int(self._host.run("pgrep -x mariadbd").stdout)):
            return self.alone()

    def kept(
        self, caption: str, loads: Sequence[Load], alone: Sequence[Load], least: float | None = None
    ) -> Iterator[Line]:
        usual = statistics.median(one.pace for one in alone)
        what = f"sysbench on MariaDB for {self.seconds} s: {caption}, against no profiler"
        shown = "{:,.0f} queries/s".format
        ours, base = (
            [one.queries_per_second * usual / one.pace for one in of] for of in (loads, alone)
        )
        yield compare(what, ours, base, shown, at_least=least)
        ours, base = ([one.queries_per_second for one in of] for of in (loads, alone))
        yield compare("- not corrected for the machine's pace", ours, base, shown)
        if share := statistics.median(one.profiler_cpu_share for one in loads):
            yield bound("- the profiler's own CPU", share, "{:.1%} of one".format)


def wall(lab: Lab) -> Iterator[Line]:
    bench = _Bench(lab, lab.mariadb)
    found = interleave(lab.pairs, ours=partial(bench.recorded, "wall"), alone=bench.alone)
    yield from bench.kept("`--mode wall`", found["ours"], found["alone"], 0.92)


def peers(lab: Lab) -> Iterator[Line]:
    bench = _Bench(lab, lab.start_host("db01", service="mariadb", **bpf_peers.HOST))
    bench.alone()  # Warms the server.
    variants = {
        "default options": partial(bench.recorded, "cpu"),
        "libbpf's `profile -F 99`": partial(bench.beside, bpf_peers.profile),
        "alone": bench.alone,
        "libbpf's `offcputime`": partial(bench.beside, bpf_peers.offcputime),
        "`--mode offcpu`": partial(bench.recorded, "offcpu"),
    }
    found = dict(interleave(lab.pairs, **variants))
    alone = found.pop("alone")
    for caption, loads in found.items():
        yield from bench.kept(caption, loads, alone)
