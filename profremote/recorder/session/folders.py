"""Our private folders on a host: directly in `--work-dir`, under names that none can guess."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from profremote.units import MB

RAW, WORKLOAD, RESULT = "profremote-raw-", "profremote-workload-", "profremote-result-"
_BALLAST_BYTES = {"for-samples": 2 * MB, "for-reports": 4 * MB}
"""Apart, since a workload that fills the disk still runs when the last samples are written."""
_YOUNG_SECONDS = 60


def make_folder(parent: Path, prefix: str) -> Path:
    return Path(tempfile.mkdtemp(prefix=prefix, dir=parent))


def own_folders(parent: Path, prefix: str) -> Iterator[Path]:
    """Anyone may create names in /var/tmp, so only real folders that are ours alone count."""
    for path in sorted(parent.glob(f"{prefix}*")):
        with contextlib.suppress(OSError):
            status = path.lstat()
            private = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
            if private and status.st_uid == os.geteuid():
                yield path


class Scratch:
    """Holds a run's raw data, and is locked for as long as anyone looks after it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)

    @classmethod
    def create(cls, work_dir: Path) -> Scratch:
        scratch = cls(make_folder(work_dir, RAW))
        fcntl.flock(scratch.lock, fcntl.LOCK_EX)
        for name, size in _BALLAST_BYTES.items():
            with contextlib.suppress(OSError), (scratch.path / name).open("wb") as ballast:
                os.posix_fallocate(ballast.fileno(), 0, size)
        return scratch

    def folder(self, name: str) -> Path:
        (self.path / name).mkdir(mode=0o700, exist_ok=True)
        return self.path / name

    def make_workload_folder(self, link: str = "workload") -> Path:
        """Outside the scratch folder, which the workload's user must not enter."""
        folder = make_folder(self.path.parent, WORKLOAD)
        (self.path / link).symlink_to(folder)
        return folder

    def make_room_for_samples(self) -> None:
        (self.path / "for-samples").unlink(missing_ok=True)

    def make_room_for_reports(self) -> None:
        for name in _BALLAST_BYTES:
            (self.path / name).unlink(missing_ok=True)

    def remove(self) -> None:
        for link in ("workload", "launch"):
            with contextlib.suppress(OSError):
                shutil.rmtree(os.readlink(self.path / link), ignore_errors=True)
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self.lock)


def remove_abandoned(work_dir: Path) -> None:
    """Raw data that a crash of the whole host left behind."""
    for path in own_folders(work_dir, RAW):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime < _YOUNG_SECONDS:
                continue
            scratch = Scratch(path)
            try:
                fcntl.flock(scratch.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(scratch.lock)
            else:
                scratch.remove()
