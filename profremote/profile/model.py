"""The one profile model that every profiler and reader yields, and every report reads."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from profremote.contract.summary import Conclusion
from profremote.profile.observed.parts import Observed
from profremote.profile.verdict import Verdict
from profremote.profile.wait_lengths import TimedWait

T = TypeVar("T", bound=Hashable)

UNKNOWN = "[unknown]"
ROLE_MARK = ": "
"""Between a process's name and its role, as in `postgres: checkpointer`."""
NATIVE, KERNEL, JIT = MODULE_KINDS = ("native", "kernel", "jit")
WAIT_STATES = ("lock", "disk", "network", "sleep", "preempted", "other")
RUNNING, IDLE = "running", "idle"
ABRIDGED = "Abridged"
"""The caption of a detail that marks a recording as cut down for a fleet's graph."""
OWN_NAME = "Host's own name"
"""The caption of a detail: `uname -n`, where the inventory calls the host something else."""
SYSTEM, KERNEL_RELEASE, CPU_CHECK = "System", "Kernel", "CPU check"
PROFILER_VERSION, RECORDED_BY = "Profiler version", "Recorded by"
"""The other captions that code looks up. They are stored, so they cannot be reworded."""
EXITING = "(exiting)"
"""For a process or thread that had given up its number when it was sampled."""
HOW_ESTIMATED = "counted in total and spread by CPU time, not sampled"


class Metric(NamedTuple):
    name: str
    """`cpu`, `offcpu` or `wall` for time; otherwise the event's name, such as `cycles`."""
    unit: str
    """`ns` for time, `bytes`, `count` for events, or `samples` where their weight is not known."""


def describe_metric(metric: Metric) -> str:
    return f"{metric.name} ({metric.unit})"


CPU_TIME = Metric("cpu", "ns")
WAITING_TIME = Metric("offcpu", "ns")
WALL_TIME = Metric("wall", "ns")
HELD, TOUCHED = Metric("held", "bytes"), Metric("touched", "bytes")
CYCLES, SAMPLES = Metric("cycles", "count"), Metric("samples", "samples")


class Module(NamedTuple):
    path: str
    """As the process saw it; empty when the address lay in no known mapping."""
    build_id: str = ""
    kind: str = NATIVE
    deleted: bool = False
    """The file was deleted or replaced after the process mapped it."""

    @property
    def is_file(self) -> bool:
        return self.kind == NATIVE and self.path.startswith("/") and self.path[:2] != "//"

    @property
    def name(self) -> str:
        if self.path.startswith("["):
            return self.path
        return self.path.rpartition("/")[2] or UNKNOWN


class Frame(NamedTuple):
    function: str
    """Empty when the address has no symbol."""
    module: int
    offset: int | None = None
    """In the module's file. For a caller it lies within the call instruction, not after it."""
    file: str = ""
    line: int = 0
    inlined: bool = False
    """Inlined into the frame before it in the stack, whose offset it shares."""
    start: int | None = None
    """Only without a symbol: the offset at which its function begins, if unwind data says."""


class Labels(NamedTuple):
    host: str = ""
    process: str = ""
    pid: int = 0
    thread: str = ""
    tid: int = 0
    round: int = 0
    """Counted from 0."""
    state: str = ""
    """Empty while running; otherwise why the thread waited: one of `WAIT_STATES`."""
    idle: bool = False
    """A wait for work to arrive, which reports set aside unless asked."""
    cause: str = ""
    """What a wait was for, where that is known beyond its `state`."""
    query: str = ""
    """The database statement that the thread is known to have been working on, without literals."""

    @property
    def shown_state(self) -> str:
        return IDLE if self.idle else self.state or RUNNING

    def with_real_names(self) -> Labels:
        """perf calls a task `:-1` once it has no number."""
        names = {"process": self.process, "thread": self.thread}
        gone: dict[str, Any] = {key: EXITING for key, name in names.items() if name == ":-1"}
        return self._replace(**gone) if gone else self


class Call(NamedTuple):
    """A counted call between two frames, from a profiler that counts them."""

    caller: int | None
    callee: int
    calls: int


class CalleeWeight(NamedTuple):
    """A function's inclusive less its exclusive weight, from a list that has no stacks."""

    frame: int
    metric: str
    weight: int


class Instruction(NamedTuple):
    offset: int
    """In the module's file, as `Frame.offset` is."""
    text: str
    file: str = ""
    line: int = 0


class Disassembly(NamedTuple):
    function: str
    module: int
    instructions: list[Instruction]


class Round(NamedTuple):
    start_ns: int
    """On the clock of the samples' times."""
    elapsed_ns: int
    user_ns: int | None = None
    system_ns: int | None = None
    """The target's CPU time, by the kernel's own accounting."""


@dataclass
class Recording:
    """What was recorded, where and how. It is shared, so it holds no process arguments."""

    host: str = ""
    started: str = ""
    """UTC, in ISO 8601."""
    target: str = ""
    profiler: str = ""
    mode: str = "cpu"
    event: str = ""
    kernel_recorded: bool = False
    fixed_length: bool = False
    """A clock ended it, so that its elapsed time says nothing about the target."""
    rounds: list[Round] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    """The profiler's own command lines."""
    details: dict[str, str] = field(default_factory=dict)
    """Further facts for people to read, by caption: `Kernel`, `Profiler version`, `Sampling`."""
    estimated_metrics: list[str] = field(default_factory=list)
    """Names of metrics that were counted in total and spread by time, not sampled."""
    observed: Observed = field(default_factory=Observed)
    conclusions: list[Conclusion] = field(default_factory=list)
    """About the whole recording, whatever a report then leaves out."""

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "rounds": [one._asdict() for one in self.rounds]}


class Table(Generic[T]):
    """Distinct values, each known by its index."""

    def __init__(self, values: Iterable[T] = ()) -> None:
        self.values = list(values)
        self._indices: dict[T, int] | None = None

    def intern(self, value: T) -> int:
        if self._indices is None:  # A profile that is only read never pays for the index.
            self._indices = {known: index for index, known in enumerate(self.values)}
        size = len(self.values)
        if (index := self._indices.setdefault(value, size)) == size:
            self.values.append(value)
        return index

    def __getitem__(self, index: int) -> T:
        return self.values[index]

    def __iter__(self) -> Iterator[T]:
        return iter(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and self.values == other.values

    def __repr__(self) -> str:
        return f"Table({self.values!r})"


@dataclass
class Samples:
    """Columns of equal length; a row is one sample, or `count` like samples added up.

    A wait whose count is 0 is a further part, at another time, of the sample before it.
    """

    stack: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    time_ns: list[int | None] = field(default_factory=list)
    """Since the start of the sample's recording."""
    count: list[int] = field(default_factory=list)
    weights: list[list[int]] = field(default_factory=list)
    """A column for each metric. A row counts towards a metric where its weight is not 0."""

    def __len__(self) -> int:
        return len(self.stack)


@dataclass
class Profile:
    metrics: list[Metric] = field(default_factory=list)
    """The first is the main one."""
    modules: Table[Module] = field(default_factory=Table)
    frames: Table[Frame] = field(default_factory=Table)
    stacks: Table[tuple[int, ...]] = field(default_factory=Table)
    """Frame indices from the root to the leaf."""
    labels: Table[Labels] = field(default_factory=Table)
    samples: Samples = field(default_factory=Samples)
    recordings: list[Recording] = field(default_factory=list)
    verdict: Verdict = field(default_factory=Verdict)
    estimated: bool = False
    """The stacks were worked out from caller and callee totals, not observed."""
    calls: list[Call] = field(default_factory=list)
    callee_weights: list[CalleeWeight] = field(default_factory=list)
    sources: dict[str, dict[int, str]] = field(default_factory=dict)
    """Lines of source text by `Frame.file` and line number; only with `--source`."""
    disassembly: list[Disassembly] = field(default_factory=list)
    timed_waits: dict[tuple[int, int], TimedWait] = field(default_factory=dict, compare=False)
    """By a sample's thread and time; only within the recorder."""

    def add_metric(self, metric: Metric) -> int:
        """The metric's index; a new one weighs nothing in the samples so far."""
        if metric not in self.metrics:
            self.metrics.append(metric)
            self.samples.weights.append([0] * len(self.samples))
        return self.metrics.index(metric)

    def add_sample(
        self,
        stack: int,
        labels: int,
        weights: Sequence[int],
        time_ns: int | None = None,
        count: int = 1,
    ) -> None:
        samples = self.samples
        samples.stack.append(stack)
        samples.labels.append(labels)
        samples.time_ns.append(time_ns)
        samples.count.append(count)
        for index, column in enumerate(samples.weights):
            column.append(weights[index])

    @property
    def sample_count(self) -> int:
        return sum(self.samples.count)

    def is_estimated(self, metric: Metric) -> bool:
        return any(metric.name in one.estimated_metrics for one in self.recordings)

    def function_name(self, frame: Frame) -> str:
        """What reports call the frame: without a symbol, its module and `start` in brackets."""
        if frame.function:
            return frame.function
        name = self.modules[frame.module].name
        if frame.start is not None:
            return f"[{name}+{frame.start:#x}]"
        return name if name.startswith("[") else f"[{name}]"
