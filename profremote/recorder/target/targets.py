"""Finds the running processes that the options name."""

from __future__ import annotations

import contextlib
import difflib
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Callable

from profremote.contract.option_values import compile_pattern
from profremote.contract.options import Options
from profremote.contract.wording import option, worded
from profremote.errors import ProfremoteError
from profremote.recorder.target.containers import processes_in
from profremote.recorder.target.naming import Naming
from profremote.system import children, procfs
from profremote.system.limits import OWN_NAME
from profremote.system.procfs import Process
from profremote.text import listed, plural

_NOT_FOUND = "target_not_found"
_MENTIONS_US = re.compile(r"profremote.* --match\b|profremote_match\b|-m profremote( |$)", re.S)

Test = Callable[[Process], bool]


def find_processes(options: Options) -> list[Process]:
    """The target's processes, oldest first. With none, an error that lists the nearest names,
    unless the run is to wait for them."""
    table = procfs.processes()
    if options.pid:
        return _by_pid(options.pid, table)
    try:
        found = _fitting(test_for(options, table), table)
    except ProfremoteError as error:
        if not (options.wait_for_target and options.container and error.code == _NOT_FOUND):
            raise
        found = []
    if not found and not (options.launch or options.wait_for_target):
        raise no_match(options, table)
    return found


def matching(options: Options, table: Mapping[int, Process]) -> list[Process]:
    """The processes of `table` that fit by name, command line, unit or container."""
    try:
        return _fitting(test_for(options, table), table)
    except ProfremoteError:
        if options.container:  # It has ended.
            return []
        raise


def _fitting(test: Test, table: Mapping[int, Process]) -> list[Process]:
    found = [process for process in _candidates(table) if test(process)]
    return sorted(found, key=lambda process: (process.born, process.pid))


def own_pids(table: Mapping[int, Process]) -> set[int]:
    """Every recorder and controller here, what they started, and the wrappers around them."""
    roots = {os.getpid(), *(found.pid for found in table.values() if found.name == OWN_NAME)}
    wrappers = {
        pid
        for root in roots
        for pid in procfs.ancestors(root, table)
        if OWN_NAME in procfs.read(pid, "cmdline")
    }
    return roots | wrappers | procfs.descendants(roots, table)


def describe(options: Options, names: Iterable[str]) -> str:
    """The target in words. A pattern or a command is never repeated: it may hold a password."""
    if options.all:
        return "all processes"
    counted = Counter(names).most_common()
    parts = (
        name if count == 1 else f"{name} ({plural(count, 'process', 'processes')})"
        for name, count in counted
    )
    found = listed(parts, 4)
    asked = options.target or options.unit or options.container
    if not asked or asked in dict(counted):
        return found
    return f"{asked}: {found}" if found else asked


def main_name(options: Options, names: Iterable[str]) -> str:
    """The name that `describe` begins with."""
    counted = dict(Counter(names).most_common())
    asked = "all" if options.all else options.target or options.unit or options.container
    return asked if options.all or (asked and asked not in counted) else next(iter(counted), "")


def _candidates(table: Mapping[int, Process]) -> list[Process]:
    own = own_pids(table)
    return [found for found in table.values() if found.pid not in own and not found.zombie]


def test_for(options: Options, table: Mapping[int, Process]) -> Test:
    if options.target:
        return Naming(options.target).fits
    if options.match:
        return _command_line_matches(options.match)
    if options.unit:
        return _in_unit(options.unit)
    if options.container:
        inside = processes_in(options.container, table)
        return lambda process: process.pid in inside
    return lambda process: options.all


def _command_line_matches(pattern: str) -> Test:
    search = compile_pattern(pattern).search

    def test(process: Process) -> bool:
        line = " ".join(procfs.arguments(process.pid)) or process.name
        return bool(search(line)) and not _MENTIONS_US.search(line)

    return test


def _in_unit(unit: str) -> Test:
    shown = children.output_of(["systemctl", "show", "--property=ControlGroup,Id", "--", unit])
    if shown is None:
        raise ProfremoteError(
            f"systemd does not answer on this host, or {unit} is no valid unit name.",
            worded("Name the process with {--target}, {--match} or {--pid}."),
            code=_NOT_FOUND,
        )
    groups = re.findall(r"^ControlGroup=(/.*)", shown, re.MULTILINE)
    places = [re.escape(group) for group in groups]
    if not groups:  # A unit has a cgroup only while it runs.
        first = procfs.cgroups(1)
        root = (first.get("name=systemd") or first.get("", "")).removesuffix("init.scope")
        for name in re.findall(r"^Id=(.+)", shown, re.MULTILINE):
            places.append(re.escape(root.rstrip("/")) + r"(/[^/]+\.slice)*/_?" + re.escape(name))
    inside = re.compile("|".join(f"{place}/" for place in places) or "(?!)").match

    def test(process: Process) -> bool:
        own = procfs.cgroups(process.pid)
        return any(inside(f"{own.get(tree)}/") for tree in ("", "name=systemd"))

    return test


def _by_pid(pids: Iterable[int], table: Mapping[int, Process]) -> list[Process]:
    for pid in pids:
        if pid in table and not table[pid].zombie and pid != os.getpid():
            continue
        owner = procfs.status_field(pid, "Tgid")
        if owner and int(owner) != pid:
            raise ProfremoteError(
                f"{pid} is a thread of process {owner}.",
                "Give " + option("pid", owner) + "; the reports can be filtered by thread.",
                code=_NOT_FOUND,
            )
        raise ProfremoteError(
            f"No process has the pid {pid}.",
            worded("Check the number, or name the process with {--target}."),
            code=_NOT_FOUND,
        )
    return [table[pid] for pid in dict.fromkeys(pids)]


def _links_to(processes: Iterable[Process]) -> set[str]:
    """The other names of their programs, such as mysqld for mariadbd."""
    programs = {procfs.link(process.pid, "exe") for process in processes}
    names: set[str] = set()
    for folder in {os.path.dirname(program) for program in programs if program}:
        with contextlib.suppress(OSError):
            links = (entry for entry in os.scandir(folder) if entry.is_symlink())
            names.update(link.name for link in links if os.path.realpath(link) in programs)
    return names


def no_match(options: Options, table: Mapping[int, Process]) -> ProfremoteError:
    if options.container:
        message = f"The container {options.container} has no running process."
        return ProfremoteError(message, "Start it again." + _how_to_wait(options), code=_NOT_FOUND)
    if options.unit:
        listing = ["systemctl", "list-units", "--state=running", "--plain", "--no-legend"]
        lines = (children.output_of(listing) or "").splitlines()
        names = [line.split()[0] for line in lines if line.strip()]
        message, wanted = f"The unit {options.unit} has no running process.", options.unit
        aliases = []
    else:
        running = [found for found in _candidates(table) if not found.kernel_thread]
        running.sort(key=lambda found: -sum(found.cpu))
        names = list(dict.fromkeys(found.name for found in running))
        aliases = sorted(_links_to(running) - set(names))
        wanted = os.path.basename(options.target) or "".join(re.findall(r"\w+", options.match)[:1])
        message = (
            f"No running process is called {options.target}."
            if options.target
            else worded("No running process has a command line that matches {--match}.")
        )
    nearest = difflib.get_close_matches(wanted, names + aliases, n=5, cutoff=0.5)
    nearest += [name for name in names if wanted.lower() in name.lower() and name not in nearest]
    hint = (
        f"Nearest running names: {', '.join(nearest[:5])}."
        if nearest
        else f"Running now: {', '.join(names[:8]) or 'nothing else'}."
    )
    return ProfremoteError(message, hint + _how_to_wait(options), code=_NOT_FOUND)


def _how_to_wait(options: Options) -> str:
    if options.wait_for_target:
        return worded(" If it starts later than that, raise {--wait-for-target}.")
    return worded(
        " To profile a program that is not running yet, add {--wait-for-target 10m}, or start it "
        "with {--launch}."
    )
