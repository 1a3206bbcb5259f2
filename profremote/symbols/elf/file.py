"""Reads ELF files of either width and byte order, without binutils and without trusting them."""

from __future__ import annotations

import os
import struct
import weakref
import zlib
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from profremote.errors import ProfremoteError
from profremote.symbols.elf.unwind import UnwindTable
from profremote.system.descriptors import open_regular
from profremote.units import MB, format_size

MAX_TABLE_BYTES = 512 * MB
MAX_MINI_DEBUG_BYTES = 128 * MB

EM_ARM, EM_X86_64, EM_AARCH64 = 40, 62, 183
SHT_SYMTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 2, 4, 7, 8, 11
STT_NOTYPE, STT_FUNC, STT_GNU_IFUNC = 0, 2, 10
STB_LOCAL, STB_GLOBAL = 0, 1
_PT_LOAD, _PT_NOTE, _PT_GNU_EH_FRAME = 1, 4, 0x6474E550
_PF_X, _PF_W = 1, 2
_SHF_EXECINSTR = 4
_SHN_XINDEX = 0xFFFF
_NT_GNU_BUILD_ID = 3
_MAX_NOTE_BYTES = 1 << 16
_MAX_NOTES = 64


class ElfError(ProfremoteError):
    default_code = "bad_elf"


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _PF_X)

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & _PF_W)


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _SHF_EXECINSTR)

    def holds(self, address: int) -> bool:
        return self.address <= address < self.address + self.size


RawSymbol = tuple[int, int, int, int, int]
"""Address, size, position of the name, the type and binding byte, and section number."""


class ElfFile:
    """An open ELF file. Whatever is wrong with it raises `ElfError`, at once or when first read."""

    def __init__(self, path: Path | str, content: bytes | None = None) -> None:
        """With `content`, that is the file, and `path` only names it in errors."""
        self.path = Path(path)
        self._content = content
        if content is None:
            self._open()
        else:
            self._size = len(content)
        identity = self.read(0, min(16, self._size))
        if len(identity) < 16 or identity[:4] != b"\x7fELF":
            raise ElfError(f"{self.path} is not an ELF file.")
        if identity[4] not in (1, 2) or identity[5] not in (1, 2):
            raise self._damaged("its width or byte order is unknown")
        self.is_64_bit = identity[4] == 2
        self.byte_order = "<" if identity[5] == 1 else ">"
        header = self._layout("2xH4xWWW6xHHHHH")
        (
            self.machine,
            self.entry_point,
            self._segments_at,
            self._sections_at,
            self._segment_size,
            self._segment_count,
            self._section_size,
            self._section_count,
            self._names_section,
        ) = header.unpack(self.read(16, header.size))

    def _open(self) -> None:
        try:
            self.descriptor = open_regular(self.path)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise ElfError(f"Cannot read {self.path}: {reason}.") from None
        weakref.finalize(self, os.close, self.descriptor)
        status = self.status
        self._size, self._written_ns = status.st_size, status.st_mtime_ns

    def _damaged(self, how: str) -> ElfError:
        return ElfError(f"{self.path} is damaged: {how}.", "Get a fresh copy of the file.")

    def _layout(self, fields: str) -> struct.Struct:
        """A `struct` layout in which W is a word of the file's width."""
        return struct.Struct(self.byte_order + fields.replace("W", "Q" if self.is_64_bit else "I"))

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise self._damaged("it is cut short")
        if size > MAX_TABLE_BYTES:
            raise ElfError(f"{self.path} has a table over {format_size(MAX_TABLE_BYTES)}.")
        if self._content is not None:
            return self._content[offset : offset + size]
        try:
            # Not mmap: a file that shrinks meanwhile would kill us with SIGBUS.
            data = os.pread(self.descriptor, size, offset)
        except OSError as error:
            raise ElfError(f"Cannot read {self.path}: {error.strerror}.") from None
        if len(data) < size:
            raise self._damaged("it is cut short")
        return data

    def _rows(self, fields: str, offset: int, size: int, count: int) -> Iterator[tuple[Any, ...]]:
        layout = self._layout(fields)
        if count and size != layout.size:
            raise self._damaged("a table has entries of the wrong size")
        return layout.iter_unpack(self.read(offset, size * count) if count else b"")

    @cached_property
    def segments(self) -> list[Segment]:
        place = (self._segments_at, self._segment_size, self._segment_count)
        if self.is_64_bit:
            return [Segment(*row) for row in self._rows("IIQQ8xQQQ", *place)]
        return [
            Segment(kind, flags, offset, address, stored, size, alignment)
            for kind, offset, address, stored, size, flags, alignment in self._rows(
                "III4xIIII", *place
            )
        ]

    @cached_property
    def sections(self) -> list[Section]:
        if not self._sections_at:
            return []
        table = ("IIWWWWIIWW", self._sections_at, self._section_size)
        # Numbers too large for the file's header are kept in the first section's.
        first = Section(*next(self._rows(*table, 1)))
        rows = list(self._rows(*table, self._section_count or first.size))
        index = first.link if self._names_section == _SHN_XINDEX else self._names_section
        if index >= len(rows):
            raise self._damaged("its section names are missing")
        names = self.contents(Section(*rows[index]))
        return [Section(string_at(names, row[0], 256), *row[1:]) for row in rows]

    def section(self, name: str) -> Section | None:
        """The section, if this file holds its contents: a debug file lists more than it holds."""
        return next(
            (s for s in self.sections if s.name == name and s.type != SHT_NOBITS and s.size), None
        )

    def contents(self, section: Section) -> bytes:
        return b"" if section.type == SHT_NOBITS else self.read(section.offset, section.size)

    def linked(self, section: Section) -> Section:
        if section.link >= len(self.sections):
            raise self._damaged(f"{section.name} refers to a missing section")
        return self.sections[section.link]

    @cached_property
    def build_id(self) -> str:
        """In hexadecimal; empty when the file has none."""
        places = [(s.offset, s.size, s.alignment) for s in self.sections if s.type == SHT_NOTE] or [
            (s.offset, s.file_size, s.alignment) for s in self.segments if s.type == _PT_NOTE
        ]
        header = self._layout("III")
        for offset, size, alignment in places[:_MAX_NOTES]:
            notes = self.read(offset, min(size, _MAX_NOTE_BYTES))
            step = 8 if alignment == 8 else 4
            at = 0
            while at + header.size <= len(notes):
                owner_size, value_size, kind = header.unpack_from(notes, at)
                owner = at + header.size
                value = _round_up(owner + owner_size, step)
                if kind == _NT_GNU_BUILD_ID and notes[owner : owner + owner_size] == b"GNU\0":
                    return notes[value : value + value_size].hex()
                at = _round_up(value + value_size, step)
        return ""

    @cached_property
    def has_symtab(self) -> bool:
        """Whether it has the full symbol table, which `strip` removes."""
        return self.symbol_section(SHT_SYMTAB) is not None

    @cached_property
    def has_dwarf(self) -> bool:
        return bool(self.section(".debug_info") or self.section(".zdebug_info"))

    @cached_property
    def has_code(self) -> bool:
        """False for a separate debug file."""
        code = [section for section in self.sections if section.is_code]
        return not code or any(section.type != SHT_NOBITS for section in code)

    @cached_property
    def debuglink(self) -> tuple[str, int] | None:
        """The name and the CRC-32 of the separate debug file."""
        section = self.section(".gnu_debuglink")
        if section is None or section.size < 8:
            return None
        data = self.contents(section)
        return string_at(data, 0), self._layout("I").unpack(data[-4:])[0]

    @cached_property
    def shared_debug_link(self) -> tuple[str, str] | None:
        """The name and build-id of the file into which dwz moved part of the DWARF."""
        section = self.section(".gnu_debugaltlink")
        if section is None:
            return None
        name, _, build_id = self.contents(section).partition(b"\0")
        return os.fsdecode(name), build_id.hex()

    @property
    def status(self) -> os.stat_result:
        return os.fstat(self.descriptor)

    @property
    def was_overwritten(self) -> bool:
        """Since it was opened, as by `cp`."""
        if self._content is not None:
            return False
        status = self.status
        return (status.st_size, status.st_mtime_ns) != (self._size, self._written_ns)

    def is_at(self, path: str) -> bool:
        """Whether `path` leads to this very file."""
        try:
            return os.path.samestat(os.stat(path), self.status)
        except (OSError, ValueError):
            return False

    def crc32(self) -> int:
        crc = 0
        for offset in range(0, self._size, MB):
            crc = zlib.crc32(self.read(offset, min(MB, self._size - offset)), crc)
        return crc

    @cached_property
    def mini_debug_info(self) -> ElfFile | None:
        """The compressed table of unexported functions that Fedora and RHEL leave in binaries."""
        section = self.section(".gnu_debugdata")
        if section is None:
            return None
        try:
            import lzma
        except ImportError:  # An optional part of Python.
            return None
        unpacker = lzma.LZMADecompressor(memlimit=MAX_MINI_DEBUG_BYTES)
        try:
            content = unpacker.decompress(self.contents(section), MAX_MINI_DEBUG_BYTES)
        except lzma.LZMAError:
            raise self._damaged("its MiniDebugInfo cannot be unpacked") from None
        return ElfFile(self.path, content)

    def symbol_section(self, kind: int) -> Section | None:
        return next((s for s in self.sections if s.type == kind and s.size > s.entry_size), None)

    def symbols(self, table: Section) -> Iterator[RawSymbol]:
        """The entries of a symbol table. Their names are in the section that it is `linked` to."""
        place = (table.offset, table.entry_size, table.size // max(table.entry_size, 1))
        if self.is_64_bit:
            return map(itemgetter(3, 4, 0, 1, 2), self._rows("IBxHQQ", *place))
        return map(itemgetter(1, 2, 0, 3, 4), self._rows("IIIBxH", *place))

    def relocations(self, table: Section) -> Iterator[tuple[int, int, int]]:
        """The address, the symbol's number and the addend of each entry of a RELA section."""
        shift = 32 if self.is_64_bit else 8
        count = table.size // max(table.entry_size, 1)
        rows = self._rows("WWW", table.offset, table.entry_size, count)
        return ((address, info >> shift, addend) for address, info, addend in rows)

    @cached_property
    def loads(self) -> list[Segment]:
        loads = [segment for segment in self.segments if segment.type == _PT_LOAD]
        return loads if self.has_code else _original_layout(loads)

    def address_of(self, file_offset: int) -> int | None:
        """The address that symbols and DWARF give to this offset in the file that ran."""
        for segment in self.loads:
            if 0 <= file_offset - segment.offset < segment.file_size:
                return file_offset - segment.offset + segment.address
        return None

    def offset_of(self, address: int) -> int | None:
        for segment in self.loads:
            if 0 <= address - segment.address < segment.file_size:
                return address - segment.address + segment.offset
        return None

    @cached_property
    def unwind_table(self) -> UnwindTable | None:
        index = next((s for s in self.segments if s.type == _PT_GNU_EH_FRAME), None)
        frames = self.section(".eh_frame")
        if not self.has_code or not (index or frames):
            return None
        table = UnwindTable(self._read_memory, self.byte_order, 8 if self.is_64_bit else 4)
        if index and table.use_index(index.address, index.file_size):
            return table
        # Static programs are linked without the index.
        return table if frames and table.scan(frames.address, frames.size) else None

    def _read_memory(self, address: int, size: int) -> bytes:
        offset = self.offset_of(address)
        if offset is None:
            raise self._damaged("its unwind data points outside it")
        return self.read(offset, size)

    def is_outermost(self, file_offset: int) -> bool | None:
        """Whether a stack rightly ends here, as in `_start` and `clone`.

        None when no readable unwind data covers the offset.
        """
        try:
            address = self.address_of(file_offset)
            if address is None or self.unwind_table is None:
                return None
            return self.unwind_table.has_no_caller(address)
        except ElfError:
            return None


def string_at(table: bytes, position: int, limit: int = 1 << 16) -> str:
    end = table.find(b"\0", position, position + limit)
    return table[position : end if end >= 0 else position + limit].decode(errors="replace")


def _round_up(number: int, step: int) -> int:
    return number + -number % step


def _original_layout(loads: list[Segment]) -> list[Segment]:
    """Where the code lay in the binary that a debug file was split from; nothing if in doubt.

    objcopy rewrites the offsets. Linkers put each segment at the first offset that is free and
    agrees with its address modulo the alignment, and that can be worked out again, up to the first
    writable segment, whose size in the file is lost. Tools that rearrange a linked program leave
    several code segments, or none at the front.
    """
    if sum(bool(segment.flags & _PF_X) for segment in loads) != 1:
        return []
    free = 0
    for segment in loads:
        if segment.flags & _PF_W:
            break
        offset = free + (segment.address - free) % max(segment.alignment, 1)
        if segment.flags & _PF_X:
            return [segment._replace(offset=offset, file_size=segment.memory_size)]
        free = offset + segment.memory_size
    return []
