"""The lines of `perf script` that are no samples: its header, and records of other kinds."""

from __future__ import annotations

import re

from profremote.profile import limits
from profremote.profile.model import KERNEL_RELEASE, PROFILER_VERSION, Recording

_COMMENTS = {
    "os release": KERNEL_RELEASE,
    "perf version": PROFILER_VERSION,
    "captured on": "Captured",
}
# The lines of the fields `srccode` and `brstackinsn`.
_ASIDE = re.compile(r"\|\d+(?: |$)|\t[0-9a-f]{16}\t(?!.*\)$)|\t\S+:$")
_METRIC = re.compile(r"\smetric: +\d")


def is_aside(line: str) -> bool:
    return bool(_ASIDE.match(line) or ("metric: " in line and _METRIC.search(line)))


class Remarks:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.lost = 0
        self.events: list[str] = []
        """In the order that the user named them."""
        self.mappings: set[str] = set()
        """From `--show-mmap-events`: what each line says of its file."""

    def read_comment(self, line: str) -> None:
        caption, _, value = (part.strip() for part in line[1:].partition(":"))
        if caption == "hostname":
            self._recording.host = value
        elif caption == "event" and (event := re.match(r"name = (\S+?),? ", value + " ")):
            self.events.append(event[1])
            limits.check_count(len(self.events), limits.MAX_DEPTH, "events")
        elif caption in _COMMENTS:
            self._recording.details[_COMMENTS[caption]] = value

    def read_record(self, line: str) -> None:
        if lost := re.search(r"PERF_RECORD_LOST lost (\d{1,18})", line):
            self.lost += int(lost[1])
        elif "PERF_RECORD_MMAP" in line:
            self.mappings.add(line.partition(" @ ")[2].partition(" ")[2] or line)
