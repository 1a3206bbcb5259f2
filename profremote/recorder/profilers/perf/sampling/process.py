"""One `perf record` process, and the thread that reads it."""

from __future__ import annotations

import contextlib
import os
import signal
import struct
import threading
import time
from collections.abc import Sequence
from typing import Callable, NamedTuple

from profremote.contract.findings import Problem
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.recorder.checks import advice
from profremote.recorder.profilers.perf.sampling.scope import PROCESS, Scope
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.records import Layout
from profremote.recorder.profilers.perf.stream.sieve import Sieve
from profremote.recorder.profilers.perf.tool import PerfTool, complaint, spawn_without
from profremote.system import procfs
from profremote.system.descriptors import enlarge_pipe, ready
from profremote.units import KB

FIRST_WITH_NAMED_ORDERS = (5, 12)
_FIRST_WITH_SYNTH = (5, 16)
_ATTACH_SECONDS = 120
_ORDER_SECONDS = 2
_STALL_SECONDS = 3
_ATTEMPTS = 4
_DRAINING_NICENESS = -10


class Placement(NamedTuple):
    scope: Scope
    buffer_bytes: int
    """For each CPU."""


def attached(perf: PerfProcess, spawn: Callable[[Placement], PerfProcess]) -> PerfProcess:
    """That perf once it is recording, or one that was spawned in its place."""
    for _ in range(_ATTEMPTS - 1):
        try:
            perf.await_start()
        except ProfremoteError:
            scope, size = perf.placement
            survivors = scope.surviving()
            if "mmap" in perf.said or "mapping pages" in perf.said:  # May not lock so much.
                size = max(size // 4, 64 * KB)
            elif survivors == scope and not perf.crashed:
                raise
            if survivors != scope and not (survivors.pids or survivors.threads):
                raise
            perf = spawn(Placement(survivors, size))
        else:
            return perf
    perf.await_start()
    return perf


def hurry(task: int) -> None:
    """Hosts are profiled when they are overloaded, and the buffers must be emptied even then."""
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, task, _DRAINING_NICENESS)


class PerfProcess:
    def __init__(
        self,
        tool: PerfTool,
        event: Sequence[str],
        placement: Placement,
        sieve: Sieve,
        *,
        names_kernel: bool = False,
        on_read: Callable[[PerfProcess], None] = lambda _: None,
    ) -> None:
        """`on_read` is called in the reading thread, each time that the buffers were emptied."""
        self.placement = placement
        self.command = _command(tool, event, placement)
        self.sieve = sieve
        self.failure: Problem | None = None
        self.reading_seconds = 0.0
        """The CPU time of the reading thread. It is up to date even while that falls behind."""
        self._on_read = on_read
        self._answers_pings = tool.release >= FIRST_WITH_NAMED_ORDERS
        self._unanswered = 0
        self._ending = False
        self._log = sieve.spool.path.with_suffix(".log")
        their_control, self._control = os.pipe()
        self._acks, their_acks = os.pipe()
        output, their_output = os.pipe()
        enlarge_pipe(output)
        try:
            with self._log.open("wb") as log:
                self._perf = spawn_without(
                    [] if names_kernel else tool.kernel_symbol_rights,
                    [*self.command, "-D", "-1", "--control", f"fd:{their_control},{their_acks}"],
                    stdout=their_output,
                    stderr=log,
                    pass_fds=(their_control, their_acks),
                    cwd=self._log.parent,
                )
        finally:
            for descriptor in (their_control, their_acks, their_output):
                os.close(descriptor)
        self._reader = threading.Thread(target=self._read, args=(output,), daemon=True)
        self._reader.start()
        self._send("enable")

    @property
    def pid(self) -> int:
        return self._perf.pid

    @property
    def raw_bytes(self) -> int:
        return self.sieve.spool.size + (self.sieve.recent.size if self.sieve.recent else 0)

    @property
    def running(self) -> bool:
        return self._reader.is_alive()

    @property
    def crashed(self) -> bool:
        return self._perf.returncode in (-signal.SIGSEGV, -signal.SIGABRT)

    def await_start(self) -> None:
        """perf acknowledges from its main loop, so it is attached and has obeyed."""
        if not self._answered(_ATTACH_SECONDS):
            self.finish()
            raise ProfremoteError(
                f"perf could not start recording: {self.said or 'it does not answer'}",
                "`profremote doctor` checks the host; `perf list` there shows its events.",
                code="profiler_failed",
            )

    @property
    def said(self) -> str:
        return complaint(self._log)

    def sampling_layouts(self) -> list[Layout]:
        self.sieve.described.wait(_ORDER_SECONDS)
        return [layout for layout in self.sieve.layouts if not layout.is_dummy]

    def order(self, command: str, seconds: float = _ORDER_SECONDS) -> None:
        """Returns once perf has obeyed, unless it is held up."""
        self._send(command)
        self._answered(seconds)

    def nudge(self) -> None:
        """Wakes perf, which otherwise leaves samples in its buffers until they are half full."""
        if self.running and not self._ending and self._answered(0):
            self._send("ping", expect_answer=self._answers_pings)

    def end(self) -> None:
        if not self._ending:
            self._ending = True
            for number in (signal.SIGINT, signal.SIGCONT):  # Someone may have stopped it.
                self._perf.send_signal(number)

    def finish(self) -> None:
        """Ends perf and waits until all that it recorded is in the spool."""
        self.end()
        before = None
        while self.running:
            now = self.sieve.received, _turns(self.pid)
            if now == before:
                self._fail("it was held up, and did not end when told to")
                self._perf.kill()
                self._reader.join(_STALL_SECONDS)
                break
            before = now
            self._reader.join(_STALL_SECONDS)
        if self._control >= 0:
            os.close(self._control)
            os.close(self._acks)
            self._control = self._acks = -1

    def _send(self, command: str, *, expect_answer: bool = True) -> None:
        if ready([self._control], 0, writing=True):
            self._unanswered += expect_answer
            with contextlib.suppress(BrokenPipeError):
                os.write(self._control, f"{command}\n".encode())

    def _answered(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._unanswered > 0 and ready([self._acks], max(deadline - time.monotonic(), 0)):
            if not (acks := os.read(self._acks, 4096)):
                break
            self._unanswered -= acks.count(b"\n")
        return self._unanswered <= 0

    def _read(self, output: int) -> None:
        hurry(threading.get_native_id())
        hurry(self.pid)
        sieve = self.sieve

        def read(into: memoryview) -> int:
            self.reading_seconds = time.thread_time()
            return os.readv(output, [into])

        try:
            with contextlib.closing(sieve):
                for kind, record in records.split_records(read, idle_runs=sieve.scale.sees_idle):
                    sieve.take(kind, record)
                    if kind == records.FINISHED_ROUND:
                        self._on_read(self)
                sieve.finish()
        except OSError as error:
            self._fail(f"its data could not be written ({error.strerror})", advice.FREE_SPACE)
        except MemoryError:
            self._fail(worded("{--max-memory} was reached"), worded("Raise {--max-memory}."))
        except (ValueError, LookupError, struct.error) as error:
            self._fail(f"it wrote data that cannot be read ({error!r})")
        finally:
            os.close(output)
        if self.failure:
            self._perf.kill()
        status = self._perf.wait()
        if status < 0 and not (status == -signal.SIGINT and self._ending):
            self._fail(f"it was killed by signal {-status}", advice.LOOK_FOR_OOM)
        elif status > 0:
            self._fail(self.said)
        elif not (self._ending or self.placement.scope.kind == PROCESS):
            self._fail("something else told it to end")

    def _fail(self, cause: str, fix: str = advice.LOOK_IN_LOG) -> None:
        """The first cause stands."""
        if cause and not self.failure:
            self.failure = Problem(cause, fix)


def _command(tool: PerfTool, event: Sequence[str], placement: Placement) -> list[str]:
    command = [tool.path, "record", *event, *placement.scope.arguments()]
    if tool.release >= _FIRST_WITH_SYNTH:
        command.append("--synth=no")
    command += ["-m", f"{placement.buffer_bytes // KB}K", "-k", "monotonic", "-T"]
    return [*command, "-B", "-N", "--no-bpf-event", "-o", "-"]


def _turns(pid: int) -> tuple[str, str]:
    """Changes while a process gets anywhere, as in closing thousands of events."""
    return procfs.status_field(pid, "voluntary_ctxt_switches"), procfs.read(pid, "schedstat")
