"""Finds a collector, and the interval at which it really samples."""

from __future__ import annotations

import functools
import glob
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from profremote.contract.options import Options
from profremote.contract.profilers import Refusal, refused
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.recorder.checks.cpu_time import TIMER_TICK_NS
from profremote.recorder.profilers.base import MissingProfilerError
from profremote.recorder.profilers.gprofng.experiment import Experiment
from profremote.recorder.profilers.helpers import ask, search_path
from profremote.units import NS_PER_SECOND

STUCK_RATE = 10
"""Where a program's first thread keeps the timer of the collector's own housekeeping."""
_DEFAULT_RATE = 100
_TOOLSETS = "/opt/rh/gcc-toolset-*/root/usr/bin"
_STUDIOS = "/opt/oracle/*studio*/bin"


class Collector(NamedTuple):
    name: str
    version: str
    collect: tuple[str, ...]
    display: tuple[str, ...]
    archive: tuple[str, ...]

    def command(self, rate: int, experiment: Path) -> list[str]:
        """The program's words follow. Archiving would copy its libraries in its own time."""
        return [*self.collect, "-p", f"{1000 / rate:.3f}", "-a", "off", "-o", str(experiment)]


def find_collector() -> Collector:
    if gprofng := shutil.which("gprofng", path=_path_with(_TOOLSETS)):
        shown = ask([gprofng, "--version"]).output.decode(errors="replace")
        version = "".join(re.findall(r"version (\d\S*)", shown)[:1])
        verbs = [("collect", "app"), ("display", "text"), ("archive",)]
        return Collector(
            f"gprofng {version}".strip(), version, *((gprofng, *verb) for verb in verbs)
        )
    if er_print := shutil.which("er_print", path=_path_with(_STUDIOS)):
        folder = os.path.dirname(er_print)  # Other programs are called collect, too.
        if shutil.which("collect", path=folder):
            programs = ("collect", "er_print", "er_archive")
            return Collector("Studio collect", "", *((f"{folder}/{name}",) for name in programs))
    raise MissingProfilerError(
        "Neither gprofng nor Studio's collect is installed.",
        "`profremote provision --profiler gprofng` installs it, and so does `run` by default.",
    )


def choose_rate(collector: Collector, options: Options) -> int:
    """Each sample is booked as one interval, so the interval must be one that the timer keeps."""
    if is_stuck(collector, options.work_dir):
        if options.frequency not in (0, STUCK_RATE):
            why = (
                f"this {collector.name} samples at {STUCK_RATE} Hz whatever it is told, "
                "and would then report wrong times"
            )
            raise refused(options, Refusal("frequency", why))
        return STUCK_RATE
    highest = round(NS_PER_SECOND / TIMER_TICK_NS)
    if options.frequency > highest:
        why = f"this kernel's CPU timers fire at most {highest} times a second"
        fix = worded("Give {highest} or less, or use {--profiler perf}.", highest=highest)
        raise refused(options, Refusal("frequency", why, fix))
    return options.frequency or _DEFAULT_RATE


@functools.cache
def is_stuck(collector: Collector, work_dir: str) -> bool:
    """Tries it out: the fault depends on how the collector was linked, not on its version."""
    with tempfile.TemporaryDirectory(prefix="profremote-probe-", dir=work_dir) as folder:
        trial = Path(folder, "probe.er")
        answer = ask([*collector.command(_DEFAULT_RATE, trial), "/bin/true"])
        experiment = Experiment(trial)
        if answer.failed or not experiment.interval_ns:
            said = "; ".join(experiment.errors) or answer.complaint
            raise ProfremoteError(
                f"{collector.name} cannot record on this host: {said}.",
                worded("Use {--profiler perf}."),
                code="profiler_broken",
            )
        return experiment.timer_changed


def _path_with(pattern: str) -> str:
    newest_first = sorted(
        glob.glob(pattern), key=lambda path: list(map(int, re.findall(r"\d+", path))), reverse=True
    )
    return ":".join([search_path(), *newest_first])
