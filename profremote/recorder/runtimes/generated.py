"""The generated code of a recording: where it lay, how to unwind it, and what it is called."""

from __future__ import annotations

import contextlib
import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from profremote.profile.model import JIT, Frame, Module, Profile, Table
from profremote.recorder.mappings import Mapping
from profremote.recorder.runtimes import kinds, names
from profremote.recorder.runtimes.image import write_image
from profremote.recorder.runtimes.maps import PerfMaps, Writer
from profremote.recorder.runtimes.names import Code
from profremote.symbols.elf import frame_rules

# Each Python function's trampoline calls this to run its bytecode.
EVALUATOR = "_PyEval_EvalFrameDefault"


class Region(NamedTuple):
    start: int
    end: int
    path: str
    """Of its image."""
    runtime: str
    codes: list[Code]


class GeneratedCode:
    """`add` every mapping, `write_images`, show perf the `region`s, and have its result `named`."""

    def __init__(self, maps: PerfMaps, folder: Path) -> None:
        self.maps = maps
        self._folder = folder / "generated"
        self._spans: dict[int, set[tuple[int, int]]] = {}
        self._paths: dict[int, set[str]] = {}
        self._programs: dict[int, Mapping] = {}
        """The first mapping of each process."""
        self._parents: dict[int, int] = {}
        self._regions: dict[int, list[Region]] = {}
        self._codes: dict[int, list[Code]] = {}

    def add(self, mapping: Mapping) -> None:
        if mapping.is_generated_code:
            self._spans.setdefault(mapping.pid, set()).add((mapping.start, mapping.end))
        elif mapping.executable:
            self._paths.setdefault(mapping.pid, set()).add(mapping.file.path)
            self._programs.setdefault(mapping.pid, mapping)

    def add_fork(self, pid: int, parent: int) -> None:
        self._parents[pid] = parent

    def add_exec(self, pid: int) -> None:
        self._parents[pid] = 0
        self._paths.pop(pid, None)

    def runtime(self, pid: int) -> str:
        return kinds.runtime_of(self._paths.get(self._line(pid)[-1], ()))

    def has_mapped(self, pid: int, part_of_name: str) -> bool:
        paths = self._paths.get(self._line(pid)[-1], ())
        return any(part_of_name in path.rpartition("/")[2] for path in paths)

    def writer(self, pid: int) -> Writer | None:
        return next(filter(None, map(self.maps.writers.get, self._line(pid))), None)

    def keeps_frame_pointers(self, pid: int) -> bool:
        writer = self.writer(pid)
        known = writer and writer.frame_pointers
        return self.maps.launched if known is None else bool(known)

    def write_images(self) -> None:
        for pid in self._spans:  # They are new only to one who saves a killed recorder's data.
            self.maps.notice(pid)
        self.maps.collect(again=False)
        for pid, spans in self._spans.items():
            entries = [code for one in reversed(self._line(pid)) for code in self._own_codes(one)]
            codes = list(names.latest(entries))
            starts = [code.start for code in codes]
            self._regions[pid] = [
                self._region(
                    pid, start, end, codes[bisect_left(starts, start) : bisect_left(starts, end)]
                )
                for start, end in _joined(spans)
            ]
        self._codes.clear()

    def region(self, mapping: Mapping) -> Region | None:
        """The one that overlaps a mapping of mere memory."""
        regions = [] if mapping.file.on_disk else self._regions.get(mapping.pid, [])
        position = bisect_left(regions, (mapping.end,)) - 1
        return (
            regions[position] if position >= 0 and regions[position].end > mapping.start else None
        )

    def named(self, printed: Profile) -> Profile:
        """With generated code named, in modules of its own: a script, or else the runtime."""
        regions = {region.path: region for found in self._regions.values() for region in found}
        if not regions:
            return printed
        modules = Table(printed.modules)
        frames: Table[Frame] = Table()
        python, evaluators = set(), set()
        numbers = []
        for frame in printed.frames:
            if region := regions.get(printed.modules[frame.module].path):
                function, script = _name_at(region, frame.offset or 0)
                compiles = region.runtime in (kinds.JAVA, kinds.NODE)
                path = script or (f"[{region.runtime} JIT]" if compiles else "[JIT]")
                frame = Frame(function, modules.intern(Module(path, kind=JIT)))
            numbers.append(frames.intern(frame))
            if region and region.runtime == kinds.PYTHON and frame.function:
                python.add(numbers[-1])
            elif frame.function.partition(".")[0] == EVALUATOR:
                evaluators.add(numbers[-1])
        stacks = []
        for stack in printed.stacks:
            stack = tuple(map(numbers.__getitem__, stack))
            if python:  # The time that a function's bytecode takes is that function's own.
                pairs = zip((-1, *stack), stack)
                stack = tuple(to for by, to in pairs if not (to in evaluators and by in python))
            stacks.append(stack)
        return dataclasses.replace(printed, modules=modules, frames=frames, stacks=Table(stacks))

    def _line(self, pid: int) -> list[int]:
        """The process, and those from which it has its code by a fork without an exec."""
        line = [pid]
        while parent := self._forked_from(line[-1]):
            if parent in line:
                break
            line.append(parent)
        return line

    def _forked_from(self, pid: int) -> int:
        if pid in self._parents:
            return self._parents[pid]
        writer = self.maps.writers.get(pid)
        parent = writer.parent if writer else 0
        own, parents = self._programs.get(pid), self._programs.get(parent)
        return parent if own and parents and own._replace(pid=parent) == parents else 0

    def _own_codes(self, pid: int) -> list[Code]:
        if pid not in self._codes:
            files = self.maps.writers[pid].files if pid in self.maps.writers else []
            self._codes[pid] = [code for file in files for code in names.read_map(file)]
        return self._codes[pid]

    def _region(self, pid: int, start: int, end: int, codes: list[Code]) -> Region:
        runtime = self.runtime(pid)
        path = self._folder / f"{pid}-{start:x}" / f"{runtime or 'other'}-JIT"
        symbols = ((one.start - start, min(one.end, end) - start, one.name) for one in codes)
        with contextlib.suppress(OSError):  # A full disk costs whole stacks, not the names.
            path.parent.mkdir(parents=True, exist_ok=True)
            write_image(path, end - start, self._rule(pid, runtime, codes), symbols)
        return Region(start, end, str(path), runtime, codes)

    def _rule(self, pid: int, runtime: str, codes: list[Code]) -> bytes:
        if not kinds.WRITES_UNWIND_DATA:
            return b""
        if codes and codes[0].name.startswith(b"py::"):
            return frame_rules.ONE_WORD
        if runtime == kinds.JAVA and not self.keeps_frame_pointers(pid):
            return frame_rules.NO_CALLER  # Left to guess, an unwinder makes callers up.
        return frame_rules.FRAME_POINTER


def _name_at(region: Region, address: int) -> tuple[str, str]:
    if address < region.start:  # Some versions of perf print offsets.
        address += region.start
    position = bisect_right(region.codes, (address + 1,)) - 1
    if position < 0 or address >= region.codes[position].end:
        return "", ""
    return names.readable(region.codes[position].name.decode(errors="replace"))


def _joined(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
