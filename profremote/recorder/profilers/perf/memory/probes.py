"""The kernel's events: one that logs each page fault, and a ladder of those that take stacks."""

from __future__ import annotations

import contextlib
import errno
import os
import random
import resource
from collections.abc import Sequence
from typing import NamedTuple

from profremote.contract.options import Options
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.recorder.profilers.perf import access, syscalls
from profremote.recorder.profilers.perf.memory.rings import open_ring
from profremote.recorder.profilers.perf.sampling import plan
from profremote.recorder.profilers.perf.sampling.rings import Ring
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.records import HEADER, U64, Layout
from profremote.system import procfs
from profremote.units import KB, MB

# The first comes before the kernel handles a fault, and the second after it. So a sample knows its
# page, and is always later than its own entry in the log.
PAGE_FAULTS, _MINOR_FAULTS = 2, 5
PHYSICAL_ADDRESS, PAGE_SIZE = 1 << 19, 1 << 22
"""The last fields of a sample. The first needs root, and the second Linux 5.11."""
_LOGGED = records.TID | records.TIME | records.ADDR
_HEAD = _LOGGED | records.IDENTIFIER | records.IP | records.CPU
_STACK = records.CALLCHAIN | records.REGS_USER | records.STACK_USER | records.DATA_SRC
_NO_KERNEL_CHAIN, _NO_USER_CHAIN = 1 << 21, 1 << 22
_LARGEST_COPY, _FEW_STACKS, _LOG_BYTES = 63 * KB, 128 * KB, 4 * MB
# One prime of each is drawn, so that no cycle of work keeps step with two recordings.
_RUNGS = (
    (1,),
    (3, 5),
    (11, 13),
    (29, 31, 37),
    (83, 89, 97),
    (239, 241, 251),
    (701, 709, 719),
    (2111, 2113, 2129),
    (6311, 6317, 6323),
    (40009, 40013, 40031),
)
_RESERVE_PERIOD, _RESERVE_BELOW = 23, 10
_MOST_DESCRIPTORS = 100_000


class Rings(NamedTuple):
    log: Ring
    stacks: Ring
    reserve: Ring
    """Sparser stacks beside the fastest rungs, which a burst outruns within a millisecond."""


class Probes:
    def __init__(self, options: Options, model: Layout, pids: Sequence[int] | None) -> None:
        """On whole CPUs, or on the threads of `pids`. Stacks are taken as `model` takes them."""
        self.periods = [random.choice(primes) for primes in _RUNGS[:: 1 if pids is None else 2]]
        self.period_of: dict[int, int] = {}
        """By the id of an event."""
        self.rings: list[Rings] = []
        """Of each CPU."""
        self.period = 0
        """The one in force; 0 while no stacks are taken."""
        self.sees_kernel = access.may_sample_kernel()
        """Whether faults within a system call count, as when `read` fills a new buffer."""
        self._flags = syscalls.DISABLED | (0 if self.sees_kernel else syscalls.EXCLUDE_KERNEL)
        self._flags |= 0 if pids is None else syscalls.INHERIT
        self._model = model
        self.copied = min(plan.stack_copy_bytes(options), _LARGEST_COPY)
        self._logs: list[int] = []
        self._rungs: dict[int, list[int]] = {one: [] for one in (_RESERVE_PERIOD, *self.periods)}
        self.extras = [one for one in (PHYSICAL_ADDRESS, PAGE_SIZE) if self._offers(one)]
        try:
            size = plan.waits_buffer_bytes(options)
            self._open(
                size if access.lockable_bytes(1) is None else max(size // 4, _FEW_STACKS), pids
            )
        except BaseException:
            self.close()
            raise

    @property
    def description(self) -> bytes:
        """An ATTR record for the samples as they are spooled, which is without `extras`."""
        attributes = self._sampling(1, 0)
        return HEADER.pack(records.ATTR, 0, 16 + len(attributes)) + attributes + U64.pack(1)

    def start_log(self) -> None:
        for event in self._logs:
            syscalls.switch_event(event, True)

    def faults_counted(self) -> int:
        """Those that the log had no room for too."""
        return sum(U64.unpack(os.read(event, U64.size))[0] for event in self._logs)

    def turn_to(self, period: int) -> None:
        """A switch reaches inherited events, and keeps their counts; a new period does neither."""
        if period == self.period:
            return
        old, new = _switched_on(self.period), _switched_on(period)
        for place in range(len(self._logs)):
            for rung in (*(old - new), *(new - old)):
                syscalls.switch_event(self._rungs[rung][place], rung in new)
        self.period = period

    def close(self) -> None:
        for events in (self._logs, *self._rungs.values()):
            while events:
                os.close(events.pop())
        while self.rings:
            for ring in self.rings.pop():
                ring.close()

    def _sampling(self, period: int, extras: int) -> bytes:
        return syscalls.sampling_attributes(
            _MINOR_FAULTS,
            self._flags | _NO_KERNEL_CHAIN | (_NO_USER_CHAIN if self.copied else 0),
            period=period,
            fields=_HEAD | self._model.sample_type & _STACK | extras,
            registers=self._model.registers,
            stack_bytes=self.copied,
        )

    def _offers(self, field: int) -> bool:
        with contextlib.suppress(OSError):
            os.close(syscalls.open_described(self._sampling(1, field), 0, -1))
            return True
        return False

    def _open(self, ring_bytes: int, pids: Sequence[int] | None) -> None:
        threads = [-1] if pids is None else [tid for pid in pids for tid in procfs.threads(pid)]
        room = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2, _MOST_DESCRIPTORS)
        if len(threads) > (most := max(1, room // procfs.cpu_count() // (len(self._rungs) + 1))):
            raise ProfremoteError(
                f"The target has {len(threads):,} threads, and on this host the page faults of "
                f"{most:,} can be followed one by one.",
                worded("Run with sudo and without {--scope process}."),
                code="too_many_threads",
            )
        for cpu in _online_cpus():
            with contextlib.ExitStack() as undo:
                sizes = min(ring_bytes, _LOG_BYTES), ring_bytes, ring_bytes
                rings = (
                    undo.enter_context(contextlib.closing(open_ring(cpu, one))) for one in sizes
                )
                self.rings.append(Rings(*rings))
                undo.pop_all()
            for thread in threads:
                with contextlib.suppress(ProcessLookupError):
                    self._open_on(thread, cpu, self.rings[-1])

    def _open_on(self, thread: int, cpu: int, rings: Rings) -> None:
        logging = syscalls.sampling_attributes(PAGE_FAULTS, self._flags, period=1, fields=_LOGGED)
        wanted = [logging, *(self._sampling(period, sum(self.extras)) for period in self._rungs)]
        outputs = [rings.log, rings.reserve, *[rings.stacks] * len(self.periods)]
        with contextlib.ExitStack() as undo:
            events = []
            for attributes, ring in zip(wanted, outputs):
                events.append(syscalls.open_described(attributes, thread, cpu))
                undo.callback(os.close, events[-1])
                syscalls.send_output(events[-1], ring.descriptor)
            self.period_of.update(zip(map(syscalls.event_id, events[1:]), self._rungs))
            undo.pop_all()
        for kept, event in zip((self._logs, *self._rungs.values()), events):
            kept.append(event)


def _switched_on(period: int) -> set[int]:
    if not period:
        return set()
    return {period, _RESERVE_PERIOD} if period < _RESERVE_BELOW else {period}


def _online_cpus() -> list[int]:
    """Not from /sys, which a container may lack."""
    lines = (line.split(None, 1)[0] for line in procfs.read(".", "stat").splitlines())
    cpus = [int(name[3:]) for name in lines if name.startswith("cpu") and name[3:]]
    if not cpus:
        raise OSError(errno.ENOENT, "/proc/stat names no CPU")
    return cpus
