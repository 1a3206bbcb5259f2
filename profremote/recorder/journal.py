"""What the recorder knows of a run apart from the profiler's data, kept on disk as it goes."""

from __future__ import annotations

import contextlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from profremote.contract.options import Options
from profremote.profile.atomic import write_atomically
from profremote.profile.verdict import Finding

FORMAT_VERSION = 1
RESULT_FOLDER = "result"
_FILE_NAME = "journal.json"
# Commands and patterns may hold passwords, and the reports do not need them.
_PRIVATE = ("match", "launch", "ready", "before", "workload", "when", "above", "lookback")


@dataclass
class RoundNotes:
    start_ns: int
    end_ns: int = 0
    """On the monotonic clock; 0 while it lasts."""
    user_ns: int | None = None
    system_ns: int | None = None
    exact: bool = True
    """False when the CPU times may be too low."""
    uncharged_ns: int = 0
    idle_ns: int = 0
    switches: int = 0
    """These three are the whole host's; see `procfs.host_activity`."""


@dataclass
class Journal:
    run_id: str
    host: str
    options: dict[str, Any]
    has_workload: bool
    started: str = ""
    target: str = ""
    target_name: str = ""
    trigger: str = ""
    """What set the first round off."""
    newcomers: int = 0
    """Matching processes that began during a round, and were followed."""
    rounds: list[RoundNotes] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    ended_by: str = "finished"
    workload_status: int | None = None
    raw_bytes: int = 0
    commands_cpu: float = 0
    """Seconds used by the user's commands, which the kernel counts among our children's."""
    recording_cpu: float = 0
    """Seconds used by us and the profiler from the start of a round to its end."""
    phase_seconds: dict[str, float] = field(default_factory=dict)

    @classmethod
    def begin(cls, run_id: str, host: str, options: Options) -> Journal:
        given = options.to_json().items()
        shareable = {name: value for name, value in given if not name.startswith(_PRIVATE)}
        return cls(run_id, host, shareable, options.has_workload)

    @classmethod
    def load(cls, folder: Path) -> Journal:
        data = json.loads((folder / _FILE_NAME).read_bytes())
        del data["format_version"]
        data["rounds"] = [RoundNotes(**notes) for notes in data["rounds"]]
        data["findings"] = [Finding(*finding) for finding in data["findings"]]
        return cls(**data)

    def save(self, folder: Path) -> None:
        data = json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})
        with contextlib.suppress(OSError):  # It is only read if the recorder is killed.
            write_atomically(folder / _FILE_NAME, data.encode())

    def note(self, finding: Finding) -> None:
        """The same flaw in several rounds is told once."""
        if all(known.code != finding.code for known in self.findings):
            self.findings.append(finding)

    def add_time(self, phase: str, seconds: float) -> None:
        self.phase_seconds[phase] = round(self.phase_seconds.get(phase, 0) + seconds, 3)
