"""Bursts of a simulated thread, whose every wait is known, and when to turn to bursts."""

import bisect
import itertools
import random
import struct
from collections import Counter
from typing import NamedTuple

import pytest

from profremote.profile.wait_lengths import Lengths
from profremote.recorder.profilers.base import Window
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.waits.bursts import Burst
from profremote.recorder.profilers.perf.waits.estimates import Estimator
from profremote.recorder.profilers.perf.waits.load import Glimpse, Load
from profremote.recorder.profilers.perf.waits.rings import TICK_NS, _only_switches_and_ticks
from profremote.recorder.profilers.perf.waits.switches import OUT, PREEMPTED
from profremote.recorder.profilers.perf.waits.weights import Waits

US, MS, SECOND = 10**3, 10**6, 10**9
TID = 7


class Truth(NamedTuple):
    out_ns: int
    in_ns: int
    place: str

    @property
    def flags(self):
        return OUT | PREEMPTED * (self.place == "preempted")


def record(kind, time_ns, flags=0, tid=TID):
    return struct.pack("=IHH8xIIQ", kind, flags, 32, TID, tid, time_ns)


def timeline(chance, mix, until_ns):
    """`mix` has for each place the weight, and the mean lengths of the wait and the run after."""
    waits, now = [], SECOND // 2
    places, weights = list(mix), list(itertools.accumulate(one[0] for one in mix.values()))
    while now < until_ns + SECOND:
        [place] = chance.choices(places, cum_weights=weights)
        wait_ns, run_ns = (int(ns * chance.uniform(0.5, 1.5)) for ns in mix[place][1:])
        waits.append(Truth(now, now + wait_ns, place))
        now += wait_ns + run_ns
    return waits


def observe(chance, waits, start_ns, end_ns):
    """What the recorder would store, and the place of each stack."""
    outs, ins = [one.out_ns for one in waits], [one.in_ns for one in waits]
    now, turns = start_ns, bisect.bisect(ins, start_ns)
    bursts, stacks, asleep = (
        [Burst(now, now, now, b"", [TID], [], [(TID, TID, now, 0, 0)], [])],
        {},
        0,
    )
    while now < end_ns:
        first = now + chance.randrange(18 * MS, 55 * MS)
        now = first + 3 * MS
        on, looked, off = first - 300 * US, now + 200 * US, now + MS
        seen = []
        for wait in waits[bisect.bisect(ins, on) : bisect.bisect(outs, off)]:
            if wait.out_ns > on:
                seen.append(record(records.SWITCH_CPU_WIDE, wait.out_ns, wait.flags))
                if chance.randrange(31) == 0:
                    stacks[TID, wait.out_ns - US] = wait.place
            if wait.in_ns < off:
                seen.append(record(records.SWITCH_CPU_WIDE, wait.in_ns))
        for tick in range(on + TICK_NS, off, TICK_NS):
            if waits[bisect.bisect(outs, tick) - 1].in_ns < tick:
                seen.append(record(records.SAMPLE, tick))
        wait, before = waits[bisect.bisect(outs, looked) - 1], turns
        turns, looks = bisect.bisect(ins, looked), []
        if turns != before or not asleep:
            asleep = wait.in_ns > looked and wait.place != "preempted"
            looks = [(TID, TID, looked, turns - before, asleep)]
            if asleep and wait.in_ns > looked + 400 * US:
                stacks[TID, looked + 100 * US] = wait.place
        bursts.append(Burst(first, now, off, b"".join(seen), [TID], [], looks, []))
    return bursts, stacks


def estimate(seed, mix, seconds):
    """Timed for a moment at each end. Each place's share of the window: found, and true."""
    chance, window = random.Random(seed), Window(SECOND, (1 + seconds) * SECOND)
    true = timeline(chance, mix, window.end_ns)
    bursts, stacks = observe(chance, true, window.start_ns + 100 * MS, window.end_ns - 200 * MS)
    timed = [one for one in true if not bursts[0].end_ns < one.out_ns < bursts[-1].end_ns - 9 * MS]
    stacks |= {(TID, one.out_ns - US): one.place for one in timed}
    switches = [
        switch
        for one in timed
        for switch in ((one.out_ns, TID, TID, one.flags), (one.in_ns, TID, TID, 0))
    ]
    if lasting := [one for one in true if one.out_ns < bursts[-1].end_ns - 9 * MS < one.in_ns]:
        switches = sorted({*switches, (lasting[0].in_ns, TID, TID, 0)})
    waits = Waits(window, stacks)
    waits.begin([])
    waits.follow([switches], bursts[0].end_ns)
    Estimator(waits).read(bursts[0], bursts[1:])
    waits.follow([switches])
    waits.end(0)
    waits.settle({})
    found, expected, whole = Counter(), Counter(), seconds * SECOND
    for row in waits.rows:
        found[stacks.get(row.sighting)] += row.length_ns / whole
    for out_ns, in_ns, place in true:
        expected[place] += max(min(in_ns, window.end_ns) - max(out_ns, window.start_ns), 0) / whole
    return waits, found, expected, true


MIXED = {
    "socket": (500, 200 * US, 100 * US),
    "fsync": (100, 700 * US, 50 * US),
    "row": (15, 5 * MS, 50 * US),
    "table": (2, 35 * MS, 20 * MS),
    "preempted": (10, 6 * MS, 50 * US),
    "rare": (0.1, 700 * MS, 50 * US),
}


def test_waits_of_every_length_get_their_share_of_the_time():
    """7,500 bursts make a sigma of at most 0.6 points for any share."""
    found, true, counts = Counter(), Counter(), Counter()
    for seed in range(5):
        waits, one_found, one_true, timeline = estimate(seed, MIXED, 60)
        found.update(one_found)
        true.update(one_true)
        counts.update(found=waits.count, true=len(timeline) * 60 / 61.5)
        assert sum(one_found.values()) + waits.running_ns[TID] / 60e9 == pytest.approx(1, abs=0.001)
        shown = sorted((row.start_ns, row.start_ns + row.length_ns) for row in waits.rows)
        assert all(one[1] <= following[0] for one, following in itertools.pairwise(shown))
    for place in (*MIXED, None):
        assert found[place] / 5 == pytest.approx(true[place] / 5, abs=0.024), place
    assert counts["found"] == pytest.approx(counts["true"], rel=0.08)


def test_a_rare_long_wait_stays_one_wait_and_is_right_to_a_cycle_at_each_end():
    mix = {"socket": (1, 400 * US, 200 * US), "rare": (4e-4, SECOND, 50 * US)}
    waits, _, _, timeline = estimate(1, mix, 20)
    true = [one for one in timeline if one.place == "rare" and 2e9 < one.out_ns < 19e9]
    assert len(true) > 3
    for wait in true:
        [row] = [
            row
            for row in waits.rows
            if row.length_ns > 200 * MS and abs(row.start_ns - wait.out_ns) < 60 * MS
        ]
        assert row.start_ns + row.length_ns == pytest.approx(wait.in_ns, abs=60 * MS)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mean_ms", [10, 25, 40, 55, 70])
def test_waits_about_as_long_as_the_time_between_bursts_keep_their_count_and_length(mean_ms, seed):
    waits, _, _, timeline = estimate(seed, {"row": (1, mean_ms * MS, 100 * US)}, 8)
    true = [one for one in timeline if one.in_ns > SECOND and one.out_ns < 9 * SECOND]
    lengths = Lengths()
    for one in waits.lengths:
        lengths.update(one)
    assert lengths.count == pytest.approx(len(true), rel=0.05)
    assert waits.count == pytest.approx(lengths.count, abs=1)
    assert lengths.percentile(99) > 0.9 * mean_ms * MS


@pytest.mark.parametrize("is_newborn", [False, True])
def test_brief_waits_that_bursts_slow_down_keep_their_count_and_so_do_the_others(is_newborn):
    """Between bursts the thread makes its brief waits 1.7 times as fast."""
    chance, window = random.Random(0), Window(SECOND, 9 * SECOND)
    mix = {"socket": (300, 20 * US, 20 * US), "row": (1, 5 * MS, 20 * US)}
    true = timeline(chance, mix, window.end_ns)
    bursts, stacks = observe(chance, true, *window)

    def counts(speed):
        waits = Waits(window, stacks)
        faster = [
            one._replace(looks=[(*look[:3], int(speed * look[3]), look[4]) for look in one.looks])
            for one in bursts[1:]
        ]
        Estimator(waits).read(bursts[0]._replace(looks=[]) if is_newborn else bursts[0], faster)
        waits.end(0)
        waits.settle({})
        long = Lengths()
        for row, lengths in zip(waits.rows, waits.lengths, strict=True):
            if stacks.get(row.sighting) == "row":
                long.update(lengths)
        return waits.count, long.count

    turns = sum(window.start_ns < one.in_ns < window.end_ns for one in true)
    (_, rows_before), (everything, rows) = counts(1), counts(1.7)
    assert everything == pytest.approx(1.7 * turns, rel=0.02)
    assert rows == pytest.approx(rows_before, rel=0.15)


@pytest.mark.parametrize("lives_on", [False, True])
def test_a_thread_that_is_born_as_bursts_begin_waits_only_while_it_lives(lives_on):
    start, born = 2 * SECOND, 8
    waits = Waits(Window(SECOND, 3 * SECOND), [])
    waits.follow([[(start - 2 * MS, born, TID, 0), (start - MS, born, TID, OUT)]], start)
    bursts = [
        Burst(at, at + 3 * MS, at + 4 * MS, b"", [TID], [], [], [])
        for at in range(start + 40 * MS, 3 * SECOND, 40 * MS)
    ]
    if lives_on:
        bursts[0].looks.append((born, TID, bursts[0].end_ns, 1, True))
    Estimator(waits).read(Burst(start, start, start, b"", [TID], [], [], []), bursts)
    waits.end(0)
    waits.settle({})
    assert sum(row.length_ns for row in waits.rows) == MS + lives_on * SECOND


def test_a_thread_that_lives_within_a_burst_waits_neither_before_nor_after():
    at, other = 2 * SECOND, 8
    switches = [(at + 1 * MS, 0), (at + 2 * MS, OUT), (at + 3 * MS, 0), (at + 5 * MS, OUT)]
    seen = b"".join(record(records.SWITCH_CPU_WIDE, *one, tid=other) for one in switches)
    lives = [(at + MS, records.FORK, TID, other, TID), (at + 4 * MS, records.EXIT, TID, other, TID)]
    waits = Waits(Window(SECOND, 3 * SECOND), [])
    start = at - 90 * MS
    Estimator(waits).read(
        Burst(start, start, start, b"", [TID], [], [], []),
        [Burst(at, at + 10 * MS, at + 11 * MS, seen, [TID], lives, [], [])],
    )
    waits.end(0)
    waits.settle({})
    assert [row.length_ns for row in waits.rows] == [10 * MS]
    assert waits.running_ns[other] == 20 * MS


def test_a_thread_that_moved_to_a_cpu_which_was_not_yet_recorded_is_not_waiting():
    at, start = 2 * SECOND, 2 * SECOND - 40 * MS
    seen = record(records.SWITCH_CPU_WIDE, at - MS, OUT) + record(records.SAMPLE, at + MS)
    waits = Waits(Window(SECOND, 3 * SECOND), [])
    Estimator(waits).read(
        Burst(start, start, start, b"", [TID], [], [], []),
        [
            Burst(
                at,
                at + 3 * MS,
                at + 4 * MS,
                seen,
                [TID],
                [],
                [(TID, TID, at + 3 * MS, 1, False)],
                [],
            )
        ],
    )
    assert (waits.count, waits.running_ns[TID]) == (0, 43 * MS)


def test_the_kernel_s_notes_of_losses_do_not_shift_the_switches():
    switch, lost = record(records.SWITCH_CPU_WIDE, 5), struct.pack("=IHH32x", records.LOST, 0, 40)
    assert _only_switches_and_ticks(switch + lost + switch) == 2 * switch


@pytest.mark.parametrize(
    ("rate", "cpus", "is_heavy"),
    [(9_000, 0.1, False), (30_000, 1, True), (30_000, 16, False), (200_000, 64, True)],
)
def test_waits_are_timed_while_that_is_cheap(rate, cpus, is_heavy):
    load = Load(cpus=64)
    for _ in range(8):
        load.note(0.25, rate / 4, cpus * SECOND // 4, threads=10)
    assert load.is_heavy == is_heavy
    for _ in range(8):
        load.note(0.25, 100, 0, threads=10)
    assert not load.is_heavy


@pytest.mark.parametrize(("rate", "is_heavy"), [(200_000, False), (600_000, True)])
def test_too_many_threads_to_look_at_are_timed_for_as_long_as_can_be(rate, is_heavy):
    load = Load(cpus=2)
    load.note(1, rate, SECOND, threads=1000)
    assert load.is_heavy == is_heavy


@pytest.mark.parametrize(
    ("rate", "cpus", "is_heavy"), [(30_000, 1, False), (80_000, 1, True), (80_000, 16, False)]
)
def test_a_flood_that_would_spend_the_credit_by_the_next_poll_is_not_timed(rate, cpus, is_heavy):
    load = Load(cpus=64)
    load.foresee(0.25, Glimpse(rate, cpus * SECOND), threads=10)
    assert load.is_heavy == is_heavy
