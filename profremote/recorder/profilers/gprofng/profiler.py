"""gprofng, as the recorder sees it."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from profremote.contract.findings import Finding, of_profilers, of_run, of_samples
from profremote.contract.options import Options
from profremote.contract.profilers import PROFILERS
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.profile.model import PROFILER_VERSION, Recording
from profremote.recorder.profilers import helpers
from profremote.recorder.profilers.base import Capture, Launch, Window
from profremote.recorder.profilers.gprofng import tool
from profremote.recorder.profilers.gprofng.experiment import Experiment, experiments_in
from profremote.recorder.profilers.gprofng.shaping import Shaper
from profremote.recorder.profilers.launching import LaunchingProfiler
from profremote.symbols.elf.file import ElfError, ElfFile
from profremote.system.procfs import Process
from profremote.text import listed, plural

NATIVE_REPORT, RAW_DATA = PROFILERS["gprofng"].native_report, PROFILERS["gprofng"].raw_data
_EXPERIMENT = "test.er"
# Not -header, which prints the program's arguments.
_VIEWS = ("-limit", "200", "-functions", "-lines", "-callers-callees", "-calltree")
_PT_INTERP = 3
_CUT_NOTED, _CUT_DEGRADES = 0.02, 0.2
_BLIND_SPOTS = worded(
    "gprofng does not see static or setuid programs, nor processes that live less than its "
    "interval, and version 2.40 misses all threads but the first of a program built with "
    "glibc 2.34 or later. Use {--profiler perf}."
)


class Gprofng(LaunchingProfiler):
    @classmethod
    def check(cls, options: Options, processes: Sequence[Process]) -> dict[str, str]:
        collector = tool.find_collector()
        facts = {"Profiler": f"{collector.name} ({collector.collect[0]})"}
        if os.access(options.work_dir, os.W_OK):  # If not, that is told by itself.
            facts["Sampling"] = f"{tool.choose_rate(collector, options)} Hz"
        return facts

    def wrap(self, launch: Launch) -> Launch:
        collector, path = tool.find_collector(), launch.user.environment.get("PATH", os.defpath)
        _refuse_static(shutil.which(launch.argv[0], path=path))
        rate = tool.choose_rate(collector, self.options)
        stuck = tool.is_stuck(collector, self.options.work_dir)
        self.notes.facts = {
            PROFILER_VERSION: collector.version or collector.name,
            "Sampling": f"{rate} Hz" + ", the only rate that this collector keeps" * stuck,
            "command": shlex.join([*collector.command(rate, Path(_EXPERIMENT)), "COMMAND"]),
            "stuck": "yes" * stuck,
        }
        command = collector.command(rate, self.new_inbox(launch) / _EXPERIMENT)
        return launch._replace(argv=[*command, *launch.argv])

    def read(self, windows: Sequence[Window]) -> Capture:
        self._founders = [folder / _EXPERIMENT for folder in self.collect()]
        experiments = [one for founder in self._founders for one in experiments_in(founder)]
        shaper = Shaper(windows, self.notes.raw_clock_ahead_ns)
        for experiment in experiments:
            shaper.add(experiment)
        capture, facts = shaper.capture, self.notes.facts
        capture.processes_born = len({one.pid for one in experiments})
        capture.fix_for_silence = _BLIND_SPOTS
        details = {caption: facts[caption] for caption in (PROFILER_VERSION, "Sampling")}
        details["Kernel time"] = "charged to the calling function"
        capture.profile.recordings = [
            Recording(profiler="gprofng", commands=[facts["command"]], details=details)
        ]
        capture.profile.verdict.findings += _cut_stacks(shaper)
        capture.profile.verdict.findings += _troubles(experiments, bool(facts["stuck"]))
        return capture

    def amend(self, findings: list[Finding], capture: Capture) -> list[Finding]:
        fixes = {
            of_samples.MISSING_CPU_TIME: _BLIND_SPOTS,
            of_run.BINARY_REPLACED: "Record again, and leave the program's files alone meanwhile.",
        }
        if self.notes.facts["stuck"]:
            fixes[of_samples.FEW_SAMPLES] = (
                f"This gprofng takes only {tool.STUCK_RATE} samples a CPU second. "
                + worded("Record for longer, use {--repeat}, or use {--profiler perf}.")
            )
        kept = (one for one in findings if not one.is_a(of_samples.SYSTEM_TIME))
        return helpers.with_fixes(kept, fixes)

    def write_own_files(self, results: Path, new_symbols: bool) -> list[Finding]:
        collector = tool.find_collector()
        founders = [founder for founder in self._founders if founder.is_dir()]
        if self.options.keep_raw:
            for founder in founders:  # With its binaries, it can be read on another machine.
                archive = [*collector.archive, "-a", "ldobjects", str(founder)]
                helpers.ask(archive, helpers.REPORT_SECONDS)
            members = {f"test.{number}.er": one for number, one in enumerate(founders, 1)}
            helpers.pack(results / RAW_DATA, members)
        if not self.options.native_report:
            return []
        command = [*collector.display, *_VIEWS, *map(str, founders)]
        answer = helpers.ask(command, helpers.REPORT_SECONDS, self.folder)
        heading = "the daemon's whole life, with its start and its end"
        section = heading * self.options.launches_daemon, answer
        return helpers.write_native_report(results / NATIVE_REPORT, [section])


def _refuse_static(program: str | None) -> None:
    try:
        static = program and all(one.type != _PT_INTERP for one in ElfFile(program).segments)
    except ElfError:
        return
    if static:
        raise ProfremoteError(
            f"{program} is linked statically, so gprofng cannot load its collector into it.",
            worded("Use {--profiler perf}, or link it dynamically."),
            code="static_program",
        )


def _cut_stacks(shaper: Shaper) -> Iterator[Finding]:
    share = shaper.cut_samples / (shaper.capture.profile.sample_count or 1)
    if share >= _CUT_NOTED:
        yield of_profilers.TRUNCATED_STACKS(share=share, worse=share >= _CUT_DEGRADES)


def _troubles(experiments: Sequence[Experiment], stuck: bool) -> Iterator[Finding]:
    if not experiments:
        yield of_profilers.NOT_STARTED()
    if errors := [error for one in experiments for error in one.errors]:
        yield of_profilers.COLLECTOR_FAILED(errors=listed(errors))
    if damaged := sum(one.damaged for one in experiments):
        yield of_profilers.DAMAGED_EXPERIMENTS(processes=plural(damaged, "process", "processes"))
    if not stuck and any(one.timer_changed for one in experiments):
        yield of_profilers.TIMER_CHANGED()


PROFILER = Gprofng
