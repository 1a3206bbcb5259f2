"""Keeps the recorder from harming the service that it shares the host with."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import threading
import time
from pathlib import Path

from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.system import procfs
from profremote.units import GB, KB, MB, format_size

OWN_NAME = "profremote"

# As we found them, for the user's own commands.
INHERITED_LIMITS = [
    (limit, resource.getrlimit(limit))
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_DATA, resource.RLIMIT_CORE)
]
INHERITED_OOM_SCORE = procfs.read("self", "oom_score_adj").strip()

_ROOM_TO_START = 16 * MB
# Half of a usual thread's share. At 10 it is a tenth, and a saturated host reports a minute late.
_REPORT_NICENESS = 3
_WATCH_SECONDS, _CALM_WATCH_SECONDS = 0.2, 1
_WATCH_CPU_SHARE = 0.005


def become_recorder() -> None:
    """Takes the name by which targets tell us apart, and a process group for our helpers."""
    with contextlib.suppress(OSError):
        Path("/proc/self/comm").write_text(OWN_NAME)
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)


def limit_own_resources(max_memory: int) -> None:
    """For this process and every helper that it starts."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    _set_soft_limit(resource.RLIMIT_NOFILE, most_files)  # perf needs threads times CPUs.
    _set_soft_limit(resource.RLIMIT_CORE, 0)  # A core file would hold the target's stack memory.
    # A backstop for growth too quick for `MemoryWatch`; it counts memory that is merely reserved.
    threading.stack_size(512 * KB)
    _set_soft_limit(resource.RLIMIT_DATA, max_memory + 32 * MB)


def yield_to_others() -> None:
    """For this thread and what it starts, however often it is asked."""
    with contextlib.suppress(OSError):
        os.nice(max(_REPORT_NICENESS - os.nice(0), 0))


def _set_soft_limit(limit: int, value: int) -> None:
    hard = resource.getrlimit(limit)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(limit, (value if hard < 0 else min(value, hard), hard))


def spare_disk(folder: Path) -> int:
    """Free bytes that we may use. The last 2% (16 MB to 1 GB) are left to the host."""
    disk = os.statvfs(folder)
    reserve = min(max(disk.f_blocks * disk.f_frsize // 50, 16 * MB), GB)
    return disk.f_bavail * disk.f_frsize - reserve


def check_work_dir(folder: Path) -> str:
    """Its free space, in words."""
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise ProfremoteError(
            f"{folder} is not a folder that can be written to.",
            worded("Name another with {--work-dir}."),
            code="bad_work_dir",
        )
    disk = os.statvfs(folder)
    free = format_size(disk.f_bavail * disk.f_frsize)
    if (short := _ROOM_TO_START - spare_disk(folder)) > 0:
        size = format_size(short)
        raise ProfremoteError(
            f"{folder} has only {free} free, and recording could fill it.",
            worded("Free {size} or more, or name another disk with {--work-dir}.", size=size),
            code="disk_low",
        )
    return free


class MemoryWatch:
    """Holds the recorder and its helpers, together, under a cap by ending the largest helper."""

    def __init__(self, cap: int) -> None:
        self.peak = 0
        self.exceeded = False
        self.may_kill = False
        """Off while recording, which can be stopped in good order instead."""
        self._cap = cap
        self._strangers: set[int] = set()
        self._done = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def is_ample(self) -> bool:
        """Whether half of the cap has been free all along."""
        return self.peak < self._cap / 2

    def close(self) -> None:
        self._done.set()

    def kill_helpers(self) -> None:
        for pid in _process_group(set()):
            _kill(pid)

    def _watch(self) -> None:
        pause, before = _WATCH_SECONDS, 0
        while not self._done.wait(pause):
            began = time.thread_time()
            helpers = {pid: _own_bytes(pid) for pid in _process_group(self._strangers)}
            used = _own_bytes(os.getpid()) + sum(helpers.values())
            self.peak = max(self.peak, used)
            if used > self._cap:
                self.exceeded = True
                if self.may_kill and helpers:
                    _kill(max(helpers, key=helpers.__getitem__))
            is_calm = not self.may_kill and used < min(self._cap / 2, before + MB)
            least, before = _CALM_WATCH_SECONDS if is_calm else _WATCH_SECONDS, used
            pause = max(least, (time.thread_time() - began) / _WATCH_CPU_SHARE)


def _process_group(strangers: set[int]) -> list[int]:
    """The helpers. `strangers` remembers the others, so that each is asked only once."""
    running = set(procfs.pids()) - {os.getpid()}
    strangers &= running
    for pid in running - strangers:
        with contextlib.suppress(OSError):
            if os.getpgid(pid) == os.getpid():
                continue
        strangers.add(pid)
    return sorted(running - strangers)


def _own_bytes(pid: int) -> int:
    """Memory that the kernel cannot simply drop: not the page cache of mapped debug files."""
    status = dict(line.partition(":")[::2] for line in procfs.read(pid, "status").splitlines())
    names = ("RssAnon", "RssShmem", "VmSwap")
    return sum(int(status.get(name, "0").split()[0]) for name in names) * KB


def _kill(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)
