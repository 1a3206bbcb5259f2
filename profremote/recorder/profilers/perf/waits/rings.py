"""Every CPU's switches and some stacks, from events of our own that cost little while off."""

from __future__ import annotations

import contextlib
import errno
import os
import struct
from collections.abc import Iterator

from profremote.recorder.profilers.perf import syscalls
from profremote.recorder.profilers.perf.sampling.rings import Ring, online_cpus, split
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.records import HEADER, U64, Layout
from profremote.units import KB

RECORD_BYTES = 32
"""Of a switch and of a tick alike: header, 8 bytes of no interest, process, thread and time."""
TICK_NS = 1_400_000
"""A tick names the thread that keeps a CPU, of which no switch tells."""
_RING_BYTES, _TASK_RING_BYTES = 1024 * KB, 256 * KB
_SWITCHES_WORTH_CLOSING = 60
"""In a burst, for each CPU. Opening and closing costs about as much as 1,000 switches lose."""
_TASK = struct.Struct("=IIIIQ")
_CPU_CLOCK, _DUMMY = 0, 9
_EXCLUDE_IDLE, _TASKS, _SAMPLE_ID_ALL, _SWITCHES = (1 << bit for bit in (7, 13, 18, 26))
_NO_USER_CHAIN = 1 << 22
_HEAD = records.IP | records.TID | records.TIME
_STACK = records.CALLCHAIN | records.REGS_USER | records.STACK_USER | records.DATA_SRC
Life = tuple[int, int, int, int, int]
"""Time, FORK or EXIT, process, thread, and the parent process."""


class Rings:
    def __init__(self, most_bytes: int, model: Layout, copied: int, period: int) -> None:
        """`most_bytes` is for each CPU. Every so many switches a stack is taken, as `model` takes
        them and with so many bytes `copied`. Raises OSError where the kernel refuses."""
        self.period = period
        self._switches: dict[int, Ring] = {}
        """By CPU. Their own events tick."""
        self._stacks: list[Ring] = []
        self._tasks: list[Ring] = []
        self._recorders: dict[int, int] = {}
        """By CPU, the events that write the switches."""
        self._is_flood = True
        flags = syscalls.DISABLED | _EXCLUDE_IDLE | _SAMPLE_ID_ALL
        ticks = syscalls.sampling_attributes(_CPU_CLOCK, flags, period=TICK_NS, fields=_HEAD)
        flags = _SAMPLE_ID_ALL | _SWITCHES
        self._recorder = syscalls.sampling_attributes(_DUMMY, flags, fields=_HEAD)
        stacks = syscalls.sampling_attributes(
            records.CONTEXT_SWITCHES,
            _NO_USER_CHAIN if copied else 0,
            period=period,
            fields=_HEAD | records.CPU | model.sample_type & _STACK,
            registers=model.registers,
            stack_bytes=copied,
        )
        self.description = HEADER.pack(records.ATTR, 0, 16 + len(stacks)) + stacks + U64.pack(1)
        """An ATTR record for the stacks."""
        tasks = syscalls.sampling_attributes(_DUMMY, _TASKS)
        with contextlib.ExitStack() as opened:

            def ring(event: bytes, cpu: int, size: int, leader: int = -1) -> Ring:
                one = Ring(syscalls.open_described(event, -1, cpu, leader), min(size, most_bytes))
                return opened.enter_context(contextlib.closing(one))

            for cpu in online_cpus():
                leader = self._switches[cpu] = ring(ticks, cpu, _RING_BYTES)
                # In one group, so that a CPU is interrupted only once to turn both.
                self._stacks.append(ring(stacks, cpu, _RING_BYTES, leader.descriptor))
                self._tasks.append(ring(tasks, cpu, _TASK_RING_BYTES))
            opened.callback(self._close_recorders)
            self.turn(True)  # So that a refusal comes now.
            self.turn(False)
            self._forget()
            self.close = opened.pop_all().close

    @property
    def overflows(self) -> int:
        return sum(ring.overflows for ring in (*self._switches.values(), *self._tasks))

    def turn(self, on: bool) -> None:
        """While any event asks for switches, even one that is off, the kernel goes through all
        events at each switch. So in a flood those are closed between bursts."""
        for cpu, ring in self._switches.items():
            if cpu in self._recorders and (on or not self._is_flood):
                syscalls.switch_event(self._recorders[cpu], on)
            elif on:
                self._open_recorder(cpu, ring)
        for ring in self._switches.values():
            syscalls.switch_event(ring.descriptor, on)
        if self._is_flood and not on:
            self._close_recorders()

    def set_period(self, period: int) -> None:
        self.period = period
        for ring in self._stacks:
            syscalls.set_period(ring.descriptor, period)

    def stacks(self) -> Iterator[bytes | memoryview]:
        """One CPU after another. Each lasts until the next is asked for."""
        for ring in self._stacks:
            yield from ring.samples()

    def switches(self) -> bytes:
        """With the ticks, one CPU after another."""
        parts = [_only_switches_and_ticks(ring.take()) for ring in self._switches.values()]
        count = sum(map(len, parts)) / RECORD_BYTES / 2
        self._is_flood = count >= _SWITCHES_WORTH_CLOSING * len(parts)
        return b"".join(parts)

    def lives(self) -> list[Life]:
        """The births and deaths, which are recorded all the time."""
        found = []
        for ring in self._tasks:
            for kind, record in split(ring.take()):
                if kind in (records.FORK, records.EXIT):
                    pid, parent, tid, _, time_ns = _TASK.unpack_from(record, HEADER.size)
                    found.append((time_ns, kind, pid, tid, parent))
        return sorted(found)

    def _open_recorder(self, cpu: int, ring: Ring) -> None:
        try:
            self._recorders[cpu] = syscalls.open_described(self._recorder, -1, cpu)
        except OSError as error:
            if error.errno != errno.ENODEV:  # The CPU has gone offline.
                raise
        else:
            syscalls.send_output(self._recorders[cpu], ring.descriptor)

    def _close_recorders(self) -> None:
        while self._recorders:
            os.close(self._recorders.popitem()[1])

    def _forget(self) -> None:
        for ring in (*self._switches.values(), *self._stacks):
            ring.take()


def _only_switches_and_ticks(data: bytes) -> bytes:
    wanted = {records.SWITCH_CPU_WIDE, records.SAMPLE}
    if wanted.issuperset(memoryview(data).cast("I")[:: RECORD_BYTES // 4]):
        return data
    return b"".join(record for kind, record in split(data) if kind in wanted)
