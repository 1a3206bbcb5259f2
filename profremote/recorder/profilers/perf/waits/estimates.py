"""Turns bursts into waits.

A burst stands for the time since the one before: each thread's part of it is stretched to fill it.
Since chance picks its moment, every wait gets its true time on average, whatever its length. A wait
that lasts from one look to the next stays one wait.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.waits.bursts import SETTLING_NS, Burst, Look
from profremote.recorder.profilers.perf.waits.counts import Counts, Estimate
from profremote.recorder.profilers.perf.waits.rings import RECORD_BYTES
from profremote.recorder.profilers.perf.waits.switches import OUT, PREEMPTED, Switch
from profremote.recorder.profilers.perf.waits.weights import (
    CUT,
    LONGEST_SHARED,
    QUEUED,
    SAMPLE_LEAD_NS,
    THROUGHOUT,
    TIMED,
    Kind,
    Waits,
    size_of,
)

_BEFORE, _AFTER = 0, 1 << 63
_SHORT_LEAD_NS = 50_000
_LOOKS_AT_A_LONG_WAIT = 3
_SEEN_BY_FEWER_LOOKS = 0.6
"""Of waits as long as one that began just before a look and lasted to the next but no further:
about so many begin too early to last that far."""
_WHOLE_BURST, _FOR_A_CPU = -1, -2  # In place of a size.


class _Span(NamedTuple):
    """A wait, whose ends may lie `_BEFORE` and `_AFTER` what was recorded."""

    out_ns: int
    in_ns: int
    preempted: int
    ran_ns: int = 0
    """When the thread's turn before it began, if that was recorded."""


class _Sleep(NamedTuple):
    """A wait that the latest look found."""

    pid: int
    start_ns: int
    seen: tuple[int, int]
    """The start of its `Seen`."""
    kind: Kind | None = None
    """While it has not lasted from one look to the next; and so for the length."""
    length_ns: int = 0
    stands_for: float = 0
    """Nothing unless the burst saw it begin."""
    looks: int = 1


class Estimator:
    def __init__(self, waits: Waits) -> None:
        self._waits = waits
        self._counts = Counts(waits, 0, ())
        self._pids: dict[int, int] = {}
        self._sleeps: dict[int, _Sleep] = {}
        self._like: dict[tuple[int, int], Kind] = {}
        """By thread and size, the latest wait that a burst's end cut. The start cuts the same
        kinds of wait, but hides why they began."""
        self._since_ns = self._looked_ns = 0

    def read(self, first: Burst, bursts: Iterable[Burst]) -> None:
        """Takes over from the timed waits, and hands back to them."""
        waits, self._since_ns, self._looked_ns = self._waits, first.end_ns, first.end_ns
        self._pids = {tid: pid for tid, pid, *_ in first.looks}
        self._counts = Counts(waits, first.end_ns, self._pids)
        for out_ns, tid, pid, _ in waits.hand_over(first.end_ns):
            self._sleeps[tid] = _Sleep(pid, out_ns, (out_ns - SAMPLE_LEAD_NS, out_ns))
        # The first look missed those that were just born, so no look would tell of their end.
        missed = self._sleeps.keys() - self._pids.keys()
        for burst in bursts:
            gone = missed.difference(look[0] for look in burst.looks)
            self._read_burst(burst._replace(gone=[*burst.gone, *gone]))
            missed = set()
            self._counts.note(burst, self._pids)
            waits.note_burst(self._since_ns, burst.end_ns)
            self._since_ns, self._looked_ns = burst.end_ns, burst.looked_ns
        self._counts.pass_on(self._since_ns)
        lasting = {
            tid: (one.start_ns, one.seen[0])
            for tid, one in self._sleeps.items()
            if one.start_ns < self._since_ns
        }
        waits.take_back(self._since_ns, self._pids, lasting)

    def _read_burst(self, burst: Burst) -> None:
        switches, ticked = _by_thread(burst)
        looks = {look[0]: look for look in burst.looks}
        self._pids.update((tid, pid) for tid, pid, *_ in burst.looks)
        born, died = (
            {tid: time_ns for time_ns, kind, _, tid, _ in burst.lives if kind == wanted}
            for wanted in (records.FORK, records.EXIT)
        )
        for tid in burst.gone:
            self._pids.pop(tid, None)
        for tid in {*looks, *switches, *burst.gone}:
            own, look = switches.get(tid, []), looks.get(tid)
            if tid in self._sleeps and not (look or tid in burst.gone):
                continue  # It woke only after the look.
            if own or look:
                spans = list(_spans(own, tid in ticked, born.get(tid), died.get(tid)))
                alive = born.get(tid, _BEFORE), died.get(tid, _AFTER)
                self._read_thread(
                    burst, tid, own[0][2] if own else self._pids[tid], spans, alive, look
                )
            else:
                self._wake(tid, self._since_ns)
        for tid, sleep in self._sleeps.items():
            if sleep.looks < _LOOKS_AT_A_LONG_WAIT and tid not in looks:
                self._sleeps[tid] = sleep._replace(kind=None, looks=sleep.looks + 1)
        for tid in self._pids.keys() - self._sleeps.keys() - looks.keys() - switches.keys():
            self._sleeps[tid] = _Sleep(self._pids[tid], self._since_ns, (self._since_ns,) * 2)

    def _read_thread(
        self,
        burst: Burst,
        tid: int,
        pid: int,
        spans: Sequence[_Span],
        alive: tuple[int, int],
        look: Look | None,
    ) -> None:
        first_ns, last_ns, since_ns = burst.start_ns, burst.end_ns, self._since_ns
        scale = (last_ns - since_ns) / (last_ns - first_ns)

        def stretched(time_ns: int) -> int:
            return since_ns + round((min(max(time_ns, first_ns), last_ns) - first_ns) * scale)

        _, _, looked_ns, turns, asleep = look or (0, 0, _AFTER, -1, False)
        running_ns = stretched(alive[1]) - stretched(alive[0])
        # If the burst saw every turn since the last look, its first one ended that look's wait.
        seen_turns = sum(span.in_ns <= looked_ns for span in spans)
        if tid in self._sleeps and spans and spans[0].out_ns == _BEFORE and turns == seen_turns > 0:
            self._wake(tid, stretched(spans[0].in_ns))
            running_ns -= stretched(spans[0].in_ns) - since_ns
            spans = spans[1:]
        self._wake(tid, since_ns)
        for span in spans:
            start_ns, end_ns = stretched(span.out_ns), stretched(span.in_ns)
            at_look = span.out_ns <= looked_ns < span.in_ns
            if start_ns == end_ns and not (at_look and asleep):
                continue
            running_ns -= end_ns - start_ns
            # A stack from just before may be that of a wait which was left out.
            seen = span.ran_ns or span.out_ns - _SHORT_LEAD_NS, span.out_ns
            seen = seen if span.out_ns else (first_ns, first_ns)
            length_ns = min(span.in_ns, last_ns) - max(span.out_ns, first_ns)
            kind = self._kind(tid, span, max(length_ns, 0), burst, asleep if at_look else None)
            if kind[3] == TIMED and span.out_ns != _BEFORE:
                length_ns = span.in_ns - span.out_ns
            count = scale * (first_ns <= span.out_ns < last_ns)
            if at_look and asleep and span.in_ns == _AFTER:
                self._sleeps[tid] = _Sleep(pid, start_ns, seen, kind, length_ns, count)
            else:
                until_ns = min(span.in_ns, burst.looked_ns)
                self._counts.add(
                    Estimate(pid, kind, (start_ns, end_ns), (*seen, until_ns), length_ns, count)
                )
        self._waits.add_running(tid, running_ns, since_ns, last_ns)

    def _kind(
        self, tid: int, span: _Span, length_ns: int, burst: Burst, asleep: bool | None
    ) -> Kind:
        """`asleep` is what the look saw, if it fell within this wait."""
        last_ns, burst_ns = burst.end_ns, burst.end_ns - burst.start_ns
        size = min(size_of(length_ns), LONGEST_SHARED)
        kind: Kind = tid, span.preempted, size, CUT
        if span.out_ns == _BEFORE and span.in_ns <= last_ns:
            return self._like.get((tid, size), kind)
        if span.out_ns == _BEFORE:
            size, kind = _WHOLE_BURST, (tid, 0, 0, THROUGHOUT)
            if asleep is None:
                return self._like.get((tid, size), kind)
            if not asleep:
                kind = tid, self._like.get((tid, _FOR_A_CPU), (0, PREEMPTED))[1], 0, QUEUED
        elif span.in_ns != _AFTER:
            kind = tid, span.preempted, size_of(span.in_ns - span.out_ns), TIMED
        elif asleep is False or span.preempted:
            kind = self._like[tid, _FOR_A_CPU] = tid, span.preempted, 0, QUEUED
        elif length_ns == burst_ns:  # It began while the recorder was still getting ready.
            size, kind = _WHOLE_BURST, (tid, 0, 0, THROUGHOUT)
        if span.in_ns > last_ns:
            self._like[tid, size] = kind
        return kind

    def _wake(self, tid: int, end_ns: int) -> None:
        if not (sleep := self._sleeps.pop(tid, None)):
            return
        pid, start_ns, seen, kind, length_ns, count, looks = sleep
        is_whole = False
        if not kind or end_ns > self._since_ns:
            # Each that lasts counts for itself, but this one also stands for some that did not.
            if not kind:
                count *= _SEEN_BY_FEWER_LOOKS * (looks < _LOOKS_AT_A_LONG_WAIT)
            length_ns, is_whole = end_ns - start_ns, True
            kind = tid, 0, size_of(length_ns), TIMED
        shown, until_ns = (start_ns, end_ns), self._looked_ns
        self._counts.add(Estimate(pid, kind, shown, (*seen, until_ns), length_ns, count, is_whole))


def _by_thread(burst: Burst) -> tuple[dict[int, list[Switch]], set[int]]:
    """The target's switches in time order, and its threads that a tick found running."""
    view, pids = memoryview(burst.switches), set(burst.pids)
    words, step = view.cast("I"), RECORD_BYTES // 4
    switches: dict[int, list[Switch]] = defaultdict(list)
    ticked = set()
    # The CPUs are turned on one by one: a thread may have left one and come to another unseen.
    all_on_ns = burst.start_ns - SETTLING_NS
    for kind, pid, tid, time_ns, flags in zip(
        words[::step],
        words[4::step],
        words[5::step],
        view.cast("Q")[3 :: step // 2],
        view.cast("H")[2 :: step * 2],
    ):
        if pid not in pids or tid == records.KERNEL_PID or time_ns < all_on_ns:
            continue
        if kind == records.SAMPLE:
            ticked.add(tid)
        else:
            switches[tid].append((time_ns, tid, pid, flags))
    return {tid: sorted(own) for tid, own in switches.items()}, ticked


def _spans(
    switches: Sequence[Switch], ticked: bool, born_ns: int | None, died_ns: int | None
) -> Iterator[_Span]:
    out: _Span | None = _Span(born_ns or _BEFORE, _AFTER, PREEMPTED if born_ns else 0)
    ran_ns = 0
    for time_ns, _, _, flags in switches:
        if flags & OUT:
            out = _Span(time_ns, _AFTER, flags & PREEMPTED, ran_ns)
        elif out:
            yield _Span(out.out_ns, time_ns, out.preempted, out.ran_ns)
            out, ran_ns = None, time_ns
    # A thread's last switch begins no wait.
    if out and not died_ns and (switches or not ticked):
        yield out
