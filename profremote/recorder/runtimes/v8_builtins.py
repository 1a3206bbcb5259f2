"""V8 maps its built-in functions from Node's binary a second time, near the code that it generates.

libdw knows a file at one address only, and so would end every stack there. perf is shown an image
in that mapping's place, and the frames in it are given back to the binary afterwards.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from profremote.profile.model import Frame, Profile, Table
from profremote.recorder.mappings import MappedFile, Mapping, Substitute
from profremote.recorder.runtimes import kinds
from profremote.recorder.runtimes.image import write_image
from profremote.symbols.elf import frame_rules
from profremote.symbols.elf.file import SHT_DYNSYM, SHT_SYMTAB, ElfError, ElfFile


class _Image(NamedTuple):
    told: str
    """What perf is told of the binary."""
    offset: int
    size: int


class Builtins:
    """`add` every mapping, `write_images`, show perf each `image`; its result is `restored`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "builtins"
        self._code: dict[tuple[int, MappedFile], dict[Mapping, Substitute]] = {}
        self._paths: dict[Mapping, str] = {}
        self._images: dict[str, tuple[_Image, int]] = {}
        """By path, with the address at which each is mapped."""

    def add(self, mapping: Mapping, substitute: Substitute) -> None:
        is_code = kinds.WRITES_UNWIND_DATA and mapping.executable
        if is_code and kinds.runtime_of([mapping.file.path]) == kinds.NODE:
            self._code.setdefault((mapping.pid, mapping.file), {})[mapping] = substitute

    def write_images(self) -> None:
        written: dict[_Image, Path] = {}
        for mappings in self._code.values():
            for mapping, substitute in mappings.items():
                if not _is_second(mapping, list(mappings)):
                    continue
                image = _Image(substitute.told, mapping.offset, mapping.end - mapping.start)
                path = self._folder / str(len(self._images)) / Path(substitute.told).name
                with contextlib.suppress(OSError):  # A full disk costs whole stacks with libdw.
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.unlink(missing_ok=True)
                    if image in written:
                        path.symlink_to(written[image])
                    else:
                        symbols = _symbols(substitute.readable, image)
                        write_image(path, image.size, frame_rules.FRAME_POINTER, symbols)
                        written[image] = path
                    self._paths[mapping] = str(path)
                    self._images[str(path)] = image, mapping.start

    def image(self, mapping: Mapping) -> str:
        """The path of the image for a second mapping; else nothing."""
        return self._paths.get(mapping, "")

    def restored(self, printed: Profile) -> Profile:
        if not self._images:
            return printed
        modules = Table(printed.modules)
        frames: Table[Frame] = Table()
        numbers = []
        for frame in printed.frames:
            module = printed.modules[frame.module]
            if module.path in self._images:
                image, start = self._images[module.path]
                at = frame.offset or 0
                inside = at - start if at >= start else at  # Some versions of perf print offsets.
                binary = modules.intern(module._replace(path=image.told))
                frame = frame._replace(module=binary, offset=image.offset + inside)
            numbers.append(frames.intern(frame))
        stacks = Table([tuple(map(numbers.__getitem__, stack)) for stack in printed.stacks])
        return dataclasses.replace(printed, modules=modules, frames=frames, stacks=stacks)


def _is_second(mapping: Mapping, of_its_file: list[Mapping]) -> bool:
    """It has a part of another mapping's code, and no neighbour from the same load."""
    base, end = mapping.start - mapping.offset, mapping.offset + mapping.end - mapping.start
    others = [other for other in of_its_file if other[:3] != mapping[:3]]
    return all(other.start - other.offset != base for other in others) and any(
        other.offset < mapping.offset and end < other.offset + other.end - other.start
        for other in others
    )


def _symbols(binary: Path | None, image: _Image) -> Iterator[tuple[int, int, bytes]]:
    """For perf's own report."""
    with contextlib.suppress(ElfError):
        elf = ElfFile(binary) if binary else None
        table = elf and (elf.symbol_section(SHT_SYMTAB) or elf.symbol_section(SHT_DYNSYM))
        if not elf or not table or (first := elf.address_of(image.offset)) is None:
            return
        names = elf.contents(elf.linked(table))
        for address, size, name_at, _, _ in elf.symbols(table):
            if size and 0 <= (start := address - first) < image.size:
                yield start, start + size, names[name_at : names.find(b"\0", name_at)]
