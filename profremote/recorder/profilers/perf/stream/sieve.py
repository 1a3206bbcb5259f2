"""Puts one perf process's records in time order, and keeps those of the target alone."""

from __future__ import annotations

import bisect
import struct
import threading
import time
from collections import deque
from operator import itemgetter
from typing import Callable

from profremote.recorder.profilers.perf.cycles import MOST_THREADS
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.family import Family as Family
from profremote.recorder.profilers.perf.stream.present import Present, present_records
from profremote.recorder.profilers.perf.stream.records import HEADER, TWO_U32, U64, Layout
from profremote.recorder.profilers.perf.stream.scales import DROPPED, UNWANTED, Scale
from profremote.recorder.profilers.perf.stream.spool import (
    NO_STACK_COPY,
    RollingSpool,
    SpoolWriter,
    StackCopy,
)
from profremote.recorder.target.binaries import Binaries

_ONLY_OF_ITS_PROCESS = {records.MMAP, records.MMAP2, records.COMM, records.EXIT}
_OF_A_PROCESS = {*_ONLY_OF_ITS_PROCESS, records.FORK}
_NOT_KEPT = {records.ID_INDEX, records.THREAD_MAP, records.UNTHROTTLE}
_NEVER = 1 << 63
_Shorten = Callable[[int, int, int, bytes, StackCopy, Layout], tuple[bytes, StackCopy]]


class Sieve:
    """Gives each event the id of its position, so that several sieves' output can be merged."""

    def __init__(
        self,
        spool: SpoolWriter,
        binaries: Binaries | None,
        recent: RollingSpool | None = None,
        scale: Scale | None = None,
    ) -> None:
        """Without `binaries`, only samples are kept: another sieve has the mappings."""
        self.family: Family | None = None
        """Records wait until it is set."""
        self.layouts: list[Layout] = []
        self.described = threading.Event()
        """Set once `layouts` has them all."""
        self.scale = scale or Scale()
        self.latest_threads: deque[int] = deque(maxlen=MOST_THREADS)
        self.lag_ns = 0
        """The age of the oldest sample that was read since this was last reset."""
        self.own_samples = 0
        self.other_samples = 0
        self.received = 0
        self.lost = 0
        """Like `received`: records of any kind and any process."""
        self.throttled = 0
        self.spool = spool
        self.recent = recent
        """Takes the samples, where the old ones are to be dropped."""
        self.shorten: _Shorten | None = None
        """Takes the kind, pid and time of each record that is kept, and gives what to store."""
        self._binaries = binaries
        self._position: dict[int, int] = {}
        self._busy_cpus: set[int] = set()
        """By their last samples."""
        self._waiting: list[tuple[int, int, int, bytes, StackCopy]] = []
        self._settled_ns = self._lost_at_exit = 0
        self._strangers: set[int] = set()
        """Known by now to be none of the family, so that their records cost next to nothing."""
        self._newborn: set[int] = set()

    def take(self, kind: int, record: memoryview) -> None:
        self.received += 1
        if kind == records.SAMPLE:
            self._take_sample(record)
            return
        if kind != records.ATTR and self.layouts and not self.described.is_set():
            self.spool.flush()
            self.described.set()
        if kind == records.FINISHED_ROUND:
            self._release(self._settled_ns)
        elif kind == records.ATTR:
            self._take_event(bytes(record))
        elif kind in _NOT_KEPT:
            pass
        elif kind in _ONLY_OF_ITS_PROCESS and not self._binaries:
            return
        elif kind < records.FIRST_TOOL_RECORD:
            self._take_kernel_record(kind, bytearray(record))
        elif self._binaries:
            kept = bytearray(record)
            if kind == records.EVENT_UPDATE:
                U64.pack_into(kept, 16, self._position.get(U64.unpack_from(kept, 16)[0], 0) + 1)
            self.spool.add(0, bytes(kept))

    def expect(self, event_id: int, like: int) -> None:
        """An event that perf does not know of writes samples like those of one that it does."""
        self._position[event_id] = self._position[like]

    def finish(self) -> None:
        self._release(_NEVER)

    def close(self) -> None:
        try:
            self.spool.close()
        finally:
            if self.recent:
                self.recent.close()

    def _take_event(self, record: bytes) -> None:
        layout = Layout(record)
        self._position.update(dict.fromkeys(layout.ids, len(self.layouts)))
        self.layouts.append(layout)
        self.spool.add(0, layout.attr_record(len(self.layouts)))

    def _take_sample(self, record: memoryview) -> None:
        size = HEADER.unpack_from(record)[2]
        run, record = record, record[-size:]
        layout, position, event_id = self.layouts[0], 0, 0
        if layout.id_field:
            (event_id,) = U64.unpack_from(record, layout.at[layout.id_field])
            position = self._position[event_id]
            layout = self.layouts[position]
        at = layout.at
        (time_ns,) = U64.unpack_from(record, at[records.TIME])
        weight = self.scale.weigh(run, layout, event_id, time_ns)
        cpu = TWO_U32.unpack_from(record, at[records.CPU])[0]
        if weight == DROPPED:
            self._busy_cpus.discard(cpu)
            return
        self._busy_cpus.add(cpu)
        self.lag_ns = max(self.lag_ns, time.monotonic_ns() - time_ns)
        pid, tid = TWO_U32.unpack_from(record, at[records.TID])
        if weight == UNWANTED or (pid in self._strangers and self._stays_strange(pid, time_ns)):
            self.other_samples += len(run) // size
            return
        sample, stack = layout.trimmed(
            record, 1 if self.scale.has_one_event else position + 1, weight
        )
        if self.family and pid in self.family:
            self.own_samples += 1
            self.latest_threads.append(tid)
            self._waiting.append((time_ns, records.SAMPLE, pid, sample, stack))
        else:  # Perhaps a child whose birth is still in another CPU's buffer.
            self.other_samples += 1
            self._waiting.append((time_ns, -records.SAMPLE, pid, sample, stack))

    def _take_kernel_record(self, kind: int, record: bytearray) -> None:
        layout = self.layouts[0]
        if layout.id_field:
            id_at = len(record) + layout.from_end[layout.id_field]
            (event_id,) = U64.unpack_from(record, id_at)
            if event_id in self._position:  # perf's description of the start carries none.
                position = self._position[event_id]
                layout = self.layouts[position]
                # Another round, whose events are the ones replayed, may have had fewer.
                alike = layout.from_end == self.layouts[0].from_end
                U64.pack_into(record, id_at, 1 if alike else position + 1)
        (time_ns,) = U64.unpack_from(record, len(record) + layout.from_end[records.TIME])
        if kind in (records.LOST, records.LOST_SAMPLES, records.THROTTLE):
            self._note_gap(kind, record, layout)
            return
        if kind != records.FORK and not self._binaries:
            return
        pid = records.KERNEL_PID
        if kind in _OF_A_PROCESS:
            pid, parent = TWO_U32.unpack_from(record, 8)
            if not time_ns and pid != records.KERNEL_PID:  # From a perf without --synth.
                return
            if (
                kind != records.FORK
                and pid in self._strangers
                and self._stays_strange(pid, time_ns)
            ):
                return
            if kind == records.FORK and pid != parent:
                self._strangers.discard(pid)
                self._newborn.add(pid)
        self._waiting.append((time_ns, kind, pid, bytes(record), NO_STACK_COPY))

    def _note_gap(self, kind: int, record: bytearray, layout: Layout) -> None:
        cpu_at = layout.from_end.get(records.CPU)
        cpu = TWO_U32.unpack_from(record, len(record) + cpu_at)[0] if cpu_at else None
        if kind == records.THROTTLE:
            # The kernel counts samples between timer ticks, and an idle CPU has no ticks.
            self.throttled += cpu in self._busy_cpus
        elif kind == records.LOST:
            count = U64.unpack_from(record, 16)[0]
            self.lost += count
            self.scale.note_loss(cpu, count)
        else:  # At exit perf repeats the totals, with what no LOST record had room to tell.
            self._lost_at_exit += U64.unpack_from(record, 8)[0]
            if self._lost_at_exit > self.lost:
                self.scale.note_loss(None, self._lost_at_exit - self.lost)
                self.lost = self._lost_at_exit

    def _release(self, until_ns: int) -> None:
        """After perf has read every CPU's buffer again, nothing older than before can come."""
        if self.family is None:
            return
        self._waiting.sort(key=itemgetter(0))
        count = bisect.bisect_left(self._waiting, (until_ns + 1,))
        self._settled_ns = self._waiting[-1][0] if self._waiting else self._settled_ns
        if count and self._waiting[count - 1][0] > self.family.informed_ns:
            self._strangers.difference_update(self.family.inform())
        for entry in self._waiting[:count]:
            if entry[0] >= self.family.next_arrival_ns:
                self._admit(self.family, entry[0])
            self._keep_if_ours(self.family, *entry)
        del self._waiting[:count]
        self.spool.flush_if_due()

    def _stays_strange(self, pid: int, time_ns: int) -> bool:
        """A stranger may exec the target's program."""
        if self.family and time_ns > self.family.informed_ns:
            self._strangers.difference_update(self.family.inform())
        return pid in self._strangers

    def _admit(self, family: Family, time_ns: int) -> None:
        for one in family.admit_until(time_ns):
            if one.thread_names and self._binaries:
                found = Present(one.pid, dict(one.thread_names), list(one.areas))
                for kind, record in present_records([found], self.layouts[0], time_ns - 1):
                    self._keep_if_ours(family, time_ns - 1, kind, one.pid, record, NO_STACK_COPY)

    def _keep_if_ours(
        self, family: Family, time_ns: int, kind: int, pid: int, record: bytes, stack: StackCopy
    ) -> None:
        if kind == records.FORK:
            (parent,) = struct.unpack_from("=I", record, 12)
            if parent != pid:
                family.note_fork(pid, parent, time_ns)
            self._newborn.discard(pid)
            if parent not in family or not self._binaries:
                return
        elif kind == records.COMM and family.expected and records.is_exec(record):
            family.note_exec(pid, records.parse_name(record)[2], time_ns)
        # A sample has the kernel's number when its process, which may be anyone's, is exiting.
        if pid not in family and (pid != records.KERNEL_PID or abs(kind) == records.SAMPLE):
            if pid not in self._newborn and pid != records.KERNEL_PID and not family.expects(pid):
                self._strangers.add(pid)
            return
        if kind == -records.SAMPLE:
            self.own_samples += 1
            self.other_samples -= 1
        elif kind == records.MMAP2 and self._binaries:
            self._binaries.keep(records.parse_mapping(record, time_ns))
        elif kind == records.EXIT:
            self.scale.note_exit()
        if self.shorten:
            layout = records.layout_of(record, self.layouts) if stack.start else self.layouts[0]
            record, stack = self.shorten(abs(kind), pid, time_ns, record, stack, layout)
        spool = self.recent if self.recent and abs(kind) == records.SAMPLE else self.spool
        spool.add(time_ns, record, stack)
