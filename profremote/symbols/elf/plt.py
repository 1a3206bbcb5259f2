"""Names the stubs through which a binary calls into libraries.

perf assumes that the stubs lie in the order of their relocations, which is often untrue. Here each
stub is decoded, to see which slot of the global offset table it jumps through.
"""

from __future__ import annotations

import re
import struct
from functools import cache
from typing import Callable

from profremote.symbols.elf.file import (
    EM_AARCH64,
    EM_X86_64,
    SHT_DYNSYM,
    SHT_RELA,
    ElfFile,
    Section,
    string_at,
)

_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_X86_JUMP = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb....)?\xf2?\xff\x25(....)", re.DOTALL)
_AARCH64_BTI = 0xD503245F

Stub = tuple[int, int, int]
"""Its address and size, and the address of its slot."""


class Stubs:
    def __init__(self, binary: ElfFile, name_at: Callable[[int], str]) -> None:
        self._binary = binary
        self._name_at = name_at
        self._sections = [s for s in binary.sections if s.name in _SECTIONS and s.is_code]
        self._names = cache(lambda table: binary.contents(binary.linked(table)))
        self._relocations = cache(self._read_relocations)
        self.is_understood = binary.is_64_bit and binary.machine in (EM_X86_64, EM_AARCH64)

    def holds(self, address: int) -> bool:
        return any(section.holds(address) for section in self._sections)

    def at(self, address: int) -> tuple[str, int, int] | None:
        """The stub's name, address and size."""
        if not self.is_understood:
            return None
        section = next(section for section in self._sections if section.holds(address))
        decode = self._x86_stub if self._binary.machine == EM_X86_64 else self._aarch64_stub
        stub = decode(section, address)
        name = self._callee(stub[2]) if stub else ""
        return (f"{name}@plt", stub[0], stub[1]) if stub and name else None

    def _code(self, section: Section, address: int, size: int) -> bytes:
        position = address - section.address
        if position < 0:
            return b""
        return self._binary.read(section.offset + position, min(size, section.size - position))

    def _x86_stub(self, section: Section, address: int) -> Stub | None:
        # Where the section does not say, a jump padded by a two-byte no-op marks short stubs.
        short = self._code(section, section.address, 8)[6:] == b"\x66\x90"
        size = 8 if short or section.entry_size == 8 else 16
        start = address - (address - section.address) % size
        jump = _X86_JUMP.match(self._code(section, start, size))
        if not jump:
            return None
        return start, size, start + jump.end() + int.from_bytes(jump[1], "little", signed=True)

    def _aarch64_stub(self, section: Section, address: int) -> Stub | None:
        """Looks back for `adrp x16, PAGE; ldr x17, [x16, OFFSET]`."""
        address &= ~3
        if self._code(section, address, 4) == struct.pack("<I", _AARCH64_BTI):
            address += 4
        for start in range(address, address - 24, -4):
            code = self._code(section, start, 8)
            if len(code) < 8:
                continue
            adrp, ldr = struct.unpack("<II", code)
            if adrp & 0x9F00001F == 0x90000010 and ldr & 0xFFC003FF == 0xF9400211:
                pages = (adrp >> 5 & 0x7FFFF) << 2 | adrp >> 29 & 3
                pages -= (pages & 1 << 20) << 1
                return start, 16, (start & ~0xFFF) + (pages << 12) + (ldr >> 10 & 0xFFF) * 8
        return None

    def _callee(self, slot: int) -> str:
        # The second table is mostly of data, and can be a hundred times as long.
        found = self._relocations(".rela.plt").get(slot) or self._relocations(".rela.dyn").get(slot)
        number, addend = found or (0, 0)
        if not number:  # An ifunc of this same file, known by its resolver's address.
            return self._name_at(addend) if addend else ""
        table = self._binary.symbol_section(SHT_DYNSYM)
        if table is None or (number + 1) * table.entry_size > table.size:
            return ""
        only = table._replace(
            offset=table.offset + number * table.entry_size, size=table.entry_size
        )
        return string_at(self._names(table), next(self._binary.symbols(only))[2])

    def _read_relocations(self, name: str) -> dict[int, tuple[int, int]]:
        binary = self._binary
        tables = [s for s in binary.sections if s.name in (".got", ".got.plt")]
        low = min((table.address for table in tables), default=0)
        high = max((table.address + table.size for table in tables), default=0)
        return {
            slot: (number, addend)
            for section in binary.sections
            if section.type == SHT_RELA and section.name == name
            for slot, number, addend in binary.relocations(section)
            if low <= slot < high
        }
