"""Decides how fast to sample, from moment to moment.

No one rate suits both a lookup of 45 ms and a minute of database load, so the rate begins high and
falls in stages. Within a stage it is halved until the busy CPUs, and the host, can afford it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from profremote.contract.options import Options
from profremote.recorder.profilers.perf.sampling.scope import SMALL_HOST_CPUS


class Step(NamedTuple):
    """It ends once the round has had so many samples of the target, or of other processes."""

    rate: int
    own: float = math.inf
    others: float = math.inf
    seconds: float = math.inf
    """Only on whole CPUs, where a fast timer has a cost even while it samples nothing."""


BURST = Step(4987, own=500, others=5000, seconds=5)
MIDDLE = Step(997, own=1300, others=10_000, seconds=15)
SLOWING = Step(331, own=2800, others=12_000, seconds=30)
STEADY = Step(99)
# A second, over all CPUs.
_MOST_TICKS = 160_000
_MOST_FAST_SAMPLES = 12_000
_MOST_STEADY_SAMPLES, _MOST_STEADY_OWN_SAMPLES = 3200, 1000
_MOST_SAMPLES_FOR_SHORT_LIVES = 2200

_RESTING_RATE = 5
"""In a large play, a host waits for the others for minutes."""
_LOWEST_FOR_LOSSES = 20
_LOWEST_FOR_LATENESS = 1.25 * STEADY.rate
"""A timer that is late even at the steady rate is not late for our sake."""
_MOST_COST, _SECONDS_TO_COST, _LOWEST_FOR_COST = 0.25, 0.5, 30
"""Of one CPU, once the fast start is over."""
_MOST_RISE = 1.3
_WARY_RATE = 50
"""A slow host that falls behind at the start takes many seconds to catch up."""
_DELIVERED = 0.6
_SAMPLES_TO_JUDGE, _SECONDS_TO_JUDGE = 200, 2
_TICKS_TO_JUDGE = 16
_SECONDS_TO_TELL_A_LOSS = 0.25
"""Each CPU tells of the same stall on its own, and its gap would also pass for a late timer."""
_FIRST_CALM_SECONDS, _LONGEST_CALM_SECONDS = 1, 60
_HEADROOM_TO_RISE = 1.25
_MISSED_SHARE = 0.01


class Counts(NamedTuple):
    """Totals since the round began."""

    seconds: float = 0
    own: float = 0
    others: float = 0
    ticks: float = 0
    """Of the clock, also on idle CPUs; 0 where those are not seen."""
    periods: float = 0
    all_periods: float = 0
    """How many it should have ticked for those: but for long stalls, and with them."""
    trouble: float = 0
    """Records that were lost, and times that the kernel throttled."""
    starts: float = 0
    """Of events on threads: how many periods began from nothing."""
    own_seconds: float = 0
    cost_seconds: float = 0
    """The CPU time of the threads that read and steer perf."""

    def plus(self, other: Counts) -> Counts:
        return Counts(*map(sum, zip(self, other)))

    def minus(self, earlier: Counts) -> Counts:
        return Counts(*(now - then for now, then in zip(self, earlier)))


def stages_for(options: Options) -> list[Step]:
    if not options.measuring.running:  # It is there for the mappings alone.
        return [Step(1)]
    if options.frequency:
        return [Step(options.frequency)]
    if options.lookback:
        return [STEADY]
    # The burst is for work that may be over in a moment.
    return [*[BURST] * ((options.fixed_duration or 0) < 1), MIDDLE, SLOWING, STEADY]


class Pace:
    def __init__(
        self, stages: Sequence[Step], cpus: int, ticking: bool, busy: float, asked: bool
    ) -> None:
        """`ticking` CPUs are sampled even when idle, and `busy` is a first guess at how many run.
        A rate that was `asked` for is lowered only when the host cannot deliver it."""
        self.stages = list(stages)
        self.host_limit = math.inf
        """The highest rate that the host's timers and the ring buffers allow."""
        self.may_rest_long = False
        """As when the target is yet to come. Nothing steers the rate meanwhile."""
        self._cpus = cpus
        self._ticking_cpus = cpus * ticking
        self._asked = asked
        self._busy = self._own_busy = busy
        self._ceiling = math.inf
        self._calm_seconds = _FIRST_CALM_SECONDS / 2
        self._calm_until = self._loss_told_by = 0.0
        self._proven = False
        self._cheap_rate: float | None = None
        self._now = self._costed = Counts()
        self._timed: Counts | None = None
        self._measured: Counts | None = None

    @property
    def is_fast(self) -> bool:
        return len(self.stages) > 1

    @property
    def is_new(self) -> bool:
        """Whether the rate has yet to show that the host delivers it."""
        return bool(self._now.ticks or self._ticking_cpus) and not self._proven

    @property
    def is_pressed(self) -> bool:
        """Whether the rate is at its highest, or the host is slow."""
        return self.stages[0] == BURST or min(self._ceiling, self.host_limit) < MIDDLE.rate

    @property
    def _is_slow(self) -> bool:
        return self.host_limit < MIDDLE.rate

    def changed(self) -> None:
        """What is read next is in part from before, and says nothing about the new rate."""
        self._timed = self._measured = None
        self._proven = False

    def observe(self, now: Counts, rate: float, crowded: bool = False) -> None:
        """`rate` is the one in force. `crowded` buffers are about to overflow."""
        troubled, self._now = now.trouble > self._now.trouble, now
        while self.is_fast and self._is_spent(self.stages[0]):
            del self.stages[0]
        lowest = _LOWEST_FOR_COST if self._is_slow else _LOWEST_FOR_LATENESS
        if crowded and rate > lowest and not self._asked:
            self._back_off(max(rate / 3, lowest))
        elif self._timed is None or self._measured is None or now.seconds < self._loss_told_by:
            self._timed = self._measured = self._costed = now
        else:
            self._judge(now.minus(self._timed), now.minus(self._measured), rate, troubled)

    def _judge(self, timed: Counts, measured: Counts, rate: float, troubled: bool) -> None:
        now = self._now
        samples = measured.own + measured.others
        if samples >= _SAMPLES_TO_JUDGE or measured.seconds >= _SECONDS_TO_JUDGE:
            self._busy = min(samples / (rate * measured.seconds), self._cpus)
            self._own_busy = self._busy * measured.own / (samples or 1)
            self._measured = now
        if (spent := now.minus(self._costed)).seconds >= _SECONDS_TO_COST:
            cheap = rate * _MOST_COST * spent.seconds / (spent.cost_seconds or 1e-9)
            # A lull in the reading is no proof that more can be read.
            self._cheap_rate = min(cheap, _MOST_RISE * (self._cheap_rate or cheap))
            self._costed = now
        delivered = 1.0
        if timed.ticks >= _TICKS_TO_JUDGE:
            delivered, self._timed = timed.ticks / timed.periods, now
            self._proven = True
        if troubled:
            self._loss_told_by = now.seconds + _SECONDS_TO_TELL_A_LOSS
            self._back_off(max(rate / 2, _LOWEST_FOR_LOSSES))
        elif delivered < _DELIVERED and rate > _LOWEST_FOR_LATENESS:
            self._back_off(max(rate * timed.ticks / timed.all_periods / 2, _LOWEST_FOR_LATENESS))
        elif now.seconds >= self._calm_until and self._ceiling < math.inf:
            self._ceiling = 2 * self._ceiling if self._ceiling < BURST.rate else math.inf
            self._calm_until = now.seconds + self._calm_seconds

    def resting_rate(self, kernel_limit: int) -> int:
        """For the time before the round starts."""
        rate = min(self.stages[-1].rate, self.rate(kernel_limit))
        if self.may_rest_long and self.is_fast:
            return _halved_to(rate, _MOST_STEADY_SAMPLES / self._cpus, math.inf)
        # Elsewhere the first sample would stand for all that the target did since the last one.
        return min(rate, _RESTING_RATE) if self._ticking_cpus and self.is_fast else rate

    def rate(self, kernel_limit: int, current: float = math.inf) -> int:
        stage = self.stages[0]
        # Half the limit leaves room for the jitter, and for the kernel's rounding to ticks.
        hard = min(self._ceiling, kernel_limit / 2)
        if self._asked:
            return _halved_to(stage.rate, hard, current)
        affordable = _MOST_TICKS / (self._ticking_cpus or 1)
        if stage in (SLOWING, STEADY) and self._misses_short_lives():
            stage = MIDDLE
            affordable = _MOST_SAMPLES_FOR_SHORT_LIVES / max(self._own_busy, 1)
        elif self.is_fast:
            affordable = min(affordable, _MOST_FAST_SAMPLES / max(self._busy, 1))
        else:
            affordable = min(
                _MOST_STEADY_SAMPLES / max(self._busy, 1),
                _MOST_STEADY_OWN_SAMPLES / max(self._own_busy, 1),
            )
        most = min(hard, affordable, self.host_limit)
        if stage in (SLOWING, STEADY) or self._is_slow:
            is_at_risk = self._is_slow and self._cpus > SMALL_HOST_CPUS
            cheap = self._cheap_rate or (_WARY_RATE if is_at_risk else math.inf)
            most = min(most, max(cheap, _LOWEST_FOR_COST))
        return max(_halved_to(one.rate, most, current) for one in (stage, *self.stages))

    def _is_spent(self, stage: Step) -> bool:
        now = self._now
        lingers = self._ticking_cpus and now.seconds > stage.seconds
        return bool(now.own >= stage.own or now.others >= stage.others or lingers)

    def _misses_short_lives(self) -> bool:
        """Each period that begins from nothing leaves half of one unsampled at its end."""
        now = self._now
        return now.starts / STEADY.rate / 2 > _MISSED_SHARE * max(now.own_seconds, 10)

    def _back_off(self, rate: float) -> None:
        self._ceiling = rate
        self._calm_seconds = min(2 * self._calm_seconds, _LONGEST_CALM_SECONDS)
        self._calm_until = self._now.seconds + self._calm_seconds


def _halved_to(rate: int, most: float, current: float) -> int:
    while rate > 1 and rate * (_HEADROOM_TO_RISE if rate > current else 1) > most:
        rate //= 2
    return rate
