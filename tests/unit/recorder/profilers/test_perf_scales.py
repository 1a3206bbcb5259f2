"""The weight of each sample, on a simulated timer whose true times are known."""

import io
import random
import struct
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profremote.recorder.profilers.perf.events import Event
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.scales import CountScale
from profremote.recorder.profilers.perf.stream.sieve import Family, Sieve
from profremote.recorder.profilers.perf.stream.spool import SpoolWriter, read_spool

PERIOD, EVENT_ID, TARGET, IDLE = 1000, 77, 10, 0
IN_KERNEL, IN_USER_SPACE = 1, 2
HEAD = records.IDENTIFIER | records.IP | records.TID | records.TIME | records.CPU | records.PERIOD


def record(kind, body, flags=0):
    return records.HEADER.pack(kind, flags, 8 + len(body)) + body


def tick(pid, time_ns, mode=IN_USER_SPACE, reading=()):
    head = struct.pack("=QQIIQQQ", EVENT_ID, 0x1234, pid, pid, time_ns, 0, PERIOD)
    words = [*(reading or [time_ns]), EVENT_ID]
    return record(records.SAMPLE, head + struct.pack(f"={len(words)}Q", *words), mode if pid else 1)


def loss(count):
    return record(records.LOST, struct.pack("=QQIIQQQ", EVENT_ID, count, 0, 0, 1, 0, EVENT_ID))


def weigh(folder, parts, name="cpu-clock:ukI", reads=4):
    """The spooled weights by time, and the scale."""
    attr = struct.pack("=II8xQQQ88xQ", 1, 128, PERIOD, HEAD | records.READ, reads, EVENT_ID)
    stream = io.BytesIO(b"".join((records.PIPE_HEADER, record(records.ATTR, attr), *parts)))
    scale = CountScale(Event(name, 10**9))
    sieve = Sieve(SpoolWriter(folder / "spool"), None, scale=scale)
    sieve.family = Family([TARGET])
    for kind, found in records.split_records(stream.readinto, idle_runs=scale.sees_idle):
        sieve.take(kind, found)
    sieve.finish()
    sieve.close()
    (_, stored), *samples = read_spool(folder / "spool")
    layout = records.Layout(stored)
    assert all(
        len(one) == layout.head_size == records.HEADER.unpack(one[:8])[2] for _, one in samples
    )
    at = layout.at[records.PERIOD]
    return {time_ns: records.U64.unpack_from(one, at)[0] for time_ns, one in samples}, scale


@given(st.integers(0, 1000), st.sampled_from([0, 0.5, 0.95]))
def test_skipped_ticks_and_idle_cpus_that_wake_late_leave_the_time_right(
    tmp_path_factory, seed, skipped
):
    chance, parts, truth, pid = random.Random(seed), [], Counter(), IDLE
    for number in range(1, 400):
        truth[pid] += PERIOD
        if chance.random() >= skipped or number == 399:
            late = chance.randrange(PERIOD * 9 // 10) if pid == IDLE else 0
            parts.append(tick(pid, number * PERIOD + late))
            pid = chance.choice([IDLE, IDLE, TARGET, 99])
    weights, scale = weigh(tmp_path_factory.mktemp("scale"), parts)
    assert sum(weights.values()) == truth[TARGET]
    assert (scale.ticks / scale.periods < 0.6) == (skipped > 0.9) or skipped == 0.5


def test_time_in_the_kernel_is_left_out_and_not_given_to_the_next_sample(tmp_path):
    parts = [tick(TARGET, 1000), tick(TARGET, 2000, IN_KERNEL), tick(TARGET, 3000)]
    assert weigh(tmp_path, parts, "cpu-clock:u")[0] == {1000: PERIOD, 3000: PERIOD}
    assert weigh(tmp_path, parts, "cpu-clock:k")[0] == {2000: PERIOD}


def test_lost_time_is_counted_and_given_to_no_sample(tmp_path):
    weights, scale = weigh(tmp_path, [tick(TARGET, 1000), loss(8), tick(TARGET, 10_000)])
    assert (weights, scale.lost) == ({1000: PERIOD, 10_000: PERIOD}, 8 * PERIOD)


def test_a_counter_that_is_shared_is_scaled_up(tmp_path):
    parts = [tick(TARGET, 4000 * n, reading=(PERIOD * n, 4000 * n, 1000 * n)) for n in (1, 2)]
    weights, scale = weigh(tmp_path, parts, "cycles:u", reads=7)
    assert list(weights.values()) == [4 * PERIOD] * 2
    assert scale.waited_ns / scale.wanted_ns == pytest.approx(0.75)


@given(st.integers(0, 1000))
def test_events_that_relieve_each_other_lose_no_time_and_count_none_twice(seed):
    """As on a CPU where the target seldom runs, some turns end without a sample. The samples are
    read late, when all turns are over."""
    chance, scale = random.Random(seed), CountScale(Event("cpu-clock:ukI", 10**9))
    attr = struct.pack("=II8xQQQ88xQ", 1, 128, PERIOD, HEAD | records.READ, 4, EVENT_ID)
    layout = records.Layout(record(records.ATTR, attr))
    counts, samples = Counter(), []
    for turn in range(9):
        on, off = 1 + turn % 2, 2 - turn % 2
        scale.note_relief(off, on, time.monotonic_ns(), counts[off])
        scale.note_period(on, PERIOD)
        for _ in range(chance.randrange(3) + (turn >= 7)):
            counts[on] += PERIOD
            now = time.monotonic_ns() + 1
            samples.append((tick(TARGET, now, reading=[counts[on]]), on, now))
            while time.monotonic_ns() <= now:
                pass
        counts[on] += chance.randrange(PERIOD) * (turn < 8)
    weights = [scale.weigh(memoryview(one), layout, *rest) for one, *rest in samples]
    assert sum(weights) == counts.total()
