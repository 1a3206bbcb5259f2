"""From a finished recording to a stored result: symbols, verdict and reports."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import cast

from profremote import __version__
from profremote.contract import summary
from profremote.contract.messages import ModuleState
from profremote.contract.options import Options
from profremote.packages import misses
from profremote.profile.bulk import collection_paused
from profremote.profile.diagnosis.hot_paths import hot_paths
from profremote.profile.diagnosis.ranking import conclude
from profremote.profile.filters import without_idle
from profremote.profile.functions import numbered_once, top_functions
from profremote.profile.model import (
    KERNEL_RELEASE,
    OWN_NAME,
    RECORDED_BY,
    SYSTEM,
    Profile,
    Round,
    Table,
)
from profremote.profile.observed.threads import in_brief
from profremote.profile.verdict import Finding
from profremote.recorder.checks import verdict, waiting
from profremote.recorder.checks.proportion import in_proportion
from profremote.recorder.journal import RESULT_FOLDER, Journal
from profremote.recorder.observers.group import Observers
from profremote.recorder.profilers.base import Profiler, Window
from profremote.recorder.readiness import operating_system
from profremote.recorder.session.folders import Scratch
from profremote.recorder.session.results import StoredResult, store_result
from profremote.recorder.workload.commands import children_cpu_seconds
from profremote.report.files import write_reports
from profremote.symbols.resolve import resolve
from profremote.symbols.survey import describe
from profremote.symbols.tail_calls import name_waiting_calls
from profremote.symbols.weights import modules_that_matter
from profremote.system import limits, procfs
from profremote.text import plural


class Reporter:
    """`read`, then `write`. Debuginfo may be installed in between."""

    def __init__(
        self,
        journal: Journal,
        options: Options,
        profiler: Profiler,
        scratch: Scratch,
        memory: limits.MemoryWatch,
        observers: Observers,
    ) -> None:
        self._journal = journal
        self._options = options
        self._profiler = profiler
        self._scratch = scratch
        self._memory = memory
        self._observers = observers
        self._observers_cpu = observers.cpu_seconds

    @collection_paused()
    def read(self) -> list[ModuleState]:
        """The modules that were sampled."""
        began = time.monotonic()
        self._memory.may_kill = True
        self._scratch.make_room_for_reports()
        self._windows = [Window(notes.start_ns, notes.end_ns) for notes in self._journal.rounds]
        self._profiler.withdraw = lambda profile: self._observers.each(
            lambda observer: observer.withdraw(profile, self._journal.rounds)
        )
        self._capture = self._profiler.read(self._windows)
        self._hot = modules_that_matter(self._capture.profile)
        self._modules = self._survey()
        self._journal.add_time("unwind", time.monotonic() - began)
        return self._modules

    @collection_paused()
    def write(self, controller_findings: Sequence[Finding]) -> StoredResult:
        began, journal, capture = time.monotonic(), self._journal, self._capture
        if new_symbols := self._survey() != self._modules:
            capture = self._profiler.read_with_new_symbols(self._windows, capture)
        self._describe_recording(capture.profile)
        general = verdict.judge(capture, journal, self._options)
        capture.profile.verdict.findings += self._profiler.amend(general, capture)
        name_waiting_calls(capture.profile, capture.binaries)
        profile = resolve(
            capture.profile,
            capture.binaries,
            self._options,
            self._scratch.folder("symbols"),
            judge_waits=waiting.judge,
        )
        unnamed = {profile.modules[frame.module] for frame in profile.frames if not frame.function}
        causes = misses.recall({module.build_id for module in unnamed})
        sampled = misses.recall({module.build_id for module in self._modules})
        profile.verdict.findings += misses.explain_among(controller_findings, causes, sampled)
        self._observers.each(lambda observer: observer.add_to(profile, self._windows))
        profile.verdict.findings += self._observers.findings
        profile.verdict.findings = in_proportion(profile)
        with numbered_once(profile):
            profile.recordings[0].conclusions = conclude(profile)
            journal.add_time("symbols", time.monotonic() - began)
            return self._store(profile, new_symbols)

    def _store(self, profile: Profile, new_symbols: bool) -> StoredResult:
        began, journal = time.monotonic(), self._journal
        staged = self._scratch.folder(RESULT_FOLDER)
        if profile.sample_count:
            profile.verdict.findings += self._profiler.write_own_files(staged, new_symbols)
        write_reports(profile, staged)
        journal.add_time("report", time.monotonic() - began)
        return store_result(staged, self._scratch.path.parent, self._summary(profile))

    def _survey(self) -> list[ModuleState]:
        modules = self._capture.profile.modules
        files = self._capture.binaries.items()
        return [describe(modules[index].path, file) for index, file in files if index in self._hot]

    def _describe_recording(self, profile: Profile) -> None:
        journal = self._journal
        origin = journal.rounds[0].start_ns
        profile.labels = Table(labels._replace(host=journal.host) for labels in profile.labels)
        recording = profile.recordings[0]
        recording.host, recording.started = journal.host, journal.started
        recording.target = journal.target
        recording.fixed_length = bool(self._options.fixed_duration)
        if not recording.target:  # A launched command is known only by what it turned into.
            names = dict.fromkeys(labels.process for labels in reversed(profile.labels.values))
            recording.target = f"launched {', '.join(list(names)[:4]) or 'command'}"
            journal.target_name = next(iter(names), "command")
        recording.rounds = [
            Round(one.start_ns - origin, one.end_ns - one.start_ns, one.user_ns, one.system_ns)
            for one in journal.rounds
        ]
        if journal.newcomers:
            came = plural(journal.newcomers, "matching process", "matching processes")
            recording.details["Newcomers"] = f"{came} began during the recording"
        if journal.trigger:
            recording.details["Trigger"] = journal.trigger
        if (own_name := os.uname().nodename) != journal.host:
            recording.details[OWN_NAME] = own_name
        recording.details.update(
            {
                SYSTEM: f"{operating_system()}, {procfs.cpu_count()} CPUs",
                KERNEL_RELEASE: f"{os.uname().release} {os.uname().machine}",
                RECORDED_BY: f"profremote {__version__}",
            }
        )

    def _summary(self, profile: Profile) -> summary.Summary:
        journal, usage = self._journal, verdict.Usage.of(self._journal)
        cpu_seconds = time.process_time() + children_cpu_seconds() - journal.commands_cpu
        found: summary.Summary = {
            "format_version": summary.FORMAT_VERSION,
            "run_id": journal.run_id,
            "conclusions": profile.recordings[0].conclusions,
            "host": journal.host,
            "started": journal.started,
            "target": profile.recordings[0].target,
            "target_name": journal.target_name,
            "profiler": profile.recordings[0].profiler,
            "samples": without_idle(profile).sample_count,
            "metric": profile.metrics[0].name,
            "unit": profile.metrics[0].unit,
            "total": sum(without_idle(profile).samples.weights[0]),
            "functions": top_functions(profile),
            "hot_paths": hot_paths(without_idle(profile)),
            "verdict": cast(summary.VerdictJson, profile.verdict.to_json()),
            "workload_status": journal.workload_status,
            "trigger": journal.trigger or None,
            "ended_by": journal.ended_by,
            "elapsed_ns": sum(notes.end_ns - notes.start_ns for notes in journal.rounds),
            "user_ns": usage and usage.user_ns,
            "system_ns": usage and usage.system_ns,
            "cost": {
                "cpu_seconds": round(max(cpu_seconds, 0), 3),
                "recording_cpu_seconds": round(journal.recording_cpu, 3),
                "observers_cpu_seconds": round(self._observers_cpu, 3),
                "raw_bytes": journal.raw_bytes,
                "peak_memory_bytes": self._memory.peak,
                "phase_seconds": journal.phase_seconds,
            },
        }
        if times := profile.recordings[0].observed.get("threads"):
            found["threads"] = in_brief(times)
            if "waits" in times:
                found["waits"] = times["waits"]
        return found
