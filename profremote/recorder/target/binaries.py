"""Holds on to the very files that the target runs, whatever happens to their paths."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from profremote.errors import ProfremoteError
from profremote.recorder.mappings import MappedFile, Mapping, Substitute
from profremote.recorder.runtimes.maps import PerfMaps
from profremote.recorder.target.file_versions import Copier, History
from profremote.recorder.target.moved_code import find_original
from profremote.symbols.debug_files import SYSTEM_FOLDER, beside, find_debug_file
from profremote.symbols.elf.file import ElfError, ElfFile
from profremote.system import procfs
from profremote.system.descriptors import open_regular
from profremote.system.procfs import DELETED, Area

__all__ = ["UNREAD", "UNSAVED", "UNSEEN", "Binaries", "MappedFile", "Mapping", "Substitute"]

UNSEEN = -1
"""The version of a file that was overwritten before we could look at it."""
UNREAD, UNSAVED = "unread", "unsaved"
_FRESH_MAPS_NS = 200_000_000
_INODE_BITS = 1 << 32  # An overlay may put the number of its layer above them.


class _Held(NamedTuple):
    descriptor: int
    debug: ElfFile | None
    """From the container that the file lies in."""
    foreign: bool
    history: History


class Binaries:
    def __init__(self, began: float, launched: bool = False, folder: Path | None = None) -> None:
        """Small files that might be overwritten are copied to `folder`."""
        self.maps = PerfMaps(began, launched)
        self.old_perf = False
        self._open: dict[MappedFile, _Held] = {}
        self._foreign_roots: dict[tuple[int, int], int] = {}
        self._lock = threading.RLock()
        self._copier = Copier(folder)
        self._moved: dict[Mapping, list[Area]] = {}
        self._not_moved: set[tuple[int, int, int]] = set()
        self._last_maps: tuple[int, int, list[Area]] = (0, 0, [])
        self._still_loaded: dict[tuple[int, MappedFile], bool] = {}

    def hold_roots(self, pids: Iterable[int]) -> None:
        """Keeps a container's files within reach for after it has ended, and even been removed."""
        own = _identity("/")
        seen: set[object] = set()
        for pid in pids:
            root = f"{procfs.folder(pid)}/root"
            identity = _identity(root)
            program = identity, procfs.link(pid, "exe")
            if not identity or identity == own or program in seen:
                continue
            seen.add(program)
            if identity not in self._foreign_roots:
                with contextlib.suppress(OSError), self._lock:
                    self._foreign_roots[identity] = os.open(root, os.O_PATH)
            for area in procfs.areas(pid):
                if area.executable:
                    self.keep(Mapping.of(area, pid, time.monotonic_ns()))

    def hold_process(self, pid: int) -> None:
        """For one that may be gone, with its files, before its records are read."""
        self.hold_roots([pid])
        with self._lock:
            for area in procfs.areas(pid):
                if area.executable:
                    self._hold(Mapping.of(area, pid, time.monotonic_ns()))

    def keep(self, mapping: Mapping) -> None:
        """To be called for each mapping, in order and as early as can be."""
        with self._lock:
            held = self._hold(mapping)
            if held:
                self._note_version(mapping, held.history)
            is_plain_file = held and held.history.versions[-1].contents.build_id is not None
            if mapping.is_generated_code or (mapping.executable and held and not is_plain_file):
                self._look_for_original(mapping)
            for area in self._moved.get(mapping, ()):
                self.keep(Mapping.of(area, mapping.pid, mapping.time_ns))
        if mapping.is_generated_code and mapping not in self._moved:
            self.maps.notice(mapping.pid)

    def original(self, mapping: Mapping) -> list[Area] | None:
        """For a copy of a file's code: how that file was mapped. None if it is too late to tell."""
        return self._moved.get(mapping, [] if mapping[:3] in self._not_moved else None)

    def build_of(self, mapping: Mapping) -> MappedFile:
        """The file, with the version that it had then."""
        file, held = mapping.file, self._open.get(mapping.file)
        if not held:
            return file
        version = held.history.at(mapping.time_ns)
        if version is None:
            version = 0 if self._still_loaded.get((mapping.pid, file)) else UNSEEN
        return file._replace(version=version) if version else file

    def running_build(self, mapping: Mapping) -> tuple[MappedFile, str] | None:
        """Which build was mapped, and a path to it, unless it has been overwritten."""
        with self._lock:
            file, held = self.build_of(mapping), self._open.get(mapping.file)
            if held and file.version != UNSEEN and held.history.is_current(file.version):
                return file, _path_of(held.descriptor)
        return None

    def substitute_for(self, file: MappedFile, folder: Path) -> Substitute:
        """perf is told the file's own path only while that leads to the build that ran, and perf
        can unwind it as it is."""
        # Large, and not needed until the recording is over.
        from profremote.symbols.elf.unwindable import write_unwindable_copy

        held = self._open.get(file._replace(version=0))
        link = folder / os.path.basename(file.path.removesuffix(DELETED))
        deleted = file.path.endswith(DELETED)
        if not held:
            gone = not deleted and _has_left_its_path(file)
            return Substitute(file, str(link), None, file.build_id, deleted or gone, UNREAD * gone)
        if file.version == UNSEEN:
            return Substitute(file, str(link), replaced=True, lost=UNREAD)
        version = held.history.versions[file.version]
        build_id = version.contents.build_id or ""
        current = held.history.is_current(file.version)
        if not current and not version.copy:
            return Substitute(file, str(link), None, build_id, replaced=True, lost=UNSAVED)
        # What was overwritten once may well be again, while we read it.
        restless = not current or len(held.history.versions) > 1
        source = str(version.copy) if restless and version.copy else _path_of(held.descriptor)
        # A container's files go when it is removed, which is no replacement.
        unlinked = not held.foreign and not os.fstat(held.descriptor).st_nlink
        substitute = Substitute(
            file, file.path, Path(file.path), build_id, deleted or unlinked or not current
        )
        if _identity(file.path) != _identity(source) or held.debug:
            _link(link, source)
            if held.debug:
                _link(beside(link), _path_of(held.debug.descriptor))
            substitute = substitute._replace(told=str(link), readable=link)
        copy = folder / "unwindable" / link.name
        has_copy = write_unwindable_copy(source, copy, self.old_perf)
        return substitute._replace(told=str(copy)) if has_copy else substitute

    def rechecked(self, substitute: Substitute) -> Substitute:
        """For when perf has read it: it may have been overwritten meanwhile."""
        held = self._open.get(substitute.file._replace(version=0))
        if not (held and substitute.readable) or held.history.is_current(substitute.file.version):
            return substitute
        copy = held.history.versions[substitute.file.version].copy
        return substitute._replace(readable=copy, replaced=True, lost="" if copy else UNSAVED)

    def close(self) -> None:
        self.maps.close()
        for held in self._open.values():
            os.close(held.descriptor)
        for descriptor in self._foreign_roots.values():
            os.close(descriptor)
        self._open, self._foreign_roots = {}, {}

    def _hold(self, mapping: Mapping) -> _Held | None:
        file = mapping.file
        if file.on_disk and file not in self._open:
            pid = procfs.living_thread(mapping.pid)
            if (descriptor := self._find(file, pid, mapping.start, mapping.end)) is not None:
                foreign = _identity(f"/proc/{pid}/root") not in (None, _identity("/"))
                debug = _debug_file_inside(pid, file, descriptor) if foreign else None
                history = History(descriptor, file.path, self._copier)
                self._open[file] = _Held(descriptor, debug, foreign, history)
        return self._open.get(file)

    def _note_version(self, mapping: Mapping, history: History) -> None:
        key = mapping.pid, mapping.file
        if history.at(mapping.time_ns) is not None:
            if key in self._still_loaded:
                self._still_loaded[key] = False
        elif key not in self._still_loaded and history.may_be_unwritten_since(mapping.time_ns):
            # A chmod just after loading looks like `cp -p`. But code does not survive being
            # overwritten, so what stays mapped, and is not loaded again, was not.
            files = map(MappedFile.of, self._areas(mapping))
            self._still_loaded[key] = mapping.file in files

    def _look_for_original(self, mapping: Mapping) -> None:
        pid, start, end = place = mapping[:3]
        if mapping in self._moved or place in self._not_moved:
            return

        def read(area: Area) -> ElfFile | None:
            if held := self._hold(Mapping.of(area, pid, mapping.time_ns)):
                with contextlib.suppress(ElfError):
                    elf = ElfFile(_path_of(held.descriptor))
                    return elf if elf.loads and MappedFile.of(area) != mapping.file else None
            return None

        areas = self._areas(mapping)
        there = (area for area in areas if area.start < end and start < area.end)
        if not any(area.inode == mapping.file.inode for area in there):
            return
        if original := find_original(pid, start, end, areas, read):
            self._moved[mapping] = original.areas
        else:
            self._not_moved.add(place)

    def _areas(self, mapping: Mapping) -> list[Area]:
        """Records come in bursts, which one reading serves."""
        pid, read_ns, areas = self._last_maps
        now_ns = time.monotonic_ns()
        if pid != mapping.pid or read_ns < max(mapping.time_ns, now_ns - _FRESH_MAPS_NS):
            areas = procfs.areas(mapping.pid)
            self._last_maps = mapping.pid, now_ns, areas
        return areas

    def _find(self, file: MappedFile, pid: int, start: int, end: int) -> int | None:
        for place, certain in self._places(file, pid, start, end):
            with contextlib.suppress(OSError, ProfremoteError), open(open_regular(place)) as opened:
                if certain or _is(file, opened.fileno()):
                    return os.dup(opened.fileno())
        return None

    def _places(
        self, file: MappedFile, pid: int, start: int, end: int
    ) -> Iterator[tuple[str, bool]]:
        path = file.path.removesuffix(DELETED)
        mapping = f"map_files/{start:x}-{end:x}"
        yield f"/proc/{pid}/{mapping}", procfs.link(pid, mapping) == file.path
        yield f"/proc/{pid}/exe", False
        yield f"/proc/{pid}/root{path}", False
        for root in self._foreign_roots.values():
            yield f"/proc/self/fd/{root}{path}", False
        yield path, False


def _debug_file_inside(pid: int, file: MappedFile, descriptor: int) -> ElfFile | None:
    root = f"/proc/{pid}/root"
    try:
        binary = ElfFile(_path_of(descriptor))
        folders = [Path(f"{root}{SYSTEM_FOLDER}")]
        return find_debug_file(binary.build_id, root + file.path, binary, folders)
    except ProfremoteError:
        return None


def _has_left_its_path(file: MappedFile) -> bool:
    try:
        return os.stat(file.path).st_ino % _INODE_BITS != file.inode % _INODE_BITS
    except OSError as error:
        return isinstance(error, FileNotFoundError) and not file.path.startswith("//")


def _is(file: MappedFile, descriptor: int) -> bool:
    if file.build_id:
        return ElfFile(_path_of(descriptor)).build_id == file.build_id
    return os.fstat(descriptor).st_ino % _INODE_BITS == file.inode % _INODE_BITS


def _path_of(descriptor: int) -> str:
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _link(link: Path, target: str) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
