"""What the recorder asks of a profiler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Callable, NamedTuple

from profremote.contract.findings import Finding, Problem
from profremote.contract.options import Options
from profremote.errors import ProfremoteError
from profremote.profile.model import Profile
from profremote.recorder.checks.capture import Capture as Capture
from profremote.recorder.target.accounting import Tracker
from profremote.recorder.target.arrivals import Feed
from profremote.recorder.workload.identity import Identity
from profremote.system.procfs import CpuTime, Process


class MissingProfilerError(ProfremoteError):
    """Provisioning can cure this one."""

    default_code = "profiler_missing"


class Window(NamedTuple):
    """When a round was recorded, on the monotonic clock."""

    start_ns: int
    end_ns: int


class Progress(NamedTuple):
    samples: int = 0
    raw_bytes: int = 0
    failure: Problem | None = None
    """Why the profiler is no longer recording."""


class Launch(NamedTuple):
    """The `--launch` command, about to be started."""

    argv: Sequence[str]
    environment: Mapping[str, str]
    """On top of the user's own."""
    user: Identity
    make_folder: Callable[[], Path]
    """Gives a new folder outside the recorder's private one, and removed along with that."""


class Profiler(ABC):
    """One object serves one run: `arm`, `start`, `poll` and `stop` for each round, then `read`.

    `read` must work from `folder` alone, in a new object, since that is how the data of a killed
    recorder is saved.
    """

    def __init__(self, options: Options, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.withdraw: Callable[[Profile], None] = lambda _: None
        """Takes out the samples that observers caused. For `read`, before it judges any."""
        self.has_spare_time: Callable[[], bool] = lambda: False
        """Whether the target would not feel a moment's work now. For one thread to ask."""

    @classmethod
    @abstractmethod
    def check(cls, options: Options, processes: Sequence[Process]) -> dict[str, str]:
        """Facts about the tool, by caption; raises if it cannot record here. Changes nothing."""

    @property
    def is_pressed(self) -> bool:
        """Whether other work in this process, now or in a moment, would cost it samples."""
        return False

    @property
    def follows_newcomers(self) -> bool:
        """Whether it records a process that joins `target.living` and is no member's child."""
        return False

    def open_feed(self) -> Feed | None:
        """For one that records newcomers from their exec. It is then armed without a target too."""
        return None

    def wrap(self, launch: Launch) -> Launch:
        """The launched command as it must be started. For a daemon this comes before `arm`."""
        return launch

    def follow(self, pid: int) -> None:  # noqa: B027
        """The launched command has its process, which has not yet run anything."""

    def launch_ended(self, used: CpuTime) -> None:  # noqa: B027
        """Before `read`: all launched processes have ended, having `used` this in their lives."""

    @abstractmethod
    def arm(self, target: Tracker) -> None:
        """Does all that takes time, so that `start` is quick."""

    @abstractmethod
    def start(self, target: Tracker) -> None:
        """Returns once the profiler is confirmed to be recording."""

    @abstractmethod
    def poll(self) -> Progress:
        """Totals over all rounds. Called a few times a second."""

    @abstractmethod
    def stop(self) -> None:
        """Ends the round and waits for its data. Safe to call at any time, and twice."""

    @abstractmethod
    def read(self, windows: Sequence[Window]) -> Capture:
        """The samples within `windows`, one for each round."""

    def read_with_new_symbols(self, windows: Sequence[Window], capture: Capture) -> Capture:
        """Debuginfo came after `read`. A profiler that gives names, not addresses, reads again."""
        return capture

    def amend(self, findings: list[Finding], capture: Capture) -> list[Finding]:
        """The recorder's general findings, with the causes and fixes that hold for this tool."""
        return findings

    @abstractmethod
    def write_own_files(self, results: Path, new_symbols: bool) -> list[Finding]:
        """The tool's own report and raw data, as the options ask; a finding for what is left out.

        `new_symbols` tells that debuginfo was installed since `read`.
        """

    def close(self) -> None:  # noqa: B027
        """Lets go of whatever `read` still needed."""
