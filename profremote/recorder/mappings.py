"""A file in a process's address space, and what is read in its place afterwards."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from profremote.system.procfs import Area

_MERE_MEMORY = ("//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[anon:")


class MappedFile(NamedTuple):
    """A file as the kernel named it when it was mapped: by inode, or else by build-id."""

    path: str
    inode: int
    build_id: str
    device: int = 0
    """Snapshots of one file system, as two images may be, repeat its inode numbers."""
    version: int = 0
    """Counts the builds that were written into this inode."""

    @classmethod
    def of(cls, area: Area) -> MappedFile:
        return cls(area.path or _MERE_MEMORY[0], area.inode, "", area.device)

    @property
    def on_disk(self) -> bool:
        return self.path.startswith("/") and not self.path.startswith(_MERE_MEMORY)


class Mapping(NamedTuple):
    pid: int
    start: int
    end: int
    file: MappedFile
    executable: bool = True
    offset: int = 0
    time_ns: int = 0

    @classmethod
    def of(cls, area: Area, pid: int, time_ns: int) -> Mapping:
        file = MappedFile.of(area)
        return cls(pid, area.start, area.end, file, area.executable, area.offset, time_ns)

    @property
    def is_generated_code(self) -> bool:
        return self.executable and self.file.path.startswith(_MERE_MEMORY)


class Substitute(NamedTuple):
    """What is read in place of a mapped file once the recording is over."""

    file: MappedFile
    told: str
    """The path to tell perf."""
    readable: Path | None = None
    """None if the build that ran cannot be had."""
    build_id: str = ""
    replaced: bool = False
    lost: str = ""
    """`binaries.UNREAD` or `UNSAVED`, if it changed on disk while recorded and cannot be had."""
