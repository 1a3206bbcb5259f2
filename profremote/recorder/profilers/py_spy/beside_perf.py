"""For a user who chose no profiler: perf records everything, and py-spy the Pythons among it.

Afterwards each process gets the stacks that explain it. So nothing is lost where py-spy fails,
where a Python only calls native code, or where the target is only partly Python.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from profremote.contract import py_spy
from profremote.contract.findings import Finding, of_python, of_samples, of_symbols
from profremote.contract.options import Options
from profremote.profile.filters import keep_rows
from profremote.profile.model import (
    CPU_TIME,
    JIT,
    KERNEL,
    PROFILER_VERSION,
    WAITING_TIME,
    Frame,
    Profile,
    Table,
)
from profremote.recorder.checks.wait_signs import OTHER, PREEMPTED
from profremote.recorder.profilers.base import Capture, Progress, Window
from profremote.recorder.profilers.perf.profiler import Perf
from profremote.recorder.profilers.py_spy import shaping
from profremote.recorder.profilers.py_spy.spies import Spies, Watch
from profremote.recorder.profilers.py_spy.weighing import TORN, WITHOUT_GIL, Row
from profremote.recorder.runtimes import kinds
from profremote.recorder.runtimes.findings import runtime_findings
from profremote.recorder.target.accounting import Tracker
from profremote.symbols.weights import C_LIBRARIES
from profremote.text import listed

_MOSTLY_NATIVE, _MOSTLY_UNPLACED = 2 / 3, 0.5
_NATIVE_NOTED, _ONE_KIND = 0.1, 0.8
_FEWEST_SAMPLES, _SLIGHT = 20, 0.1
_SYSTEM_LIBRARIES = (*C_LIBRARIES, "libm.so", "libm-")


class _Part:
    """A process while py-spy watched it, as each of the two saw it."""

    def __init__(
        self, watch: Watch, rows: list[Row], profile: Profile, perf_rows: list[int]
    ) -> None:
        self.watch, self.perf_rows = watch, perf_rows
        self.rows = rows
        samples = profile.samples
        self.totals = {
            metric: sum(map(column.__getitem__, perf_rows))
            for metric, column in zip(profile.metrics, samples.weights)
        }
        self.weight = self.totals[profile.metrics[0]]
        self.native: Counter[str] = Counter()
        """perf's running time outside the interpreter, by module."""
        self.named_by_perf = False
        self.perf_lost_some = False
        self._waits: dict[int, Counter[str]] = defaultdict(Counter)
        module_of = cache(lambda stack: _native_module(profile, profile.stacks[stack]))
        for row in perf_rows:
            labels, weight = profile.labels[samples.labels[row]], samples.weights[0][row]
            if (module := module_of(samples.stack[row])) is None:
                self.named_by_perf = True
            elif labels.state:
                self._waits[labels.tid][labels.state] += weight * (labels.state != PREEMPTED)
            elif module:
                self.native[module] += weight

    @property
    def is_native(self) -> bool:
        return sum(self.native.values()) > _MOSTLY_NATIVE * self.weight or (
            shaping.share_of(WITHOUT_GIL, self.rows) * self.totals.get(CPU_TIME, 0)
            > _MOSTLY_UNPLACED * self.weight
        )

    def as_perf_counted(self) -> Iterator[Row]:
        """So that processes keep their shares, and a thread's one kind of wait its name."""
        running_ns = sum(row.ns for row in self.rows if not row.state)
        factor = self.totals.get(CPU_TIME, 0) / (running_ns or 1)
        if self.perf_lost_some:  # The kernel's count is then the better one.
            factor = max(factor, 1)
        kind_of = {
            tid: kind
            for tid, waits in self._waits.items()
            for kind, ns in waits.items()
            if ns > _ONE_KIND * sum(waits.values())
        }
        for row in self.rows:
            if not row.state:
                yield row._replace(ns=round(row.ns * factor))
            else:
                yield row._replace(state=kind_of.get(row.tid, OTHER)) if row.state == OTHER else row


class PerfAndPySpy(Perf):
    def __init__(self, options: Options, folder: Path) -> None:
        super().__init__(options, folder)
        self._spies = Spies(options, folder / "py-spy")

    def arm(self, target: Tracker) -> None:
        self._spies.arm()
        super().arm(target)

    def start(self, target: Tracker) -> None:
        self._spies.start(target)
        super().start(target)
        self._spies.count_from_now()

    def poll(self) -> Progress:
        self._spies.poll()
        return super().poll()

    def stop(self) -> None:
        self._spies.interrupt()
        try:
            super().stop()
        finally:
            self._spies.finish()

    def read(self, windows: Sequence[Window]) -> Capture:
        capture = super().read(windows)
        profile = capture.profile
        watches = [watch for watch in self._spies.watches() if watch.round < len(windows)]
        if cause := shaping.failure(watches):
            profile.verdict.findings.append(of_python.PERF_INSTEAD(cause=cause))
        parts = _parts(profile, [watch for watch in watches if not watch.failure], windows)
        parts = [part for part in parts if part.rows and not part.named_by_perf]
        for part in parts:
            part.perf_lost_some = capture.lost_share > 0
        total = sum(profile.samples.weights[0]) or 1
        native = list(_kept_native([one for one in parts if one.is_native], total))
        profile.verdict.findings += native
        parts = [part for part in parts if not part.is_native]
        share = sum(part.weight for part in parts) / total
        # Timed waits and sampled ones do not mix, and the main part of the target decides.
        least = 0.5 if WAITING_TIME in profile.metrics else 0
        fewest = min(_FEWEST_SAMPLES, sum(len(part.perf_rows) for part in parts))
        if share > least and sum(len(part.rows) for part in parts) >= fewest:
            _replace_rows(profile, parts, windows)
            self._tell(capture, parts, share, total)
        found = profile.verdict.findings
        unnamed = any(one.is_a(of_symbols.RUNTIME_NAMES_MISSING) for one in found)
        # A very brief worker is gone before py-spy can watch it at all.
        came_and_went = any(capture.processes_born or one.account.exited for one in watches)
        if unnamed and came_and_went and not (cause or native):
            found.append(of_python.SHORT_LIVES())
        return capture

    def write_own_files(self, results: Path, new_symbols: bool) -> list[Finding]:
        if self.options.keep_raw:
            shaping.keep_raw(self._spies.folder, results)
        return super().write_own_files(results, new_symbols)

    def _tell(self, capture: Capture, parts: Sequence[_Part], share: float, total: int) -> None:
        assert self._replay
        profile, watches = capture.profile, [part.watch for part in parts]
        recording = profile.recordings[0]
        outdated = [of_symbols.RUNTIME_NAMES_MISSING, of_symbols.FRAME_POINTERS_MISSING]
        if share > 1 - _SLIGHT:
            outdated += (of_samples.CUT_STACKS, of_samples.SKIPPED_CALLERS, of_samples.LOST_SAMPLES)
            capture.lost_share = 0
            recording.details.pop("Stacks", None)
            recording.details.pop("Frame pointers", None)
            capture.includes_system_time = recording.kernel_recorded
            recording.kernel_recorded = False
        if share > 0.5:
            recording.profiler = py_spy.NAME
            recording.details.pop("Waits", None)
            outdated.append(of_samples.WAITS_ESTIMATED)
            recording.details[PROFILER_VERSION] = (
                f"{py_spy.VERSION}, beside {recording.details[PROFILER_VERSION]}"
            )
        recording.commands += shaping.commands(self.options)
        recording.details["Python"] = (
            f"{share:.0%} of the profile has py-spy's stacks: {shaping.describe_sampling(watches)}"
        )
        found = [one for one in profile.verdict.findings if not one.is_a(*outdated)]
        found += runtime_findings(profile, self._replay.generated)
        found += shaping.findings(
            watches, [row for part in parts for row in part.rows], self.options
        )
        native = sum((part.native for part in parts), Counter[str]())
        if (native_share := sum(native.values()) / total) >= _NATIVE_NOTED:
            found.append(of_python.NATIVE_TIME(share=native_share, modules=_shares(native, total)))
        profile.verdict.findings = found


def _parts(profile: Profile, watches: Sequence[Watch], windows: Sequence[Window]) -> list[_Part]:
    samples = profile.samples
    by_process: dict[tuple[int, int], list[int]] = defaultdict(list)
    for row, labels in enumerate(map(profile.labels.__getitem__, samples.labels)):
        by_process[labels.round, labels.pid].append(row)
    parts = []
    for watch in watches:
        ended: float
        began, ended = (ns - windows[0].start_ns for ns in watch.account.span)
        ended = math.inf if watch.account.exited else ended
        rows = by_process[watch.round, watch.account.pid]
        within = [row for row in rows if began <= (samples.time_ns[row] or 0) <= ended]
        parts.append(_Part(watch, shaping.rows_within(watch, windows), profile, within))
    return parts


def _native_module(profile: Profile, stack: Sequence[int]) -> str | None:
    """Empty for the interpreter, with the C library that it calls; None if perf has the names."""
    frames: list[Frame] = [profile.frames[index] for index in reversed(stack)]
    if any(one.function and profile.modules[one.module].kind == JIT for one in frames):
        return None
    for module in (profile.modules[frame.module] for frame in frames):
        if module.kind == KERNEL:
            return "the kernel"
        if kinds.runtime_of([module.path]) == kinds.PYTHON or "/lib-dynload/" in module.path:
            break
        if module.path.startswith("/") and not module.name.startswith(_SYSTEM_LIBRARIES):
            return module.name
    return ""


def _shares(weights: Counter[str], total: int) -> str:
    return listed((f"{name} ({ns / total:.0%})" for name, ns in weights.most_common()), 3)


def _kept_native(parts: Sequence[_Part], total: int) -> Iterator[Finding]:
    if (share := sum(part.weight for part in parts) / total) < _NATIVE_NOTED:
        return
    callers: Counter[str] = Counter()
    for row in (row for part in parts for row in part.as_perf_counted()):
        if not row.state and row.stack not in (WITHOUT_GIL, TORN):
            function, file, line = row.stack[-1]
            callers[f"{function} at {file.rpartition('/')[2]}:{line}"] += row.ns
    yield of_python.KEPT_NATIVE(share=share, callers=_shares(callers, total) or "no line")


def _replace_rows(profile: Profile, parts: Sequence[_Part], windows: Sequence[Window]) -> None:
    gone = {row for part in parts for row in part.perf_rows}
    for row in gone:
        tid = profile.labels[profile.samples.labels[row]].tid
        profile.timed_waits.pop((tid, profile.samples.time_ns[row] or 0), None)
    keep = [row not in gone for row in range(len(profile.samples))]
    samples = profile.samples = keep_rows(profile, keep).samples
    # Frames that no sample has would still be looked up, and their lack of names reported.
    frames, stacks, labels = profile.frames, profile.stacks, profile.labels
    profile.frames, profile.stacks, profile.labels = Table(), Table(), Table()
    renumbered = {
        old: profile.stacks.intern(tuple(profile.frames.intern(frames[at]) for at in stacks[old]))
        for old in dict.fromkeys(samples.stack)
    }
    samples.stack = list(map(renumbered.__getitem__, samples.stack))
    samples.labels = [profile.labels.intern(labels[old]) for old in samples.labels]
    for part in parts:
        cpu_ns = part.totals.get(CPU_TIME) or 1
        per_cpu_ns = {metric: total / cpu_ns for metric, total in part.totals.items()}
        shaping.add_rows(profile, part.watch, part.as_perf_counted(), windows, per_cpu_ns)
