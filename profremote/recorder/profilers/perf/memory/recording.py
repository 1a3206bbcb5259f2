"""Records one round: the faults, the target's size as it goes, and what it holds at the end."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from profremote.contract.options import Options
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.profile.atomic import save_for_rescue
from profremote.recorder.profilers.base import Progress
from profremote.recorder.profilers.perf.memory.holdings import Holdings
from profremote.recorder.profilers.perf.memory.probes import Probes
from profremote.recorder.profilers.perf.memory.reader import FaultReader
from profremote.recorder.profilers.perf.sampling.scope import CPU, PROCESS, Scope
from profremote.recorder.profilers.perf.stream.records import Layout
from profremote.recorder.profilers.perf.stream.spool import SpoolWriter, spool_path
from profremote.recorder.target.accounting import Tracker
from profremote.system import procfs
from profremote.units import KB

_SCAN_SECONDS, _BRIEF_SCAN_SECONDS = 3.0, 0.2
_LOOKING_SECONDS, _LOOKING_CPU_SHARE, _SAVING_SECONDS = 0.1, 0.01, 2.0
_WORTH_A_LOOK = 256 * KB
_STRANGER_SECONDS = 1.0
_MOST_ANCESTORS = 16
_MOST_SIZES = 512


@dataclass
class MemoryNotes:
    """What is known of a round besides its spool."""

    scope: str = ""
    """In words."""
    sees_kernel: bool = True
    on_cpus: bool = False
    copies_stacks: bool = False
    held: list[tuple[int, int]] = field(default_factory=list)
    """The number of a sample, and bytes."""
    freed: list[tuple[int, bool]] = field(default_factory=list)
    """The number of a sample, and whether its block has been freed, if it was malloc's fault."""
    grown: int = 0
    gained: int = 0
    """By the kernel's count of private memory: of all processes, and of those that grew."""
    shared_grown: int = 0
    files_grown: int = 0
    """In any one process, since many may map the same."""
    sizes: list[tuple[int, int]] = field(default_factory=list)
    """A time, and the private memory then."""
    exited: list[str] = field(default_factory=list)
    """Those that count as they were at their largest."""
    refused: list[str] = field(default_factory=list)
    giving_back: list[int] = field(default_factory=list)
    """The processes whose allocators were told to give freed pages back."""
    whole_baseline: bool = True
    faults: int = 0
    longest_period: int = 0
    guessed_faults: int = 0
    stackless_faults: int = 0
    lost_share: float = 0
    """Of the log."""

    @classmethod
    def load(cls, prefix: Path) -> MemoryNotes:
        with contextlib.suppress(FileNotFoundError):  # The recorder was killed early.
            return cls(**json.loads(notes_path(prefix).read_bytes()))
        return cls()


def notes_path(prefix: Path) -> Path:
    return prefix.with_name(f"{prefix.name}-memory.json")


def faults_path(prefix: Path) -> Path:
    return spool_path(prefix, "faults")


class MemoryRecording:
    def __init__(
        self, options: Options, prefix: Path, target: Tracker, model: Layout, cpus_allowed: bool
    ) -> None:
        """Events on whole CPUs cost nothing at a context switch, and see the shortest thread."""
        self._prefix = prefix
        self._target = target
        on_cpus = cpus_allowed and options.scope != PROCESS
        pids = None if on_cpus else [process.pid for process in target.living]
        try:
            probes = Probes(options, model, pids)
        except OSError as error:
            raise ProfremoteError(
                f"The kernel refused to report page faults ({error.strerror}).",
                worded("Run with sudo, and see `profremote doctor`; or leave out {--mode}."),
                code="profiler_failed",
            ) from None
        scope = Scope(CPU if on_cpus else PROCESS).describe("faults")
        self.notes = MemoryNotes(scope, probes.sees_kernel, on_cpus, bool(probes.copied))
        self._kin: dict[int, tuple[bool, float]] = {}
        """Whether a process that the tracker has yet to see is the target's, and until when."""
        is_ours = self._is_ours if on_cpus else lambda pid: pid != target.keeper
        self._reader = FaultReader(probes, SpoolWriter(faults_path(prefix)), is_ours)
        self._living: dict[tuple[int, int], Holdings] = {}
        self._gone: list[Holdings] = []
        self._present = target.living
        """The tracker's own list changes under another thread."""
        self._began = 0.0
        self._ending = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def start(self) -> None:
        self._target.refresh()
        self.poll()
        self._living = {(one.pid, one.born): Holdings(one) for one in self._present}
        self._seen = set(self._living)
        deadline = time.monotonic() + _SCAN_SECONDS
        wholes = [one.take_baseline(deadline) for one in self._living.values()]
        self.notes.whole_baseline = all(wholes)
        for one in self._living.values():
            one.count_from_now()
        self._reader.start()
        self._began = time.monotonic()
        self._note_size()
        self._watcher.start()

    def poll(self) -> None:
        self._present = self._target.living

    def progress(self) -> Progress:
        reader = self._reader
        return Progress(reader.samples, reader.spool.size, reader.failure)

    def end(self) -> None:
        try:
            if self._began:
                self._ending.set()
                self._watcher.join()
                self.poll()
                self._reader.stop_sampling()
                self._measure()
                with self._reader.caught_up():
                    deadline = time.monotonic() + _SCAN_SECONDS
                for key, one in list(self._living.items()):
                    if not (one.look_again(self._reader, deadline) or one.refused):
                        self._gone.append(self._living.pop(key))
                self._save()
        finally:
            self._began = 0
            self._reader.close()

    def _watch(self) -> None:
        """A process may exit at any moment, and its pages cannot be seen afterwards."""
        pause = _LOOKING_SECONDS
        next_look = next_save = 0.0
        while not self._ending.wait(pause):
            began = time.thread_time()
            self._measure()
            measured, now = time.thread_time(), time.monotonic()
            pause = max(_LOOKING_SECONDS, (measured - began) / _LOOKING_CPU_SHARE)
            if now >= next_look and self._look_at_the_grown(now + _BRIEF_SCAN_SECONDS):
                if now >= next_save:
                    self._save()
                    next_save = now + _SAVING_SECONDS
                rest = (time.thread_time() - measured) / _LOOKING_CPU_SHARE
                # A short life needs its looks, and a short recording can afford them.
                next_look = now + min(rest, (now - self._began) / 10)

    def _look_at_the_grown(self, deadline: float) -> bool:
        grown = [one for one in self._living.values() if one.unseen_growth >= _WORTH_A_LOOK]
        for one in sorted(grown, key=lambda one: -one.unseen_growth):
            if time.monotonic() < deadline and one.measure() and one.unseen_growth > 0:
                one.look_again(self._reader, deadline)
        return bool(grown)

    def _is_ours(self, pid: int) -> bool:
        """In the reader's thread, which hears of a child before the tracker does."""
        target = self._target
        if pid in target.members:
            return pid != target.keeper
        if target.follows and target.follows.is_family(pid):
            return True
        if not pid or pid in target.older_strangers:
            return False
        is_kin, until = self._kin.get(pid, (False, 0))
        if (now := time.monotonic()) > until:
            is_kin = self._descends(pid)
            self._kin[pid] = is_kin, now + _STRANGER_SECONDS
        return is_kin

    def _descends(self, pid: int) -> bool:
        for _ in range(_MOST_ANCESTORS):
            if pid in self._target.older_strangers or not (found := procfs.process(pid)):
                break
            if (pid := found.parent) in self._target.members:
                return True
        return False

    def _measure(self) -> None:
        now = time.monotonic()
        self._kin = {pid: known for pid, known in self._kin.copy().items() if known[1] > now}
        present = {(one.pid, one.born): one for one in self._present}
        for key in present.keys() - self._seen:
            self._living[key] = Holdings(present[key])
        self._seen = set(present)
        for key, one in list(self._living.items()):
            one.process = present.get(key, one.process)
            if key not in present or not one.measure():
                self._gone.append(self._living.pop(key))
        self._gone = list(filter(self._counts_though_gone, self._gone))
        self._note_size()

    def _counts_though_gone(self, one: Holdings) -> bool:
        """A leak often ends in a kill. But what a passing child took has been given back."""
        lasted = 2 * (one.last_seen - one.first_seen) >= time.monotonic() - self._began
        return bool(one.look) and (one.was_there or lasted)

    def _note_size(self) -> None:
        if self._living:
            sizes = self.notes.sizes
            total = sum(one.size.private for one in self._living.values())
            now_ns = time.monotonic_ns()
            # The last is replaced until it is far enough from the one before.
            if sizes[2:] and (sizes[-1][0] - sizes[-2][0]) * _MOST_SIZES < now_ns - sizes[0][0]:
                sizes.pop()
            sizes.append((now_ns, total))

    def _save(self) -> None:
        notes, reader = self.notes, self._reader
        gone = list(filter(self._counts_though_gone, self._gone))
        counted = [*self._living.values(), *gone]
        looks = [one.look for one in counted if one.look]
        notes.giving_back = [one.process.pid for one in counted if one.gives_back]
        notes.held = [pair for look in looks for pair in look.held.items()]
        notes.freed = [pair for look in looks for pair in look.freed.items()]
        refused = [one for one in self._living.values() if one.refused]
        notes.grown = sum(look.grown.private for look in looks)
        notes.grown += sum(one.unseen_growth for one in refused)  # Anyone may see its size.
        notes.gained = sum(max(look.grown.private, 0) for look in looks)
        notes.shared_grown = max((look.grown.shared for look in looks), default=0)
        notes.files_grown = max((look.grown.files for look in looks), default=0)
        notes.exited = list(map(_named, gone))
        notes.refused = list(map(_named, refused))
        notes.faults, notes.longest_period = reader.faults, reader.longest_period
        notes.guessed_faults = reader.guessed_faults
        notes.stackless_faults = reader.stackless_faults
        notes.lost_share = reader.lost_entries / (reader.entries or 1)
        save_for_rescue(notes_path(self._prefix), vars(notes))


def _named(one: Holdings) -> str:
    return f"{one.process.name} (pid {one.process.pid})"
