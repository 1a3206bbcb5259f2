"""A round's waits, and their stacks as perf samples whose period is the time waited."""

from __future__ import annotations

import heapq
import itertools
import os
import struct
from collections import Counter
from collections.abc import Iterator, Mapping
from operator import itemgetter
from pathlib import Path

from profremote.recorder.profilers.base import Window
from profremote.recorder.profilers.perf.notes import WaitNotes
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.records import HEADER, TWO_U32, U64, Layout
from profremote.recorder.profilers.perf.stream.spool import read_spool, spool_path
from profremote.recorder.profilers.perf.waits.bursts import read_bursts
from profremote.recorder.profilers.perf.waits.estimates import Estimator
from profremote.recorder.profilers.perf.waits.snapshots import Snapshot, read_snapshots
from profremote.recorder.profilers.perf.waits.switches import read_switches
from profremote.recorder.profilers.perf.waits.weights import Sighting, Waits

# The innermost record is that of a library that keeps frame pointers, or else a leftover.
# On aarch64 the second guess is the chain itself, for when the link register is not known.
GUESSES = (0, 1)
_IS_ARM = os.uname().machine == "aarch64"
_LINK_REGISTER = 30
_COPIED = records.REGS_USER, records.STACK_USER
_USER_MODE, _ABI_64, _USER_CONTEXT = 2, 2, (1 << 64) - 512


class WaitSource:
    def __init__(
        self, folder: Path, notes: WaitNotes, window: Window, thread_names: Mapping[int, str]
    ) -> None:
        self.notes = notes
        self._samples = sorted(folder.glob(f"{notes.prefix}-stacks*.spool"))
        self._snapshots = folder / f"{notes.prefix}-snapshots.spool"
        self.kernel_functions = {
            (snapshot.tid, time_ns): snapshot.kernel_functions
            for time_ns, snapshot in read_snapshots(self._snapshots)
        }
        """For the stacks that came from /proc, and so have no kernel frames."""
        sampled = (sighting for path in self._samples for sighting, _, _ in _read_samples(path))
        self.waits = Waits(window, [*self.kernel_functions, *sampled])
        self._read_waits(folder)
        self.waits.settle(thread_names)
        self.guesses: dict[Sighting, int] | None = None
        """For each stack from /proc, which frame record unwound best. Until that is known, each
        is offered once for each of GUESSES, as if seen so many nanoseconds later."""
        self._weights: Counter[Sighting] = Counter()
        for wait in self.waits.rows:
            if wait.sighting:
                self._weights[wait.sighting] += wait.length_ns

    def _read_waits(self, folder: Path) -> None:
        """Stretches of switches and of bursts take turns."""
        waits, prefix = self.waits, self.notes.prefix
        waits.begin(self.notes.threads)
        for number in itertools.count():
            switches, later, sampled = (
                spool_path(folder / prefix, name, number)
                for name in ("switches", "later", "bursts")
            )
            if not (switches.exists() or sampled.exists()):
                break
            bursts = read_bursts(sampled) if sampled.exists() else iter(())
            batches = read_switches(switches) if switches.exists() else iter(())
            if later.exists():  # Of other threads, so their order does not matter.
                waits.add_threads(*self.notes.later_threads[number : number + 1] or [()])
                batches = itertools.chain(batches, read_switches(later))
            if not (first := next(bursts, None)):
                waits.follow(batches)
                break
            waits.follow(batches, first.end_ns)
            Estimator(waits).read(first, bursts)
        waits.end(self.notes.since_ns)

    def records(self, layout: Layout, event_id: int) -> Iterator[tuple[int, bytes]]:
        def sampled(path: Path) -> Iterator[tuple[int, bytes]]:
            for sighting, source, record in _read_samples(path):
                if sighting in self._weights:
                    yield self._weighed(
                        sighting, layout.converted(record, source, event_id), layout
                    )

        def snapshots() -> Iterator[tuple[int, bytes]]:
            for time_ns, snapshot in read_snapshots(self._snapshots):
                if (sighting := (snapshot.tid, time_ns)) in self._weights:
                    guesses = GUESSES if self.guesses is None else [self.guesses.get(sighting, 0)]
                    for guess in guesses:
                        record = _as_sample(snapshot, time_ns + guess, guess, layout, event_id)
                        yield self._weighed(sighting, record, layout)

        return heapq.merge(snapshots(), *map(sampled, self._samples), key=itemgetter(0))

    def _weighed(self, sighting: Sighting, record: bytes, layout: Layout) -> tuple[int, bytes]:
        at = layout.at[records.PERIOD]
        return sighting[1], record[:at] + U64.pack(self._weights[sighting]) + record[at + 8 :]


def _read_samples(path: Path) -> Iterator[tuple[Sighting, Layout, bytes]]:
    layouts = []
    for time_ns, record in read_spool(path):
        if HEADER.unpack_from(record)[0] == records.ATTR:
            layouts.append(Layout(record))
        else:
            tid = TWO_U32.unpack_from(record, layouts[0].at[records.TID])[1]
            yield (tid, time_ns), layouts[0], record


def _as_sample(
    snapshot: Snapshot, time_ns: int, guess: int, layout: Layout, event_id: int
) -> bytes:
    known = {
        records.IDENTIFIER: U64.pack(event_id),
        records.ID: U64.pack(event_id),
        records.IP: U64.pack(snapshot.address),
        records.TID: TWO_U32.pack(snapshot.pid, snapshot.tid),
        records.TIME: U64.pack(time_ns),
    }
    parts = [known.get(field, bytes(8)) for field in layout.at]
    frames = snapshot.frames
    if layout.sample_type & records.STACK_USER and records.REGISTERS and not (_IS_ARM and guess):
        values = (*frames.records[guess:], 0)[0], snapshot.stack_pointer, snapshot.address
        registers = {_LINK_REGISTER: frames.link, **dict(zip(records.REGISTERS, values))}
        numbers = (number for number in range(64) if layout.registers >> number & 1)
        stack = snapshot.stack[: records.MOST_RECORD_BYTES - 1024]
        parts.append(_words(0, _ABI_64, *(registers.get(number, 0) for number in numbers)))
        parts += U64.pack(len(stack)), stack, U64.pack(len(stack))
    else:
        chain = [snapshot.address, *filter(None, [frames.link]), *frames.returns[:2048]]
        parts.append(_words(len(chain) + 1, _USER_CONTEXT, *chain))
        # On aarch64 perf asks for the link register even without a copy of the stack.
        parts += (bytes(8) for field in _COPIED if layout.sample_type & field)
    body = b"".join(parts) + bytes(8 if layout.sample_type & records.DATA_SRC else 0)
    return HEADER.pack(records.SAMPLE, _USER_MODE, 8 + len(body)) + body


def _words(*values: int) -> bytes:
    return struct.pack(f"={len(values)}Q", *values)
