"""Finds a perf that runs."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import glob
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from profremote.recorder.profilers.base import MissingProfilerError
from profremote.system import children, procfs

OLDEST = (5, 10)
_FIRST_WITH_OPTION: dict[str, tuple[int, ...]] = {
    "--control": OLDEST,
    "--buildid-mmap": (5, 12),
    "--synth": (5, 16),
    "--off-cpu": (5, 19),
    "--sample-identifier": (6, 0),
    "--setup-filter": (6, 12),
}
_LISTED_STATUSES = (0, 130)  # perf ends a list of its options as it ends a usage error.
_ENTERPRISE_LINUX = re.compile(r"\.el\d")
# Ubuntu's /usr/bin/perf refuses a kernel that it was not built for, and Debian 11 has only
# versioned names; the programs behind them work on any kernel.
_OTHER_PLACES = ("/usr/bin/perf_*", "/usr/lib/linux-tools/*/perf", "/usr/lib/linux-tools-*/perf")
_PR_CAPBSET_DROP = 24
_ABOUT_KALLSYMS = re.compile(
    r"(?:WARNING: )?Kernel address maps.*?(?:kallsyms file|as well)\."
    r"|Couldn't record kernel (?:reference|module).*?as root\.",
    re.DOTALL,
)


class PerfTool(NamedTuple):
    path: str
    version: str

    @property
    def release(self) -> tuple[int, ...]:
        """The upstream release that it is at least.

        RHEL keeps its perf up to date under the version of its kernel, so there its options tell.
        """
        named = _numbers(self.version)[:2]
        if named < OLDEST or _ENTERPRISE_LINUX.search(self.version):
            with contextlib.suppress(LookupError):
                return max(named, _release_by_options(self))
        return named

    @property
    def kernel_symbol_rights(self) -> list[int]:
        """Without these perf leaves the kernel's symbols unread, which is most of its start-up.

        Older ones must keep them: 5.10 would crash. So must a container's, which may attach only
        to a process that has no capability more than itself.
        """
        may_attach = any(map(procfs.has_capability, (procfs.CAP_SYS_PTRACE, procfs.CAP_PERFMON)))
        return [procfs.CAP_SYSLOG] if self.release >= (6, 1) and may_attach else []


def environment() -> dict[str, str]:
    """No user's configuration, pager, build-id cache or debuginfod server may reach perf."""
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "LC_ALL": "C",
        "HOME": "/nonexistent",
        "PERF_CONFIG": os.devnull,
        "PERF_PAGER": "cat",
        "DEBUGINFOD_URLS": "",
    }


def spawn_without(
    capabilities: Sequence[int], command: Sequence[str], **popen_options: Any
) -> subprocess.Popen[bytes]:
    outcome: list[subprocess.Popen[bytes] | Exception] = []

    def spawn() -> None:
        for number in capabilities:  # The bounding set belongs to a thread and its children.
            ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, *map(ctypes.c_ulong, (number, 0, 0, 0)))
        try:
            outcome.append(children.spawn(command, env=environment(), **popen_options))
        except Exception as error:
            outcome.append(error)

    starter = threading.Thread(target=spawn)
    starter.start()
    starter.join()
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def find_perf() -> PerfTool:
    others = [path for pattern in _OTHER_PLACES for path in glob.glob(pattern)]
    others.sort(key=_numbers, reverse=True)
    too_old = ""
    for path in filter(None, (shutil.which("perf"), "/usr/bin/perf", *others)):
        with contextlib.suppress(OSError, LookupError):
            tool = _tool_at(path, os.stat(path).st_ctime_ns)
            if tool.release >= OLDEST:
                return tool
            too_old = tool.version
    if too_old:
        raise MissingProfilerError(
            f"perf {too_old} cannot confirm that it is recording.",
            "Install perf 5.10 or later; a newer perf works on an older kernel.",
            code="profiler_too_old",
        )
    raise MissingProfilerError(
        "perf is not installed.",
        "`profremote provision` installs it, and so does `run` by default.",
    )


@functools.cache
def _tool_at(path: str, changed_ns: int) -> PerfTool:
    """perf takes long to load, so each file is asked once. A failure is not remembered."""
    shown = children.output_of([path, "--version"], env=environment()) or ""
    return PerfTool(path, re.findall(r"\Aperf version (\d+\.\d+\S*)", shown)[0])


def complaint(log: Path) -> str:
    """The start of what perf wrote to stderr, without its chatter and usage text."""
    text = _ABOUT_KALLSYMS.sub("", log.read_text(errors="replace").partition("Usage:")[0])
    chatter = r"Events (en|dis)abled|\[ perf record:.*|Error:|Warning:"
    lines = [line.strip() for line in text.splitlines()]
    return " ".join(line for line in lines if line and not re.fullmatch(chatter, line))[:400]


@functools.cache
def _release_by_options(tool: PerfTool) -> tuple[int, ...]:
    """Raises LookupError if perf does not answer, so that a failure is not remembered."""
    command = [tool.path, "record", "--list-opts"]
    listed = children.output_of(command, successes=_LISTED_STATUSES, env=environment())
    if not listed:
        raise LookupError(tool.path)
    return max(_FIRST_WITH_OPTION.get(option, ()) for option in listed.split())


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
