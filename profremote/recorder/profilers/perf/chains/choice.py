"""Tries frame pointers on samples that have a full copy, and finishes those that have none."""

from __future__ import annotations

import struct
import time
from array import array
from collections import deque
from collections.abc import Sequence

from profremote.contract.options import MAX_LOOKBACK
from profremote.recorder.profilers.perf.chains.code import Code
from profremote.recorder.profilers.perf.chains.walk import Top, walk, without_probe_s_caller
from profremote.recorder.profilers.perf.stream.call_chains import with_chain_alone
from profremote.recorder.profilers.perf.stream.kernel_symbols import USER_PART
from profremote.recorder.profilers.perf.stream.records import U64, Layout
from profremote.recorder.profilers.perf.stream.spool import NO_STACK_COPY, StackCopy
from profremote.system import procfs
from profremote.units import KB, NS_PER_SECOND

TOP_BYTES = KB
"""With less, a sample from outside our PID namespace would pass for the idle task's."""
(_USER_PART,) = U64.unpack(USER_PART)
_ABI_64 = 2
_FRAMES_FOR_THE_KERNEL = 32
_FIRST_TRIAL, _STRICTER = 500, 4
"""Samples in a row. That many show, at 99%, that fewer than one in a hundred would be cut."""
_WHOLE_FOR_ONE_CUT = 1000
"""Once in use. With DWARF a stack in a thousand is cut too, and often more."""
_BETWEEN_TRIED_NS = 1_000_000
_FIRST_PAUSE_NS, _LONGEST_PAUSE_NS = NS_PER_SECOND // 2, 60 * NS_PER_SECOND


class Chains:
    def __init__(self, layout: Layout, code: Code) -> None:
        self._code = code
        self.may_try = False
        """The owner's to set."""
        self.suffice = False
        """Whether frame pointers are to be used from now on."""
        self.obstacle = ""
        """The module where they last fell short."""
        self._samples = self._followed = 0
        self._marks = deque([(0, 0, 0)], maxlen=int(MAX_LOOKBACK) + 2)
        """Once a second at most: a sample's time, and those two counts before it."""
        self._uncounted = (0, 0)
        self._layout = layout
        self._head_size = layout.head_size
        self._rbp_at = layout.frame_pointer_at
        most = procfs.kernel_setting("perf_event_max_stack", 127)
        self._longest_chain = most - _FRAMES_FOR_THE_KERNEL
        self._needed, self._passed = _FIRST_TRIAL, 0
        self._pause_ns, self._next_try_ns = _FIRST_PAUSE_NS, 0

    @property
    def share(self) -> float:
        """Of the samples, those that came with frame pointers."""
        samples, followed = self._uncounted
        return (self._followed - followed) / (self._samples - samples or 1)

    def count_last(self, seconds: float) -> None:
        """Earlier samples were dropped, and are left out of the `share`."""
        since_ns = time.monotonic_ns() - seconds * NS_PER_SECOND
        kept = (mark[1:] for mark in self._marks.copy() if mark[0] >= since_ns)
        self._uncounted = next(kept, self._marks[-1][1:])

    def take(
        self, pid: int, time_ns: int, record: bytes, stack: StackCopy
    ) -> tuple[bytes, StackCopy]:
        """Each of the target's samples, in the order of time; and what is to be stored for it."""
        if time_ns >= self._marks[-1][0] + NS_PER_SECOND:
            self._marks.append((time_ns, self._samples, self._followed))
        self._samples += 1
        if self.may_try:
            (count,) = U64.unpack_from(record, self._head_size)
            entries = struct.unpack_from(f"={count}Q", record, self._head_size + U64.size)
            if _USER_PART in entries:
                return self._finished(pid, time_ns, record, stack, entries), NO_STACK_COPY
            if stack.start and not self.suffice and time_ns >= self._next_try_ns:
                self._try(pid, time_ns, record, stack, count)
        return record, stack

    def _try(self, pid: int, time_ns: int, sample: bytes, stack: StackCopy, count: int) -> None:
        full = self._top(sample, stack, count)
        top = full._replace(stack=full.stack[:TOP_BYTES])
        frames, whole = walk(self._code, pid, top, full.chain(self._longest_chain))
        if whole:
            self._passed += 1
            self._next_try_ns = time_ns + _BETWEEN_TRIED_NS
            self.suffice = self._passed >= self._needed
        else:
            self._fall_short(pid, time_ns, frames)
            self._pause_ns = min(2 * self._pause_ns, _LONGEST_PAUSE_NS)

    def _finished(
        self, pid: int, time_ns: int, sample: bytes, stack: StackCopy, entries: tuple[int, ...]
    ) -> bytes:
        """With its whole stack for a chain, and nothing left for perf to unwind."""
        self._followed += 1
        at = entries.index(_USER_PART)
        chain = list(entries[:at])
        if stack.start:  # Between two programs there is none, and the registers are the last's.
            top = self._top(sample, stack, len(entries))
            callers: Sequence[int] = entries[at + 2 :]
            if at:
                callers = without_probe_s_caller(self._code, pid, top, callers)
            frames, whole = walk(self._code, pid, top, callers)
            chain += (_USER_PART, *frames)
            if whole:
                self._passed += self.suffice
            elif self.suffice and self._passed >= _WHOLE_FOR_ONE_CUT:
                self._passed = 0
            else:
                self._fall_short(pid, time_ns, frames)
        size_at = self._layout.stack_copy_at(sample)
        return with_chain_alone(sample, self._layout, array("Q", chain).tobytes(), size_at)

    def _top(self, sample: bytes, stack: StackCopy, count: int) -> Top:
        abi_at = self._head_size + U64.size * (1 + count)
        rbp, rsp, rip = struct.unpack_from("=3Q", sample, abi_at + U64.size + self._rbp_at)
        is_64_bit = U64.unpack_from(sample, abi_at)[0] == _ABI_64
        return Top(rbp, rsp, rip, sample[stack.start : stack.end] if is_64_bit else b"")

    def _fall_short(self, pid: int, time_ns: int, frames: list[int]) -> None:
        if self.suffice:
            self.suffice, self._needed = False, self._needed * _STRICTER
        self.obstacle = self._code.module_at(pid, frames[-1] - (len(frames) > 1))
        self._passed, self._next_try_ns = 0, time_ns + self._pause_ns
