"""Measures the clock speed, which turns time into cycles and back, by counting alone.

A counter that does not sample raises no interrupt, so the kernel keeps its sampling limit.
"""

from __future__ import annotations

import contextlib
import math
import mmap
import os
import time
from collections.abc import Iterable

from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.profile.model import CPU_TIME, CYCLES, Profile
from profremote.recorder.profilers.perf import syscalls
from profremote.recorder.profilers.perf.syscalls import (
    EXCLUDE_KERNEL,
    HARDWARE,
    INHERIT,
    INSTRUCTIONS,
)
from profremote.units import NS_PER_SECOND

MOST_THREADS = 16
_LOOK_SECONDS, _REST_SECONDS = 0.25, 5
_ENOUGH_NS = 5_000_000
_TRIAL_PERIOD, _TRIAL_SPINS = 4_000_000, 20
_MOST_TURBO, _MOST_OVER_USUAL = 3, 2
_OWN = EXCLUDE_KERNEL | syscalls.PINNED  # Else any event on the whole CPU would go before it.
_DATA_HEAD = slice(1024, 1032)


class ClockMeter:
    """Counts on a few busy threads, and only now and then: on a virtual machine a counter makes
    each of their context switches dear."""

    def __init__(self) -> None:
        self._readings: list[tuple[int, int]] = []
        """Cycles, and the time in which they were counted."""
        self._counted_ns = 0
        self._counters: list[int] = []
        self._instruction_counters: list[int] = []
        self._instructions = self._instructions_ns = 0
        self._due = 0.0

    def look(self, threads: Iterable[int]) -> None:
        if time.monotonic() < self._due:
            return
        if self._counters:
            self.close()
            self._due = time.monotonic() + _REST_SECONDS * (self._counted_ns >= _ENOUGH_NS)
            return
        for thread in list(dict.fromkeys(threads))[:MOST_THREADS]:
            with contextlib.suppress(OSError):
                self._counters.append(syscalls.open_event(HARDWARE, INHERIT, thread))
                counter = syscalls.open_event(HARDWARE, INHERIT, thread, which=INSTRUCTIONS)
                self._instruction_counters.append(counter)
        self._due = time.monotonic() + _LOOK_SECONDS

    def close(self) -> None:
        while self._counters:
            counter = self._counters.pop()
            cycles, running_ns = syscalls.read_event(counter)
            os.close(counter)
            self._readings.append((cycles, running_ns))
            self._counted_ns += running_ns
        while self._instruction_counters:
            counter = self._instruction_counters.pop()
            instructions, running_ns = syscalls.read_event(counter)
            os.close(counter)
            self._instructions += instructions
            self._instructions_ns += running_ns

    def instructions_per_cycle(self) -> float:
        """0 where they are not counted. As rates, since the two counters may have taken turns."""
        if min(self._instructions_ns, self._counted_ns) < _ENOUGH_NS or not (speed := self.speed()):
            return 0
        return self._instructions * NS_PER_SECOND / self._instructions_ns / speed

    def speed(self) -> int:
        """Cycles a second; 0 where none are counted. A user who may not count in the kernel gets
        that of a loop of our own."""
        own = own_speed()
        # A virtual counter of 32 bits may jump when it is stopped and started.
        most = _MOST_TURBO * own / NS_PER_SECOND or math.inf
        sound = [(cycles, ns) for cycles, ns in self._readings if ns and cycles / ns < most]
        if speeds := [cycles / ns for cycles, ns in sound if ns >= _ENOUGH_NS]:
            most = _MOST_OVER_USUAL * sorted(speeds)[(len(speeds) - 1) // 2]
            sound = [(cycles, ns) for cycles, ns in sound if cycles / ns < most]
        counted_ns = sum(ns for _, ns in sound)
        if counted_ns < _ENOUGH_NS:
            return own
        return sum(cycles for cycles, _ in sound) * NS_PER_SECOND // counted_ns


def add_other_metric(profile: Profile, cycles_per_second: int) -> None:
    """To time, cycles; to cycles, time. Time comes first either way."""
    (sampled,) = profile.samples.weights
    if profile.metrics == [CYCLES]:
        times = [cycles * NS_PER_SECOND // cycles_per_second for cycles in sampled]
        profile.samples.weights = [times, sampled]
    else:
        profile.samples.weights.append([ns * cycles_per_second // NS_PER_SECOND for ns in sampled])
    profile.metrics = [CPU_TIME, CYCLES]


def has_counter() -> bool:
    try:
        os.close(syscalls.open_event(HARDWARE, EXCLUDE_KERNEL | syscalls.DISABLED, 0))
    except OSError:
        return False
    return True


def own_speed() -> int:
    try:
        counter = syscalls.open_event(HARDWARE, _OWN, 0)
    except OSError:
        return 0
    try:
        return _speed_of_a_loop(counter)
    finally:
        os.close(counter)


def check_sampling() -> None:
    """A virtual machine's counters may open and count, and still never interrupt."""
    cause = "it has no working performance counters"
    with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
        counter = syscalls.open_event(HARDWARE, _OWN, 0, period=_TRIAL_PERIOD)
        cleanup.callback(os.close, counter)
        ring = cleanup.enter_context(mmap.mmap(counter, 2 * mmap.PAGESIZE))
        for _ in range(_TRIAL_SPINS):
            if _speed_of_a_loop(counter) and any(ring[_DATA_HEAD]):
                return
        if not syscalls.read_event(counter)[1]:
            cause = "other programs hold all of its performance counters"
    raise ProfremoteError(
        f"This host cannot sample cycles: {cause}.",
        worded("Leave out {--event}; cpu-clock is then used."),
        code="event_unsupported",
    )


def _speed_of_a_loop(counter: int) -> int:
    """The fastest of a few short ones, since an interrupt takes time and counts no cycles."""
    speeds = [0]
    for _ in range(5):
        before, before_ns = syscalls.read_event(counter)
        sum(range(100_000))
        after, after_ns = syscalls.read_event(counter)
        if after_ns > before_ns:
            speeds.append((after - before) * NS_PER_SECOND // (after_ns - before_ns))
    return max(speeds)
