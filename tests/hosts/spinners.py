"""Keeps programs that only wait to be profiled from taking the CPUs from the tests.

They never stop. Their session just has a low priority, but for the time from a recorder's start
on their host until it begins its reports. This takes a kernel with autogroups.
"""

import contextlib
import os
import threading
from pathlib import Path

from profremote.system.limits import OWN_NAME

_HELD_BACK = 10
_LOOK_SECONDS = 0.05
_PARENT, _SESSION, _NICENESS = 1, 3, 16


class Spinners:
    def __init__(self, proc: Path) -> None:
        self._proc = proc
        self._niceness: dict[int, int] = {}
        self._released = threading.Event()
        self._thread: threading.Thread | None = None

    def hold_back(self, *pids: int) -> None:
        """Each one leads a session, as after `Host.start`, and has done its warming up."""
        for pid in pids:
            self._niceness.setdefault(pid, 0)
        if not self._thread:
            self._released.clear()
            self._thread = threading.Thread(target=self._watch, daemon=True)
            self._thread.start()

    def release(self) -> None:
        if self._thread:
            self._released.set()
            self._thread.join()
            self._set(0)
            self._thread, self._niceness = None, {}

    def _watch(self) -> None:
        while not self._released.wait(_LOOK_SECONDS):
            with contextlib.suppress(OSError):  # The host has ended.
                self._set(0 if self._may_be_recorded() else _HELD_BACK)

    def _set(self, niceness: int) -> None:
        for pid, before in self._niceness.copy().items():
            with contextlib.suppress(OSError):
                # Until it leads a session, it is in that of the tests.
                if niceness != before and int(self._stat(pid)[1][_SESSION]) == pid:
                    (self._proc / f"{pid}/autogroup").write_text(str(niceness))
                    self._niceness[pid] = niceness

    def _may_be_recorded(self) -> bool:
        parents, ours, reporting = {}, set(), []
        for pid in map(int, filter(str.isdigit, os.listdir(self._proc))):
            with contextlib.suppress(OSError):
                name, fields = self._stat(pid)
                parents[pid] = int(fields[_PARENT])
                if name == OWN_NAME:
                    ours.add(pid)
                    tasks = (f"{pid}/task/{tid}" for tid in os.listdir(f"{self._proc}/{pid}/task"))
                    if any(int(self._stat(task)[1][_NICENESS]) > 0 for task in tasks):
                        reporting.append(pid)
        for pid in reporting:
            while pid:  # What started a recorder has its name too.
                ours.discard(pid)
                pid = parents.get(pid, 0)
        return bool(ours)

    def _stat(self, task: int | str) -> tuple[str, list[str]]:
        with open(f"{self._proc}/{task}/stat", "rb", buffering=0) as file:
            start, _, fields = file.read(1024).decode(errors="replace").rpartition(")")
        return start.partition("(")[2], fields.split()
