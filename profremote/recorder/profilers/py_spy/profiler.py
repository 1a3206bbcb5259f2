"""py-spy alone, as the recorder sees it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from profremote.contract import py_spy
from profremote.contract.findings import Finding, Problem, of_python, of_samples
from profremote.contract.options import Options
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.profile.model import (
    CPU_CHECK,
    CPU_TIME,
    PROFILER_VERSION,
    WAITING_TIME,
    WALL_TIME,
    Profile,
    Recording,
)
from profremote.recorder.checks import advice
from profremote.recorder.profilers.base import Capture, Profiler, Progress, Window
from profremote.recorder.profilers.py_spy import shaping
from profremote.recorder.profilers.py_spy.spies import MOST_PROCESSES, Spies
from profremote.recorder.profilers.py_spy.weighing import Row
from profremote.recorder.runtimes import python
from profremote.recorder.target.accounting import Tracker
from profremote.system.procfs import Process

_METRICS = {
    "cpu": [CPU_TIME],
    "wall": [WALL_TIME, CPU_TIME, WAITING_TIME],
    "offcpu": [WAITING_TIME],
}
_ITS_REACH = (
    f"py-spy sees only Python processes, at most {MOST_PROCESSES}, each from a moment after "
    "its start, and few of those that live for only seconds"
)
_GAVE_UP = Problem("it could read none of the target's processes", advice.USE_PERF)


class PySpy(Profiler):
    def __init__(self, options: Options, folder: Path) -> None:
        super().__init__(options, folder)
        self._spies = Spies(options, folder / "py-spy")
        self._failure = ""

    @classmethod
    def check(cls, options: Options, processes: Sequence[Process]) -> dict[str, str]:
        if processes and not any(
            python.is_python(one.pid) for one in python.one_of_each(processes)
        ):
            raise ProfremoteError(
                f"py-spy reads only Python, and {processes[0].name} is none.",
                worded("Name a Python process, or leave out {--profiler}."),
                code="not_python",
            )
        return {"Profiler": f"{py_spy.NAME} {py_spy.VERSION}"}

    def arm(self, target: Tracker) -> None:
        self._spies.arm()

    def start(self, target: Tracker) -> None:
        self._spies.start(target)

    def poll(self) -> Progress:
        self._spies.poll()
        return Progress(self._spies.samples, failure=_GAVE_UP if self._spies.has_given_up else None)

    @property
    def follows_newcomers(self) -> bool:
        return True

    def stop(self) -> None:
        self._spies.interrupt()
        self._spies.finish()

    def read(self, windows: Sequence[Window]) -> Capture:
        profile = Profile()
        for metric in _METRICS[self.options.mode]:
            profile.add_metric(metric)
        watches = [watch for watch in self._spies.watches() if watch.round < len(windows)]
        self._failure = shaping.failure(watches)
        watches = [watch for watch in watches if not watch.failure]
        every_row: list[Row] = []
        for watch in watches:
            every_row += (rows := shaping.rows_within(watch, windows))
            shaping.add_rows(profile, watch, rows, windows, {})
        profile.verdict.findings += shaping.findings(watches, every_row, self.options)
        if self._failure:
            profile.verdict.findings.append(of_python.UNREADABLE(cause=self._failure))
        profile.recordings = [
            Recording(
                profiler=py_spy.NAME,
                mode=self.options.mode,
                commands=shaping.commands(self.options),
                details={
                    PROFILER_VERSION: py_spy.VERSION,
                    "Sampling": shaping.describe_sampling(watches),
                },
            )
        ]
        fix = worded("Leave out {--profiler}: {reach}.", reach=_ITS_REACH)
        return Capture(profile, includes_system_time=True, fix_for_silence=fix)

    def amend(self, findings: list[Finding], capture: Capture) -> list[Finding]:
        comparison = capture.profile.recordings[0].details.get(CPU_CHECK)
        missed = of_python.MISSED(comparison=comparison, cause=self._failure or _ITS_REACH)
        return [
            missed._replace(grade=one.grade) if one.is_a(of_samples.MISSING_CPU_TIME) else one
            for one in findings
        ]

    def write_own_files(self, results: Path, new_symbols: bool) -> list[Finding]:
        if self.options.keep_raw:
            shaping.keep_raw(self._spies.folder, results)
        return []


PROFILER = PySpy
