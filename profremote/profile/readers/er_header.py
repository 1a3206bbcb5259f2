"""What `-header` and `-statistics` say about an experiment of gprofng or Studio."""

from __future__ import annotations

import re

from profremote.contract.findings import Finding, of_files, of_profilers
from profremote.profile.model import KERNEL_RELEASE, Recording, Round
from profremote.units import NS_PER_SECOND

_INTERVAL = re.compile(r"Clock-profiling, interval = (\d{1,9}) microsecs")
_TARGET = re.compile(r"Target command[^:]*: '([^\s']+)")  # Its arguments may hold a password.
_HOST = re.compile(r"Host `([^']*)', OS `([^']*)'")
_TIME = re.compile(r"(Duration|User CPU|System CPU)(?: \(sec\.\))?: +(\d{1,9}\.\d{0,9})")
# An affected gprofng samples every 100 ms whatever the interval, and always warns.
_CHANGED_TO_ITSELF = re.compile(r"timer period was changed \(1000\d\d -> 0\)")
_HARMLESS = ("vfork(2) replaced", "ignored while in use for collection")


class ExperimentHeader:
    """Child processes' experiments follow their parent's, and the sum of all comes first."""

    def __init__(self) -> None:
        self.recording = Recording(profiler="gprofng")
        self.interval_ns = NS_PER_SECOND // 100
        self.findings: list[Finding] = []
        self._times: dict[str, int] = {}
        self._in_sum = False

    def read(self, text: str) -> None:
        recording = self.recording
        if text.startswith(("<Sum across", "Experiment:")):
            self._in_sum = text[0] == "<"
        elif interval := _INTERVAL.match(text):
            self.interval_ns = int(interval[1]) * 1000 or self.interval_ns
        elif target := _TARGET.match(text):
            recording.target = recording.target or target[1].rpartition("/")[2]
        elif (host := _HOST.match(text)) and not recording.host:
            recording.host, recording.details[KERNEL_RELEASE] = host.groups()
        elif time := _TIME.match(text):
            self._add_time(time[1], round(float(time[2]) * NS_PER_SECOND))
        elif text.startswith("***") and (finding := _finding(text)) not in self.findings:
            self.findings.append(finding)

    def _add_time(self, name: str, nanoseconds: int) -> None:
        times = self._times
        if not (self._in_sum and name == "Duration"):  # Processes that overlap would count twice.
            times.setdefault(name, nanoseconds)
        if len(times) == 3:
            whole = Round(0, times["Duration"], times["User CPU"], times["System CPU"])
            self.recording.rounds = [whole]


def _finding(text: str) -> Finding:
    if "experiment was not closed" in text:
        return of_files.EXPERIMENT_CUT_OFF()
    fix, harmful = "Check the total against the program's CPU time, or record with perf.", True
    if any(words in text for words in _HARMLESS):
        fix, harmful = "Nothing, if the program ran as usual.", False
    elif _CHANGED_TO_ITSELF.search(text):
        fix = "At this interval the first thread's times hold, but other threads may be missed."
        harmful = False
    elif "timer period was changed" in text:
        fix = "Times may be far too low. Collect with `-p 100`, or record with perf."
    message = text.lstrip("* ").rstrip(".") + "."
    return of_profilers.PROFILER_WARNING(message=message, fix=fix, worse=harmful)
