"""One round: attach, wait for the word, record while the work runs, and count its CPU time."""

from __future__ import annotations

import contextlib
import math
import time
from datetime import datetime, timezone
from operator import sub
from typing import TYPE_CHECKING, Callable

from profremote.contract import messages
from profremote.contract.findings import Problem, of_run
from profremote.contract.options import Options
from profremote.errors import ProfremoteError
from profremote.recorder.checks import changes
from profremote.recorder.journal import Journal, RoundNotes
from profremote.recorder.observers.group import Observers
from profremote.recorder.profilers.base import Profiler
from profremote.recorder.session.awaiting import await_target
from profremote.recorder.session.cadence import Cadence
from profremote.recorder.session.control import Control
from profremote.recorder.session.folders import Scratch
from profremote.recorder.session.lookback import Lookback
from profremote.recorder.session.tracking import Tracking
from profremote.recorder.session.user_commands import UserCommands
from profremote.recorder.target.accounting import Tracker
from profremote.recorder.workload.commands import Command, children_cpu_seconds
from profremote.system import limits, procfs
from profremote.system.procfs import CpuTime
from profremote.units import NS_PER_SECOND, format_duration

if TYPE_CHECKING:
    from profremote.recorder.session.triggers import Trigger

_REPORT_BYTES_PER_SAMPLE = 500


class Rounds:
    def __init__(
        self,
        options: Options,
        profiler: Profiler,
        commands: UserCommands,
        control: Control,
        journal: Journal,
        scratch: Scratch,
        memory: limits.MemoryWatch,
        trigger: Trigger | None,
        observers: Observers,
    ) -> None:
        self._options = options
        self._profiler = profiler
        self._commands = commands
        self._control = control
        self._journal = journal
        self._scratch = scratch
        self._memory = memory
        self._trigger = trigger
        self._observers = observers
        self._tracking = Tracking(options, profiler, commands, journal)

    def record(self, index: int) -> None:
        options = self._options
        if options.launch and not index:
            self._profiler.check(options, ())
        self._commands.begin_round(index)
        if not self._control.ended_by:
            with contextlib.closing(self._tracking):
                self._record()

    def _record(self) -> None:
        options, control, journal = self._options, self._control, self._journal
        tracking = self._tracking
        if not (tracking.can_arm_first() or tracking.await_unarmed(control)):
            return
        waits_unarmed = self._trigger and not options.lookback
        if waits_unarmed and not self._await_trigger(tracking.watch(), lambda: None):
            return
        began = time.monotonic()
        if not options.lookback:
            control.link.send(messages.Phase("attaching"))
        alone = options.launch and not options.launches_daemon
        work = self._commands.launch() if alone else self._commands.workload()
        target = tracking.find(work)
        is_awaited = not target.living and bool(options.wait_for_target)
        lookback, came_ns = None, 0
        if not is_awaited:
            self._observers.each(lambda observer: observer.arm(target))
        try:
            if options.lookback:
                lookback = Lookback(options, self._profiler, target, self._scratch.path)
                lookback.arm()
            else:
                self._profiler.arm(target)
            journal.add_time("attach", time.monotonic() - began)
            tracking.note_armed(target)
            if is_awaited and not (came_ns := self._start_on_arrival(target)):
                return
            if lookback and not self._await_trigger(target, lookback.tick):
                return
            control.link.send(messages.Armed())
            if not control.wait(lambda: control.take(messages.Go), math.inf):
                return
            notes, cpu_at_start = self._start(target, work, lookback, came_ns)
            cpu_before = time.process_time() + children_cpu_seconds()
            activity = procfs.host_activity()
            self._watch(notes, target, work)
            notes.uncharged_ns, notes.idle_ns, notes.switches = map(
                sub, procfs.host_activity(), activity
            )
            target.refresh()
            notes.user_ns, notes.system_ns = target.cpu_time().minus(cpu_at_start)
            notes.exact = target.exact
            self._observers.each(lambda observer: observer.stop(target))
        finally:
            if limits.spare_disk(self._scratch.path) < 0:
                self._scratch.make_room_for_samples()
            self._profiler.stop()
        journal.recording_cpu += time.process_time() + children_cpu_seconds() - cpu_before
        journal.add_time("record", (notes.end_ns - notes.start_ns) / NS_PER_SECOND)
        progress = self._profiler.poll()
        journal.raw_bytes = progress.raw_bytes
        if progress.failure and not control.ended_by:  # Since the last check.
            self._end_in_failure(progress.failure)
        status = self._wind_up(target, work)
        journal.workload_status = journal.workload_status or status
        journal.save(self._scratch.path)
        control.link.send(messages.RoundDone())

    def _start_on_arrival(self, target: Tracker) -> int:
        """When the target came; 0 if the run is to end. Its first moments wait for no order."""
        newcomers = target.newcomers
        assert newcomers
        armed_ns = time.monotonic_ns()
        newcomers.came.clear()  # One that came and went before now has left nothing to report.
        newcomers.tally.first = None
        target.reset()
        for process in target.living:
            newcomers.note_late(process)
        if not await_target(self._options, target, self._control, self._tend):
            return 0
        self._profiler.start(target)
        target.refresh()
        self._tracking.note_arrival(target)
        self._observers.each(lambda observer: observer.arm(target))
        self._observers.each(lambda observer: observer.start(target))
        first = newcomers.tally.first
        return max(armed_ns, first.since_ns if first else 0)

    def _tend(self) -> None:
        if failure := self._profiler.poll().failure:
            message = f"{self._options.profiler} stopped while the target was awaited"
            raise ProfremoteError(
                f"{message}: {failure.cause}.", failure.fix, code="profiler_failed"
            )

    def _await_trigger(self, target: Tracker, tick: Callable[[], None]) -> bool:
        assert self._trigger
        self._control.link.send(messages.Phase("waiting"))
        cause = self._trigger.wait(target, tick)
        if not cause and not self._control.ended_by:
            raise ProfremoteError(
                f"{self._journal.target or 'The target'} exited before the trigger fired.",
                "Run again once it is back. A standing schedule outlasts restarts.",
                code="target_exited",
            )
        self._journal.trigger = self._journal.trigger or cause or ""
        return bool(cause)

    def _start(
        self, target: Tracker, work: Command | None, lookback: Lookback | None, came_ns: int
    ) -> tuple[RoundNotes, CpuTime]:
        journal = self._journal
        if not came_ns:
            self._observers.each(lambda observer: observer.start(target))
            self._profiler.start(target)
        if not (lookback or came_ns):
            target.reset()
        now_ns, started = time.monotonic_ns(), time.time()
        start_ns, cpu = lookback.earliest() if lookback else (came_ns or now_ns, CpuTime())
        notes = RoundNotes(start_ns)
        if work:
            work.go()
        self._control.link.send(messages.Begun())
        if not journal.rounds:
            back = (now_ns - start_ns) / NS_PER_SECOND
            moment = datetime.fromtimestamp(started - back, timezone.utc)
            journal.started = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            if lookback:
                journal.trigger += f" The first {format_duration(back)} are from before that."
        journal.rounds.append(notes)
        journal.save(self._scratch.path)
        return notes, cpu

    def _watch(self, notes: RoundNotes, target: Tracker, work: Command | None) -> None:
        options, control = self._options, self._control
        earlier = sum(one.end_ns - one.start_ns for one in self._journal.rounds[:-1])
        duration = options.fixed_duration
        seconds = duration or options.max_duration - earlier / NS_PER_SECOND
        cadence, is_unchanged = Cadence(), True
        began_ns = time.monotonic_ns() if options.lookback else notes.start_ns
        while not control.ended_by:
            elapsed = (time.monotonic_ns() - began_ns) / NS_PER_SECOND
            if work and work.status is not None:
                notes.end_ns = work.ended_ns or time.monotonic_ns()
                return
            if control.take(messages.EndRound):
                break
            if elapsed >= seconds:
                if not duration:
                    control.end("max_duration")
                elif not (target.living or options.wait_for_target):
                    control.end("target_exited")
                break
            if is_unchanged and target.newcomers and target.newcomers.came.is_set():
                is_unchanged, cadence.due = False, 0  # The profiler may have to reach further.
            if elapsed >= cadence.due:
                began = time.thread_time()
                raw_bytes = self._check(target, elapsed)
                cadence.note(elapsed, time.thread_time() - began, raw_bytes, target.members)
            if options.ends_with_target and target.has_finished():
                ended_ns = target.ended_ns
                notes.end_ns = ended_ns if ended_ns > notes.start_ns else time.monotonic_ns()
                return
            if not control.ended_by:
                control.pause(min(seconds, cadence.due) - elapsed, work, cadence.glance)
        notes.end_ns = time.monotonic_ns()

    def _check(self, target: Tracker, elapsed: float) -> int:
        """Ends the run if it must. Gives the size of the raw data."""
        options, control = self._options, self._control
        progress = self._profiler.poll()
        target.refresh()
        self._observers.each(lambda observer: observer.poll(target))
        control.link.send(messages.Progress(elapsed, progress.samples))
        if limits.spare_disk(self._scratch.path) < 0:
            control.end("disk_full")
        elif progress.raw_bytes >= options.max_size:
            control.end("max_size")
        elif self._memory.exceeded or (
            progress.samples * _REPORT_BYTES_PER_SAMPLE > options.max_memory
        ):
            control.end("max_memory")
        elif progress.failure:
            self._end_in_failure(progress.failure)
        elif options.fixed_duration and target.is_gone(options.wait_for_target):
            control.end("target_exited")
        return progress.raw_bytes

    def _end_in_failure(self, failure: Problem) -> None:
        self._control.end("profiler_failed")
        profiler = self._options.profiler
        self._journal.note(of_run.PROFILER_FAILED(profiler=profiler, **failure._asdict()))

    def _wind_up(self, target: Tracker, work: Command | None) -> int | None:
        """The exit status of the work, if it ended by itself."""
        options = self._options
        status = work.status if work else None
        follows_processes = not options.all and (self._commands.daemon or not options.launch)
        if work:
            # A workload that restarted the service must not take the new one down with it.
            heirs = follows_processes and changes.successors(target, procfs.processes())
            work.close(spare=status is not None and any(h.session == work.pid for h in heirs or ()))
        if follows_processes:
            for finding in changes.findings(target, options):
                self._journal.note(finding)
        self._tracking.note_end(target)
        return status
