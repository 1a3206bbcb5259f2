"""Stores a sample's stack in place of its copy, which takes a third of the time."""

from __future__ import annotations

from typing import Callable

from profremote.recorder.profilers.perf.chains.choice import Chains
from profremote.recorder.profilers.perf.chains.code import Code
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.records import Layout
from profremote.recorder.profilers.perf.stream.spool import StackCopy
from profremote.recorder.profilers.perf.unwinding.walk import can_follow, with_chain

# In microseconds of CPU, roughly.
_SAVED, _TRY, _NEW_ADDRESS, _MOST_CREDIT = 40, 5, 25, 200_000


class Shortener:
    """Each new address costs a look at the unwind data. Where that does not pay, as for generated
    code or processes that soon end, few samples are tried."""

    def __init__(self, code: Code, chains: Chains | None, has_time: Callable[[], bool]) -> None:
        """`chains` sees each sample first, and finishes those that came with frame pointers."""
        self._code = code
        self._chains = chains
        self._has_time = has_time
        self._credit = _MOST_CREDIT

    def take(
        self, kind: int, pid: int, time_ns: int, record: bytes, stack: StackCopy, layout: Layout
    ) -> tuple[bytes, StackCopy]:
        """Each of the target's records, in the order of time; and what is to be stored for it."""
        if kind != records.SAMPLE:
            self._code.note(kind, pid, time_ns, record)
            return record, stack
        if self._chains:
            record, stack = self._chains.take(pid, time_ns, record, stack)
        if self._credit < 0:
            self._credit += 1
        elif stack.start and self._has_time() and can_follow(layout):
            known = self._code.known_steps(pid)
            before = len(known)
            short, copy = with_chain(self._code, pid, record, layout)
            self._credit -= _TRY + _NEW_ADDRESS * (len(known) - before)
            if not copy.start:
                self._credit = min(self._credit + _SAVED, _MOST_CREDIT)
                return short, copy
        return record, stack
