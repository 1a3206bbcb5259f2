"""Reads the stacks of blocked threads from /proc, without stopping or waking them."""

from __future__ import annotations

import contextlib
import os
import random
import re
import struct
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from profremote.recorder.profilers.perf.stream.spool import SpoolWriter, StackCopy, read_spool
from profremote.recorder.target.arm_frames import ArmFrameFinder
from profremote.recorder.target.frame_pointers import FrameFinder, Frames, Maps
from profremote.system import procfs

_HEAD = struct.Struct("=IIQQQII")
_FRAME_FINDER = ArmFrameFinder if os.uname().machine == "aarch64" else FrameFinder
_ROUND_SECONDS, _PAUSED_SECONDS = 0.05, 0.25
_CPU_SHARE = 0.03
_BRIEF_WAITS_A_ROUND = 4


class Snapshot(NamedTuple):
    pid: int
    tid: int
    stack_pointer: int
    address: int
    frames: Frames
    stack: bytes
    kernel_functions: str


class Snapshots:
    def __init__(self, path: Path, stack_bytes: int, pids: Sequence[int]) -> None:
        self.pids = pids
        self.spool = SpoolWriter(path)
        self.count = 0
        self.paused = False
        """While another decides which stacks to take."""
        self._taking = threading.Lock()
        self._stack_bytes = stack_bytes
        self._turn_taken: dict[int, str] = {}
        self._finders: dict[int, FrameFinder] = {}
        self._done = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def take_all(self) -> None:
        for pid, tid in procfs.threads_of(self.pids):
            self._take(pid, tid)
        self.spool.flush()

    def has(self, tid: int, turn: str) -> bool:
        """Whether that wait's stack was taken."""
        return self._turn_taken.get(tid) == turn

    def take(self, threads: Iterable[tuple[int, int]], living: Collection[int]) -> None:
        with self._taking:
            for thread in threads:
                self._take(*thread)
            self.spool.flush_if_due()
            self._turn_taken = {tid: self._turn_taken.get(tid, "") for tid in living}
            self._finders = {pid: one for pid, one in self._finders.items() if not one.maps.stale}

    def keep_taking(self) -> None:
        if not self._watcher.ident:
            self._watcher.start()

    def close(self) -> None:
        self._done.set()
        if self._watcher.ident:
            self._watcher.join()
        with contextlib.suppress(OSError):
            self.spool.close()

    def _watch(self) -> None:
        """Every wait that lasts from one round to the next, and a few of the others."""
        pause = 0.0
        before: dict[tuple[int, int], str] = {}
        with contextlib.suppress(OSError, MemoryError):  # The round's own checks report these.
            while not self._done.wait(pause):
                if self.paused:
                    pause = _PAUSED_SECONDS
                    continue
                began = time.thread_time()
                now = {thread: turn_of(*thread) for thread in procfs.threads_of(self.pids)}
                new = [one for one, turn in now.items() if turn != self._turn_taken.get(one[1])]
                brief = [one for one in new if now[one] != before.get(one)]
                chosen = [one for one in new if now[one] == before.get(one)]
                chosen += random.sample(brief, min(len(brief), _BRIEF_WAITS_A_ROUND))
                self.take(chosen, [tid for _, tid in now])
                before = now
                pause = max(_ROUND_SECONDS, (time.thread_time() - began) / _CPU_SHARE)

    def _take(self, pid: int, tid: int) -> None:
        task = f"{pid}/task/{tid}"
        turn, call = turn_of(pid, tid), procfs.read(task, "syscall")
        time_ns = time.monotonic_ns()
        if len(words := call.split()) < 3:  # It is running, or not ours to look at.
            return
        pointer, address = int(words[-2], 16), int(words[-1], 16)
        if pid not in self._finders or not self._finders[pid].maps.end_of(pointer):
            self._finders[pid] = _FRAME_FINDER(Maps(task))
        finder = self._finders[pid]
        size = min(self._stack_bytes, max(finder.maps.end_of(pointer) - pointer, 0)) // 8 * 8
        try:
            with open(f"/proc/{task}/mem", "rb", buffering=0) as memory:
                read = partial(os.pread, memory.fileno())
                stack = read(size, pointer)
                frames = finder.find(stack, pointer, address, read)
        except OSError:
            return
        kernel = re.findall(r"\] (\S+)\+", procfs.read(task, "stack"))
        names = " ".join(kernel) or procfs.read(task, "wchan")
        if not stack or procfs.read(task, "syscall") != call or turn_of(pid, tid) != turn:
            return
        head = _HEAD.pack(pid, tid, pointer, address, frames.link, len(frames.records), len(stack))
        head += struct.pack(f"={2 * len(frames.records)}Q", *frames.records, *frames.returns)
        copy = StackCopy(len(head), len(head) + len(stack), pointer)
        self.spool.add(time_ns, head + stack + names.encode(), copy)
        self._turn_taken[tid] = turn
        self.count += 1


def read_snapshots(path: Path) -> Iterator[tuple[int, Snapshot]]:
    for time_ns, record in read_spool(path):
        pid, tid, pointer, address, link, depth, size = _HEAD.unpack_from(record)
        words = struct.unpack_from(f"={2 * depth}Q", record, _HEAD.size)
        frames = Frames(words[:depth], words[depth:], link)
        rest = record[_HEAD.size + 16 * depth :]
        yield (
            time_ns,
            Snapshot(pid, tid, pointer, address, frames, rest[:size], rest[size:].decode()),
        )


def turn_of(pid: int, tid: int) -> str:
    """Changes whenever the thread gets a CPU."""
    return procfs.read(f"{pid}/task/{tid}", "schedstat").rpartition(" ")[2]
