"""Words for a finding's fix that name only what this run accepts, and what would change it."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from itertools import combinations
from typing import Any

from profremote.contract.options import Options
from profremote.contract.wording import join, option, sentence, worded
from profremote.errors import UsageError
from profremote.system import procfs

_MAY_GIVE_WAY = ("event", "call_graph", "all", "lookback")
_WAITS_FROM_LINUX = 4, 17
USE_PERF = worded("Use {--profiler perf}.")
FREE_SPACE = worded("Free some space, or name another disk with {--work-dir}.")
LOOK_FOR_OOM = "Check the kernel's log for a lack of memory, and record again."
LOOK_IN_LOG = "Look in the host's log for what stopped it, and record again."


def is_root() -> bool:
    return os.geteuid() == 0


def may_sample_kernel() -> bool:
    privileged = any(map(procfs.has_capability, (procfs.CAP_SYS_ADMIN, procfs.CAP_PERFMON)))
    return privileged or procfs.kernel_setting("perf_event_paranoid", 2) <= 1


def accepts(options: Options, **changes: Any) -> bool:
    """None leaves an option out."""
    try:
        Options.from_json({**options.to_json(), **changes})
    except UsageError:
        return False
    return True


def switch_to(options: Options, **wanted: Any) -> str:
    """Such as `--profiler perf --mode wall, without --event`: what to give, and what must go."""
    must_go: list[str] = []
    if options.profiler != "perf" and not accepts(options, **wanted):
        wanted = {"profiler": "perf", **wanted}
        must_go += ["event"] * bool(options.event)  # It is in another tool's syntax.
    must_go += _in_the_way(options, {**wanted, **dict.fromkeys(must_go)})
    words = join(" ", (option(name, None if one is True else one) for name, one in wanted.items()))
    if "all" in must_go:
        must_go.remove("all")
        words += worded(", with a target in place of {--all}")
    return words + (", without " + join(" and ", map(option, must_go)) if must_go else "")


def record_waits(options: Options) -> str:
    """What gives the stacks of waits here, such as `--mode wall, with sudo`; empty if nothing."""
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if release < _WAITS_FROM_LINUX or (is_root() and not may_sample_kernel()):
        return ""
    return switch_to(options, mode="wall") + ("" if may_sample_kernel() else ", with sudo")


def _in_the_way(options: Options, changes: dict[str, Any]) -> tuple[str, ...]:
    given = [name for name in _MAY_GIVE_WAY if getattr(options, name) and name not in changes]
    fewest_first = (names for size in range(len(given) + 1) for names in combinations(given, size))
    return next(
        (one for one in fewest_first if accepts(options, **changes, **dict.fromkeys(one))), ()
    )


def use_perf(options: Options) -> str:
    return worded("Use {--profiler perf}") + worded(", without {--event}") * bool(options.event)


def see_the_kernel(options: Options) -> str:
    """For a run that has no time in the kernel."""
    steps = []
    if not may_sample_kernel():
        steps.append("give the container CAP_PERFMON" if is_root() else "record with sudo")
    if options.kernel is False:
        steps.append(worded("leave out {--no-kernel}"))
    if _keeps_to_user_space(options):
        steps.append(worded("leave out {--event}"))
        options = replace(options, event="")
    # perf takes the kernel by itself only as root.
    by_itself = options.profiler == "perf" and (is_root() or not may_sample_kernel())
    if not (by_itself and steps):
        steps.append("add " + switch_to(options, kernel=True))
    return sentence(join(" and ", steps))


def see_every_thread(options: Options) -> str:
    """How to get events that see every thread from its first moment."""
    if is_root():
        return worded("Use {--scope cpu}, which sees every thread and process.")
    return "Record with sudo" + worded(" and {--scope cpu}") * (options.scope == "process") + "."


def gain_right_to_trace() -> str:
    """How to get at the memory of any process; empty if this run has that right."""
    if not is_root():
        return "Record with sudo."
    return "Give the container CAP_SYS_PTRACE." * (not procfs.has_capability(procfs.CAP_SYS_PTRACE))


def read_its_memory() -> str:
    """For a run that was refused that."""
    return gain_right_to_trace() or "See in the audit log whether SELinux or AppArmor refused it."


def keep_up(*ways: str) -> str:
    """For buffers that overflowed. `ways` are clauses for what would fill them less."""
    larger = ["record with sudo, which allows larger buffers"] * (not is_root())
    return sentence(join(", or ", [*larger, *ways, "record while the host is less busy"]))


def record_less(options: Options) -> str:
    """Follows `or`."""
    if options.frequency > 1 and options.measuring.running and accepts(options, frequency=1):
        return worded("lower {--frequency}")
    return worded("shorten {--duration}") if options.duration else "record for less time"


def _keeps_to_user_space(options: Options) -> bool:
    if options.profiler != "perf":
        return bool(options.event) and not accepts(options, kernel=True)
    return bool(re.search(r"[:/][a-jl-zA-Z]*u[a-jl-zA-Z]*$", options.event))
