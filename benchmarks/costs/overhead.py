"""What recording costs the service, and the guards against buying that with quality."""

import re
import statistics
from collections.abc import Iterator

from benchmarks.costs.database import TICK, Bench, Load
from benchmarks.figures import Line, bound, interleave
from benchmarks.lab import Lab, figure
from benchmarks.release import RELEASE, unpack_release
from profremote.profile.functions import function_table
from profremote.units import NS_PER_SECOND, format_duration
from tests.programs import SPLIT_SHARES, build_split

_LOOKUPS = 7
_RECIPE = "perf record --pid=$(pgrep -x mariadbd) --call-graph=dwarf -e cycles:u -o /var/tmp/data"


def throughput(lab: Lab) -> Iterator[Line]:
    bench, release = Bench(lab, lab.mariadb), {"PYTHONPATH": str(unpack_release(lab.folder))}

    def recipe() -> Load:
        log = bench.host.run(f"{_RECIPE} -- {bench.command} && rm /var/tmp/data").stdout
        return bench.read(log, figure(log, "parent ticks") * TICK)

    # The baseline lies between the two that have a target.
    found = interleave(
        lab.pairs,
        release=lambda: bench.recorded(env=release),
        default=bench.recorded,
        alone=bench.alone,
        fp=lambda: bench.recorded("--call-graph", "fp"),
        recipe=recipe,
    )
    for name, caption, least in (
        ("default", "default options", 0.95),
        ("release", RELEASE, None),
        ("fp", "`--call-graph fp`", 0.98),
        ("recipe", "the manual recipe in profremote's place", None),
    ):
        yield from bench.kept(caption, found[name], found["alone"], least)
    observers = statistics.median(one.observers_cpu_share for one in found["default"])
    yield bound(
        "The observers' CPU, with default options", observers, "{:.2%} of one".format, at_most=0.015
    )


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
