"""Holds the counts of sampled waits to the scheduler's own count of each thread's turns.

Bursts see few waits begin on a thread that seldom switches, so chance alone could double its mean.
A thread that switches often runs slower within a burst, which then sees too few of its waits. Those
that are missing are brief ones: a wait of milliseconds is none the longer for being timed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from profremote.recorder.profilers.perf.waits.bursts import Burst
from profremote.recorder.profilers.perf.waits.weights import TIMED, Kind, Seen, Waits
from profremote.units import NS_PER_SECOND

_BATCH_NS = 10 * NS_PER_SECOND
_SELDOM_PER_SECOND = 500
_SURELY_SEEN_TURNS = 500
"""Of so many, the bursts saw some, however short the thread's life."""
_BRIEF_NS, _CUT_NS = 200_000, 2_000_000


class Estimate(NamedTuple):
    pid: int
    kind: Kind
    shown: tuple[int, int]
    seen: Seen
    length_ns: int
    guessed: float
    """How many waits it stands for, going by the burst's share of the time."""
    is_whole: bool = False
    """It was followed to its end, and counts for itself besides."""

    @property
    def weight(self) -> float:
        """Bursts may see no wait of a kind begin, and yet it has some like it."""
        return self.guessed + (not self.is_whole)

    @property
    def hindrance(self) -> float:
        """Its claim to the waits that the bursts have kept from happening."""
        length_ns = self.length_ns if self.kind[3] == TIMED else max(self.length_ns, _CUT_NS)
        return self.guessed * _BRIEF_NS / (_BRIEF_NS + length_ns)


class Counts:
    """Passes estimates on in batches."""

    def __init__(self, waits: Waits, since_ns: int, tids: Collection[int]) -> None:
        self._waits = waits
        self._latest: list[Estimate] = []
        self._begin(since_ns, tids)

    def add(self, estimate: Estimate) -> None:
        if estimate.shown[0] < estimate.shown[1]:
            self._latest.append(estimate)

    def note(self, burst: Burst, tids: Collection[int]) -> None:
        """After its estimates. `tids` are the threads that are known by then."""
        gone = set(burst.gone)  # Their last turns were not counted, nor a newcomer's first.
        for one in self._latest:
            self._batch.append((one, one.kind[0] in self._turns and one.kind[0] not in gone))
        self._latest = []
        self._lasting -= gone
        for tid, _, _, turns, _ in burst.looks:
            self._turns[tid] = self._turns[tid] + turns if tid in self._turns else 0
        if burst.end_ns - self._since_ns >= _BATCH_NS:
            self.pass_on(burst.end_ns)
            self._begin(burst.end_ns, tids)

    def pass_on(self, until_ns: int) -> None:
        most = _SELDOM_PER_SECOND * (until_ns - self._since_ns) / NS_PER_SECOND
        counted: dict[int, list[Estimate]] = defaultdict(list)
        for one, is_counted in self._batch:
            if is_counted:
                counted[one.kind[0]].append(one)
        counts: dict[int, Iterator[float]] = {}
        for tid, own in counted.items():
            if tid in self._lasting and self._turns[tid] <= most:
                counts[tid] = _of_seldom_waits(own, self._turns[tid])
            elif self._turns[tid] > min(most, _SURELY_SEEN_TURNS):
                counts[tid] = _of_frequent_waits(own, self._turns[tid])
        for one, is_counted in self._batch:
            tid = one.kind[0]
            count = next(counts[tid]) if is_counted and tid in counts else one.guessed
            parts = (1, count) if one.is_whole else (count, 0)
            self._waits.add_estimate(one.pid, one.kind, one.shown, one.seen, one.length_ns, *parts)

    def _begin(self, since_ns: int, tids: Collection[int]) -> None:
        self._since_ns = since_ns
        self._turns = dict.fromkeys(tids, 0)
        self._lasting = set(tids)
        self._batch: list[tuple[Estimate, bool]] = []
        """Each with whether `_turns` covers its time."""


def _of_seldom_waits(own: Sequence[Estimate], turns: int) -> Iterator[float]:
    """Each that was seen is one. The rest go by weight."""
    share = max(turns - len(own), 0) / (sum(one.weight for one in own) or 1)
    return (share * one.weight + (not one.is_whole) for one in own)


def _of_frequent_waits(own: Sequence[Estimate], turns: int) -> Iterator[float]:
    guessed = sum(one.guessed for one in own)
    if (missing := turns - guessed - sum(one.is_whole for one in own)) < 0:  # By chance.
        return (one.guessed * max(1 + missing / (guessed or 1), 0) for one in own)
    share = missing / (sum(one.hindrance for one in own) or 1)
    return (one.guessed + share * one.hindrance for one in own)
