"""Tells when the host has CPU time that nothing else wants.

A low priority would not do: it counts only within our own cgroup or session.
"""

from __future__ import annotations

import os
import re
import time
from functools import cached_property
from typing import NamedTuple

from profremote.recorder.observers.machine.cgroup import Cgroup
from profremote.system import procfs

_SHORTEST_LOOK, _LONGEST_LOOK = 1, 5
_LEAST_IDLE_SHARE = 0.4
"""On a busier host, an idle CPU is likely to share its core with a busy one."""
_LEAST_IDLE_CPUS = 0.7
_MOST_STOLEN_SHARE = 0.02
_MOST_PRESSURE = 0.2
"""A client and a server that wake each other cause some even beside an idle CPU."""


class Reading(NamedTuple):
    """Seconds, on the CPUs that we may use."""

    at: float
    idle: float
    stolen: float
    stalled: float
    """In which any thread of the host waited for a CPU; 0 if the kernel does not tell."""

    @classmethod
    def of(cls, at: float, stat: str, pressure: str, cpus: set[int]) -> Reading:
        rows = [row.split() for row in re.findall(r"^cpu(\d.*)", stat, re.MULTILINE)]
        ours = [row for row in rows if int(row[0]) in cpus]
        idle, stolen = (sum(int(row[n]) for row in ours) * procfs.TICK_NS / 1e9 for n in (4, 8))
        stalled = re.match(r"some .*total=(\d+)", pressure)
        return cls(at, idle, stolen, int(stalled[1]) / 1e6 if stalled else 0)

    def was_calm_since(self, earlier: Reading, cpus: int) -> bool:
        seconds, idle, stolen, stalled = (now - then for now, then in zip(self, earlier))
        return (
            seconds <= _LONGEST_LOOK
            and idle / seconds >= max(_LEAST_IDLE_CPUS, _LEAST_IDLE_SHARE * cpus)
            and stolen / seconds <= _MOST_STOLEN_SHARE * cpus
            and stalled / seconds <= _MOST_PRESSURE
        )


class SpareTime:
    def __init__(self) -> None:
        self._last: Reading | None = None
        self._cpus = os.sched_getaffinity(0)
        self._was_calm = False

    def is_there(self) -> bool:
        """Whether the last second had it, and a CPU is free now. It holds for a moment only."""
        now = time.monotonic()
        if not self._last or now - self._last.at >= _SHORTEST_LOOK:
            stat, pressure = procfs.read(".", "stat"), procfs.read("pressure", "cpu")
            last, self._last = self._last, Reading.of(now, stat, pressure, self._cpus)
            self._was_calm = bool(last and self._last.was_calm_since(last, len(self._cpus)))
        is_free = self._was_calm and procfs.running_threads() <= len(self._cpus)
        return is_free and not self._has_quota

    @cached_property
    def _has_quota(self) -> bool:
        """As in a container, where the target has the same."""
        return bool(Cgroup.of(os.getpid()).cpu_quota)
