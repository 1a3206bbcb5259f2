"""Parts a recording into the samples whose stacks we have found, and a spool of the rest."""

from __future__ import annotations

import itertools
import struct
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from profremote.profile.model import Table
from profremote.profile.readers.perf_stacks import Cache
from profremote.recorder.profilers.base import Window
from profremote.recorder.profilers.perf.chains.code import Code, Space
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.call_chains import moved
from profremote.recorder.profilers.perf.stream.kernel_symbols import KERNEL_PART, USER_PART
from profremote.recorder.profilers.perf.stream.records import HEADER, TWO_U32, U64, Layout
from profremote.recorder.profilers.perf.stream.spool import SpoolWriter, StackCopy
from profremote.recorder.profilers.perf.unwinding.walk import can_follow, with_chain
from profremote.recorder.target.binaries import Binaries

_NEEDED = records.IP | records.TID | records.TIME | records.PERIOD
_OF_A_THREAD = {records.COMM: 12, records.FORK: 16, records.EXIT: 16}
"""Where each has the thread's number."""
_START = struct.Struct("=QII")  # The address, the process and the thread.
_SOME_LEAF = USER_PART + U64.pack(1)
_MOST_CHAIN_BYTES = 8000
_FEW_LEFT = 500
_MOST_SPACES = _MOST_AT_ONCE = 1000


class NotWorthItError(Exception):
    """perf would have to unwind much of the recording all the same."""


class Stack(NamedTuple):
    space: int
    """Stacks with the same number have the same code at each user address."""
    flags: int
    address: int
    """These two as in the sample's head."""
    kernel: bytes
    leaf: bytes
    callers: bytes
    """Addresses, innermost first. The last two are the user's."""


class Task(NamedTuple):
    """Samples of one event and thread, for as long as that has one name."""

    layout: Layout
    head: bytes
    tail: bytes
    """What one of them has before its chain, and after it if it has no registers and no copy."""

    def sample(self, stack: Stack, time_ns: int, period: int, kernel: bytes, user: bytes) -> bytes:
        chain = (kernel and KERNEL_PART + kernel) + (user and USER_PART + user)
        record = bytearray().join((self.head, U64.pack(len(chain) // 8), chain, self.tail))
        HEADER.pack_into(record, 0, records.SAMPLE, stack.flags, len(record))
        at = self.layout.at
        U64.pack_into(record, at[records.IP], stack.address)
        U64.pack_into(record, at[records.TIME], time_ns)
        U64.pack_into(record, at[records.PERIOD], period)
        return bytes(record)


class _Known(NamedTuple):
    space: Space
    """Held, so that no other gets its identity."""
    number: int
    leaves: Cache[bytes, bytes | None]
    callers: Cache[bytes, bytes | None]
    """Parts of chains, as they are in a `Stack`; None if they are left to perf."""


class Digest:
    """Is to `take` each round in turn. What it finds depends on no later record."""

    def __init__(self, binaries: Binaries, folder: Path) -> None:
        self.rests: list[Path] = []
        """For each round."""
        self.tasks: list[Task] = []
        self.stacks: Table[Stack] = Table()
        self._rows: list[tuple[array[int], array[int]]] = []
        """For each round: each sample's time and period, and its task and stack."""
        self._folder = folder
        self._code = Code(binaries)
        self._layouts: list[Layout] = []
        self._threads: dict[int, dict[tuple[int, int], int]] = {}
        """The present tasks of each thread, by process and event."""
        self._spaces: dict[int, _Known] = {}
        """By their identity."""
        self._space_numbers = itertools.count(1)
        self._kernel_parts = Cache[bytes, bytes](lambda chain: moved(chain)[len(KERNEL_PART) :])
        self._found = self._left = 0

    def take(self, entries: Iterable[tuple[int, bytes]]) -> None:
        self.rests.append(self._folder / f"rest{len(self.rests)}.spool")
        self._rows.append((array("Q"), array("I")))
        rest = SpoolWriter(self.rests[-1])
        try:
            for time_ns, record in entries:
                kind = HEADER.unpack_from(record)[0]
                if kind != records.SAMPLE:
                    self._note(kind, time_ns, record)
                    rest.add(time_ns, record)
                elif copy := self._take_sample(time_ns, record):
                    rest.add(time_ns, record, copy)
                    self._left += 1
                    if self._left > _FEW_LEFT + self._found // 2:
                        raise NotWorthItError
        finally:
            rest.close()

    def close(self) -> None:
        """After the last round. The reports have a use for the memory."""
        self.stacks = Table(self.stacks)  # Without its index.
        self._code.forget()
        for cache in (self._spaces, self._threads, self._kernel_parts):
            cache.clear()

    def discard(self) -> None:
        for path in self.rests:
            path.unlink(missing_ok=True)

    def rows(self, index: int, window: Window) -> Iterator[tuple[int, int, int, int]]:
        """Of a round: the time, the period, and the numbers of the task and the stack."""
        wide, narrow = map(iter, self._rows[index])
        start_ns, end_ns = window
        return (row for row in zip(wide, wide, narrow, narrow) if start_ns < row[0] <= end_ns)

    def samples(self, index: int, window: Window) -> Iterator[tuple[int, bytes]]:
        """Of a round, for totals. Of like samples the first has the stack and the weight of all,
        and the others are only there to be counted."""
        alike: dict[tuple[int, int], list[int]] = {}
        for time_ns, period, task, number in self.rows(index, window):
            if sums := alike.get((task, number)):
                sums[1] += period
                sums[2] += 1
            else:
                alike[task, number] = [time_ns, period, 0]
        for (task, number), (time_ns, period, others) in alike.items():
            stack, sample = self.stacks.values[number], self.tasks[task].sample
            yield time_ns, sample(stack, time_ns, period, stack.kernel, stack.leaf + stack.callers)
            for done in range(0, others, _MOST_AT_ONCE):
                count = min(others - done, _MOST_AT_ONCE)
                yield time_ns, count * sample(stack, time_ns, 0, b"", b"")

    def _note(self, kind: int, time_ns: int, record: bytes) -> None:
        if kind == records.ATTR and len(self._rows) == 1:
            self._layouts.append(layout := Layout(record))
            if not layout.is_dummy and (~layout.sample_type & _NEEDED or not can_follow(layout)):
                raise NotWorthItError
        elif kind == records.MMAP2 or kind in _OF_A_THREAD:
            self._code.note(kind, TWO_U32.unpack_from(record, 8)[0], time_ns, record)
            if kind in _OF_A_THREAD:
                self._threads.pop(struct.unpack_from("=I", record, _OF_A_THREAD[kind])[0], None)

    def _take_sample(self, time_ns: int, sample: bytes) -> StackCopy | None:
        """Where its copy lies, if it is left to perf."""
        layout, event = self._layouts[0], 0
        if layout.id_field:
            (event,) = U64.unpack_from(sample, layout.at[layout.id_field])
            layout = self._layouts[(event - 1) % len(self._layouts)]
        address, pid, tid = _START.unpack_from(sample, layout.at[records.IP])
        sample, copy = with_chain(self._code, pid, sample, layout)
        if copy.start:
            return copy
        start = layout.head_size + 8
        end = start + 8 * U64.unpack_from(sample, layout.head_size)[0]
        kernel, _, user = sample[start:end].partition(USER_PART)
        if len(kernel) % 8 or kernel[:8] not in (KERNEL_PART, b"") or not (kernel[8:] or user):
            return copy
        space = self._code.space(pid)
        known = self._spaces.get(id(space)) or self._add_space(space)
        leaf, callers = known.leaves[user[:8]], known.callers[user[8:]]
        if leaf is None or callers is None:
            return copy

        tasks = self._threads.get(tid) or self._threads.setdefault(tid, {})
        if (task := tasks.get((pid, event))) is None:
            task = tasks[pid, event] = len(self.tasks)
            self.tasks.append(Task(layout, sample[: layout.head_size], sample[end:]))
        flags, kernel = HEADER.unpack_from(sample)[1], kernel and self._kernel_parts[kernel]
        stack = tuple.__new__(Stack, (known.number, flags, address, kernel, leaf, callers))
        wide, narrow = self._rows[-1]
        wide.extend((time_ns, U64.unpack_from(sample, layout.at[records.PERIOD])[0]))
        narrow.extend((task, self.stacks.intern(stack)))
        self._found += 1
        return None

    def _add_space(self, space: Space) -> _Known:
        if len(self._spaces) > _MOST_SPACES:
            self._spaces.clear()
        mapped: set[int] = set()

        def in_code(addresses: bytes) -> bytes | None:
            """What perf calls any other address may change with each mapping of data."""
            for address in set(array("Q", addresses)) - mapped:
                if not any(one.start <= address < one.end for one in space):
                    return None
                mapped.add(address)
            return addresses if len(addresses) <= _MOST_CHAIN_BYTES else None

        def within_calls(callers: bytes) -> bytes | None:
            return in_code(moved(_SOME_LEAF + callers)[len(_SOME_LEAF) :])

        known = _Known(space, next(self._space_numbers), Cache(in_code), Cache(within_calls))
        return self._spaces.setdefault(id(space), known)
