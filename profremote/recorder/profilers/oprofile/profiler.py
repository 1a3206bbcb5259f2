"""oprofile, as the recorder sees it."""

from __future__ import annotations

import json
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from profremote.contract.findings import Finding, Kind, Problem, of_files, of_profilers, of_samples
from profremote.contract.options import Options
from profremote.contract.profilers import PROFILERS, oprofile_counts_kernel
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.profile.atomic import save_for_rescue
from profremote.profile.merge import merge
from profremote.profile.model import CPU_TIME, PROFILER_VERSION, Recording
from profremote.recorder.checks import advice
from profremote.recorder.profilers import helpers
from profremote.recorder.profilers.base import Capture, Profiler, Progress, Window
from profremote.recorder.profilers.oprofile import opcontrol, tool
from profremote.recorder.profilers.oprofile.opcontrol import Opcontrol
from profremote.recorder.profilers.oprofile.operf import Operf, target_arguments
from profremote.recorder.profilers.oprofile.reading import Session, identify_modules, read_session
from profremote.recorder.target.accounting import Tracker
from profremote.system.limits import OWN_NAME
from profremote.system.procfs import Process

NATIVE_REPORT, RAW_DATA = PROFILERS["oprofile"].native_report, PROFILERS["oprofile"].raw_data
_CLOCK_TOLERANCE = 0.4  # The clock speed varies with load and temperature.
_ONLY_AS_ROOT = "This kernel gives operf callers only as root: record with sudo."


@dataclass
class _Notes:
    """All that `read` needs besides the session folders."""

    version: str = ""
    event: str = ""
    command: str = ""
    kernel: bool = False
    flat: bool = False
    """operf always asks for the kernel's callers too, which some kernels give only to root."""
    sessions: list[Session] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class Oprofile(Profiler):
    def __init__(self, options: Options, folder: Path) -> None:
        super().__init__(options, folder)
        self._notes_path = folder / "oprofile.json"
        self._notes = _Notes()
        if self._notes_path.exists():
            self._notes = _Notes(**json.loads(self._notes_path.read_bytes()))
            self._notes.sessions = [Session(*one) for one in self._notes.sessions]
        self._running: list[Operf | Opcontrol] = []
        self._target: Tracker | None = None
        self._round = -1

    @classmethod
    def check(cls, options: Options, processes: Sequence[Process]) -> dict[str, str]:
        found = tool.find_tool()
        tool.check_access(found, options, processes)
        if found.is_legacy:
            opcontrol.check_daemon_is_free()
        return {"Profiler": f"oprofile {found.version} ({found.recorder})"}

    def arm(self, target: Tracker) -> None:
        notes, self._tool = self._notes, tool.find_tool()
        tool.check_access(self._tool, self.options, target.living)
        self._round += 1
        self._system_wide = tool.is_system_wide(self._tool, self.options, len(target.living))
        if self._tool.is_legacy:
            self._running = [daemon := Opcontrol(self._tool.recorder, self._new_session(target))]
            daemon.load_driver()  # Only then is it known whether there are counters.
        notes.version, notes.event = self._tool.version, tool.choose_event(self.options)
        notes.kernel = oprofile_counts_kernel(notes.event) and tool.may_sample_kernel()
        if not notes.event and (self.options.frequency or not self._tool.is_legacy):
            raise ProfremoteError(
                "oprofile knows no counter of cycles on this host, so it cannot set a rate.",
                worded("Name an {--event} in place of {--frequency}, or use {--profiler perf}."),
                code="event_unsupported",
            )

    def start(self, target: Tracker) -> None:
        notes = self._notes
        if self._running and isinstance(daemon := self._running[0], Opcontrol):
            session = self.folder / notes.sessions[-1].name
            command = opcontrol.start_command(
                self._tool.recorder, session, notes.event, not self.options.all
            )
            daemon.start(command)
        else:
            try:
                command = self._start_operfs(target)
            except ProfremoteError as error:
                if error.code != "not_permitted" or notes.flat or self.options.call_graph:
                    raise
                self._forget_round()
                notes.flat = True
                command = self._start_operfs(target)
        shown = (word for word in command if not word.startswith("--session-dir"))
        notes.command = shlex.join(shown)
        self._target = target
        self._save_notes()

    def poll(self) -> Progress:
        self._note_members()
        causes = filter(None, (one.failure() for one in self._running))
        failure = next((Problem(cause, advice.LOOK_IN_LOG) for cause in causes), None)
        return Progress(raw_bytes=helpers.folder_bytes(self.folder), failure=failure)

    def stop(self) -> None:
        running, self._running = self._running, []
        for one in running:
            one.interrupt()
        self._notes.failures += filter(None, [one.finish() for one in running])
        self._note_members()
        self._target = None
        if running:
            self._save_notes()

    def read(self, windows: Sequence[Window]) -> Capture:
        notes = self._notes
        for session in notes.sessions:
            opcontrol.await_restored(self.folder / session.name)
        notes.sessions = [one for one in notes.sessions if one.round < len(windows)]
        profile = merge(read_session(session, self.folder) for session in notes.sessions)
        if not profile.metrics:
            profile.add_metric(CPU_TIME)
        details = {
            PROFILER_VERSION: notes.version,
            "Stacks": "estimated from callers, which oprofile finds by frame pointers",
        }
        if notes.flat:
            del details["Stacks"]
        if CPU_TIME in profile.metrics and notes.event:
            details["Clock"] = "times are cycles at the speed that oprofile estimates"
        event = notes.event.partition(":")[0] or "timer"
        profile.recordings = [
            Recording(
                profiler="oprofile",
                event=event,
                kernel_recorded=notes.kernel,
                commands=[notes.command],
                details=details,
            )
        ]
        findings = profile.verdict.findings
        if profile.estimated:
            findings[:] = [one for one in findings if not one.is_a(of_files.NO_STACKS)]
        findings[:] = helpers.with_fixes(findings, self._fixes())
        use_perf = advice.use_perf(self.options) + "."
        findings += (of_profilers.BAD_END(cause=one, fix=use_perf) for one in notes.failures[:1])
        if CPU_TIME not in profile.metrics and not self.options.event:
            findings.append(of_profilers.UNCHECKED())
        binaries = identify_modules(profile)
        silence = "A virtual machine's counters may never fire. " + self._blind_spots()
        return Capture(profile, binaries, time_tolerance=_CLOCK_TOLERANCE, fix_for_silence=silence)

    def read_with_new_symbols(self, windows: Sequence[Window], capture: Capture) -> Capture:
        return self.read(windows)

    def amend(self, findings: list[Finding], capture: Capture) -> list[Finding]:
        return helpers.with_fixes(findings, {of_samples.MISSING_CPU_TIME: self._blind_spots()})

    def write_own_files(self, results: Path, new_symbols: bool) -> list[Finding]:
        sessions = self._notes.sessions
        if self.options.keep_raw:
            samples = {
                f"{one.name}/samples": self.folder / one.name / "samples" for one in sessions
            }
            helpers.pack(
                results / RAW_DATA, {n: path for n, path in samples.items() if path.exists()}
            )
        if not self.options.native_report:
            return []
        sections = []
        for session in sessions:
            views = ("--demangle=smart", "--symbols", "--merge", session.merged)
            answer = session.opreport(self.folder, *views)
            if answer.output or answer.failed:
                sections.append((session.name if len(sessions) > 1 else "", answer))
        return helpers.write_native_report(results / NATIVE_REPORT, sections)

    def _fixes(self) -> dict[Kind, str]:
        """For what reading the sessions finds. perf does not know oprofile's events."""
        use_perf = advice.use_perf(self.options)
        rebuild = use_perf + ", or build with -fno-omit-frame-pointer."
        slower = worded("Raise the count in {--event}.")
        if not self.options.event:
            slower = worded("Give a lower {--frequency}.")
        return {
            of_files.NO_STACKS: _ONLY_AS_ROOT if self._notes.flat else rebuild,
            of_profilers.OPREPORT_FAILED: use_perf + ".",
            of_profilers.NO_CALL_GRAPH: use_perf + ", or record fewer processes.",
            of_profilers.LOST_BY_OPROFILE: slower,
            of_profilers.SLOWED: slower,
        }

    def _blind_spots(self) -> str:
        fix = "operf can miss a busy thread, above all one that starts after it. "
        fix += advice.use_perf(self.options)
        if any(session.pid for session in self._notes.sessions):
            fix += ", or record with " + "sudo and " * (not advice.is_root())
            fix += worded("{--scope cpu}")
        return fix + "."

    def _start_operfs(self, target: Tracker) -> list[str]:
        """operf cannot be paused, so it starts only now."""
        started = []
        target.refresh()
        for process in [None] if self._system_wide else target.living:
            session = self._new_session(target, process)
            command = [self._tool.recorder, f"--session-dir={session}"]
            command += [] if self._notes.flat else ["--callgraph"]
            command += [
                f"--events={self._notes.event}",
                *target_arguments(process, not self.options.all),
            ]
            started.append(Operf(command, session))
            self._running.append(started[-1])
        for one in started:
            one.await_start()
        if not started:
            raise ProfremoteError("The target ended before operf could attach.", "Record again.")
        return command

    def _forget_round(self) -> None:
        self.stop()
        notes = self._notes
        while notes.sessions and notes.sessions[-1].round == self._round:
            shutil.rmtree(self.folder / notes.sessions.pop().name)
        notes.failures.clear()

    def _new_session(self, target: Tracker, process: Process | None = None) -> Path:
        name = f"round{self._round + 1}" + (f"-pid{process.pid}" if process else "")
        names = {one.name for one in ([process] if process else target.living)} - {OWN_NAME}
        called = names.pop() if len(names) == 1 else ""
        only = [] if process or self.options.all else [one.pid for one in target.living]
        session = Session(name, self._round, called, process.pid if process else 0, only)
        self._notes.sessions.append(session)
        (self.folder / name).mkdir()
        self._save_notes()
        return self.folder / name

    def _note_members(self) -> None:
        """Which processes count in a session of all CPUs, and what a launched one is called."""
        if not self._target or self.options.all or not self._notes.sessions:
            return
        members, session = self._target.members, self._notes.sessions[-1]
        if not session.pid:
            pids = {*session.only, *members} - {self._target.keeper}
            self._notes.sessions[-1] = session._replace(only=sorted(pids))
        elif session.pid in members and (name := members[session.pid].name) != OWN_NAME:
            self._notes.sessions[-1] = session._replace(process=name)

    def _save_notes(self) -> None:
        save_for_rescue(self._notes_path, asdict(self._notes))


PROFILER = Oprofile
