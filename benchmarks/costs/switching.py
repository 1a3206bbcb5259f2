"""What `--mode offcpu` and `--mode wall` cost a target that does little but switch."""

import re
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.costs import bpf_peers
from benchmarks.figures import Line, bound, compare, interleave
from benchmarks.lab import Lab
from profremote.units import format_duration, format_size
from tests.hosts import Host, wait_until
from tests.programs import build_waiter


class Chatter(NamedTuple):
    switches_per_second: float
    profiler_cpu_share: float = 0
    raw_bytes: int = 0
    unwind_seconds: float = 0


def switching(lab: Lab) -> Iterator[Line]:
    host = lab.start_host("db01", **bpf_peers.HOST)
    host.put("/usr/local/bin/waiter", build_waiter(lab.folder))
    yield from _chatter(lab, host, "any CPU", "", None)
    # Without wake-ups across CPUs they switch several times as often.
    yield from _chatter(lab, host, "one CPU", "taskset 1 ", 0.8)


def _chatter(lab: Lab, host: Host, where: str, prefix: str, least: float | None) -> Iterator[Line]:
    seconds = lab.seconds(5)
    command = f"{prefix}waiter chatter {seconds}"

    def rate(log: str) -> float:
        return 2 * int(re.search(r"round_trips (\d+)", log)[1]) / seconds

    def recorded() -> Chatter:
        run = lab.run("db01", "--launch", command, "--mode", "wall", "--debuginfo", "none")
        cost = run.summary["cost"]
        share = cost["recording_cpu_seconds"] / seconds
        unwinding = cost["phase_seconds"]["unwind"]
        return Chatter(rate(run.workload_log()), share, cost["raw_bytes"], unwinding)

    def beside_peer() -> Chatter:
        host.run("rm -f /tmp/go /tmp/chatter.log; mkfifo /tmp/go")
        pid = host.start(["bash", "-c", f"read < /tmp/go; exec {command}"], log="/tmp/chatter.log")
        with bpf_peers.offcputime(host, pid):
            host.run(f"echo > /tmp/go; sleep {seconds + 1}")
            return Chatter(rate(wait_until(lambda: host.read("/tmp/chatter.log"), "its count")))

    found = interleave(
        lab.pairs,
        ours=recorded,
        alone=lambda: Chatter(rate(host.run(command).stdout)),
        peer=beside_peer,
    )
    rates, *costs = zip(*found["ours"], strict=True)
    share, raw, unwinding = map(statistics.median, costs)
    what = f"Two threads on {where} pass a byte for {seconds} s: `--mode wall`, against no profiler"
    alone = [one.switches_per_second for one in found["alone"]]
    yield compare(what, rates, alone, "{:,.0f} waits/s".format, at_least=least)
    yield bound("- the profiler's own CPU", share, "{:.1%} of one".format)
    yield bound("- raw data", raw, format_size)
    yield bound("- time to weigh and unwind", unwinding, format_duration)
    rates = [one.switches_per_second for one in found["peer"]]
    yield compare("- libbpf's `offcputime` in its place", rates, alone, "{:,.0f} waits/s".format)
