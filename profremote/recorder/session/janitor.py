"""Cleans up after a recorder that was killed, and saves what it had recorded."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import profremote
from profremote.contract.options import Options
from profremote.recorder.journal import Journal
from profremote.recorder.observers.group import Observers
from profremote.recorder.profilers import profiler_class
from profremote.recorder.session.folders import Scratch
from profremote.recorder.workload.orphans import end_all_orphans
from profremote.system import limits

# A shell costs next to nothing while it waits. Its arguments come in the environment, so that
# `pkill -f profremote` does not take it along with the recorder.
_WAIT = """read -r dismissed && exit
kill -s KILL -- "-$GROUP"
"$PYTHON" -I -c "$SALVAGE" "$CODE" "$SCRATCH" || rm -rf "$SCRATCH"
"""
_SALVAGE = (
    "import sys; sys.path.insert(0, sys.argv[1]); "
    f"from {__name__} import salvage; salvage(sys.argv[2])"
)


class Janitor:
    def __init__(self, scratch: Scratch) -> None:
        """The recorder must lead its own process group."""
        code = os.open(Path(profremote.__file__).parent.parent, os.O_RDONLY)
        settings = {
            "GROUP": str(os.getpid()),
            "PYTHON": sys.executable,
            "SALVAGE": _SALVAGE,
            "CODE": f"/proc/self/fd/{code}",
            "SCRATCH": str(scratch.path),
        }
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=(code, scratch.lock),
            env={**os.environ, **settings},
            cwd="/",
            start_new_session=True,
        )
        os.close(code)

    def dismiss(self) -> None:
        self._shell.communicate(b"\n")


def salvage(path: str) -> None:
    # No recording waits for this to load.
    from profremote.recorder.session.reporting import Reporter

    scratch = Scratch(Path(path))
    try:
        end_all_orphans(scratch.path)
        journal = Journal.load(scratch.path)
        options = Options.from_json(journal.options)
        limits.become_recorder()
        limits.limit_own_resources(options.max_memory)
        limits.yield_to_others()
        if not journal.rounds[-1].end_ns:
            journal.rounds[-1].end_ns = time.monotonic_ns()
            journal.ended_by = "recorder_killed"
        profiler = profiler_class(options.profiler)(options, scratch.folder("profiler"))
        memory = limits.MemoryWatch(options.max_memory)
        with contextlib.closing(profiler):
            reporter = Reporter(journal, options, profiler, scratch, memory, Observers(options, ()))
            reporter.read()
            reporter.write([])
    finally:
        end_all_orphans(scratch.path)  # A keeper may have been killed since.
        scratch.remove()
