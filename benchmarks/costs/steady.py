"""What a recording costs once its fast start is over, beside perf by hand."""

import contextlib
import json
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.figures import Line, bound, compare, median_interval
from benchmarks.lab import Lab

_SETTLING_SECONDS, _COUNTED_SECONDS = 60, 15
_OURS = ("profremote", "perf", "mariadb")
_BY_HAND = {
    "`perf record -F 99 -a -g`": "-F 99 -a -g",
    "the same with profremote's copy of each stack": "-F 99 -a --call-graph=dwarf,32768",
    "the manual recipe": "--pid=$(pgrep -x mariadbd) --call-graph=dwarf -e cycles:u",
}


def steady(lab: Lab) -> Iterator[Line]:
    host = lab.mariadb
    script = host.put("/usr/local/bin/on_and_off.py", Path(__file__).with_name("on_and_off.py"))
    host.start(["sh", host.put("/tmp/load.sh", lab.load(0))])

    def measure(pairs: int, seconds: int, *names: str) -> dict[str, Any]:
        done = host.run(["python3", script, pairs, seconds, *names], timeout=pairs + 60)
        return json.loads(done.stdout)

    for caption, options, least_kept, most_cpu in (
        ("default options", (), 0.99, 0.02),
        ("`--call-graph fp`", ("--call-graph", "fp"), 0.99, 0.01),
        ("`--mode memory`", ("--mode", "memory"), 0.95, None),
    ):
        with _recording(lab, *options):
            time.sleep(lab.seconds(_SETTLING_SECONDS))
            found = measure(lab.pairs, lab.seconds(_COUNTED_SECONDS), *_OURS)
        yield from _lines(caption, found, least_kept, most_cpu)
        if options:
            continue
        ratios = [on / off for on, off in zip(found["on"], found["off"], strict=True)]
        lowest = median_interval(ratios)[0]
        yield bound("- the interval's lower end", lowest, "{:.1%}".format, at_least=0.96)

    for caption, options in _BY_HAND.items():
        pid = host.start(["sh", "-c", f"exec perf record {options} -o /var/tmp/data"])
        time.sleep(2)
        # The recipe writes 30 MB a second, and its cost is plain to see.
        found = measure(lab.pairs if "-F" in options else min(lab.pairs, 12), 5, "perf")
        host.run(f"kill -KILL {pid}; rm /var/tmp/data")
        yield from _lines(f"{caption} in profremote's place", found)


@contextlib.contextmanager
def _recording(lab: Lab, *options: str) -> Iterator[None]:
    words = ["run", "--hosts", "db01", "--target", "mysqld", "--duration", "30m", *options]
    command = ["profremote", *words, "-o", lab.new_folder()]
    with lab.controller.popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        try:
            yield
        finally:
            run.send_signal(signal.SIGINT)


def _lines(
    caption: str,
    found: dict[str, Any],
    least_kept: float | None = None,
    most_cpu: float | None = None,
) -> Iterator[Line]:
    what = f"sysbench on MariaDB, once steady: {caption}, on against off"
    yield compare(what, found["on"], found["off"], "{:,.0f} queries/s".format, at_least=least_kept)
    yield bound("- its own CPU", found["cpu_share"], "{:.2%} of one".format, at_most=most_cpu)
    caught_up = found["switched_cpu_share"]
    yield bound("- that while it is switched, for the time on", caught_up, "{:.2%} of one".format)
