"""perf's binary stream, and the spools that hold it."""

import io
import os
import random
import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.sieve import Family, Sieve
from profremote.recorder.profilers.perf.stream.spool import (
    NO_STACK_COPY,
    RollingSpool,
    SpoolWriter,
    StackCopy,
    read_spool,
)
from profremote.recorder.profilers.perf.waits.switches import OUT, SwitchSieve, read_switches

SECOND = 1_000_000_000
SAMPLE_TYPE = records.TID | records.TIME | records.CPU | records.STACK_USER


def record(kind, body, flags=0):
    return records.HEADER.pack(kind, flags, 8 + len(body)) + body


def trailer(pid, time_ns):
    return struct.pack("=IIQQ", pid, pid, time_ns, 0)


def event():
    return record(records.ATTR, struct.pack("=II16xQ96xQ", 1, 128, SAMPLE_TYPE, 5))


def sample(pid, time_ns, used, leftovers=b""):
    room = used + leftovers
    stack = struct.pack("=Q", len(room)) + room + struct.pack("=Q", len(used))
    return record(records.SAMPLE, trailer(pid, time_ns) + stack)


def fork(child, parent, time_ns):
    body = struct.pack("=IIIIQ", child, parent, child, parent, time_ns)
    return record(records.FORK, body + trailer(parent, time_ns))


def feed(sieve, *parts, piece=1 << 20):
    stream = io.BytesIO(b"".join((records.PIPE_HEADER, event(), *parts)))
    for kind, found in records.split_records(lambda into: stream.readinto(into[:piece])):
        sieve.take(kind, found)
    sieve.finish()
    sieve.close()


@given(st.integers(1, 300))
def test_only_the_target_and_its_children_reach_the_spool(tmp_path_factory, piece):
    path = tmp_path_factory.mktemp("sieve") / "spool"
    sieve = Sieve(SpoolWriter(path), None)
    sieve.family = Family([10])
    feed(
        sieve,
        sample(11, 30, b"a child!"),  # Read before its birth, which another CPU saw.
        sample(99, 31, b"stranger"),
        sample(records.KERNEL_PID, 32, b"exiting!"),
        records.END_OF_ROUND,
        fork(11, 10, 20),
        sample(10, 10, b"a parent", leftovers=b"stranger"),
        sample(10, 40, b"cut off!")[:-3],
        piece=piece,
    )
    assert list(read_spool(path))[1:] == [
        (10, sample(10, 10, b"a parent")),
        (30, sample(11, 30, b"a child!")),
    ]


def test_a_stranger_s_number_may_go_to_a_child_of_the_target(tmp_path):
    sieve = Sieve(SpoolWriter(tmp_path / "spool"), None)
    sieve.family = Family([10])
    rounds = 2 * records.END_OF_ROUND
    feed(sieve, sample(99, 1, b"stranger"), rounds, fork(99, 10, 2), sample(99, 3, b"a child!"))
    assert list(read_spool(tmp_path / "spool"))[1:] == [(3, sample(99, 3, b"a child!"))]


@given(st.integers(1, 300), st.integers(0, 1000))
def test_switches_come_back_in_time_order(tmp_path_factory, piece, seed):
    path, chance = tmp_path_factory.mktemp("switches") / "spool", random.Random(seed)
    switches = [
        (time_ns, time_ns % 7, time_ns % 7, OUT * (time_ns % 2)) for time_ns in range(1, 61)
    ]
    parts = []
    for first in range(0, 60, 20):
        for time_ns, tid, _, flags in chance.sample(switches[first : first + 20], 20):
            parts.append(record(records.SWITCH, trailer(tid, time_ns), flags))
        parts.append(records.END_OF_ROUND)
    sieve = SwitchSieve(SpoolWriter(path))
    feed(sieve, *parts, piece=piece)
    assert [switch for batch in read_switches(path) for switch in batch] == switches
    assert sieve.switches == 30


@given(st.integers(0, 1000), st.floats(0, 1))
def test_a_spool_gives_back_what_went_in_and_a_cut_one_the_start_of_it(
    tmp_path_factory, seed, kept
):
    path, chance = tmp_path_factory.mktemp("spool") / "spool", random.Random(seed)
    memory, spool, written = chance.randbytes(8000), SpoolWriter(path), []
    for time_ns in range(30):
        depth = chance.randrange(8001)
        data = b"head" + memory[8000 - depth :] + b"tail"
        spool.add(time_ns, data, StackCopy(4, 4 + depth, 0x7000_0000 - depth))
        written.append((time_ns, data))
    spool.close()
    assert list(read_spool(path)) == written
    path.write_bytes(path.read_bytes()[: int(kept * spool.size)])
    found = list(read_spool(path))
    assert found == written[: len(found)]


def test_a_rolling_spool_holds_the_last_seconds_and_then_everything(tmp_path):
    spool = RollingSpool(tmp_path / "spool", 10)
    for second in range(1, 201):
        spool.dropping = second <= 100
        spool.add(second * SECOND, b"sample", NO_STACK_COPY)
    spool.close()
    files = RollingSpool.files(tmp_path / "spool")
    seconds = [time_ns // SECOND for file in files for time_ns, _ in read_spool(file)]
    assert 83 <= seconds[0] <= 90
    assert seconds == list(range(spool.dropped + 1, 201))


def test_what_a_full_disk_refuses_is_written_once_there_is_room(tmp_path):
    spool = SpoolWriter(tmp_path / "spool")
    with spool.path.open("wb") as roomy, open("/dev/full", "wb") as full:
        os.dup2(full.fileno(), spool._file.fileno())
        spool.add(7, b"early")
        spool.flush()
        assert spool.size == 0
        os.dup2(roomy.fileno(), spool._file.fileno())
    spool.add(9, b"late")
    spool.close()
    assert list(read_spool(spool.path)) == [(7, b"early"), (9, b"late")]
    assert spool.size == spool.path.stat().st_size


def test_a_disk_that_stays_full_is_an_error():
    spool = SpoolWriter(Path("/dev/full"))
    with pytest.raises(OSError, match="No space"):
        spool.add(1, random.Random(1).randbytes(2**21))
    with pytest.raises(OSError, match="No space"):
        spool.close()


def test_tracing_data_of_any_size_is_one_record():
    formats = random.Random(1).randbytes(3 * 2**20)
    sent = [record(records.TRACING_DATA, struct.pack("=II", len(formats), 0)) + formats, event()]
    stream = io.BytesIO(records.PIPE_HEADER + b"".join(sent))
    assert [bytes(found) for _, found in records.split_records(stream.readinto)] == sent
