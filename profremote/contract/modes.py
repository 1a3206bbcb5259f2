"""The choices of `--mode`: what each one measures, and the options that it cannot go with."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from profremote.contract.wording import worded


class Mode(NamedTuple):
    measures: str
    """Its main metric, in words."""
    running: bool = True
    """Whether samples of running threads are part of the profile."""
    extension: str = ""
    """The package in `recorder/profilers/perf` whose `mode.EXTENSION` records the rest."""
    refuses: Mapping[str, tuple[str, str]] = {}
    """A cause and a fix by option, or by `option value`. The cause is a template with `{mode}`."""
    needs_kernel: bool = False
    of_time: bool = True

    @property
    def times_waits(self) -> bool:
        return self.extension == "waits"


_NOT_WITH_WAITS = {
    "event": ("{mode} chooses its own events.", worded("Leave out {--event}.")),
    "call_graph lbr": ("A wait has no branch records.", worded("Use {--call-graph dwarf} or fp.")),
    "all": (
        "{mode} needs a target: on a whole host, nearly everything waits.",
        worded("Name one with {--target}, {--match}, {--pid}, {--unit} or {--container}."),
    ),
}

_NOT_WITH_MEMORY = {
    "event": _NOT_WITH_WAITS["event"],
    "frequency": ("{mode} fits its rate to the page faults.", worded("Leave out {--frequency}.")),
    "kernel": ("{mode} shows the target's own memory and code.", worded("Leave out {--kernel}.")),
    "call_graph lbr": ("A page fault has no branch records.", _NOT_WITH_WAITS["call_graph lbr"][1]),
    "all": ("{mode} needs a target, whose pages it reads.", _NOT_WITH_WAITS["all"][1]),
}

MODES = {
    "cpu": Mode("CPU time"),
    "offcpu": Mode(
        "waiting time", running=False, extension="waits", refuses=_NOT_WITH_WAITS, needs_kernel=True
    ),
    "wall": Mode("wall-clock time", extension="waits", refuses=_NOT_WITH_WAITS, needs_kernel=True),
    "memory": Mode(
        "memory held", running=False, extension="memory", refuses=_NOT_WITH_MEMORY, of_time=False
    ),
}
"""The default comes first."""
