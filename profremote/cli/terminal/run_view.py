"""Shows a run, from its first phase to its summary, or the rehearsal of one."""

import argparse
import atexit
import gc
import os
import signal
import sys
import webbrowser
from collections.abc import Iterator
from dataclasses import replace

from profremote.cli.terminal.display import Display
from profremote.cli.terminal.output import print_json, show
from profremote.errors import ExitStatus, ProfremoteError, status_of
from profremote.fleet.results.cost import Stopwatch
from profremote.fleet.results.run_folder import FLEET_PAGE
from profremote.fleet.results.summary import Line, name_some, results_of, troubles_of
from profremote.fleet.run.conduct import PlannedRun, conclude
from profremote.fleet.run.fleet_run import FleetRun
from profremote.fleet.run.readiness import Readiness

_HOSTS_FOR_A_SLOW_PAGE = 50


def show_run(
    planned: PlannedRun, args: argparse.Namespace, watch: Stopwatch, label: str = ""
) -> int:
    display = _display(args.yes)
    fleet = planned.begin(display, watch, label, args.straggler_timeout)
    display.hosts = fleet.hosts
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # As when a CI job is cancelled.
    atexit.register(gc.freeze)  # Collecting the garbage would only delay the exit.
    with display:
        fleet.run()
    try:
        if sum(one.usable for one in fleet.outcomes) >= _HOSTS_FOR_A_SLOW_PAGE:
            show([Line("Comparing the hosts, and writing the fleet page.")], sys.stderr)
        status, unsaved = conclude(fleet, watch)
    finally:  # On a full disk, what is on the screen is all there is.
        show(results_of(fleet.folder, fleet.outcomes), sys.stderr if args.json else sys.stdout)
        show(troubles_of(fleet.folder, fleet.outcomes), sys.stderr)
        if args.json:
            sys.stdout.write(fleet.folder.to_text())
        fleet.wait_until_dismissed()
    if unsaved:
        show([Line(unsaved.message, "red")], sys.stderr)
    if args.open and status != ExitStatus.NOTHING_USABLE:
        _open_in_browser(fleet)
    return status


def show_rehearsal(planned: PlannedRun, *, as_json: bool) -> int:
    problems, entries = [], {}
    for host, readiness, steps in planned.rehearse():
        entries[host.name] = {**readiness.to_json(), "steps": steps}
        problems += [] if steps else readiness.problems
        if not as_json:
            shown = replace(readiness, problems=[] if steps else readiness.problems)
            lines = describe(f"{host.name}: would {'run' if steps else 'fail'}", shown)
            show([*lines, *(Line(f"  {step}") for step in steps)], sys.stdout)
    if as_json:
        print_json(hosts=entries)
    return status_of(problems, sum(not one["steps"] for one in entries.values()), len(entries))


def describe(title: str, readiness: Readiness) -> Iterator[Line]:
    yield Line(title, "bold red" if readiness.problems else "bold green")
    facts = dict(readiness.facts)
    if readiness.without_symbols:
        facts["No symbols"] = name_some([p.rpartition("/")[2] for p in readiness.without_symbols])
    if readiness.debug_packages:
        facts["Debug packages"] = " ".join(readiness.debug_packages)
    width = max(map(len, facts), default=0)
    for caption, text in facts.items():
        yield Line(f"  {caption:<{width}}  {text}")
    for troubles, style in ((readiness.problems, "red"), (readiness.notes, "yellow")):
        for trouble in troubles:
            yield from _trouble(trouble, style)


def _trouble(trouble: ProfremoteError, style: str) -> Iterator[Line]:
    yield Line(f"  - {trouble.message}", style)
    yield from (Line(f"    {text}") for text in trouble.fix.split("\n") if text)


def _display(yes: bool) -> Display:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return Display(yes)
    from profremote.cli.terminal.live import LiveDisplay  # A script's run is spared loading rich.

    return LiveDisplay(yes)


def _open_in_browser(fleet: FleetRun) -> None:
    page = fleet.folder.path / FLEET_PAGE
    if len(fleet.outcomes) == 1:
        page = fleet.folder.host_path(fleet.outcomes[0].name) / "flamegraph.html"
    if page.exists() and not webbrowser.open(page.resolve().as_uri()):
        print("profremote: There is no browser to open it with.", file=sys.stderr)
