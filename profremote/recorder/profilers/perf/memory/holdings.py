"""Looks at what one process has gained since the start, by the claims and by the kernel's count."""

from __future__ import annotations

import contextlib
import re
import time
from typing import NamedTuple

from profremote.recorder.profilers.perf.memory import blocks, claims, pages
from profremote.recorder.profilers.perf.memory.pages import PAGE, Baseline, PageMap, Size
from profremote.recorder.profilers.perf.memory.reader import FaultReader
from profremote.system import procfs
from profremote.system.procfs import Process
from profremote.units import MB

_SEARCHED_BELOW, _LEAST_SEARCHED_FOR = 0.9, 2 * MB
_MOST_EXPLAINED = 1.5
_JEMALLOC_GIVES_BACK = re.compile(r"MALLOC_CONF=(.*,)?dirty_decay_ms:0(,.*)?")
_OTHER_ALLOCATOR = re.compile(r"/lib(je|tc|mi)malloc")


class Look(NamedTuple):
    held: dict[int, int]
    """Bytes by the number of a sample."""
    size: Size
    grown: Size
    freed: dict[int, bool]
    """By the number of a sample, for those whose blocks could be checked."""


class Holdings:
    def __init__(self, process: Process) -> None:
        self.process = process
        self.first_seen = self.last_seen = time.monotonic()
        self.was_there = False
        """At the start."""
        self.size = self._start = Size()
        self.look: Look | None = None
        self.refused = False
        self.gives_back = _gives_back(process.pid)
        self._baseline = Baseline()
        self._program = _program(process.pid)
        self._forked = self._program == _program(process.parent)

    def take_baseline(self, deadline: float) -> bool:
        """Whether there was time for all of it."""
        self.was_there, self._forked = True, False
        try:
            self._baseline.read(self.process.pid, deadline)
        except OSError as error:
            self.refused = isinstance(error, PermissionError)
            return not isinstance(error, TimeoutError)
        return True

    def count_from_now(self) -> None:
        self.size = self._start = pages.size_of(self.process.pid) or Size()

    def measure(self) -> bool:
        """Whether it still lives."""
        if not (size := pages.size_of(self.process.pid)):
            return False
        if (program := _program(self.process.pid)) and program != self._program:
            self._program, self._forked = program, False
            self.gives_back = _gives_back(self.process.pid)
            self._baseline, self._start, self.look = Baseline(), Size(), None
        self.size, self.last_seen = size, time.monotonic()
        return True

    @property
    def unseen_growth(self) -> int:
        return self.size.private - (self.look.size if self.look else self._start).private

    def look_again(self, reader: FaultReader, deadline: float) -> bool:
        """False if it has gone meanwhile, and then the earlier look stands."""
        try:
            with contextlib.closing(PageMap(self.process.pid)) as page_map:
                self.look = self._look(page_map, reader, deadline)
        except OSError as error:
            self.refused = isinstance(error, PermissionError) and self.measure()
            return False
        return True

    def _look(self, page_map: PageMap, reader: FaultReader, deadline: float) -> Look:
        pid = self.process.pid
        grown = Size(*(now - then for now, then in zip(self.size, self._start)))
        if self._forked and (unshared := pages.unshared_bytes(pid)) is not None:
            grown = grown._replace(private=min(grown.private, unshared))
        if pid not in reader.claims:
            return Look({}, self.size, grown, {})
        own = reader.claims[pid]
        with reader.caught_up():
            standing = own.standing()
        held = claims.resident(page_map, standing, self._baseline)
        with reader.caught_up():
            held = {claim: held[claim] for claim in own.standing() if claim in held}
            missing = grown.private - sum(held.values())
            is_short = missing > max((1 - _SEARCHED_BELOW) * grown.private, _LEAST_SEARCHED_FOR)
            by_frame = own.by_frame() if is_short else {}
        checkable = () if self._forked else held  # Its faults may be copies of its parent's heap.
        freed = blocks.freed_blocks(pid, page_map, checkable, self._baseline)
        if by_frame:
            seen = list(claims.sightings(page_map, by_frame, deadline))
            with reader.caught_up():
                moved = {
                    claim: claim.faults * claim.pages * PAGE
                    for claim, page in seen
                    if claim not in held and own.may_have_moved(claim, page)
                }
            # Memory that comes without faults, as from mlock, may be made of pages that were freed.
            if sum(moved.values()) <= _MOST_EXPLAINED * missing:
                held.update(moved)
        return Look({claim.number: size for claim, size in held.items()}, self.size, grown, freed)


def _gives_back(pid: int) -> bool:
    """Whether its allocator was told to give freed pages back, as the verdict advises."""
    settings = procfs.read(pid, "environ").split("\0")
    if any(map(_JEMALLOC_GIVES_BACK.fullmatch, settings)):
        return True
    return "MALLOC_TOP_PAD_=0" in settings and not _OTHER_ALLOCATOR.search(procfs.read(pid, "maps"))


def _program(pid: int) -> str:
    """The same after a fork, and another after an exec."""
    return (vector := procfs.read(pid, "auxv").strip("\0")) and vector + procfs.link(pid, "exe")
