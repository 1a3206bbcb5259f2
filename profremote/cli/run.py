"""`profremote run`: from bare hosts to fetched reports.

Until the inventory is being read, in another process, this imports as little as it can.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable

from profremote.cli.arguments.hosts import (
    access_from,
    add_host_arguments,
    add_option_arguments,
    flags_from,
)
from profremote.cli.arguments.values import checked
from profremote.contract import option_values
from profremote.fleet.inventory.select import select_hosts
from profremote.fleet.preload import import_meanwhile, import_paramiko
from profremote.fleet.results.cost import Stopwatch
from profremote.profile.bulk import collect_seldom


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --hosts PATTERN WHAT [WHEN] [options] [-- WORKLOAD'S ARGUMENTS]"
    add_host_arguments(parser)
    add_option_arguments(parser)
    add = parser.add_argument_group("this run").add_argument
    add_run_arguments(add)
    add("--json", action="store_true", help="print run.json; the summary goes to stderr")


def add_run_arguments(add: Callable[..., object]) -> None:
    add("--serial", default="", metavar="N|P%", help="profile only this many hosts at a time")
    add(
        "--straggler-timeout",
        type=checked(option_values.duration),
        metavar="TIME",
        help="give up on a host that keeps the others waiting this long (default: 60s)",
    )
    add("--check", action="store_true", help="only tell what the run would do")
    add("-y", "--yes", action="store_true", help="agree to a large installation")
    add_output_arguments(add)


def add_output_arguments(add: Callable[..., object]) -> None:
    add("-o", "--output", metavar="DIR", help="a new folder (default: profiles/TIME-TARGET)")
    add("--open", action="store_true", help="open the flame graph or fleet page in a browser")


def run(args: argparse.Namespace) -> int:
    collect_seldom()
    access = access_from(args)
    watch = Stopwatch("inventory")
    needs_paramiko = args.hosts != "localhost" and access.transport != "openssh"
    import_meanwhile(_import_the_rest, *[import_paramiko] * needs_paramiko)
    hosts = select_hosts(args.hosts, access)
    from profremote.cli.terminal.run_view import show_rehearsal, show_run
    from profremote.fleet.run.conduct import PlannedRun

    planned = PlannedRun(hosts, flags_from(args), access, args.serial, args.output)
    if args.check:
        return show_rehearsal(planned, as_json=args.json)
    return show_run(planned, args, watch)


def _import_the_rest() -> None:
    from profremote.cli.terminal import run_view  # noqa: F401
