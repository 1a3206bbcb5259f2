"""Counts the processes and threads that the target starts, and knows those that end soon."""

from __future__ import annotations

from profremote.profile.model import Profile
from profremote.profile.observed.machine import Starts
from profremote.units import NS_PER_SECOND

_BRIEF_NS = NS_PER_SECOND


class Births:
    def __init__(self) -> None:
        self.processes = self.threads = 0
        self.outlived: set[int] = set()
        """The main threads after whose exit another thread was born."""
        self._without_main: set[int] = set()
        self._born_ns: dict[int, int] = {}
        self._brief: set[int] = set()

    def add_birth(self, pid: int, tid: int, time_ns: int) -> None:
        self.processes += pid == tid
        self.threads += pid != tid
        self._born_ns[tid] = time_ns
        if pid == tid:
            self._without_main.discard(pid)
        elif pid in self._without_main:
            self.outlived.add(pid)

    def add_exit(self, pid: int, tid: int, time_ns: int) -> None:
        if pid == tid:
            self._without_main.add(pid)
        if tid in self._born_ns and time_ns - self._born_ns.pop(tid) < _BRIEF_NS:
            self._brief.add(tid)

    def starts(self, profile: Profile) -> Starts:
        total = brief = 0
        for number, weight in zip(profile.samples.labels, profile.samples.weights[0]):
            if not (labels := profile.labels[number]).state:
                total += weight
                brief += weight * (labels.tid in self._brief)
        share = round(brief / total, 3) if total else 0
        return {"processes": self.processes, "threads": self.threads, "brief_share": share}
