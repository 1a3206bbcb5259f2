"""Notices when the target exited, restarted or gained processes that were not followed."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator, Mapping

from profremote.contract.findings import GOOD, Finding, of_run
from profremote.contract.options import Options
from profremote.contract.wording import join, option, sentence, worded
from profremote.recorder.checks import advice
from profremote.recorder.checks.cpu_time import format_ns
from profremote.recorder.target import targets
from profremote.recorder.target.accounting import Tracker
from profremote.recorder.target.arrivals import Arrival, Tally
from profremote.recorder.target.naming import Naming
from profremote.system import procfs
from profremote.system.limits import OWN_NAME
from profremote.system.procfs import Process
from profremote.text import plural

_LEAST_LATE_NS = 30_000_000
_USUAL_UNSEEN_WAITS_NS = 200_000_000
_HARMLESS_SHARE = 0.1


def departed(target: Tracker) -> list[Process]:
    """The target's own top processes that are gone. Workers come and go as they please."""
    living = {(process.pid, process.born) for process in target.living}
    return [process for process in _leaders(target) if (process.pid, process.born) not in living]


def successors(target: Tracker, table: Mapping[int, Process]) -> list[Process]:
    """Newer processes that go by the name of a departed one, and are not its children."""
    born_by_name = {process.name: process.born for process in departed(target)}
    joined = target.newcomers.joined if target.newcomers else {}
    return [
        process
        for process in table.values()
        if process.born > born_by_name.get(process.name, process.born)
        and (process.pid in joined or process.pid not in target.members)
        and process.pid not in target.older_strangers
        and not process.zombie
    ]


def findings(target: Tracker, options: Options) -> Iterator[Finding]:
    table = procfs.processes()
    target.refresh()
    gone, heirs = departed(target), successors(target, table)
    followed = [heir for heir in heirs if heir.pid in target.members]
    if followed:
        yield of_run.RESTART_FOLLOWED(name=followed[0].name)
    elif heirs:
        yield of_run.TARGET_RESTARTED(name=heirs[0].name)
        return
    elif gone and not options.ends_with_target:
        relieved = target.follows and any(one.pid in target.follows.joined for one in target.living)
        whole = len(gone) == len(_leaders(target)) and not relieved
        more = f" and {plural(len(gone) - 1, 'other')}" if gone[1:] else ""
        yield of_run.TARGET_EXITED(processes=_named(gone[0]) + more, worse=whole)
    if target.newcomers:
        yield from _missed(target, target.newcomers.tally, options, table)
        yield from _of_newcomers(target, target.newcomers.tally, options, restarted=bool(followed))


def _missed(
    target: Tracker, tally: Tally, options: Options, table: Mapping[int, Process]
) -> Iterator[Finding]:
    missed = dict(tally.missed)
    for process in targets.matching(options, table):
        if process.pid not in target.members and process.parent not in target.members:
            now = procfs.process(process.pid)  # One that was followed may have ended meanwhile.
            if now and not now.zombie:
                missed[process.pid] = process
    if missed:
        busiest = max(missed.values(), key=lambda process: sum(process.cpu))
        yield of_run.TARGET_STARTED(
            processes=plural(len(missed), "matching process", "matching processes"),
            example=_named(busiest),
            fix=fix_for_strangers(table.get(busiest.parent), options),
            worse=any(sum(process.cpu) for process in missed.values()),
        )


def _of_newcomers(
    target: Tracker, tally: Tally, options: Options, *, restarted: bool
) -> Iterator[Finding]:
    if tally.of_workload and not restarted:
        yield of_run.WORKLOAD_IN_TARGET(process=_named(tally.of_workload))
    if tally.unread:
        yield too_brief(tally, options)
    elif tally.lost and tally.count:
        yield of_run.STARTS_LOST(events=plural(tally.lost, "event"), fix=_without_names(options))
    if late := list(_lateness(target, tally, options)):
        yield next((one for one in late if one.grade != GOOD), late[0])


def too_brief(tally: Tally, options: Options) -> Finding:
    name, fix = tally.unread_name, _without_names(options)
    if Naming(name).sure_name:
        fix = "Use " + option("target", shlex.quote(name))
        fix += (" in place of " + option(options.what)) * (options.what != "target")
        fix += ". That name alone tells a process even after it has ended."
    processes = plural(tally.unread, "process", "processes")
    return of_run.TOO_BRIEF_TO_JUDGE(processes=processes, name=name, fix=fix)


def _without_names(options: Options) -> str:
    """How to have processes in the profile that nobody has judged."""
    must_go = [options.what, *["wait_for_target"] * bool(options.wait_for_target)]
    fix = worded("Name their parent with {--pid}")
    fix += worded(", or use {--all},") * advice.accepts(options, all=True, **dict.fromkeys(must_go))
    return fix + " in place of " + join(" and ", map(option, must_go)) + "."


def _lateness(target: Tracker, tally: Tally, options: Options) -> Iterator[Finding]:
    if tally.late and (late_ns := sum(tally.late.cpu)) >= _LEAST_LATE_NS:
        yield of_run.JOINED_LATE(
            process=_named(tally.late),
            time=format_ns(late_ns),
            fix=fix_for_lateness(options),
            worse=late_ns > _HARMLESS_SHARE * sum(target.cpu_time()) + _LEAST_LATE_NS,
        )
    if tally.first and (unseen_ns := tally.unseen_waits_ns):
        since_ns = time.monotonic_ns() - tally.first.since_ns
        yield of_run.WAITS_JOINED_LATE(
            process=_named(tally.first),
            time=format_ns(unseen_ns),
            worse=unseen_ns > _HARMLESS_SHARE * since_ns + _USUAL_UNSEEN_WAITS_NS,
        )


def fix_for_lateness(options: Options) -> str:
    if cure := _how_to_follow(options):
        return cure
    if (
        options.scope != "cpu"
        and advice.accepts(options, scope="cpu")
        and not options.wait_for_target
    ):
        return worded("Use {--scope cpu}, which samples a new process wherever it starts.")
    return worded("Name its program with {--target}, which knows it from its first moment.")


def _how_to_follow(options: Options) -> str:
    """Empty if this run does all that can be done."""
    steps = ["record with sudo"] * (not advice.is_root())
    steps += [worded("leave out {--scope}")] * (options.scope == "process")
    if options.profiler != "perf":
        steps.append(
            worded("use {--profiler perf}") + worded(" without {--event}") * bool(options.event)
        )
    return (
        sentence("to follow processes from their start, " + join(" and ", steps)) if steps else ""
    )


def _named(process: Process | Arrival) -> str:
    return f"{process.name} (pid {process.pid})"


def fix_for_strangers(parent: Process | None, options: Options) -> str:
    if cure := _how_to_follow(options):
        has_parent = parent and parent.pid != 1 and parent.name != OWN_NAME
        return cure + (f" Or name their parent, {_named(parent)}." if parent and has_parent else "")
    return worded("They came to match long after they began. Record again, now that they do.")


def _leaders(target: Tracker) -> list[Process]:
    first = {pid: process for pid, process in target.first.items() if pid != target.keeper}
    return [process for process in first.values() if process.parent not in first]
