"""Takes a stack at every so many switches, as many as the budget allows."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Collection
from pathlib import Path
from typing import Callable

from profremote.contract.options import Options
from profremote.recorder.profilers.perf.sampling import plan
from profremote.recorder.profilers.perf.sampling.process import PerfProcess, Placement, attached
from profremote.recorder.profilers.perf.sampling.scope import PROCESS
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.records import TWO_U32, U64, Layout
from profremote.recorder.profilers.perf.stream.sieve import Family, Sieve
from profremote.recorder.profilers.perf.stream.spool import SpoolWriter
from profremote.recorder.profilers.perf.tool import PerfTool
from profremote.recorder.profilers.perf.waits.rings import Rings

STACKS_PER_SECOND = 400
STACKS_IN_HAND = 2000
STRANGERS_PER_OWN_STACK = 4
_AIMED_AT, _AIMED_AT_IN_BURSTS = 320, 100
_RETRY_SECONDS, _CALM_SECONDS = 1.0, 3.0
_RECORDED_SHARE = 0.1
"""About so much of the time lies within bursts and their looks."""
_FADING_SECONDS, _PERIOD_SLACK = 0.5, 1.4


class Stacks:
    """By perf, while every wait is timed."""

    def __init__(self, tool: PerfTool, options: Options, path: Callable[[str], Path]) -> None:
        self.perfs: list[PerfProcess] = []
        """Each takes the place of the one before."""
        self._tool, self._options, self._path = tool, options, path
        self._period = 1
        self._credit = float(STACKS_IN_HAND)
        self._paid = 0.0
        self._limit = float(STACKS_IN_HAND)
        """The stacks after which the latest perf ends."""
        self._polled = self._last_change = time.monotonic()

    @property
    def misses_some(self) -> bool:
        return bool(self.perfs[-1].sieve.lost) or not self.perfs[-1].running

    def spawn(self, placement: Placement) -> None:
        self.perfs = [self._spawn(placement)]

    def attach(self, family: Family) -> None:
        self.perfs = [attached(self.perfs[0], self._spawn)]
        self.perfs[0].sieve.family = family

    def poll(self, now: float) -> None:
        perf, taken = self.perfs[-1], sum(map(_cost, self.perfs))
        self._credit += STACKS_PER_SECOND * (now - self._polled) - (taken - self._paid)
        self._credit = min(self._credit, STACKS_IN_HAND)
        self._polled, self._paid = now, taken
        self._limit = _cost(perf) + max(self._credit, 0) + STACKS_PER_SECOND
        perf.nudge()

    def is_unfit(self, rate: float, now: float) -> bool:
        """Whether its period is too dense for the budget, or by now needlessly sparse."""
        perf = self.perfs[-1]
        if not perf.running:
            return not perf.failure or now - self._last_change >= _RETRY_SECONDS
        if self._credit < -STACKS_PER_SECOND:
            perf.end()
        if 4 * _period_for(rate) > self._period or self._credit < STACKS_IN_HAND / 2:
            self._last_change = now
        return now - self._last_change >= _CALM_SECONDS

    def replace(self, placement: Placement, family: Family, rate: float) -> None:
        """`rate` is that of the switches which it will see."""
        for perf in self.perfs[-1:]:
            perf.finish()
        self._period, self._last_change = _period_for(rate), time.monotonic()
        self._credit = max(self._credit, 0)
        self.perfs.append(self._spawn(placement))
        self.perfs[-1].sieve.family = family

    def _spawn(self, placement: Placement) -> PerfProcess:
        # With a period in its samples, the kernel would take one at every switch, whatever -c says.
        event = ["-e", "context-switches", "-c", str(self._period), "--no-period", "--sample-cpu"]
        event += ["--call-graph", plan.call_graph(self._options)]
        sieve = Sieve(SpoolWriter(self._path(f"stacks{len(self.perfs)}")), None)
        if placement.scope.kind == PROCESS:
            sieve.family = Family((), inverted=True)
        self._limit = self._credit + STACKS_PER_SECOND
        return PerfProcess(self._tool, event, placement, sieve, on_read=self._end_if_spent)

    def _end_if_spent(self, perf: PerfProcess) -> None:
        if _cost(perf) > self._limit:
            perf.end()


class BurstStacks:
    """From our own rings: perf would have to be woken twice for each burst, and to be started anew
    for another period."""

    def __init__(self, path: Path, rings: Rings) -> None:
        self.spool = SpoolWriter(path)
        self.count = 0
        self._rings = rings
        self._layout = Layout(rings.description)
        self._rate = float(rings.period * _AIMED_AT_IN_BURSTS)
        self._steered = time.monotonic()
        self.spool.add(0, rings.description)
        self.spool.flush()

    @staticmethod
    def first_period(switches_per_second: float) -> int:
        return _period_for(switches_per_second * _RECORDED_SHARE, _AIMED_AT_IN_BURSTS)

    def keep(self, pids: Collection[int], switches: float) -> None:
        """Those of the burst that has just ended, which held so many of the host's switches."""
        at, kept = self._layout.at, []
        for sample in self._rings.stacks():
            if TWO_U32.unpack_from(sample, at[records.TID])[0] in pids:
                (time_ns,) = U64.unpack_from(sample, at[records.TIME])
                kept.append((time_ns, *self._layout.trimmed(memoryview(sample), 1, 0)))
        for entry in sorted(kept):
            self.spool.add(*entry)
        self.count += len(kept)
        self.spool.flush_if_due()
        own = len(kept) * self._rings.period
        self._steer(own + (switches - own) / STRANGERS_PER_OWN_STACK)

    def _steer(self, switches: float) -> None:
        now = time.monotonic()
        fading, self._steered = math.exp((self._steered - now) / _FADING_SECONDS), now
        self._rate = self._rate * fading + switches / _FADING_SECONDS
        wanted = _period_for(self._rate, _AIMED_AT_IN_BURSTS)
        if not 1 / _PERIOD_SLACK < wanted / self._rings.period < _PERIOD_SLACK:
            self._rings.set_period(wanted)


def _period_for(switches_per_second: float, stacks_per_second: int = _AIMED_AT) -> int:
    return _prime_from(math.ceil(switches_per_second / stacks_per_second))


def _cost(perf: PerfProcess) -> float:
    return perf.sieve.own_samples + perf.sieve.other_samples / STRANGERS_PER_OWN_STACK


def _prime_from(lowest: int) -> int:
    """A prime period does not keep meeting the same step of a short cycle of waits."""
    if lowest <= 1:
        return 1
    return next(
        number
        for number in itertools.count(max(lowest, 7))
        if all(number % divisor for divisor in range(2, math.isqrt(number) + 1))
    )
