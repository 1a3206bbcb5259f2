"""Gives each sample its weight: how much of the event it stands for."""

from __future__ import annotations

import bisect
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from profremote.recorder.profilers.perf.events import Event
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.records import HEADER, TWO_U32, Layout

UNCHANGED, DROPPED, UNWANTED = 0, -1, -2
"""In place of a weight. An unwanted sample cost as much as any, and a dropped one little."""
_MOST_PERIODS_LATE = 4
_MOST_STARTS_KEPT = 100_000


class Scale:
    """Leaves each sample the period that the kernel gave it."""

    sees_idle = False

    def __init__(self) -> None:
        self.period = 1
        """The one that is asked for now, without the jitter."""
        self.since_ns = 0
        """When the round started."""
        self.taken: Counter[int] = Counter()
        """Samples of busy CPUs, by the id of their event."""
        self.ticks = self.periods = self.all_periods = self.starts = 0
        """See `pace.Counts`."""
        self.kept = self.lost = 0
        """The weight of the busy CPUs' samples that arrived, and of those that were dropped."""
        self.skipped = 0
        """The weight of the ticks that a late timer left out, on any CPU."""
        self.waited_ns = self.wanted_ns = 0
        """How long the event lacked a counter, and how long it wanted one."""
        self._switched_ns: list[int] = []
        self._in_force: list[int] = []

    @property
    def has_one_event(self) -> bool:
        """Whether all of perf's events are rungs of a ladder."""
        return bool(self._in_force)

    def put_in_force(self, period: int) -> None:
        """From now on, only the event that was opened with this period counts."""
        self._in_force.append(period)
        self._switched_ns.append(time.monotonic_ns())

    def note_period(self, event_id: int, period: int) -> None:
        """The event has just been given it."""

    def note_relief(self, old: int, new: int, time_ns: int, count: int) -> None:
        """One event of a CPU has taken the place of another, which stopped at that count."""

    def note_exit(self) -> None:
        """Of one of the target's threads."""

    def note_loss(self, cpu: int | None, count: int) -> None:
        self.lost += count * self.period

    def weigh(self, sample: memoryview, layout: Layout, event_id: int, time_ns: int) -> int:
        """`sample` may be a run of like ones, of which the last was taken at `time_ns`."""
        if self._is_off_duty(layout, time_ns):
            return DROPPED
        self.kept += self.period
        return UNCHANGED

    def _is_off_duty(self, layout: Layout, time_ns: int) -> bool:
        if not self._switched_ns:
            return False
        turn = bisect.bisect_right(self._switched_ns, time_ns) - 1
        return turn < 0 or self._in_force[turn] != layout.period


@dataclass
class _Timer:
    """One event on one CPU."""

    period: int
    reading: tuple[int, ...] = (0, 0, 0)
    lateness: int = 0
    """Of its last tick."""
    coming: deque[tuple[int, int]] = field(default_factory=deque)
    """When it was given a new period, and which, for as far as its samples have not been read."""
    relieved: deque[tuple[int, _Timer, int]] = field(default_factory=deque)
    """Likewise when it took another's place, whose, and at which count that one stopped."""


class CountScale(Scale):
    """Weighs by how far the event has counted since its last sample on that CPU.

    That is right whatever the period was, and however many ticks a late timer skipped. It needs
    every tick, so the event leaves out neither the kernel nor the idle task, and that is done here.
    """

    def __init__(self, event: Event) -> None:
        super().__init__()
        self._is_clock = self.sees_idle = event.is_clock
        self._wanted = (event.in_kernel or event.is_cycles, event.in_user_space or event.is_cycles)
        self._timers: defaultdict[int, _Timer] = defaultdict(lambda: _Timer(0))
        self._after_loss: set[int] = set()

    def note_period(self, event_id: int, period: int) -> None:
        self._timers[event_id].coming.append((time.monotonic_ns(), period))

    def note_relief(self, old: int, new: int, time_ns: int, count: int) -> None:
        """Else each CPU would lose a begun period, however seldom the target runs there."""
        self._timers[new].relieved.append((time_ns, self._timers[old], count))

    def note_loss(self, cpu: int | None, count: int) -> None:
        if cpu is None:
            super().note_loss(cpu, count)
        else:
            self._after_loss.add(cpu)

    def weigh(self, sample: memoryview, layout: Layout, event_id: int, time_ns: int) -> int:
        size = HEADER.unpack_from(sample)[2]
        run, sample = len(sample) // size, sample[-size:]
        timer = self._timers[event_id]
        weight = self._counted(timer, layout.reading.unpack_from(sample, layout.head_size))
        while timer.relieved and timer.relieved[0][0] < time_ns:
            _, other, count = timer.relieved.popleft()
            if count > other.reading[0]:
                weight += self._counted(other, (count,))
        timer.period = timer.period or layout.period
        restarted = False
        while timer.coming and timer.coming[0][0] < time_ns:
            timer.period, timer.lateness, restarted = timer.coming.popleft()[1], 0, True
        if self._is_clock and not restarted:
            # An idle CPU wakes late, and the tick after that seems early. Both stand for a period.
            periods = max(run, (timer.lateness + weight) // timer.period)
            timer.lateness = max(0, timer.lateness + weight - periods * timer.period)
            weight = periods * timer.period
            self.all_periods += periods
            self.skipped += (periods - run) * timer.period
            self.ticks += run  # One long stall is no sign that the rate is too high.
            self.periods += min(periods, _MOST_PERIODS_LATE * run)
        if self._is_off_duty(layout, time_ns):
            return DROPPED
        if self._after_loss:
            weight = self._without_loss(sample, layout, weight, timer.period)
        if records.is_idle(sample, layout):
            return DROPPED
        if self._is_clock and weight > timer.period and 0 < time_ns - self.since_ns < weight:
            weight = max(timer.period, time_ns - self.since_ns)
        self.kept += weight
        self.taken[event_id] += run
        return max(weight, 1) if self._wanted[records.is_in_user_space(sample)] else UNWANTED

    def _counted(self, timer: _Timer, now: tuple[int, ...]) -> int:
        before, timer.reading = timer.reading, now
        counted = now[0] - before[0]
        if len(now) == 1:
            return counted
        wanted_ns, running_ns = now[1] - before[1], now[2] - before[2]
        self.wanted_ns += wanted_ns
        self.waited_ns += wanted_ns - running_ns
        return counted * wanted_ns // running_ns if running_ns > 0 else counted

    def _without_loss(self, sample: memoryview, layout: Layout, weight: int, period: int) -> int:
        """Nothing tells what ran while samples were lost, so that time is given to none."""
        cpu = TWO_U32.unpack_from(sample, layout.at[records.CPU])[0]
        if cpu not in self._after_loss:
            return weight
        self._after_loss.remove(cpu)
        self.lost += max(weight - period, 0)
        return min(weight, period)


class ThreadScale(Scale):
    """For events on threads, whose count cannot be read once they are inherited.

    A thread's last period on each CPU is never finished. On average that leaves half of one, which
    is given to its first sample there.
    """

    def __init__(self) -> None:
        super().__init__()
        self.exits = self.unfinished = 0
        """How many threads ended, and the weight of their last periods on average."""
        self._begun: set[tuple[int, int]] = set()

    def sampled_threads(self) -> set[int]:
        return {tid for _, tid in tuple(self._begun)}

    def note_exit(self) -> None:
        self.exits += 1
        self.starts += 1
        self.unfinished += self.period // 2

    def weigh(self, sample: memoryview, layout: Layout, event_id: int, time_ns: int) -> int:
        if self._is_off_duty(layout, time_ns):
            return DROPPED
        key = event_id, TWO_U32.unpack_from(sample, layout.at[records.TID])[1]
        self.kept += layout.period
        if key in self._begun:
            return layout.period
        if len(self._begun) >= _MOST_STARTS_KEPT:
            self._begun.clear()
        self._begun.add(key)
        self.starts += 1
        return layout.period * 3 // 2
