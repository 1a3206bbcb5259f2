"""Waits for a target that is not running yet."""

from __future__ import annotations

import time
from typing import Callable

from profremote.contract import messages
from profremote.contract.options import Options
from profremote.errors import ProfremoteError
from profremote.recorder.checks.changes import too_brief
from profremote.recorder.session.control import Control
from profremote.recorder.target import targets
from profremote.recorder.target.accounting import Tracker
from profremote.recorder.target.arrivals import Tally
from profremote.system import procfs
from profremote.units import format_duration

_CPU_SHARE, _SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 0.02, 0.25


def await_target(
    options: Options, target: Tracker, control: Control, tick: Callable[[], None] = lambda: None
) -> bool:
    """Whether it came before the run was told to end. It may be gone again."""
    newcomers = target.newcomers
    assert newcomers
    deadline = time.monotonic() + options.wait_for_target
    limit = format_duration(options.wait_for_target)
    control.link.send(messages.Phase("waiting"))
    control.link.send(messages.Output(f"waiting up to {limit} for the target to start"))
    while not control.ended_by:
        began = time.thread_time()
        target.refresh()
        if target.living or newcomers.came.is_set():
            return True
        if (left := deadline - time.monotonic()) <= 0:
            raise _never_came(options, limit, newcomers.tally)
        pause = max(_SHORTEST_PAUSE, (time.thread_time() - began) / _CPU_SHARE)
        tick()
        if newcomers.came.wait(min(left, _LONGEST_PAUSE, left if newcomers.is_prompt else pause)):
            return True
        control.pause(0)
    return False


def _never_came(options: Options, limit: str, tally: Tally) -> ProfremoteError:
    cause = targets.no_match(options, procfs.processes())
    fix = cause.fix + " The workload begins only once the target runs." * options.has_workload
    message = f"The target did not start within {limit}. {cause.message}"
    if tally.unread:
        brief = too_brief(tally, options)
        message, fix = message + " " + brief.message, brief.fix + " " + fix
    return ProfremoteError(message, fix, code=cause.code)
