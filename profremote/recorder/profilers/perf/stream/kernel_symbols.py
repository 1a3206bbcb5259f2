"""Names the kernel's addresses, from one reading of /proc/kallsyms.

Each perf process would read all of it twice, which takes longer than the rest of a short run.
"""

from __future__ import annotations

import bisect
import contextlib
import dataclasses
import os
import struct
import threading
from pathlib import Path
from typing import NamedTuple

from profremote.profile.model import KERNEL, Frame, Module, Profile, Table
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.records import HEADER, U64, Layout
from profremote.system import children

_KERNEL = "[kernel.kallsyms]"
_IN_KERNEL = 1
_LOWEST = 1 if os.uname().machine == "s390x" else 1 << 63
KERNEL_PART, USER_PART = (U64.pack((1 << 64) - marker) for marker in (128, 512))
_LONGEST_FUNCTION = 1 << 17


class _Symbol(NamedTuple):
    address: int
    name: str
    module: str


class KernelSymbols:
    """`note` the samples, show perf the `few_for_perf`, and have its result `named`."""

    def __init__(self, source: Path = Path("/proc/kallsyms")) -> None:
        self._source = source
        self._chains: set[bytes] = set()
        self._reading = threading.Lock()
        self._lines: list[bytes] | None = None
        self._symbols: dict[bytes, _Symbol] = {}

    def note(self, sample: bytes, layout: Layout) -> None:
        start = layout.head_size + U64.size
        if layout.sample_type & records.CALLCHAIN and sample.startswith(KERNEL_PART, start):
            end = start + U64.size * U64.unpack_from(sample, layout.head_size)[0]
            self.add(sample[start + U64.size : end].partition(USER_PART)[0])

    def add(self, addresses: bytes) -> None:
        self._chains.add(addresses)

    def read_meanwhile(self) -> None:
        """The kernel takes about as long to list them as we to go through a short recording."""
        threading.Thread(target=self._read, daemon=True).start()

    def few_for_perf(self, path: Path) -> Path:
        """Writes the symbols that were sampled, as if they were all the kernel's own."""
        addresses = {one for chain in self._chains for (one,) in U64.iter_unpack(chain)}
        # A caller is looked up within its call.
        found = {self._symbol_at(address - back) for address in addresses for back in (0, 1)}
        rows = sorted((one.address, one.name) for one in found if one)
        lines = [f"{address:016x} T {name}\n" for address, name in rows]
        with contextlib.suppress(OSError):  # A full disk costs perf's own report its names.
            path.write_text("".join(lines))
        return path

    def named(self, printed: Profile) -> Profile:
        modules = Table(printed.modules)

        def with_name(frame: Frame) -> Frame:
            if printed.modules[frame.module].kind != KERNEL or frame.offset is None:
                return frame
            _, name, module = self._symbol_at(frame.offset) or (0, "", _KERNEL)
            return Frame(name, modules.intern(Module(module, kind=KERNEL)), frame.offset)

        frames = Table(map(with_name, printed.frames))
        return dataclasses.replace(printed, modules=modules, frames=frames)

    def forget(self) -> None:
        """They take 10 MB, and can be read again."""
        self._lines = None

    def _read(self) -> list[bytes]:
        """Addresses have one width, so the lines sort by them."""
        with self._reading:
            if self._lines is None:
                try:
                    self._lines = sorted(_contents(self._source).splitlines())
                except OSError:
                    self._lines = []
            return self._lines

    def _symbol_at(self, address: int) -> _Symbol | None:
        lines = self._read()
        end = bisect.bisect_right(lines, b"%016x~" % address)
        while end and address - int(start := lines[end - 1][:16], 16) < _LONGEST_FUNCTION:
            if symbol := self._symbols.get(start):
                return symbol
            first = bisect.bisect_left(lines, start, 0, end)
            aliases = [line.decode(errors="replace").split() for line in lines[first:end]]
            # The letter says that it is code. arm64 marks where code begins with `$x`.
            if code := [one for one in aliases if one[1] in "TtWw" and one[2][0] != "$"]:
                _, _, name, *module = min(code, key=_plainest)
                self._symbols[start] = _Symbol(int(start, 16), name, "".join(module) or _KERNEL)
                return self._symbols[start]
            end = first
        return None


def _contents(source: Path) -> bytes:
    """It comes a page at a time, and after each a thread of ours would wait for Python's lock."""
    with contextlib.suppress(OSError), open(os.memfd_create("kallsyms"), "rb") as copy:
        if not children.spawn(["cat", str(source)], stdout=copy).wait():
            copy.seek(0)
            return copy.read()
    return source.read_bytes()


def kernel_mapping(layout: Layout) -> bytes:
    """perf writes none when it may not read the symbols. This one spans the modules too.

    With an offset, perf would look for a symbol at it, and without that leave all others no size.
    """
    name = _KERNEL.encode()
    body = struct.pack("=IIQQQ", records.KERNEL_PID, 0, _LOWEST, (1 << 64) - 1 - _LOWEST, 0)
    body += name + bytes(8 - len(name) % 8 + 8 * len(layout.from_end))
    return HEADER.pack(records.MMAP, _IN_KERNEL, HEADER.size + len(body)) + body


def _plainest(alias: list[str]) -> tuple[bool, int, int]:
    _, letter, name = alias[:3]
    return letter in "Ww", len(name) - len(name.lstrip("_")), -len(name)
