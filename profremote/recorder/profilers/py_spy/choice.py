"""Whether a run should have py-spy, and whether it can."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from profremote.contract import py_spy
from profremote.contract.options import Options
from profremote.errors import ProfremoteError
from profremote.recorder.checks import advice
from profremote.recorder.runtimes import python
from profremote.system.procfs import Process


class Choice(NamedTuple):
    wanted: bool = False
    present: bool = False
    obstacle: ProfremoteError | None = None
    """Why perf must do without it."""

    @property
    def to_be_sent(self) -> bool:
        return self.wanted and not (self.present or self.obstacle)


def choose(options: Options, processes: Sequence[Process]) -> Choice:
    """`processes` are the target's, if it runs."""
    asked = options.profiler == py_spy.NAME
    if not (asked or options.leaves_room_for_py_spy):
        return Choice()
    pythons = [one for one in python.one_of_each(processes) if needs_py_spy(options, one)]
    wanted = bool(asked or pythons) or (not processes and _will_be_python(options))
    if processes and not wanted:
        return Choice()
    if pythons and not any(python.may_read_memory(one.pid) for one in pythons):
        cause = f"this user may not read the memory of {pythons[0].name}"
        return Choice(wanted, obstacle=py_spy.unavailable(cause, advice.read_its_memory()))
    from profremote.recorder.profilers.py_spy import tool

    if tool.find():  # It may serve a target that has yet to start.
        return Choice(wanted, present=True)
    try:
        py_spy.build_for(tool.machine())
    except ProfremoteError as error:
        return Choice(wanted, obstacle=error)
    return Choice(wanted, obstacle=py_spy.not_there() if options.provision == "never" else None)


def _will_be_python(options: Options) -> bool:
    """A guess. From 3.12 on, `--launch` gives perf the names."""
    programs = python.interpreters_in(options.launch or options.target or options.match)
    return any(not options.launch or python.lacks_trampolines(one) for one in programs)


def needs_py_spy(options: Options, process: Process) -> bool:
    asked = options.profiler == py_spy.NAME
    return python.is_python(process.pid) and (asked or not python.writes_perf_map(process))
