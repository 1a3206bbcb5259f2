"""Runs `perf script` and `perf report` on a replay."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, BinaryIO, cast

from profremote.contract.findings import Problem
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.profile.model import Profile
from profremote.profile.readers.lines import decode
from profremote.profile.readers.perf_script import read_perf_script
from profremote.recorder.profilers.perf.events import Event
from profremote.recorder.profilers.perf.stream.replay import Found, Replay
from profremote.recorder.profilers.perf.tool import PerfTool, complaint, spawn_without
from profremote.system.procfs import CAP_SYS_ADMIN
from profremote.text import printable

MAX_FRAMES = 2048
# Looking up inlined frames runs addr2line for each sample, which can take hours.
_COMMON = ("-i", "-", "--no-inline", "--max-stack", str(MAX_FRAMES))
_SCRIPT = ("script", *_COMMON, "--ns", "--no-demangle")
_FIELDS = "comm,pid,tid,time,period,event,ip,sym,dso"
_REPORT = ("report", *_COMMON, "--stdio", "-g")
_STALL_SECONDS = 120
_AGAIN = "Record again. If that fails too, install another version of perf."


class Reader:
    """A perf that a thread feeds with a replay."""

    def __init__(
        self,
        tool: PerfTool,
        words: Sequence[str],
        replay: Replay,
        found: Found | None,
        output: int | IO[bytes],
        log: Path,
    ) -> None:
        # Else perf would look for files in a process's mount namespace, where our paths mean
        # something else.
        unwanted = [CAP_SYS_ADMIN, *tool.kernel_symbol_rights]
        if replay.samples_kernel and replay.has_kernel_mappings:
            del unwanted[1:]
        elif replay.samples_kernel:
            symbols = Path(os.devnull)  # What the script prints, we name ourselves.
            if words[0] == "report":
                symbols = replay.kernel.few_for_perf(log.with_suffix(".kallsyms"))
            words = [*words, "--kallsyms", str(symbols)]
        self.log = log
        with log.open("wb") as errors:
            self.process = spawn_without(
                unwanted,
                [tool.path, *words],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=errors,
                cwd=log.parent,
            )
        self.fed_at = time.monotonic()
        self._error: Exception | None = None
        self._feeder = threading.Thread(target=self._feed, args=(replay, found), daemon=True)
        self._feeder.start()

    def finish(self, seconds: float) -> Problem | None:
        """Why its output is not whole, or nothing. It is ended if it needs more than `seconds`."""
        try:
            status = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
            return Problem("it ran out of time", _AGAIN)
        finally:
            self._feeder.join()
        if self._error:
            return Problem(f"its input could not be read ({self._error!r})", _AGAIN)
        if status < 0:
            ended = worded("it was ended by signal {n}, as happens at {--max-memory}", n=-status)
            return Problem(ended, worded("Raise {--max-memory}."))
        cause = complaint(self.log) or f"it exited with {status}"
        return Problem(cause, _AGAIN) if status else None

    def _feed(self, replay: Replay, found: Found | None) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError), self.process.stdin as sink:
            try:
                for chunk in replay.chunks(found):
                    sink.write(chunk)
                    self.fed_at = time.monotonic()
            except BrokenPipeError:
                raise
            except Exception as error:  # Reported by `finish`: a short profile must not look whole.
                self._error = error


def start_native_report(tool: PerfTool, replay: Replay, found: Found | None, path: Path) -> Reader:
    with path.open("wb") as output:
        return Reader(tool, _REPORT, replay, found, output, path.with_suffix(".log"))


def move_native_report(source: Path, destination: Path) -> None:
    """perf prints names as they are, and a process chooses its own."""
    with source.open("rb") as lines, destination.open("w", encoding="utf-8") as output:
        output.writelines(printable(decode(line.removesuffix(b"\n"))) + "\n" for line in lines)
    source.unlink()


def unwind(
    tool: PerfTool, replay: Replay, found: Found | None, folder: Path, event: Event
) -> tuple[Profile, Problem | None]:
    """The samples with times on the monotonic clock, and why some are missing, if they are."""
    words = [*_SCRIPT, "-F", _FIELDS]
    reader = Reader(tool, words, replay, found, subprocess.PIPE, folder / "script.log")
    done = threading.Event()

    def end_if_stalled() -> None:
        while not done.wait(1):
            if time.monotonic() - reader.fed_at > _STALL_SECONDS:
                reader.process.kill()

    threading.Thread(target=end_if_stalled, daemon=True).start()
    try:
        with cast(BinaryIO, reader.process.stdout) as text:
            profile = read_perf_script(text, origin_ns=0, metric=event.metric, events=event.parts)
    finally:
        done.set()
        failure = reader.finish(_STALL_SECONDS)
    if failure and not profile.sample_count:
        message = "perf script could not read the recording: " + failure.cause + "."
        raise ProfremoteError(message, failure.fix, code="profiler_failed")
    return profile, failure
