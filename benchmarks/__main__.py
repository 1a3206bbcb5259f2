"""Measures profremote beside its baselines, and prints a Markdown table.

A ratio is the median over interleaved pairs, with its confidence interval. The exit status is 1 if
a target is missed. It needs root and a quiet machine.
"""

import argparse
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import changes, growth, waiting
from benchmarks.costs import following, memory, overhead, python, steady, switching, wall_database
from benchmarks.figures import HEADER, Line
from benchmarks.lab import Lab
from profremote import __version__
from profremote.text import plural
from tests.hosts import why_unavailable


class Row(NamedTuple):
    measure: Callable[[Lab], Iterator[Line]]
    pairs: int
    about: str


ROWS = {
    "steady": Row(steady.steady, 150, "the cost once steady, by switching on and off"),
    "throughput": Row(overhead.throughput, 12, "what sysbench keeps while it is recorded"),
    "turnaround": Row(waiting.turnaround, 6, "time added around a workload, and raw data"),
    "fleet": Row(waiting.fleet, 6, "time added for 20 hosts"),
    "reading": Row(waiting.reading, 21, "reading perf script's text"),
    "help": Row(waiting.start_up, 31, "start-up time"),
    "quality": Row(overhead.quality, 1, "sample counts, whole stacks and the known split"),
    "switching": Row(switching.switching, 6, "the cost of recording waits"),
    "memory": Row(memory.memory, 12, "the cost of recording memory"),
    "python": Row(python.python, 6, "what a Python service keeps under py-spy"),
    "wall": Row(wall_database.wall, 8, "what sysbench keeps under --mode wall"),
    "bpf": Row(wall_database.peers, 6, "the same under libbpf's profile and offcputime"),
    "following": Row(following.forking_host, 6, "the cost of following where much starts"),
    "changes": Row(changes.changes, 8, "false alarms and misses of `diff` on MariaDB"),
    "minute": Row(growth.minute, 1, "memory for a minute's recording"),
    "stacks": Row(growth.stacks, 2, "growth with distinct stacks"),
    "hosts": Row(growth.hosts, 2, "growth from 2 to 20 real hosts"),
    "simulated": Row(growth.simulated, 1, "the page of 1,000 simulated hosts, against d71f123"),
    "viewer": Row(growth.viewer, 1, "the HTML page at size"),
    "ten-minutes": Row(growth.ten_minutes, 1, "growth from 1 to 10 minutes; only when named"),
    "ten-calm": Row(
        growth.ten_calm_minutes, 1, "the same with half the CPUs idle; only when named"
    ),
}
USUAL_ROWS = [name for name in ROWS if not name.startswith("ten-")]


def parse_arguments() -> argparse.Namespace:
    listing = (
        f"  {name:<13}{row.about} ({plural(row.pairs, 'pair')})" for name, row in ROWS.items()
    )
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["rows:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", default=USUAL_ROWS)
    parser.add_argument("--pairs", type=int, metavar="N", help="in place of each row's own number")
    parser.add_argument("--seconds", type=int, metavar="N", help="record this long, for a trial")
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    if any(number is not None and number < 1 for number in (args.pairs, args.seconds)):
        parser.error("--pairs and --seconds must be at least 1")
    if reason := why_unavailable():
        parser.error(reason)
    return args


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"profremote {__version__} on {os.cpu_count()} CPUs "
        f"({model[1] if model else os.uname().machine}), Linux {os.uname().release}, "
        f"Python {sys.version.split()[0]}; load {os.getloadavg()[0]:.1f} at the start."
    )


def measure(name: str, args: argparse.Namespace) -> list[Line]:
    try:
        with Lab(args.pairs or ROWS[name].pairs, args.seconds) as lab:
            return list(ROWS[name].measure(lab))
    except Exception:  # The other rows are still worth their time.
        return [Line(name, "failed; see below", met=False, details=traceback.format_exc())]


def main() -> int:
    args = parse_arguments()
    print(f"{machine()}\n\n{HEADER}", flush=True)
    lines = []
    for name in args.rows:
        for line in measure(name, args):
            print(line.markdown(), flush=True)
            lines.append(line)
    for line in lines:
        if line.details:
            print(f"\n{line.what}:\n\n```\n{line.details.rstrip()}\n```")
    results = [line.met for line in lines if line.met is not None]
    print(f"\n{sum(results)} of {plural(len(results), 'target')} met.")
    return 0 if all(results) else 1


sys.exit(main())
