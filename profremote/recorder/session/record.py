"""A run on one host, from the request to the stored result."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Callable, NamedTuple, TypeVar

from profremote.contract import messages
from profremote.contract.findings import Finding, of_run
from profremote.errors import ProfremoteError
from profremote.packages import misses
from profremote.recorder.journal import RESULT_FOLDER, Journal
from profremote.recorder.observers.group import Observers
from profremote.recorder.observers.machine.spare_time import SpareTime
from profremote.recorder.profilers.base import Profiler
from profremote.recorder.session.control import AbortedError, Control, TerminatedError
from profremote.recorder.session.equipping import equip
from profremote.recorder.session.folders import Scratch, remove_abandoned
from profremote.recorder.session.janitor import Janitor
from profremote.recorder.session.link import Link
from profremote.recorder.session.results import StoredResult, chunks, remove_expired
from profremote.recorder.session.rounds import Rounds
from profremote.recorder.session.user_commands import Request, UserCommands
from profremote.recorder.workload import log as workload_log
from profremote.recorder.workload.log import WorkloadLog
from profremote.system import limits

T = TypeVar("T")


class _Setting(NamedTuple):
    scratch: Scratch
    log: WorkloadLog
    control: Control
    commands: UserCommands


@contextlib.contextmanager
def _setting(link: Link, request: Request) -> Iterator[_Setting]:
    """On leaving, however that happens, no command runs and no raw data is left."""
    work_dir = Path(request.options.work_dir)
    limits.check_work_dir(work_dir)
    remove_abandoned(work_dir)
    remove_expired(work_dir)
    with contextlib.ExitStack() as cleanup:
        scratch = Scratch.create(work_dir)
        try:
            cleanup.callback(Janitor(scratch).dismiss)
        finally:
            cleanup.callback(scratch.remove)
        log = WorkloadLog(scratch.folder(RESULT_FOLDER) / workload_log.FILE_NAME, request.secrets)
        cleanup.callback(log.close)
        control = Control(link, log)
        commands = UserCommands(request, scratch, control, log)
        cleanup.callback(commands.close)
        yield _Setting(scratch, log, control, commands)


def record(link: Link, request: Request) -> StoredResult:
    options = request.options
    limits.limit_own_resources(options.max_memory)
    with _setting(link, request) as setting, contextlib.ExitStack() as cleanup:
        scratch, log, control, commands = setting
        memory = limits.MemoryWatch(options.max_memory)
        cleanup.callback(memory.close)
        options, profiler_class, lack = equip(options, control, request.has_controller)
        profiler = profiler_class(options, scratch.folder("profiler"))
        cleanup.callback(profiler.close)
        spare_time = SpareTime()
        profiler.has_spare_time = lambda: memory.is_ample and spare_time.is_there()
        commands.profiler = profiler
        journal = Journal.begin(request.run_id, request.host, options)
        if lack:
            journal.note(lack)
        trigger = None
        if options.has_trigger:
            from profremote.recorder.session.triggers import Trigger

            trigger = Trigger(options, request, control, scratch.path)
        observers = Observers(options)
        cleanup.callback(observers.close)
        rounds = Rounds(
            options, profiler, commands, control, journal, scratch, memory, trigger, observers
        )
        recorded = threading.Event()
        preload = threading.Thread(target=_load_reporting, args=(profiler, recorded))
        preload.start()
        try:
            _record_rounds(rounds, options.repeat, control, journal)
        finally:
            recorded.set()
            preload.join()
        commands.close()
        log.close()
        journal.commands_cpu = commands.cpu_seconds
        journal.save(scratch.path)

        from profremote.recorder.session.reporting import Reporter

        reporter = Reporter(journal, options, profiler, scratch, memory, observers)
        link.send(messages.Phase("unwinding"))
        modules = _aside(reporter.read, control, memory)
        link.send(messages.Recorded(modules, misses.for_controller()))
        while not (order := control.take(messages.Report)) and not link.lost:
            control.pause()
        findings = [Finding(**one) for one in order.findings] if order else []
        link.send(messages.Phase("reporting"))
        return _aside(lambda: reporter.write(findings), control, memory)


def run_workload(link: Link, request: Request) -> int | None:
    """For a host that only drives the load. The status is None when it was stopped."""
    request = request._replace(options=request.options.for_workload_host())
    with _setting(link, request) as (scratch, log, control, commands):
        work = commands.workload()
        assert work
        work.go()
        control.wait(lambda: work.status is not None, request.options.max_duration, work)
        status = work.status
        commands.close()
        log.close()
        for chunk in chunks(scratch.folder(RESULT_FOLDER) / workload_log.FILE_NAME):
            link.send(messages.Log(chunk))
    if status is None and control.ended_by == "terminated":
        raise TerminatedError
    return status


def _load_reporting(profiler: Profiler, recorded: threading.Event) -> None:
    """While the host waits anyway, and yet after the shortest workloads have ended."""
    while not recorded.wait(1):
        if not profiler.is_pressed:
            from profremote.recorder.session import reporting  # noqa: F401

            return


def _record_rounds(rounds: Rounds, count: int, control: Control, journal: Journal) -> None:
    try:
        for index in range(count):
            if not control.ended_by:
                rounds.record(index)
    except AbortedError:
        raise
    except ProfremoteError as error:
        if not journal.rounds:
            raise
        control.end("round_failed")
        done = len(journal.rounds)
        journal.note(
            of_run.ROUND_FAILED(done=done, count=count, error=error.message, fix=error.fix)
        )
    if not journal.rounds and control.ended_by == "terminated":
        raise TerminatedError
    if not journal.rounds:
        raise ProfremoteError("The run was stopped before the recording began.", code="stopped")
    journal.ended_by = control.ended_by or journal.ended_by


def _aside(work: Callable[[], T], control: Control, memory: limits.MemoryWatch) -> T:
    """Does `work` at low priority in another thread, so that an abort is still heard."""
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        limits.yield_to_others()
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    worker = threading.Thread(target=run, daemon=True)
    worker.start()
    try:
        while worker.is_alive():
            worker.join(0.1)
            control.pause(0)
    except AbortedError:
        while worker.is_alive():
            memory.kill_helpers()
            worker.join(0.1)
        for result in results:
            if isinstance(result, StoredResult):
                result.remove()
        raise
    if errors:
        raise errors[0]
    return results[0]
