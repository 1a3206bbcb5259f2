"""Two ways to change the rate of a perf that is running.

A fixed period keeps step with periodic work, and then sees only a part of each cycle. So periods
are drawn at random, and drawn again where that can be done.
"""

from __future__ import annotations

import contextlib
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from profremote.recorder.profilers.perf.events import Event
from profremote.recorder.profilers.perf.sampling.process import PerfProcess
from profremote.recorder.profilers.perf.syscalls import BorrowedEvents

# A narrower range would leave a whole turn in step with work of about the same period.
_LIVE_JITTER = 0.4
_RUNG_JITTER = (0.06, 0.3)
"""Never the round rate itself, with which work is most likely to be in step."""
_SAMPLES_A_TURN = 16
_NEAR_ENOUGH = 1.25


class Dial(ABC):
    def __init__(self, event: Event, counted: bool) -> None:
        """The samples of a `counted` event carry its count."""
        self.rate = 0
        self._event = event
        self._modifiers = event.modifiers
        if counted:
            self._modifiers = "S" + (event.modifiers if event.is_cycles else "")
        self._borrowed: BorrowedEvents | None = None

    @property
    def needs_watching(self) -> bool:
        """Whether stacks may be cut until the samples have been read."""
        return False

    @abstractmethod
    def arguments(self) -> list[str]:
        """For `perf record`."""

    def connect(self, perf: PerfProcess) -> None:
        """Raises OSError if perf's events cannot be reached."""
        self._perf, self._scale = perf, perf.sieve.scale

    def turn_to(self, rate: int) -> None:
        """Or to the nearest that it has, which `rate` then tells."""
        with contextlib.suppress(OSError):  # perf has ended, which its reader reports.
            self._turn_to(rate)
        self._scale.period = self._event.period(self.rate)

    def jitter(self) -> None:
        with contextlib.suppress(OSError):
            self._jitter()

    def close(self) -> None:
        if self._borrowed:
            self._borrowed.close()
            self._borrowed = None

    @abstractmethod
    def _turn_to(self, rate: int) -> None: ...

    @abstractmethod
    def _jitter(self) -> None: ...

    def _plain_arguments(self, period: int) -> list[str]:
        event = self._event
        if not event.per_second:
            return ["-e", event.name, "-F", str(period)]
        return ["-e", f"{event.base}:{self._modifiers}", "-c", str(period)]


class LivePeriod(Dial):
    """Sets the period of one event, through copies of perf's descriptors."""

    def __init__(self, event: Event, counted: bool, first_rate: int) -> None:
        super().__init__(event, counted)
        self._first_rate = first_rate
        self._drawn_at: dict[int, int] = {}
        """By id: how many samples the event had taken."""

    def arguments(self) -> list[str]:
        return self._plain_arguments(self._event.period(self._first_rate))

    def connect(self, perf: PerfProcess) -> None:
        super().connect(perf)
        self._borrowed = BorrowedEvents(perf.pid)
        layouts = perf.sampling_layouts()
        if not (self._event.per_second or all(layout.follows_frequency for layout in layouts)):
            raise OSError("an event would take a frequency for its period")
        ids = [one for layout in layouts for one in layout.ids]
        if not ids or not all(one in self._borrowed for one in ids):
            raise OSError("perf runs under a wrapper")
        self._drawn_at = dict.fromkeys(ids, 0)
        self._draw(ids[0], self._first_rate)

    def _turn_to(self, rate: int) -> None:
        if rate != self.rate:
            self.rate = rate
            for event_id in self._drawn_at:
                self._draw(event_id, rate)

    def _jitter(self) -> None:
        """A new period starts from nothing, so a CPU where the target seldom runs keeps its own."""
        for event_id, taken in self._drawn_at.items() if self._event.per_second else ():
            if self._scale.taken[event_id] - taken >= _SAMPLES_A_TURN:
                self._draw(event_id, self.rate)

    def _draw(self, event_id: int, rate: int) -> None:
        assert self._borrowed
        spread = _LIVE_JITTER if self._event.per_second else 0
        self._drawn_at[event_id] = self._scale.taken[event_id]
        period = self._event.period(rate * random.uniform(1 - spread, 1 + spread))
        self._borrowed.set_period(event_id, period)
        self._scale.note_period(event_id, period)


class Ladder(Dial):
    """Has an event for each rate, and keeps one of them switched on.

    Switching reaches the events that new threads have inherited, which a new period does not, and
    perf can do it by name on any kernel. Rungs of the same rate take turns, in place of jitter.
    """

    def __init__(self, event: Event, counted: bool, rates: Sequence[int], *, by_name: bool) -> None:
        """`rates` fall."""
        super().__init__(event, counted)
        self._by_name = by_name
        self._rates: dict[int, int] = {}
        """By period."""
        offset = 0.0
        for before, rate in zip([0, *rates], rates):
            # Two rungs of one rate lie on either side of it.
            drawn = random.uniform(*_RUNG_JITTER) * random.choice((-1, 1))
            offset = -offset if rate == before else drawn
            period = event.period(rate * (1 + offset) if event.per_second else rate)
            self._rates[period + (period in self._rates)] = rate
        first_name = event.base if event.per_second else event.name
        self._names = {
            period: f"{event.base}-{number}" if number else first_name
            for number, period in enumerate(self._rates)
        }
        self._on = set(self._rates)
        self._turn_ends = 0.0

    def arguments(self) -> list[str]:
        event = self._event
        if len(self._rates) == 1:
            return self._plain_arguments(*self._rates)
        term = "period" if event.per_second else "freq"
        rungs = (
            f"{event.base}/name='{name}',{term}={period}/{self._modifiers}"
            for period, name in self._names.items()
        )
        return [word for rung in rungs for word in ("-e", rung)]

    def connect(self, perf: PerfProcess) -> None:
        super().connect(perf)
        if len(self._rates) > 1 and not self._by_name:
            self._borrowed = BorrowedEvents(perf.pid)

    def _turn_to(self, rate: int) -> None:
        within = [one for one in self._rates.values() if one <= _NEAR_ENOUGH * rate]
        nearest = max(within, default=min(self._rates.values()))
        if nearest != self.rate:
            self.rate = nearest
            self._take_turn()

    def _jitter(self) -> None:
        if time.monotonic() >= self._turn_ends:
            self._take_turn()

    def _take_turn(self) -> None:
        self._turn_ends = time.monotonic() + _SAMPLES_A_TURN / self.rate
        alike = [period for period, rate in self._rates.items() if rate == self.rate]
        chosen = next((period for period in alike if period not in self._on), alike[0])
        if self._on == {chosen}:
            return
        if chosen not in self._on:
            self._switch(chosen, True)
        self._scale.put_in_force(chosen)
        for period in sorted(self._on - {chosen}):
            self._switch(period, False)
        self._on = {chosen}

    def _switch(self, period: int, on: bool) -> None:
        if not self._borrowed:
            self._perf.order(f"{'enable' if on else 'disable'} {self._names[period]}")
            return
        for layout in self._perf.sampling_layouts():
            for event_id in layout.ids if layout.period == period else ():
                if event_id in self._borrowed:
                    self._borrowed.switch(event_id, on)
