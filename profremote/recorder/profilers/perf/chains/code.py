"""Knows, while recording, which code each of the target's processes has at which address."""

from __future__ import annotations

import contextlib
import os
import struct
import time
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from profremote.recorder.profilers.perf.chains.steps import UNKNOWN, Step, Steps
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.present import Present
from profremote.recorder.target.binaries import Binaries, MappedFile, Mapping
from profremote.symbols.elf.file import ElfError, ElfFile
from profremote.system import procfs
from profremote.system.procfs import DELETED, Area

_VDSO = "[vdso]"
_MOST_MAPPINGS = _MOST_ENDED = 1000
_MOST_REMEMBERED = 30_000

Space = tuple[Mapping, ...]
"""The newest mapping comes first. A child shares its parent's until one of them maps more."""
_FILES: WeakKeyDictionary[Binaries, dict[MappedFile, Steps | None]] = WeakKeyDictionary()
"""Read once for a whole run."""


class Code:
    """To be told of the processes that are there, and then of all records in the order of time."""

    def __init__(self, binaries: Binaries) -> None:
        self._binaries = binaries
        self._spaces: dict[int, Space] = {}
        self._ended: dict[int, None] = {}
        self._files = _FILES.setdefault(binaries, {})
        self._mapped: dict[Mapping, Steps | None] = {}
        self._known: dict[int, tuple[Space, dict[int, Step]]] = {}
        """By the identity of a space, which is held so that no other gets it."""
        self._remembered = 0

    def add_present(self, processes: Iterable[Present]) -> None:
        alike: dict[tuple[Area, ...], Space] = {}
        now_ns = time.monotonic_ns()
        for pid, _, areas in processes:
            code = tuple(area for area in areas if area.executable)
            if code not in alike:
                alike[code] = tuple(Mapping.of(area, pid, now_ns) for area in code)
            self._spaces[pid] = alike[code]

    def note(self, kind: int, pid: int, time_ns: int, record: bytes) -> None:
        if kind == records.MMAP2:
            if (mapping := records.parse_mapping(record, time_ns)).executable:
                space = (mapping, *self._spaces.get(pid, ()))
                self._spaces[pid] = _thinned(space) if len(space) > _MOST_MAPPINGS else space
        elif kind == records.COMM and records.is_exec(record):
            self._spaces[pid] = ()
        elif kind in (records.FORK, records.EXIT):
            parent, tid = struct.unpack_from("=II", record, 12)
            if kind == records.FORK and parent != pid:
                self._spaces[pid] = self._spaces.get(parent, ())
                self._ended.pop(pid, None)
            elif kind == records.EXIT and tid == pid:
                self._note_end(pid)

    def space(self, pid: int) -> Space:
        return self._spaces.get(pid, ())

    def known_steps(self, pid: int) -> dict[int, Step]:
        """By address, those that `step_at` has found. To be asked anew for each sample."""
        if self._remembered > _MOST_REMEMBERED:
            self._known, self._mapped, self._remembered = {}, {}, 0
        space = self._spaces.get(pid, ())
        if id(space) not in self._known:
            self._known[id(space)] = space, {}
            self._remembered += len(space)
        return self._known[id(space)][1]

    def step_at(self, pid: int, address: int) -> Step:
        step = UNKNOWN
        if (mapping := self._mapping_at(pid, address)) and (steps := self._steps_of(mapping)):
            step = steps.at(address - mapping.start + mapping.offset)
        self.known_steps(pid)[address] = step
        self._remembered += 1
        return step

    def forget(self) -> None:
        """All unwind data of the run."""
        for cache in (self._known, self._mapped, self._files):
            cache.clear()

    def module_at(self, pid: int, address: int) -> str:
        mapping = self._mapping_at(pid, address)
        if not mapping or mapping.is_generated_code:
            return "generated code" if mapping else "unmapped code"
        name = os.path.basename(mapping.file.path.removesuffix(DELETED))
        return name.encode(errors="replace").decode()

    def _mapping_at(self, pid: int, address: int) -> Mapping | None:
        space = self._spaces.get(pid, ())
        return next((one for one in space if one.start <= address < one.end), None)

    def _steps_of(self, mapping: Mapping) -> Steps | None:
        if mapping not in self._mapped:
            is_vdso = mapping.file.path == _VDSO
            build = (mapping.file, "") if is_vdso else self._binaries.running_build(mapping)
            if build and build[0] not in self._files:
                with contextlib.suppress(ElfError, OSError):
                    self._files[build[0]] = Steps(_own_vdso() if is_vdso else ElfFile(build[1]))
                self._files.setdefault(build[0], None)
            self._mapped[mapping] = self._files[build[0]] if build else None
        return self._mapped[mapping]

    def _note_end(self, pid: int) -> None:
        """Of its main thread, which others may outlive."""
        self._ended[pid] = None
        if len(self._ended) > _MOST_ENDED:
            oldest = next(iter(self._ended))
            del self._ended[oldest]
            if not procfs.process(oldest):
                self._spaces.pop(oldest, None)


def _thinned(space: Space) -> Space:
    """A library that is loaded again and again must not push out the program itself."""
    newest: dict[tuple[int, int], Mapping] = {}
    for mapping in space:
        newest.setdefault((mapping.start, mapping.end), mapping)
    return tuple(newest.values())[: _MOST_MAPPINGS * 9 // 10]


def _own_vdso() -> ElfFile:
    """All 64-bit processes have the same."""
    content = b""
    for area in procfs.areas(os.getpid()):
        if area.path == _VDSO:
            with open("/proc/self/mem", "rb", buffering=0) as memory:
                content = os.pread(memory.fileno(), area.end - area.start, area.start)
    return ElfFile(_VDSO, content)
