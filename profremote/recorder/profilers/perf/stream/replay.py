"""Joins the spools of every round into one stream, as if a single perf had written it."""

from __future__ import annotations

import heapq
import itertools
import os
import struct
from array import array
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Protocol

from profremote.recorder.profilers.base import Window
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.addresses import AddressSpaces
from profremote.recorder.profilers.perf.stream.arm_stacks import ArmStacks
from profremote.recorder.profilers.perf.stream.births import Births
from profremote.recorder.profilers.perf.stream.call_chains import within_calls
from profremote.recorder.profilers.perf.stream.kernel_symbols import KernelSymbols, kernel_mapping
from profremote.recorder.profilers.perf.stream.mappings import Mappings
from profremote.recorder.profilers.perf.stream.present import is_description
from profremote.recorder.profilers.perf.stream.records import HEADER, U64, Layout
from profremote.recorder.profilers.perf.stream.spool import RollingSpool, read_spool
from profremote.recorder.runtimes.generated import GeneratedCode
from profremote.recorder.target.binaries import Binaries

if TYPE_CHECKING:
    from profremote.recorder.profilers.perf.waits.source import WaitSource

_CHUNK_BYTES = 1 << 19
_TIME_BITS = (1 << 48) - 1
_PID_AND_TID = struct.Struct("=8xI4xI")  # Of an exit.

Entries = Iterator[tuple[int, bytes]]
"""Records with their times."""
Found = Callable[[int, Window], Entries]
"""Samples whose stacks were found without perf, for a round's number and window."""


class Source(Protocol):
    def records(self, layout: Layout, event_id: int) -> Iterator[tuple[int, bytes]]:
        """A mode's own samples of one round, each with its time."""


class Replay:
    def __init__(
        self,
        folder: Path,
        rounds: Sequence[Sequence[str]],
        windows: Sequence[Window],
        binaries: Binaries,
        kernel: KernelSymbols,
        rests: Sequence[Path] = (),
    ) -> None:
        """`rests`, if any, have each round without the samples that are `Found`."""
        self.layouts: list[Layout] = []
        self.thread_names: dict[int, str] = {}
        """The latest. A process goes by the name of its first thread."""
        self.execed: set[int] = set()
        self.waits: Sequence[WaitSource] = ()
        self.added: Sequence[Source] = ()
        """Like `waits`: if any, one for each round."""
        self.added_event = records.CONTEXT_SWITCHES
        self.with_running = True
        self.wants_kernel = True
        """False where the event took the kernel's samples only to time the others."""
        self.births = Births()
        self.kernel = kernel
        self.has_kernel_mappings = False
        """Whether perf recorded them."""
        self.addresses = AddressSpaces()
        self.generated = GeneratedCode(binaries.maps, folder)
        self.mappings = Mappings(binaries, self.addresses, self.generated, folder)
        self._copy_sizes = array("Q")
        """Of each sample that was replayed: the low bits of its time, and then 16 for the size."""
        self._arm_stacks = ArmStacks(os.uname().machine)
        self._folder = folder
        self._rounds = list(zip(rounds, windows))
        self._rests = rests
        for index in range(len(self._rounds)):
            self._survey(self._read(index, only_rest=bool(rests)))
        self.generated.write_images()
        self.mappings.builtins.write_images()

    @property
    def samples_kernel(self) -> bool:
        return bool(self.layouts and self.layouts[0].samples_kernel) and self.wants_kernel

    def chunks(self, found: Found | None = None, *, to_keep: bool = False) -> Iterator[bytes]:
        """Data `to_keep` outlives our stand-ins, so it names the true files where it can."""
        chunk = bytearray(records.PIPE_HEADER)
        for index, (_, window) in enumerate(self._rounds):
            own = self._read(index, only_rest=bool(found))
            sources = [self._everything(own, window, to_keep, with_header=index == 0)]
            if found:
                sources.append(found(index, window))
            if self.added:
                added = self.added[index].records(self.layouts[0], len(self.layouts) + 1)
                sources.append((time_ns, self._noted(record)) for time_ns, record in added)
            timed = False
            for time_ns, record in heapq.merge(*sources, key=itemgetter(0)):
                chunk += record
                timed = timed or time_ns > 0
                if len(chunk) >= _CHUNK_BYTES:
                    yield bytes(chunk) + (records.END_OF_ROUND if timed else b"")
                    chunk.clear()
            chunk += 2 * records.END_OF_ROUND  # Empties perf's queue before the next round.
        yield bytes(chunk)

    def _read(self, index: int, *, only_rest: bool) -> Entries:
        if only_rest:
            return read_spool(self._rests[index])
        return read_round(self._folder, self._rounds[index][0])

    def _survey(self, entries: Entries) -> None:
        needs_layouts = not self.layouts
        for time_ns, record in entries:
            kind = HEADER.unpack_from(record)[0]
            if kind == records.SAMPLE:
                self.kernel.note(record, records.layout_of(record, self.layouts))
            elif kind == records.MMAP:
                self.has_kernel_mappings = True
            elif kind == records.ATTR and needs_layouts:
                self.layouts.append(Layout(record))
            elif kind == records.COMM:
                pid, tid, name = records.parse_name(record)
                self.thread_names[tid] = name
                if records.is_exec(record):
                    self.execed.add(pid)
                    self.mappings.add_exec(pid)
            elif kind == records.FORK and time_ns and not is_description(record):
                pid, parent, tid, parent_tid = struct.unpack_from("=IIII", record, 8)
                self.births.add_birth(pid, tid, time_ns)
                if pid != parent:
                    self.generated.add_fork(pid, parent)
                    self.addresses.add_fork(pid, parent)
                self.thread_names[tid] = self.thread_names.get(parent_tid, "")
            elif kind == records.EXIT:
                pid, tid = _PID_AND_TID.unpack_from(record)
                self.births.add_exit(pid, tid, time_ns)
            elif kind == records.MMAP2:
                self.mappings.add(mapping := records.parse_mapping(record, time_ns))
                self._arm_stacks.add(mapping)

    def _everything(
        self, entries: Entries, window: Window, to_keep: bool, *, with_header: bool
    ) -> Entries:
        events = 0
        for time_ns, record in entries:
            kind = HEADER.unpack_from(record)[0]
            if kind == records.SAMPLE:
                if self.with_running and window.start_ns < time_ns <= window.end_ns:
                    yield time_ns, self._noted(record)
            elif kind == records.ATTR and with_header:
                yield time_ns, record
                events += 1
                if self.added and events == len(self.layouts):
                    yield time_ns, self.layouts[0].other_attr_record(events + 1, self.added_event)
                if (
                    self.samples_kernel
                    and not self.has_kernel_mappings
                    and events == len(self.layouts)
                ):
                    yield time_ns, kernel_mapping(self.layouts[0])
            elif kind == records.MMAP2:
                yield time_ns, self.mappings.redirected(record, time_ns, to_keep)
            elif kind == records.COMM:
                yield time_ns, records.fresh_start(record, time_ns) + record
            elif kind == records.EXIT:
                # A newer perf forgets it, and then has no mappings to give to a new thread.
                if _PID_AND_TID.unpack_from(record)[1] not in self.births.outlived:
                    yield time_ns, record
            elif with_header or kind < records.FIRST_TOOL_RECORD:
                yield time_ns, record

    def stack_copy_sizes(self, times_ns: Sequence[int]) -> list[int]:
        """How many bytes of its stack the sample of each time has, once it was replayed."""
        sizes = dict.fromkeys((time_ns & _TIME_BITS for time_ns in times_ns), 0)
        for entry in self._copy_sizes if sizes else ():
            if entry >> 16 in sizes:
                sizes[entry >> 16] = entry & 0xFFFF
        return [sizes[time_ns & _TIME_BITS] for time_ns in times_ns]

    def _noted(self, sample: bytes) -> bytes:
        layout = records.layout_of(sample, self.layouts)
        if self.waits:  # Their stacks were not surveyed.
            self.kernel.note(sample, layout)
        if size := layout.stack_copy_size(sample):
            (time_ns,) = U64.unpack_from(sample, layout.at[records.TIME])
            self._copy_sizes.append((time_ns & _TIME_BITS) << 16 | size)
        return within_calls(self._arm_stacks.prepared(sample, layout), layout)


def read_round(
    folder: Path, spools: Sequence[str], read: Callable[[Path], Entries] = read_spool
) -> Entries:
    """The first spool describes the events."""
    sources = []
    for number, path in enumerate(folder / name for name in spools):
        own = read(path)
        sources.append(filter(_is_the_kernel_s, own) if number else own)
        if recent := RollingSpool.files(path):
            sources.append(itertools.chain.from_iterable(map(read_spool, recent)))
    return heapq.merge(*sources, key=itemgetter(0))


def _is_the_kernel_s(entry: tuple[int, bytes]) -> bool:
    return bool(HEADER.unpack_from(entry[1])[0] < records.FIRST_TOOL_RECORD)
