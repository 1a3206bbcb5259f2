"""What recording costs the service, and the guards against buying that with quality."""

import os
import re
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.costs.pace import Pace, watch_pace
from benchmarks.figures import Line, bound, compare, interleave
from benchmarks.lab import Lab, figure
from profremote.profile.functions import function_table
from profremote.units import NS_PER_SECOND, format_duration
from tests.programs import SPLIT_SHARES, build_split

_TICK = 1 / os.sysconf("SC_CLK_TCK")
_LOOKUPS = 7
_RECIPE = "perf record --pid=$(pgrep -x mariadbd) --call-graph=dwarf -e cycles:u -o /var/tmp/data"


class Load(NamedTuple):
    queries_per_second: float
    server_cpu_per_query: float
    profiler_cpu_share: float
    pace: float
    observers_cpu_share: float = 0

    @classmethod
    def of(cls, log: str, pace: Pace, profiler_cpu: float = 0) -> "Load":
        queries, seconds = figure(log, "queries"), figure(log, "total time")
        server_cpu = figure(log, "server ticks") * _TICK
        began = figure(log, "began")
        speed = pace.between(began, began + seconds)
        return cls(queries / seconds, server_cpu / queries, profiler_cpu / seconds, speed)


def throughput(lab: Lab) -> Iterator[Line]:
    seconds, host = lab.seconds(20), lab.mariadb
    load = lab.load(seconds)
    host.put("/tmp/load.sh", load)
    pace = lab.enter_context(watch_pace())

    def alone() -> Load:
        return Load.of(lab.time(["ssh", host.name, "sh /tmp/load.sh"]).output, pace)

    def recorded(*options: str) -> Load:
        run = lab.run("db01", "--target", "mysqld", "--workload", load, *options)
        cost = run.summary["cost"]
        measured = Load.of(run.workload_log(), pace, cost["recording_cpu_seconds"])
        return measured._replace(observers_cpu_share=cost["observers_cpu_seconds"] / seconds)

    def recipe() -> Load:
        log = host.run(f"{_RECIPE} -- sh /tmp/load.sh && rm /var/tmp/data").stdout
        return Load.of(log, pace, figure(log, "parent ticks") * _TICK)

    # The baseline lies between the two that have a target.
    found = interleave(
        lab.pairs,
        default=recorded,
        alone=alone,
        fp=lambda: recorded("--call-graph", "fp"),
        recipe=recipe,
    )
    usual = statistics.median(one.pace for one in found["alone"])

    def columns(name: str) -> tuple[list[float], list[float], list[float]]:
        """Rates as measured; then rates and CPU per query as at the machine's usual pace."""
        return (
            [one.queries_per_second for one in found[name]],
            [one.queries_per_second * usual / one.pace for one in found[name]],
            [one.server_cpu_per_query * one.pace / usual for one in found[name]],
        )

    base_raw, base_rates, base_costs = columns("alone")
    for name, caption, least in (
        ("default", "default options", 0.95),
        ("fp", "`--call-graph fp`", 0.98),
        ("recipe", "the manual recipe in profremote's place", None),
    ):
        raw, rates, costs = columns(name)
        shares = [one.profiler_cpu_share for one in found[name]]
        what = f"sysbench on MariaDB for {seconds} s: {caption}, against no profiler"
        yield compare(what, rates, base_rates, _rate, at_least=least)
        yield compare("- not corrected for the machine's pace", raw, base_raw, _rate)
        yield compare("- the server's CPU per query", costs, base_costs, _microseconds)
        yield bound("- the profiler's own CPU", statistics.median(shares), "{:.1%} of one".format)
    observers = statistics.median(one.observers_cpu_share for one in found["default"])
    yield bound(
        "The observers' CPU, with default options", observers, "{:.2%} of one".format, at_most=0.015
    )


def _rate(queries: float) -> str:
    return f"{queries:,.0f} queries/s"


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs"


def quality(lab: Lab) -> Iterator[Line]:
    load = lab.load(lab.seconds(20))
    run = lab.run(lab.mariadb.name, "--target", "mysqld", "--workload", load)
    rate = run.summary["samples"] * NS_PER_SECOND / run.summary["user_ns"]
    yield bound("Samples per second of MariaDB's user CPU", rate, "{:.0f}".format, at_least=90)
    whole = float(re.search(r"([\d.]+)% reach", run.profile().recordings[0].details["Stacks"])[1])
    yield bound("MariaDB's stacks that reach their root", whole, "{:.1f}%".format, at_least=97)

    host = lab.start_host("idm01", service="sssd")
    for user, groups in (("user1003", 10), ("user1002", 100)):
        lookup = ("--match", "sssd_be --domain LDAP", "--workload-cmd", f"id {user}@LDAP")
        summaries = []
        for _ in range(_LOOKUPS):
            host.run("sss_cache --everything")
            summaries.append(lab.run("idm01", *lookup).summary)
        samples, elapsed, cpu = (
            statistics.median(summary[key] for summary in summaries)
            for key in ("samples", "elapsed_ns", "user_ns")
        )
        what = f"Samples of an SSSD lookup of {groups} groups, which took {elapsed / 1e6:.0f} ms"
        yield bound(what, samples, "{:.0f}".format, at_least=50)
        yield bound("- the user CPU that it took", cpu / NS_PER_SECOND, format_duration)

    host.put("/usr/local/bin/shares", build_split(lab.folder))
    rows = function_table(lab.run("idm01", "--launch", "shares 100 20").profile())
    total = sum(row.self for row in rows)
    shares = {row.name: 100 * row.self / total for row in rows}
    error = max(abs(shares.get(name, 0) - true) for name, true in SPLIT_SHARES.items())
    yield bound("Largest error in the 60/30/10 split", error, "{:.1f} points".format, at_most=3)
