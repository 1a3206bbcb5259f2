"""What naming a live Python's functions costs it, beside py-spy on its own."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.costs.pace import watch_pace
from benchmarks.figures import Line, bound, compare, interleave
from benchmarks.lab import BASELINES, Lab, figure
from profremote.contract import py_spy
from tests.hosts.wheels import offer_py_spy

_PROGRAM = f"/var/cache/profremote/py-spy-{py_spy.VERSION}"


class Served(NamedTuple):
    orders_per_second: float
    pace: float
    profiler_cpu_share: float


def python(lab: Lab) -> Iterator[Line]:
    seconds, host = lab.seconds(20), lab.start_host("db01")
    offer_py_spy(lab.controller, lab.folder / "cache")
    pid = host.start(["python3", host.put("/srv/orders.py", BASELINES / "orders.py")])
    count = f"python3 -IS /srv/orders.py {seconds}"
    target = ("--pid", pid, "--debuginfo", "none")
    lab.run("db01", *target, "--duration", "1s")  # It sends py-spy.
    pace = lab.enter_context(watch_pace())

    def served(log: str, profiler_cpu: float = 0) -> Served:
        began = figure(log, "began")
        speed = pace.between(began, began + seconds)
        return Served(figure(log, "rate"), speed, profiler_cpu / seconds)

    def recorded(*options: str) -> Served:
        run = lab.run("db01", *target, "--workload-cmd", count, *options)
        if run.summary["profiler"] != py_spy.NAME:
            raise RuntimeError(f"py-spy did not record: {run.summary['verdict']}")
        return served(run.workload_log(), run.summary["cost"]["recording_cpu_seconds"])

    def peer(flags: str) -> Served:
        spy = f"{_PROGRAM} record {flags} --pid {pid} -d {seconds} -f raw -o /var/tmp/stacks"
        script = f"{spy} >/dev/null & {count}; wait; times"
        log = host.run(["bash", "-c", script]).stdout
        children = log.split()[-2:]  # As 0m1.250s.
        return served(log, sum(float(word[:-1].partition("m")[2]) for word in children))

    found = interleave(
        lab.pairs,
        default=recorded,
        alone=lambda: served(host.run(count).stdout),
        chosen=lambda: recorded("--profiler", py_spy.NAME),
        peer=lambda: peer(""),
        nonblocking=lambda: peer("--nonblocking"),
    )
    usual = statistics.median(one.pace for one in found["alone"])
    raw = {name: [one.orders_per_second for one in runs] for name, runs in found.items()}
    rates = {
        name: [one.orders_per_second * usual / one.pace for one in runs]
        for name, runs in found.items()
    }
    shown = "{:,.0f} orders/s".format
    for name, caption, least in (
        ("default", "default options (perf and py-spy)", 0.95),
        ("chosen", "`--profiler py-spy`", 0.95),
        ("peer", "`py-spy record` in profremote's place", None),
        ("nonblocking", "`py-spy record --nonblocking` in its place", None),
    ):
        what = f"A Python 3.11 service for {seconds} s: {caption}, against no profiler"
        yield compare(what, raw[name], raw["alone"], shown, at_least=least)
        yield compare("- corrected for the machine's pace", rates[name], rates["alone"], shown)
        share = statistics.median(one.profiler_cpu_share for one in found[name])
        yield bound("- the profiler's own CPU", share, "{:.1%} of one".format)
