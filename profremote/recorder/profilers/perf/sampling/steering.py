"""The thread that watches what perf delivers, and turns its dial."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Sequence

from profremote.recorder.profilers.perf.cycles import ClockMeter
from profremote.recorder.profilers.perf.events import Event
from profremote.recorder.profilers.perf.sampling.dials import Dial
from profremote.recorder.profilers.perf.sampling.pace import SLOWING, STEADY, Counts, Pace
from profremote.recorder.profilers.perf.sampling.process import PerfProcess, hurry
from profremote.system import procfs
from profremote.units import NS_PER_SECOND

_SHORTEST_TURN, _TRYING_TURN, _LONGEST_TURN = 0.012, 0.03, 0.25
_LONGEST_STEADY_TURN, _LEAST_TURNS = 1, 20
"""Waking costs more than what is then read. A recording still gets so many periods."""
_LEAST_WATCHFUL_TURNS = 60
"""A sample is judged up to three turns late, and under 5% of cut stacks degrade no profile."""
_USUALLY_FULL, _CROWDED = 0.12, 0.3
"""Shares of a ring buffer."""


def kernel_limit() -> int:
    return procfs.kernel_setting("perf_event_max_sample_rate", 100_000)


class Steering:
    def __init__(self, event: Event, meter: ClockMeter | None, lookback: float) -> None:
        self.rates: list[tuple[int, int]] = []
        """Each with the time at which it began."""
        self._event = event
        self._meter = meter
        self._lookback = lookback
        self._perfs: Sequence[PerfProcess] = ()
        self._origin: Counts | None = None
        """Set once the round has started."""
        self._weights_before = (0, 0, 0, 0)
        self._pids: Sequence[int] = ()
        self._age_from_ns = time.monotonic_ns()
        self._steering_seconds = 0.0
        self._lock = threading.Lock()
        self._read = threading.Event()
        self._done = False
        self._thread = threading.Thread(target=self._steer, daemon=True)

    def begin(
        self, perfs: Sequence[PerfProcess], dials: Sequence[Dial], pace: Pace, room: int
    ) -> None:
        """A ring buffer has `room` for so many samples."""
        self._room = room
        self._perfs, self._dials, self._pace = perfs, dials, pace
        if not pace.is_fast:  # A rolling recording is steered long before its round starts.
            self._origin = self._totals()
        self._turn_to(pace.resting_rate(kernel_limit()))
        self._thread.start()

    def start_round(self, pids: Sequence[int]) -> None:
        with self._lock:
            self._weights_before, self._pids = self._weights(), pids
            self._age_from_ns = time.monotonic_ns()
            for perf in self._perfs:
                perf.sieve.scale.since_ns = time.monotonic_ns()
            if self._meter:
                self._meter.look(pids)
            if self._origin is None:
                self._origin = self._totals()
                for perf in self._perfs:  # Old samples would pass for a backlog.
                    perf.nudge()
                self._turn_to(self._pace.rate(kernel_limit()))
        self._read.set()

    def note_read(self, perf: PerfProcess) -> None:
        self._read.set()

    def end(self) -> None:
        self._done = True
        self._read.set()
        if self._thread.ident:
            self._thread.join()
        if self._meter:
            self._meter.close()

    def losses(self) -> tuple[int, float, int]:
        """In the round: the records lost, their share of all weight, and the times throttled."""
        pairs = zip(self._weights(), self._weights_before)
        records, lost, kept, throttled = (now - before for now, before in pairs)
        return records, lost / (lost + kept or 1), throttled

    def _steer(self) -> None:
        hurry(threading.get_native_id())
        while not self._done:
            pause = self._pause()
            # Turns of one length would themselves keep step with periodic work.
            if not self._read.wait(pause * random.uniform(0.6, 1.4)):
                with self._lock:
                    for perf in self._perfs:
                        perf.nudge()
                self._read.wait(_SHORTEST_TURN)
            self._read.clear()
            self._steering_seconds = time.thread_time()
            with self._lock:
                if self._origin is not None and not self._done:
                    self._turn(self._totals().minus(self._origin))

    def _pause(self) -> float:
        """Short enough that a backlog shows long before the buffers overflow."""
        rate = self._dials[0].rate
        longest = _TRYING_TURN if self._pace.is_new and rate > SLOWING.rate else _LONGEST_TURN
        if rate <= (STEADY.rate / 2 if self._pace.is_pressed else STEADY.rate):
            age = (time.monotonic_ns() - self._age_from_ns) / NS_PER_SECOND
            turns = _LEAST_TURNS
            if self._dials[0].needs_watching:  # Of days of waiting, only the lookback is kept.
                turns, age = _LEAST_WATCHFUL_TURNS, min(age, self._lookback or age)
            longest = max(longest, min(age / turns, _LONGEST_STEADY_TURN))
        full = _USUALLY_FULL if rate > STEADY.rate else _CROWDED
        return max(_SHORTEST_TURN, min(full * self._room / rate, longest))

    def _turn(self, counts: Counts) -> None:
        rate = self._dials[0].rate
        lag = self._take_lag()
        crowded = lag > max(_CROWDED * self._room / rate, 2.5 * self._pause())
        self._pace.observe(counts, rate, crowded)
        self._turn_to(self._pace.rate(kernel_limit(), rate))
        for dial in self._dials:
            dial.jitter()
        if self._meter and self._pids:
            sampled = [tid for perf in self._perfs for tid in perf.sieve.latest_threads.copy()]
            self._meter.look([*sampled, *self._pids])

    def _turn_to(self, rate: int) -> None:
        for dial in self._dials:
            dial.turn_to(rate)
        if not self.rates or self.rates[-1][1] != self._dials[0].rate:
            self.rates.append((time.monotonic_ns(), self._dials[0].rate))
            self._pace.changed()

    def _take_lag(self) -> float:
        """What was sampled at an earlier rate says nothing about this one."""
        lag_ns = max(perf.sieve.lag_ns for perf in self._perfs)
        for perf in self._perfs:
            perf.sieve.lag_ns = 0
        return min(lag_ns, time.monotonic_ns() - self.rates[-1][0]) / NS_PER_SECOND

    def _totals(self) -> Counts:
        cost = self._steering_seconds + sum(perf.reading_seconds for perf in self._perfs)
        total = Counts(time.monotonic(), cost_seconds=cost)
        for sieve in (perf.sieve for perf in self._perfs):
            scale = sieve.scale
            total = total.plus(
                Counts(
                    own=sieve.own_samples,
                    others=sieve.other_samples,
                    ticks=scale.ticks,
                    periods=scale.periods,
                    all_periods=scale.all_periods,
                    trouble=sieve.lost + sieve.throttled,
                    starts=scale.starts,
                    own_seconds=scale.kept / (self._event.per_second or 1),
                )
            )
        return total

    def _weights(self) -> tuple[int, int, int, int]:
        sieves = [perf.sieve for perf in self._perfs]
        return (
            sum(sieve.lost for sieve in sieves),
            sum(sieve.scale.lost for sieve in sieves),
            sum(sieve.scale.kept for sieve in sieves),
            sum(sieve.throttled for sieve in sieves),
        )
