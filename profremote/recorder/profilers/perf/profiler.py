"""perf, as the recorder sees it."""

from __future__ import annotations

import contextlib
import gzip
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from profremote.contract.findings import Finding, Problem, of_files, of_run
from profremote.contract.options import Options
from profremote.contract.profilers import PROFILERS
from profremote.errors import ProfremoteError
from profremote.profile.filters import keep_rows
from profremote.profile.model import CYCLES, Profile, Recording
from profremote.recorder.checks.stack_roots import without_false_roots
from profremote.recorder.profilers.base import Capture, Launch, Profiler, Progress, Window
from profremote.recorder.profilers.perf import access, cycles, events, findings, reading
from profremote.recorder.profilers.perf.cut_stacks import CutStacks
from profremote.recorder.profilers.perf.extension import extension_class
from profremote.recorder.profilers.perf.notes import Notes
from profremote.recorder.profilers.perf.sampling import plan, scope
from profremote.recorder.profilers.perf.sampling.process_feed import ProcessFeed
from profremote.recorder.profilers.perf.sampling.sampler import RoundData, Sampler
from profremote.recorder.profilers.perf.sampling.steering import kernel_limit
from profremote.recorder.profilers.perf.shaping import shape
from profremote.recorder.profilers.perf.stream.kernel_symbols import KernelSymbols
from profremote.recorder.profilers.perf.stream.replay import Replay
from profremote.recorder.profilers.perf.tool import find_perf
from profremote.recorder.profilers.perf.unwinding.ahead import Ahead
from profremote.recorder.profilers.perf.unwinding.digest import Digest
from profremote.recorder.profilers.perf.unwinding.questions import Questions
from profremote.recorder.profilers.perf.unwinding.walk import IS_POSSIBLE
from profremote.recorder.runtimes.findings import runtime_findings
from profremote.recorder.runtimes.kinds import choose_call_graph
from profremote.recorder.runtimes.launching import Switches
from profremote.recorder.target.accounting import Tracker
from profremote.recorder.target.arrivals import Arrival, Feed
from profremote.recorder.target.binaries import Binaries
from profremote.system import procfs
from profremote.system.limits import OWN_NAME
from profremote.system.procfs import CpuTime, Process

NATIVE_REPORT, RAW_DATA = PROFILERS["perf"].native_report, PROFILERS["perf"].raw_data
_NATIVE_REPORT_SECONDS = 15


class Perf(Profiler):
    def __init__(self, options: Options, folder: Path) -> None:
        super().__init__(options, folder)
        self._notes_path = folder / "perf.json"
        saved = self._notes_path.exists()
        self._notes = Notes.load(self._notes_path) if saved else Notes(time.time())
        self._abandoned = Switches.load(folder)
        self._binaries = Binaries(
            self._notes.began, bool(options.launch or self._abandoned), folder
        )
        self._switches: Switches | None = None
        self._meter: cycles.ClockMeter | None = None
        self._round: Sampler | None = None
        self._relieved: RoundData | None = None
        self._arrivals: Iterable[Arrival] = ()
        self._extension = extension_class(options)(self._notes, folder)
        self._started = False
        self._earlier = Progress()
        self._ahead = Ahead(self._binaries, folder, self._is_at_ease)
        self._digests = IS_POSSIBLE and options.measuring.running
        self._digest: Digest | None = None
        self._replay: Replay | None = None
        self._native_report: reading.Reader | None = None
        self._unwind_seconds = 0.0

    @classmethod
    def check(cls, options: Options, processes: Sequence[Process]) -> dict[str, str]:
        tool = find_perf()
        access.check_access(
            tool,
            processes,
            kernel=events.needs_kernel(options),
            whole_cpus=options.all or options.scope == scope.CPU,
        )
        return {"Profiler": f"perf {tool.version} ({tool.path})"}

    @property
    def is_pressed(self) -> bool:
        sampler = self._round
        return not sampler or sampler.is_pressed

    @property
    def follows_newcomers(self) -> bool:
        return self.options.scope != scope.PROCESS and access.may_sample_cpus(find_perf())

    def open_feed(self) -> Feed | None:
        try:
            return ProcessFeed()
        except OSError:
            return None

    def wrap(self, launch: Launch) -> Launch:
        self._switches = self._switches or Switches(launch.user, self.options.launches_daemon)
        self._switches.save(self.folder)
        return launch._replace(environment=self._switches.added_to(launch.environment))

    def launch_ended(self, used: CpuTime) -> None:
        if self._switches:
            self._switches.tidy()

    def arm(self, target: Tracker) -> None:
        notes = self._notes
        if not notes.event_name:
            self._prepare(target)
        allowed = access.may_sample_cpus(notes.tool)
        self._target, self._relieved = target, None
        if newcomers := target.follows:
            self._arrivals = newcomers.arrivals()
            newcomers.listeners[:] = [lambda arrival: self._binaries.hold_process(arrival.pid)]
        target.refresh()
        self._residents = target.living
        chosen = scope.choose_scope(self.options, notes.event, target.living, allowed)
        prefix = self._prefix = self.folder / f"round{len(notes.rounds)}"
        self._round = self._sampler(prefix)
        self._round.arm(chosen, target)
        notes.scope = self._round.scope.kind
        on_cpus = scope.Scope(scope.CPU) if allowed else None
        wide = self._round.scope if notes.scope == scope.CGROUP else on_cpus
        self._extension.sampler_layout = self._round.layout
        self._extension.arm(self.options, prefix, target, wide)

    def start(self, target: Tracker) -> None:
        assert self._round
        commands = [perf.command for perf in self._round.perfs]
        self._notes.note_commands(commands + self._extension.start())
        self._round.start(target)
        self._notes.rounds.append(self._data(self._round))
        self._started = True
        if self._digests and not self.options.lookback:
            self._ahead.follow(self._notes.rounds[-1].spools)
        self._notes.save(self._notes_path)

    def poll(self) -> Progress:
        self._extension.poll()
        if self._round and self._is_too_narrow(self._round.scope):
            self._widen(self._round)
        if self._round and self._round.has_news() and self._started:
            self._notes.rounds[-1] = self._data(self._round)
            self._notes.save(self._notes_path)
        return self._progress()

    def stop(self) -> None:
        if not self._round:
            return
        failure = self._progress().failure
        self._extension.end()
        sampler = self._round
        sampler.stop()
        self._ahead.end_round()
        progress = _total(self._earlier, sampler.progress(), self._extension.finish(self._started))
        self._round = None
        if not self._started:
            for unused in self.folder.glob(f"round{len(self._notes.rounds)}-*"):
                unused.unlink()
        else:
            self._started, self._earlier = False, progress._replace(failure=failure)
            self._binaries.maps.collect()
            notes = self._notes
            notes.rounds[-1] = self._data(sampler)
            notes.kernel_limits = notes.kernel_limits[0], kernel_limit()
            if self._meter:
                notes.cycles_per_second = self._meter.speed() or notes.cycles_per_second
                notes.instructions_per_cycle = self._meter.instructions_per_cycle()
            notes.save(self._notes_path)

    def read(self, windows: Sequence[Window]) -> Capture:
        notes, began = self._notes, time.monotonic()
        self._binaries.old_perf = notes.tool.release < (5, 19)
        spools = [one.spools for one in notes.rounds]
        kernel = KernelSymbols()
        if notes.event.in_kernel and self.options.kernel is not False:
            kernel.read_meanwhile()
        digest = self._digest = self._ahead.finish(spools) if self._digests else None
        rests = digest.rests if digest else ()
        replay = self._replay = Replay(self.folder, spools, windows, self._binaries, kernel, rests)
        for stack in digest.stacks if digest else ():
            kernel.add(stack.kernel)
        replay.wants_kernel = notes.event.in_kernel
        replay.with_running = self.options.measuring.running
        self._extension.add_sources(replay, windows)
        extended = bool(self.options.measuring.extension)
        if not (extended or digest):  # It has as much to unwind as the script.
            self._start_native_report(replay)
        # Waits count as time too, until `add_waits` tells the two events apart.
        printed, failure = self._unwind(replay, windows)
        if digest and not extended:
            self._start_native_report(replay)
        printed = replay.kernel.named(printed)
        printed = replay.addresses.with_offsets(printed, notes.tool.release == (6, 1))
        printed = replay.mappings.builtins.restored(printed)
        printed = without_false_roots(replay.generated.named(printed))
        self._unwind_seconds = time.monotonic() - began
        if not (self.options.target or self.options.match or self.options.pid):
            ours = [labels.thread == OWN_NAME for labels in printed.labels]
            printed = keep_rows(printed, [not ours[labels] for labels in printed.samples.labels])
        capture = shape(printed, replay, windows)
        del printed
        profile = capture.profile
        if notes.cycles_per_second:
            cycles.add_other_metric(profile, notes.cycles_per_second)
        notes.add_blind_spots(capture)
        cut = CutStacks(
            capture, replay, self.options, windows[0].start_ns, notes.by_frame_pointers > 0
        )
        if extended:
            self._extension.complete(profile, replay, windows)
            self._start_native_report(replay)
        kernel.forget()
        self.withdraw(profile)
        whole = cut.whole_share()
        profile.recordings = [
            self._describe(replay, windows, whole if profile.sample_count else None)
        ]
        profile.recordings[0].observed["starts"] = replay.births.starts(profile)
        self._extension.describe(profile.recordings[0])
        if replay.with_running:
            profile.verdict.findings += findings.sampling_findings(
                notes.rounds, notes.event, self.options, profile.sample_count
            )
        profile.verdict.findings += findings.lowered_limit(*notes.kernel_limits, notes.event)
        profile.verdict.findings += runtime_findings(profile, replay.generated)
        profile.verdict.findings += cut.findings()
        if (by_process := cut.by_process()) is not None:
            profile.recordings[0].observed["cut_stacks"] = by_process
        if failure:
            others = [one for one in profile.verdict.findings if not one.is_a(of_files.CUT_OFF)]
            profile.verdict.findings = [
                *others,
                of_run.PARTLY_READ(cause=failure.cause, fix=failure.fix),
            ]
        return capture

    def write_own_files(self, results: Path, new_symbols: bool) -> list[Finding]:
        assert self._replay
        if self.options.keep_raw:
            with gzip.open(results / RAW_DATA, "wb", compresslevel=1) as raw:
                raw.writelines(self._replay.chunks(to_keep=True))
        if not self._native_report:
            return []
        if new_symbols:
            self._native_report.finish(0)
            self._start_native_report(self._replay)
        if failure := self._native_report.finish(_NATIVE_REPORT_SECONDS + 2 * self._unwind_seconds):
            return [of_run.NO_PERF_REPORT(name=NATIVE_REPORT, cause=failure.cause)]
        reading.move_native_report(self.folder / NATIVE_REPORT, results / NATIVE_REPORT)
        return []

    def close(self) -> None:
        self._ahead.cancel()
        if self._native_report:
            self._native_report.finish(0)
        if self._abandoned:
            self._abandoned.tidy_after(self._binaries.maps.writers)
        self._binaries.close()

    def _is_at_ease(self) -> bool:
        return not self.is_pressed and self.has_spare_time()

    def _unwind(self, replay: Replay, windows: Sequence[Window]) -> tuple[Profile, Problem | None]:
        tool, event = self._notes.tool, self._notes.event
        if self._digest:
            questions = Questions(self._digest)
            with contextlib.suppress(ProfremoteError):  # The plain way may get further.
                answers, failure = reading.unwind(
                    tool, replay, questions.samples, self.folder, event
                )
                if not failure and (completed := questions.completed(answers, windows)):
                    return completed, None
        return reading.unwind(tool, replay, None, self.folder, event)

    def _sampler(self, prefix: Path) -> Sampler:
        notes = self._notes
        return Sampler(notes.tool, notes.event, self.options, self._binaries, prefix, self._meter)

    def _data(self, sampler: Sampler) -> RoundData:
        return self._relieved.then(sampler.data()) if self._relieved else sampler.data()

    def _is_too_narrow(self, placed: scope.Scope) -> bool:
        arrivals = list(self._arrivals)
        if not (placed.cgroup and self._residents and self._target.follows):
            return False
        # One that was gone at once is most likely a health check, and not worth all CPUs.
        if any(one.cgroups and not placed.covers(one.cgroups) for one in arrivals):
            return True
        # A restart makes the cgroup anew, and the events stay on the old one.
        return not (self.options.ends_with_target or any(map(_lives, self._residents)))

    def _widen(self, narrow: Sampler) -> None:
        target, wide = self._target, self._sampler(Path(f"{self._prefix}-wide"))
        try:
            wide.arm(scope.Scope(scope.CPU), target, narrow)
        except ProfremoteError:  # The CPU check will tell what that has cost.
            wide.stop()
            self._residents = []
            return
        except BaseException:
            wide.stop()
            raise
        self._round, self._relieved = wide, narrow.data()
        self._earlier = _total(self._earlier, narrow.progress())
        self._notes.scope = scope.CPU
        if self._started:
            wide.start(target)
        if newcomers := target.follows:
            for process in target.living:
                if process.pid in newcomers.joined:
                    newcomers.note_late(process)

    def _prepare(self, target: Tracker) -> None:
        notes = self._notes
        call_graph = choose_call_graph(self.options, target.living)
        self.options = replace(self.options, call_graph=call_graph)
        notes.path, notes.version = find_perf()
        notes.kernel_limits = kernel_limit(), kernel_limit()
        notes.event_name, notes.per_second = event = events.choose_event(self.options)
        if event.is_cycles:
            notes.cycles_per_second = event.per_second
        by_default = not self.options.event and not self.options.measuring.extension
        if event.is_cycles or (by_default and cycles.has_counter()):
            self._meter = cycles.ClockMeter()

    def _progress(self) -> Progress:
        if not self._round:
            return self._earlier
        earlier = self._earlier._replace(failure=None)
        return _total(earlier, self._round.progress(), self._extension.progress())

    def _start_native_report(self, replay: Replay) -> None:
        if self.options.native_report:
            path, found = (
                self.folder / NATIVE_REPORT,
                self._digest.samples if self._digest else None,
            )
            self._native_report = reading.start_native_report(self._notes.tool, replay, found, path)

    def _describe(
        self, replay: Replay, windows: Sequence[Window], whole: float | None
    ) -> Recording:
        notes = self._notes
        details = {
            "Profiler version": notes.version,
            "Sampling": notes.describe_sampling(windows),
            "Stacks": plan.call_graph(self.options)
            + " and frame pointers" * (notes.by_frame_pointers > 0)
            + ("" if whole is None else f"; {whole:.1%} reach their thread's start"),
            **self._extension.details(replay),
        }
        if not replay.with_running:
            del details["Sampling"]
        if frame_pointers := notes.describe_frame_pointers():
            details["Frame pointers"] = frame_pointers
        if notes.cycles_per_second:
            details["Clock"] = notes.describe_clock()
        if notes.instructions_per_cycle:
            details["Instructions per cycle"] = f"{notes.instructions_per_cycle:.2f}"
        with_kernel = notes.event.in_kernel and self.options.kernel is not False
        return Recording(
            profiler="perf",
            mode=self.options.mode,
            event=notes.event_name if replay.with_running else "context-switches",
            kernel_recorded=replay.samples_kernel and (with_kernel or not replay.with_running),
            estimated_metrics=[CYCLES.name] * notes.estimates_cycles,
            commands=notes.commands,
            details=details,
        )


def _lives(process: Process) -> bool:
    now = procfs.process(process.pid)
    return now is not None and now.born == process.born and not now.zombie


def _total(*parts: Progress) -> Progress:
    return Progress(
        sum(part.samples for part in parts),
        sum(part.raw_bytes for part in parts),
        next((part.failure for part in parts if part.failure), None),
    )


PROFILER = Perf
