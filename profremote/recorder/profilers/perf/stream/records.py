"""The records that `perf record -o -` writes (perf_event_open(2) and perf.data-file-format.txt)."""

from __future__ import annotations

import functools
import os
import re
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Callable

from profremote.recorder.profilers.perf.stream.spool import NO_STACK_COPY, StackCopy
from profremote.recorder.target.binaries import MappedFile, Mapping

PIPE_HEADER = struct.pack("=QQ", 0x32454C4946524550, 16)  # "PERFILE2"
HEADER = struct.Struct("=IHH")
U64 = struct.Struct("=Q")
_U32 = struct.Struct("=I")
TWO_U32 = struct.Struct("=II")

MMAP, LOST, COMM, EXIT, THROTTLE, UNTHROTTLE, FORK = range(1, 8)
SAMPLE, MMAP2, LOST_SAMPLES, SWITCH, SWITCH_CPU_WIDE = 9, 10, 13, 14, 15
FIRST_TOOL_RECORD = ATTR = 64
TRACING_DATA, FINISHED_ROUND, ID_INDEX, THREAD_MAP, EVENT_UPDATE = 66, 68, 69, 73, 78
END_OF_ROUND = HEADER.pack(FINISHED_ROUND, 0, HEADER.size)
KERNEL_PID = 0xFFFFFFFF

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK = (
    1 << bit for bit in range(12)
)
REGS_USER, STACK_USER, DATA_SRC, IDENTIFIER = 1 << 12, 1 << 13, 1 << 15, 1 << 16
_SAMPLE_HEAD = (IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD)
_TRAILER = (TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER)
_MMAP_HAS_BUILD_ID = 1 << 14
_MMAP2_NAME_AT = 72
_IS_EXEC = _IS_DATA = 1 << 13
# Its number among perf's registers. A wrong one only makes the spool larger.
_STACK_POINTER = {"x86_64": 7, "aarch64": 31, "ppc64le": 1, "s390x": 15, "riscv64": 2}.get(
    os.uname().machine, 0
)
REGISTERS = {"x86_64": (6, 7, 8), "aarch64": (29, 31, 32)}.get(os.uname().machine, ())
"""The numbers of the frame pointer, the stack pointer and the program counter."""
SOFTWARE_EVENT, CONTEXT_SWITCHES, _DUMMY = 1, 3, 9
_CLOCKS = (0, 1)
_READS_TIMES, _READS_GROUP = 3, 8
_MODE_BITS, _USER_MODE = 7, 2
_MOST_IDLE_BYTES = 1024
_PID_ENDS_AT = 28  # After the header, the identifier and the address.
MOST_RECORD_BYTES = 65528
_READ_BYTES = 1 << 19


class Layout:
    """Where the fields of one event's records lie. Trailer offsets count from a record's end."""

    def __init__(self, attr_record: bytes) -> None:
        self.event_type, size = TWO_U32.unpack_from(attr_record, 8)
        config, period, self.sample_type, reads, flags = struct.unpack_from("=5Q", attr_record, 16)
        self.period: int = period
        self.is_dummy = (self.event_type, config) == (SOFTWARE_EVENT, _DUMMY)
        by_frequency = flags >> (10 if sys.byteorder == "little" else 53) & 1
        is_clock = self.event_type == SOFTWARE_EVENT and config in _CLOCKS
        self.follows_frequency = bool(by_frequency and not is_clock)
        """The kernel turns a clock's frequency into a fixed period."""
        self.reading = struct.Struct("=3Q" if reads & _READS_TIMES == _READS_TIMES else "=Q")
        """The event's count and perhaps its times enabled and running, which follow the head."""
        self._reading_bytes = 0
        if self.sample_type & READ and not reads & _READS_GROUP:
            self._reading_bytes = 8 + 8 * bin(reads).count("1")
            self.sample_type &= ~READ  # As it is stored.
        self.samples_kernel = not flags >> (5 if sys.byteorder == "little" else 58) & 1
        self.ids = [found for (found,) in U64.iter_unpack(attr_record[8 + size :])]
        self.as_opened = attr_record[8 : 8 + size]
        self._attr = attr_record[8:32] + U64.pack(self.sample_type) + attr_record[40 : 8 + size]
        (registers,) = U64.unpack_from(attr_record, 8 + 80)
        self.registers: int = registers
        self.register_bytes = 8 * bin(registers).count("1")
        self.frame_pointer_at = 8 * bin(registers % (1 << min(REGISTERS, default=0))).count("1")
        self._stack_pointer_at = 8 * bin(registers % (1 << _STACK_POINTER)).count("1")
        head = [field for field in _SAMPLE_HEAD if self.sample_type & field]
        trailer = [field for field in _TRAILER if self.sample_type & field]
        self.at = {field: 8 + 8 * index for index, field in enumerate(head)}
        self.from_end = {field: 8 * (index - len(trailer)) for index, field in enumerate(trailer)}
        self.head_size = 8 + 8 * len(head)
        self.id_field = next((field for field in (IDENTIFIER, ID) if field in self.at), 0)
        self._trimmable = self.sample_type & (STACK_USER | READ | BRANCH_STACK) == STACK_USER

    def attr_record(self, only_id: int) -> bytes:
        return HEADER.pack(ATTR, 0, 16 + len(self._attr)) + self._attr + U64.pack(only_id)

    def other_attr_record(self, only_id: int, which: int) -> bytes:
        """For a clock event: describes another software event with the same layout."""
        record = bytearray(self.attr_record(only_id))
        U64.pack_into(record, 16, which)
        return bytes(record)

    def trimmed(self, sample: memoryview, event_id: int, weight: int) -> tuple[bytes, StackCopy]:
        """The sample under a new id, with any `weight` for its period, and without its reading
        and the unused part of its stack copy.

        The unused part is whatever lay in the ring buffer before: perhaps another process's stack.
        """
        skipped = self._reading_bytes
        at = self.stack_copy_at(sample, skipped) if self._trimmable else len(sample)
        head = bytearray(sample[: at + 8])
        del head[self.head_size : self.head_size + skipped]
        sample, at = sample[skipped:], at - skipped
        struct.pack_into("=H", head, 6, len(sample))
        if self.id_field:
            U64.pack_into(head, self.at[self.id_field], event_id)
        if weight:
            U64.pack_into(head, self.at[PERIOD], weight)
        room = U64.unpack_from(sample, at)[0] if self._trimmable else 0
        if not room:
            return b"".join((head, sample[at + 8 :])), NO_STACK_COPY
        start = at + 8
        used = min(U64.unpack_from(sample, start + room)[0], room)
        padding = bytes(-used % 8)
        rest = sample[start + room + (0 if used else 8) :]
        U64.pack_into(head, at, used + len(padding))
        struct.pack_into("=H", head, 6, start + used + len(padding) + len(rest))
        (pointer,) = U64.unpack_from(sample, at - self.register_bytes + self._stack_pointer_at)
        record = b"".join((head, sample[start : start + used], padding, rest))
        return record, StackCopy(start, start + used, pointer)

    def stack_copy_size(self, sample: bytes) -> int:
        return U64.unpack_from(sample, self.stack_copy_at(sample))[0] if self._trimmable else 0

    def stack_copy_at(self, sample: bytes | memoryview, skipped: int = 0) -> int:
        at = self.head_size + skipped
        if self.sample_type & CALLCHAIN:
            at += 8 + 8 * U64.unpack_from(sample, at)[0]
        if self.sample_type & RAW:
            at += 4 + _U32.unpack_from(sample, at)[0]
        if self.sample_type & REGS_USER:
            at += 8 + (self.register_bytes if U64.unpack_from(sample, at)[0] else 0)
        return at

    def converted(self, sample: bytes, source: Layout, event_id: int) -> bytes:
        """A sample of the same event from another perf process, in this layout."""
        head = b"".join(
            U64.pack(event_id)
            if field in (ID, IDENTIFIER)
            else sample[source.at[field] : source.at[field] + 8]
            if field in source.at
            else bytes(8)
            for field in self.at
        )
        body = head + sample[source.head_size :]
        return HEADER.pack(SAMPLE, HEADER.unpack_from(sample)[1], 8 + len(body)) + body


def layout_of(sample: bytes, layouts: Sequence[Layout]) -> Layout:
    """Of one that has the id of its position. An added one has the next, and the first layout."""
    first = layouts[0]
    if not first.id_field:
        return first
    event_id: int = U64.unpack_from(sample, first.at[first.id_field])[0]
    return layouts[(event_id - 1) % len(layouts)]


def is_in_user_space(sample: memoryview) -> bool:
    return bool(HEADER.unpack_from(sample)[1] & _MODE_BITS == _USER_MODE)


def is_idle(sample: memoryview, layout: Layout) -> bool:
    """What lies outside our PID namespace has the idle task's number too, but a user's stack."""
    small = len(sample) <= _MOST_IDLE_BYTES
    return (
        small and not _U32.unpack_from(sample, layout.at[TID])[0] and not is_in_user_space(sample)
    )


def parse_mapping(record: bytes, time_ns: int = 0) -> Mapping:
    """One that describes the start has no time, and says itself when it was seen."""
    pid, _, start, length, offset = struct.unpack_from("=IIQQQ", record, 8)
    path = os.fsdecode(record[_MMAP2_NAME_AT : record.index(0, _MMAP2_NAME_AT)])
    if HEADER.unpack_from(record)[1] & _MMAP_HAS_BUILD_ID:
        file = MappedFile(path, 0, record[44 : 44 + record[40]].hex())
    else:
        major, minor, inode = struct.unpack_from("=IIQ", record, 40)
        file = MappedFile(path, inode, "", os.makedev(major, minor))
    executable = not HEADER.unpack_from(record)[1] & _IS_DATA
    time_ns = time_ns or U64.unpack_from(record, 56)[0]
    return Mapping(pid, start, start + length, file, executable, offset, time_ns)


def with_span(mapping_record: bytes, start: int, end: int) -> bytes:
    """As a mapping of a whole file at these addresses."""
    return mapping_record[:16] + struct.pack("=3Q", start, end - start, 0) + mapping_record[40:]


def mapping_trailer(mapping_record: bytes) -> bytes:
    return _after_text(mapping_record, _MMAP2_NAME_AT)


def with_path(mapping_record: bytes, path: str) -> bytes:
    name = os.fsencode(path)
    trailer = mapping_trailer(mapping_record)
    body = mapping_record[8:_MMAP2_NAME_AT] + name + bytes(8 - len(name) % 8) + trailer
    return HEADER.pack(MMAP2, HEADER.unpack_from(mapping_record)[1], 8 + len(body)) + body


def parse_name(comm_record: bytes) -> tuple[int, int, str]:
    """The pid, the thread and its new name."""
    pid, tid = TWO_U32.unpack_from(comm_record, 8)
    return pid, tid, comm_record[16 : comm_record.index(0, 16)].decode(errors="replace")


def is_exec(comm_record: bytes) -> bool:
    return bool(HEADER.unpack_from(comm_record)[1] & _IS_EXEC)


def fresh_start(comm_record: bytes, time_ns: int) -> bytes:
    """For the COMM record of an exec, a record that makes perf forget the process's mappings.

    perf keeps them, takes a library's old address for its base, and then cannot unwind through it.
    """
    if not is_exec(comm_record):
        return b""
    pid, tid = TWO_U32.unpack_from(comm_record, 8)
    body = struct.pack("=IIIIQ", pid, pid, tid, tid, time_ns) + _after_text(comm_record, 16)
    return HEADER.pack(FORK, _IS_EXEC, 8 + len(body)) + body


def _after_text(record: bytes, text_at: int) -> bytes:
    return record[record.index(0, text_at) // 8 * 8 + 8 :]


@functools.cache
def _switches(kind: int, size: int) -> re.Pattern[bytes]:
    start, length = re.escape(_U32.pack(kind)), re.escape(struct.pack("=H", size))
    return re.compile(b"(?:%b..%b.{%d})+" % (start, length, size - HEADER.size), re.DOTALL)


@functools.cache
def _idle_ticks(size: int) -> re.Pattern[bytes]:
    """Samples with one header and identifier, and the idle task's number."""
    rest = rb".{8}\0{4}.{%d}" % (size - _PID_ENDS_AT)
    return re.compile(rb"(.{16})%b(?:\1%b)*" % (rest, rest), re.DOTALL)


def split_records(
    read_into: Callable[[memoryview], int], *, idle_runs: bool = False
) -> Iterator[tuple[int, memoryview]]:
    """The type and bytes of each whole record of a stream; one that is cut off is left out.

    Switch events that follow each other come as one, and with `idle_runs` so do an idle CPU's
    samples. A record lasts until the next is asked for: fresh memory for each read would cost more
    than all that is done with it.
    """
    data = memoryview(bytearray(_READ_BYTES))
    at, end = len(PIPE_HEADER), 0
    while count := read_into(data[end:]):
        end += count
        while at + HEADER.size <= end:
            kind, _, size = HEADER.unpack_from(data, at)
            if size < HEADER.size:
                raise ValueError("perf wrote a record of no size")
            if kind == TRACING_DATA and at + size <= end:
                size += _U32.unpack_from(data, at + 8)[0]  # Its data follows the record.
            if at + size > end:
                break
            run = None
            if kind in (SWITCH, SWITCH_CPU_WIDE):
                run = _switches(kind, size).match(data, at, end)
            elif idle_runs and kind == SAMPLE and size <= _MOST_IDLE_BYTES:
                run = _idle_ticks(size).match(data, at, end)
            if run:
                size = run.end() - at
            yield kind, data[at : at + size]
            at += size
        rest = data[at:end]
        if len(rest) == len(data):
            data = memoryview(bytearray(2 * len(data)))
        data[: len(rest)] = rest
        at, end = max(0, at - end), len(rest)
