"""Samples the waits of a target that switches too often for each switch to be recorded.

At random moments every switch is recorded for a few milliseconds, which gives the short waits.
Each such burst ends with a look at all threads, which gives the long ones.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import random
import resource
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from profremote.contract.findings import Problem
from profremote.recorder.checks import advice
from profremote.recorder.profilers.perf.sampling.process import hurry
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.sieve import Family
from profremote.recorder.profilers.perf.stream.spool import SpoolWriter, read_spool
from profremote.recorder.profilers.perf.waits.rings import RECORD_BYTES, Life, Rings
from profremote.recorder.profilers.perf.waits.snapshots import Snapshots, turn_of
from profremote.recorder.profilers.perf.waits.stacks import BurstStacks
from profremote.system import procfs
from profremote.units import NS_PER_SECOND

CYCLE_SECONDS = 0.04
_BURST_NS = 3_000_000
"""A longer one would hold whole waits of some milliseconds, whose stacks only a look gets often."""
SETTLING_NS = 300_000  # For the thread that we kept from its CPU to get back to work.
_SHARE_OF_ALL_CPUS, _LEAST_CPU_SHARE, _MOST_CPU_SHARE = 0.015, 0.03, 0.25
_NEW_WAITS_A_LOOK = 3
Look = tuple[int, int, int, int, bool]
"""Thread, process, time, the turns on a CPU since the look before, and whether it was asleep."""


class Burst(NamedTuple):
    start_ns: int
    end_ns: int
    """The switches go on beyond both, but only this much is free of our own doings."""
    looked_ns: int
    switches: bytes
    pids: list[int]
    lives: list[Life]
    looks: list[Look]
    """But for the threads that are still in the sleep of the look before."""
    gone: list[int]


def read_bursts(path: Path) -> Iterator[Burst]:
    """The first is empty, and only marks the start."""
    return (Burst(*marshal.loads(record)) for _, record in read_spool(path))


class _TurnCounters:
    """`turn_of` from files that stay open, since opening is most of its cost."""

    def __init__(self) -> None:
        self._files: dict[int, int] = {}
        self._most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2 - 2 * procfs.cpu_count()

    def read(self, pid: int, tid: int) -> str:
        try:
            if tid not in self._files:
                if len(self._files) >= self._most:
                    return turn_of(pid, tid)
                self._files[tid] = os.open(f"/proc/{pid}/task/{tid}/schedstat", os.O_RDONLY)
            return os.pread(self._files[tid], 128, 0).decode().rpartition(" ")[2]
        except OSError:  # It has ended.
            return ""

    def keep_only(self, tids: Collection[int]) -> None:
        for tid in self._files.keys() - tids:
            os.close(self._files.pop(tid))


class Bursts:
    def __init__(
        self,
        path: Path,
        rings: Rings,
        snapshots: Snapshots,
        family: Family,
        stacks: BurstStacks,
    ) -> None:
        self.spool = SpoolWriter(path)
        self.rings = rings
        self.stacks = stacks
        self.failure: Problem | None = None
        self.turns = 0
        """The target's switches, recorded or not."""
        self._snapshots = snapshots
        self._family = family
        self._newborn: set[int] = set()
        self._turns: dict[int, int] = {}
        self._asleep: set[int] = set()
        self._counters = _TurnCounters()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        """On return, it accounts for all time."""
        self._snapshots.paused = True
        pids = list(self._snapshots.pids)
        looks, _, wanted = self._look(pids)
        self._take_stacks(wanted)
        self.turns, now_ns = 0, time.monotonic_ns()
        self._store(Burst(now_ns, now_ns, now_ns, b"", pids, [], looks, []))
        self.spool.flush()
        self._thread.start()

    def end(self) -> None:
        self._done.set()

    def finish(self) -> None:
        """It accounts for all time until `end`."""
        self.end()
        if self._thread.ident:
            self._thread.join()
        self._snapshots.paused = False
        self.rings.close()
        self._counters.keep_only(())
        for spool in (self.spool, self.stacks.spool):
            with contextlib.suppress(OSError, ValueError):  # It may be closed already.
                spool.close()

    def _run(self) -> None:
        hurry(threading.get_native_id())
        cycle, cost = CYCLE_SECONDS, 0.0
        is_last = False
        share = min(max(_SHARE_OF_ALL_CPUS * procfs.cpu_count(), _LEAST_CPU_SHARE), _MOST_CPU_SHARE)
        try:
            while not (is_last or self.failure):
                is_last = self._done.wait(
                    (cycle - _BURST_NS / NS_PER_SECOND) * random.uniform(0.5, 1.5)
                )
                began = time.thread_time()
                self._burst()
                # Slowly, or the weight of a burst would depend on what the one before saw.
                cost += (time.thread_time() - began - cost) / 8
                cycle = max(CYCLE_SECONDS, cost / share)
        except OSError as error:
            cause = f"its data could not be written ({error.strerror})"
            self.failure = Problem(cause, advice.FREE_SPACE)
        except MemoryError:
            self.failure = Problem("it ran out of memory", advice.LOOK_IN_LOG)

    def _burst(self) -> None:
        self._note_lives()
        try:
            self.rings.turn(True)
        except OSError as error:
            cause = f"the kernel no longer reports switches ({error.strerror})"
            self.failure = Problem(cause, "Record again.")
            return
        start_ns = time.monotonic_ns() + SETTLING_NS
        end_ns = start_ns + _BURST_NS
        time.sleep(max(end_ns - time.monotonic_ns(), 0) / NS_PER_SECOND)
        pids = sorted({*self._snapshots.pids, *self._newborn})
        looks, gone, wanted = self._look(pids)
        self.rings.turn(False)
        self._take_stacks(wanted)
        looked_ns = time.monotonic_ns()
        switches, lives = self.rings.switches(), self._note_lives()
        pids += self._newborn
        self._store(Burst(start_ns, end_ns, looked_ns, switches, pids, lives, looks, gone))
        self.stacks.keep(set(pids), len(switches) / RECORD_BYTES / 2)
        self._newborn = {
            pid for pid in self._newborn - set(self._snapshots.pids) if turn_of(pid, pid)
        }

    def _note_lives(self) -> list[Life]:
        lives, family = self.rings.lives(), self._family
        if lives:
            family.inform()
        for time_ns, kind, pid, _, parent in lives:
            if time_ns >= family.next_arrival_ns:
                family.admit_until(time_ns)
            if kind == records.FORK and pid != parent:
                family.note_fork(pid, parent, time_ns)
                if pid in family:
                    self._newborn.add(pid)
        return [life for life in lives if life[2] in family]

    def _look(self, pids: Sequence[int]) -> tuple[list[Look], list[int], list[tuple[int, int]]]:
        """Also gives the threads that are gone, and those whose stacks are wanted."""
        before, self._turns = self._turns, {}
        looks: list[Look] = []
        lasting, new = [], []
        for pid, tid in procfs.threads_of(pids):
            if not (turn := self._counters.read(pid, tid)):
                continue
            turns = int(turn) - before.get(tid, 0)
            if turns or tid not in self._asleep:
                state = procfs.read(f"{pid}/task/{tid}", "stat").rpartition(") ")[2][:1]
                if state in "ZX":
                    continue
                looks.append((tid, pid, time.monotonic_ns(), turns, state != "R"))
                self.turns += max(turns, 0)
                if state == "R":
                    self._asleep.discard(tid)
                else:
                    self._asleep.add(tid)
                    new.append((pid, tid))
            elif not self._snapshots.has(tid, turn):
                lasting.append((pid, tid))
            self._turns[tid] = int(turn)
        self._asleep &= self._turns.keys()
        self._counters.keep_only(self._turns)
        drawn = random.sample(new, min(len(new), _NEW_WAITS_A_LOOK))
        return looks, list(before.keys() - self._turns.keys()), [*drawn, *lasting]

    def _take_stacks(self, threads: Sequence[tuple[int, int]]) -> None:
        """Of those that are still in the wait that the look found."""

        def is_still(thread: tuple[int, int]) -> bool:
            return int(self._counters.read(*thread) or -1) == self._turns[thread[1]]

        self._snapshots.take(filter(is_still, threads), self._turns)

    def _store(self, burst: Burst) -> None:
        self.spool.add(burst.end_ns, marshal.dumps(tuple(burst)))
        self.spool.flush_if_due()
