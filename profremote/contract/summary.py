"""What a host says of a finished recording. `run.json` and a schedule's history store it as is."""

import json
from typing import Any, Literal, Optional, TypedDict

from profremote.contract import shapes
from profremote.units import KB

FORMAT_VERSION = 1
TOP_FUNCTIONS = 10

_MAX_BYTES = 256 * KB
_LONGEST_TEXT = 4 * KB


class NamedCallerJson(TypedDict):
    name: str
    module: str
    percent: float


class _FunctionRow(TypedDict):
    name: str
    module: str
    self: int
    total: int


class FunctionRow(_FunctionRow, total=False):
    named_caller: NamedCallerJson


class _Finding(TypedDict):
    code: str
    message: str
    fix: str
    grade: Literal["good", "degraded", "unusable"]


class FindingJson(_Finding, total=False):
    host: str


class VerdictJson(TypedDict):
    grade: Literal["good", "degraded", "unusable"]
    findings: list[FindingJson]


class Conclusion(TypedDict):
    """What limits the server, as far as the figures support it."""

    code: str
    statement: str
    evidence: str
    next_step: str
    share: float
    """How much of the target's time at work it explains, from 0 to 1. They are ranked by it."""


class HotPath(TypedDict):
    total: int
    functions: list[str]
    """Its last few, from caller to callee."""


class Times(TypedDict):
    """How the time of the target's threads divides. Each is summed over all of them."""

    running_ns: int
    runnable_ns: int
    """Ready to run, but without a CPU."""
    disk_ns: int
    """With the time of those that wait behind another thread's flush of a log."""
    lock_ns: int
    other_ns: int
    """Other waits within a piece of work."""
    idle_ns: int
    """Waiting for work to arrive."""


class ThreadTime(Times):
    exact: bool
    locks_known: bool


class WaitRow(TypedDict):
    """Timed waits of one state, with one cause; without a cause, in one function."""

    state: str
    cause: str
    function: str
    """Where most of their time is."""
    file: str
    count: int
    total_ns: int
    mean_ns: int
    p99_ns: int
    max_ns: int


class _Cost(TypedDict):
    cpu_seconds: float
    recording_cpu_seconds: float
    raw_bytes: int
    peak_memory_bytes: int
    phase_seconds: dict[str, float]


class Cost(_Cost, total=False):
    observers_cpu_seconds: float


class _Essentials(TypedDict):
    run_id: str
    host: str
    started: str
    target: str
    samples: int
    metric: str
    unit: str
    total: int
    functions: list[FunctionRow]
    verdict: VerdictJson
    workload_status: Optional[int]
    ended_by: str
    elapsed_ns: int
    user_ns: Optional[int]
    system_ns: Optional[int]


class Summary(_Essentials, total=False):
    format_version: int
    target_name: str
    profiler: str
    trigger: Optional[str]
    cost: Cost
    threads: ThreadTime
    waits: list[WaitRow]
    conclusions: list[Conclusion]
    hot_paths: list[HotPath]


def target_name(summary: Summary) -> str:
    """A summary of release 0.1.0 has it only in `target`, in words that can no longer change."""
    return summary.get("target_name") or summary["target"].removeprefix("launched ")


def checked_summary(sent: Any) -> Summary:
    """Small, and with the types that the terminal and the pages rely on."""
    summary = shapes.checked(Summary, sent, "summary", _LONGEST_TEXT)
    del summary["functions"][TOP_FUNCTIONS:]
    counts = [summary["samples"], summary["total"], summary["elapsed_ns"]]
    counts += (min(row["self"], row["total"]) for row in summary["functions"])
    with shapes.understanding("summary"):
        if min(counts) < 0 or len(json.dumps(summary, allow_nan=False)) > _MAX_BYTES:
            raise ValueError
    return summary
