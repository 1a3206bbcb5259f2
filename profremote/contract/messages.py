"""What a controller and a recorder say to each other.

The recorder opens with `Hello`, and then answers requests until its input ends. `Error` may take
the place of any answer, and ends that request only. A field called `payload` travels as bytes.
`states` has the order in which those of a recording may come.
"""

import re
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Optional, TypedDict

from profremote.contract.options import Options
from profremote.contract.schedule.orders import ScheduleAnswer, ScheduleOrder
from profremote.contract.summary import FindingJson, Summary
from profremote.errors import ProfremoteError

KINDS: dict[str, type["Message"]] = {}


class Message:
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.kind = re.sub("(?<=.)(?=[A-Z])", "_", cls.__name__).lower()
        KINDS[cls.kind] = cls


class Ping(Message):
    pass


@dataclass
class Login(Message):
    """Whom a recorder works for: the SSH user, as before sudo. Sent first to a local one."""

    uid: int
    environ: dict[str, str]
    scheduled: bool = False


@dataclass
class Hello(Message):
    uid: int
    hostname: str = ""
    python: str = ""


@dataclass
class Error(Message):
    error: ProfremoteError


# Looking at a host. Nothing on it changes.


class ModuleState(NamedTuple):
    path: str
    build_id: str
    has_symbols: bool
    """Its unexported functions can be named too, from itself or from a debug file."""
    packaged: bool
    """It is the host's own file of that path, in a place where a package might own it."""
    container: bool = False
    """It lies in another root than the host's."""
    names_only: bool = False
    """It has symbols, such as MiniDebugInfo, but its DWARF was split off and is not here."""
    without_source: bool = False
    """Its debuginfo RPM is installed, but not the one with its source text."""


@dataclass
class Modules(Message):
    """Those that run, or that were sampled."""

    modules: list[ModuleState] = field(default_factory=list)
    packages: dict[str, Any] = field(default_factory=dict)
    """The debuginfo that could not be had before, as `packages.misses` stores it."""


class Problem(NamedTuple):
    error: ProfremoteError
    install: str = ""
    """The profiler whose installation would cure it."""


class ProcessName(TypedDict):
    pid: int
    name: str


@dataclass
class Inspect(Message):
    options: Options
    with_modules: bool


@dataclass
class Inspected(Modules):
    problems: list[Problem] = field(default_factory=list)
    """None on a ready host. What no installation cures comes first."""
    notes: list[ProfremoteError] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    processes: list[ProcessName] = field(default_factory=list)
    needs_py_spy: str = ""
    """Its `uname -m`, if the run would have py-spy sent."""


@dataclass
class FindDebugPackages(Message):
    paths: list[str]


@dataclass
class DebugPackages(Message):
    names: list[str]


# Recording.


@dataclass
class Record(Message):
    options: Options
    run_id: str = ""
    host: str = ""
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    payload: bytes = b""
    """The workload file."""
    has_controller: bool = False
    """The client answers `NeedsPySpy`."""


@dataclass
class NeedsPySpy(Message):
    """Before the first round. Answered by `PySpyWheel`."""

    machine: str


@dataclass
class PySpyWheel(Message):
    """Also a request of its own, answered by `Done`."""

    payload: bytes = b""
    failure: Optional[ProfremoteError] = None


class Armed(Message):
    """`--before` has run, the trigger has fired, and the profiler is attached."""


class Go(Message):
    pass


class Begun(Message):
    pass


class EndRound(Message):
    """Only when the workload runs elsewhere."""


class RoundDone(Message):
    pass


class Recorded(Modules):
    """The controller may install debuginfo before it says `Report`."""


@dataclass
class Report(Message):
    findings: list[FindingJson]


@dataclass
class Stop(Message):
    """End early, and report."""

    reason: str = "stopped"
    """It becomes the summary's `ended_by`."""


class Abort(Message):
    """End at once, and keep nothing. Answered by the error `aborted`."""


@dataclass
class Phase(Message):
    name: str


@dataclass
class Progress(Message):
    elapsed: float
    samples: int


@dataclass
class Output(Message):
    text: str
    """The workload's latest line."""


class FileEntry(TypedDict):
    name: str
    size: int
    sha256: str


@dataclass
class Result(Message):
    run_id: str
    summary: Summary
    files: list[FileEntry]


# A workload away from its target. It obeys `Stop`, and gives `Output` and `Log` before its end.


class RunWorkload(Record):
    pass


@dataclass
class Log(Message):
    payload: bytes


@dataclass
class WorkloadDone(Message):
    status: Optional[int]


# Results that wait on a host.


@dataclass
class ListResults(Message):
    work_dir: str


@dataclass
class Results(Message):
    results: list[Any]
    """Each should be a `Result`, but a damaged one must not hide the others."""


@dataclass
class SendResult(Message):
    """Answered by `File` for each piece, and then `Done`."""

    work_dir: str
    run_id: str
    host: str
    """One machine can take part in a run under several names."""


class RemoveResult(SendResult):
    """Answered by `Done`."""


@dataclass
class DigestResult(SendResult):
    """Answered by `Digested`."""

    hosts: int
    """How many the fleet page has."""


@dataclass
class Digested(Message):
    payload: bytes
    """The host's part of that page; see `profile.digest.sending`. Empty if it made none."""


@dataclass
class File(Message):
    name: str
    payload: bytes


class Done(Message):
    pass


# `profremote symbolize`.


class Build(NamedTuple):
    path: str
    build_id: str


@dataclass
class Survey(Message):
    """Answered by `Modules`, so that debuginfo can be installed."""

    builds: list[Build]


@dataclass
class Symbolize(Message):
    options: Options
    payload: bytes
    """A stored profile."""
    most_bytes: int = 0
    """A lower limit for downloads than the usual one."""


@dataclass
class Symbolized(Message):
    payload: bytes
    """That profile, named as far as this host's files and servers allow."""
    needed_bytes: int = 0
    """What the downloads come to at least, if that is more than their limit."""


# Schedules.


@dataclass
class Schedule(Message):
    order: ScheduleOrder


@dataclass
class Scheduled(Message):
    answer: ScheduleAnswer
