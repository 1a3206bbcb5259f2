"""gprof, as the recorder sees it."""

from __future__ import annotations

import contextlib
import io
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from profremote.contract.findings import Finding, of_profilers, of_samples
from profremote.contract.options import Options
from profremote.contract.profilers import GPROF_RATE, PROFILERS
from profremote.contract.wording import worded
from profremote.errors import UsageError
from profremote.profile.model import CPU_CHECK, PROFILER_VERSION, Recording
from profremote.profile.readers.gprof import read_gprof
from profremote.recorder.checks import advice
from profremote.recorder.checks.cpu_time import format_ns
from profremote.recorder.profilers import helpers
from profremote.recorder.profilers.base import (
    Capture,
    Launch,
    MissingProfilerError,
    Progress,
    Window,
)
from profremote.recorder.profilers.gprof.executables import Executables
from profremote.recorder.profilers.gprof.findings import explain
from profremote.recorder.profilers.gprof.matching import PREFIX, Harvest, Output
from profremote.recorder.profilers.gprof.shaping import shape
from profremote.recorder.profilers.gprof.sightings import Sightings
from profremote.recorder.profilers.gprof.watch import Life, Watch, read_lives
from profremote.recorder.profilers.launching import LaunchingProfiler
from profremote.recorder.target.accounting import Tracker
from profremote.system import procfs
from profremote.system.procfs import CpuTime, Process
from profremote.text import listed

NATIVE_REPORT, DATA_FILES = PROFILERS["gprof"].native_report, PROFILERS["gprof"].raw_data
_MOST_CYCLES = 5


class Gprof(LaunchingProfiler):
    def __init__(self, options: Options, folder: Path) -> None:
        super().__init__(options, folder)
        self._watch: Watch | None = None
        self._target: Tracker | None = None
        self._sightings = [self._sightings_of(number) for number in range(self.notes.launches)]
        self._harvest = Harvest()
        self._reports: list[tuple[str, helpers.Answer]] = []

    @classmethod
    def check(cls, options: Options, processes: Sequence[Process]) -> dict[str, str]:
        return {"Profiler": f"gprof {_version()} ({_find_gprof()})"}

    def wrap(self, launch: Launch) -> Launch:
        self.notes.facts["version"] = _version()
        sightings = self._sightings_of(self.notes.launches)
        self._sightings.append(sightings)
        with contextlib.suppress(ValueError):
            sightings.note_words(os.getcwd(), shlex.split(self.options.launch))
        sightings.note_words("/", launch.user.environment.get("PATH", "").split(":"))
        prefix = str(self.new_inbox(launch, for_any_user=True) / PREFIX)
        return launch._replace(environment={**launch.environment, "GMON_OUT_PREFIX": prefix})

    def follow(self, pid: int) -> None:
        super().follow(pid)
        self.close()
        with contextlib.suppress(OSError):  # Then /proc and the files' contents must tell.
            self._watch = Watch(pid, self._spool(self.notes.launches - 1))

    def start(self, target: Tracker) -> None:
        super().start(target)
        self._target = target
        self._look()

    def poll(self) -> Progress:
        self._look()
        return super().poll()

    def read(self, windows: Sequence[Window]) -> Capture:
        folders = self.collect()
        self.close()
        executables = Executables(place for one in self._sightings for place in one.places)
        self._harvest = Harvest()
        for number, folder in enumerate(folders):
            self._harvest.add(number, folder, self._lives(number), executables)
        capture = shape(self._harvest.outputs)
        capture.profile.recordings = [self._describe()]
        self._reports = list(self._run_gprof())
        findings = capture.profile.verdict.findings
        findings += explain(self._harvest, self._used)
        findings += list(self._cycles())[:_MOST_CYCLES]
        if self.options.launches_daemon:
            findings.append(of_profilers.WHOLE_LIFE())
        return capture

    def read_with_new_symbols(self, windows: Sequence[Window], capture: Capture) -> Capture:
        return self.read(windows)

    def amend(self, findings: list[Finding], capture: Capture) -> list[Finding]:
        """The general CPU check is of the rounds alone, and knows nothing of libraries."""
        sampled = format_ns(sum(output.sampled_ns for output in self._harvest.outputs))
        if used := self._used:
            check = f"{sampled} sampled, {format_ns(used.user_ns)} of user time over whole lives"
            capture.profile.recordings[0].details[CPU_CHECK] = check
        kept = []
        for finding in findings:
            if finding.is_a(of_samples.NO_SAMPLES):
                cause = "no time was sampled in an executable's own code"
                fix = worded("Give it more work, or use {--profiler perf}.")
                if not self._harvest.outputs:
                    cause, fix = "no process left data that gprof can use", advice.USE_PERF
                finding = of_samples.NO_SAMPLES(cause=cause, fix=fix)
            if not finding.is_a(of_samples.MISSING_CPU_TIME, of_samples.EXCESS_CPU_TIME):
                kept.append(finding)
        more_work = f"gprof takes {GPROF_RATE} samples a CPU second: give it more work."
        return helpers.with_fixes(kept, {of_samples.FEW_SAMPLES: more_work})

    def write_own_files(self, results: Path, new_symbols: bool) -> list[Finding]:
        members = {f"unknown{path.suffix}": path for path, *_ in self._harvest.unmatched}
        for output in self._harvest.outputs:
            folder = f"round{output.launch + 1}/" if self.notes.launches > 1 else ""
            members[folder + output.name] = output.path
        with contextlib.suppress(PermissionError):  # A file of another user, as already told.
            helpers.pack(results / DATA_FILES, members)
        if not self.options.native_report:
            return []
        return helpers.write_native_report(results / NATIVE_REPORT, self._reports)

    def close(self) -> None:
        if self._watch:
            self._watch.close()
            self._watch = None

    @property
    def _used(self) -> CpuTime | None:
        return CpuTime(*self.notes.used) if self.notes.used else None

    def _spool(self, launch: int) -> Path:
        return self.folder / f"events{launch}"

    def _sightings_of(self, launch: int) -> Sightings:
        return Sightings(self.folder / f"sightings{launch}.json")

    def _look(self) -> None:
        if self._target:
            now = (procfs.process(one.pid) for one in self._target.living)
            self._sightings[-1].look(filter(None, now))

    def _lives(self, launch: int) -> dict[int, list[Life]]:
        seen = {pid: [life] for pid, life in self._sightings[launch].lives.items()}
        spool = self._spool(launch)
        return {**seen, **read_lives(spool)} if spool.exists() else seen

    def _run_gprof(self) -> Iterator[tuple[str, helpers.Answer]]:
        groups: dict[str, list[Output]] = {}
        for output in self._harvest.outputs:
            groups.setdefault(output.executable.path, []).append(output)
        for executable, outputs in groups.items():
            outputs = [one for one in outputs if not one.life.forked] or outputs
            files = [f"{one.launch}/{one.path.name}" for one in outputs]
            # gprof gives up on a call graph without calls.
            views = [] if any(one.gmon.calls for one in outputs) else ["--flat-profile"]
            if symbols := outputs[0].executable.symbols_for_gprof():
                (self.folder / "symbols").write_bytes(os.fsencode(symbols))
                views.append(f"--external-symbol-table={self.folder / 'symbols'}")
            command = [_find_gprof(), "--brief", *views, executable, *files]
            heading = f"{executable}, {listed(one.name for one in outputs)}"
            yield heading, helpers.ask(command, helpers.REPORT_SECONDS, self.folder / "data")

    def _cycles(self) -> Iterator[Finding]:
        for _, answer in self._reports:
            if b"<cycle" in answer.output:
                with contextlib.suppress(UsageError):
                    findings = read_gprof(io.BytesIO(answer.output)).verdict.findings
                    yield from (one for one in findings if one.is_a(of_profilers.CYCLE))

    def _describe(self) -> Recording:
        told = "as the kernel told" if self._spool(0).exists() else "by the files' contents"
        names = listed(one.executable.module.name for one in self._harvest.outputs)
        return Recording(
            profiler="gprof",
            commands=[f"GMON_OUT_PREFIX={PREFIX} COMMAND", "gprof --brief EXECUTABLE FILES"],
            details={
                PROFILER_VERSION: self.notes.facts["version"],
                "Sampling": f"{GPROF_RATE} Hz, in the executables' own code",
                "Data files": f"{len(self._harvest.outputs)}, of {names or 'nothing'}, {told}",
            },
        )


def _find_gprof() -> str:
    if found := shutil.which("gprof", path=helpers.search_path()):
        return found
    raise MissingProfilerError(
        "gprof is not installed.",
        "`profremote provision --profiler gprof` installs it, and so does `run` by default.",
    )


def _version() -> str:
    shown = helpers.ask([_find_gprof(), "--version"]).output.decode(errors="replace")
    return shown.partition("\n")[0].rpartition(" ")[2]


PROFILER = Gprof
