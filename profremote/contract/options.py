"""The profiling options: `--foo-bar` on the command line, `profremote_foo_bar` in an inventory."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple

from profremote.contract import option_values as values
from profremote.contract import profilers, py_spy
from profremote.contract.modes import MODES, Mode
from profremote.contract.option_rules import (
    BY_TRAIT,
    MAX_LOOKBACK,
    TRIGGERS,
    WHAT,
    WHEN,
    check_together,
)
from profremote.contract.wording import VARIABLE_PREFIX, flag, option
from profremote.errors import UsageError
from profremote.units import GB

__all__ = [
    "BY_TRAIT",
    "DEBUGINFO_CHOICES",
    "DEBUGINFO_OPTIONS",
    "DEFAULT_DURATION",
    "MAX_LOOKBACK",
    "SPECS",
    "TRIGGERS",
    "WHAT",
    "WHEN",
    "BadFlagError",
    "Options",
    "Spec",
    "parse_value",
]

DEFAULT_DURATION = 30.0
# They mean nothing without the group's own option, so they are replaced along with it.
_COMPANIONS = {
    WHAT: ("ready", "stop_signal"),
    WHEN: ("workload_args", "workload_on"),
    TRIGGERS: ("above",),
}


class BadFlagError(UsageError):
    """It was typed, so it is no one host's."""


class _Unchosen(str):
    """A default that can be told from the same word when a user gives it."""


class Spec(NamedTuple):
    """How one option is typed and explained. A switch has no `metavar`."""

    section: str
    parse: Callable[[Any], Any]
    metavar: str
    help: str
    help_if_off: str = ""
    """For `--no-NAME`, where a switch is neither on nor off by default."""


def _option(
    section: str, default: Any, parse: Callable[[Any], Any], metavar: str, help: str
) -> Any:
    return dataclasses.field(
        default=default, metadata={"spec": Spec(section, parse, metavar, help)}
    )


def _choice(section: str, choices: tuple[str, ...], help: str) -> Any:
    return _option(section, choices[0], values.one_of(choices), "|".join(choices), help)


def _switch(section: str, default: bool, help: str) -> Any:
    return _option(section, default, values.boolean, "", help)


def _open_switch(section: str, help: str, help_if_off: str) -> Any:
    spec = Spec(section, values.boolean, "", help, help_if_off)
    return dataclasses.field(default=None, metadata={"spec": spec})


@dataclass(frozen=True)
class Options:
    target: str = _option("what", "", values.text, "NAME", "processes of this name or executable")
    match: str = _option(
        "what", "", values.regex, "REGEX", "processes whose command line matches, as with pgrep -f"
    )
    pid: tuple[int, ...] = _option("what", (), values.pids, "N", "these processes (a comma list)")
    unit: str = _option("what", "", values.text, "NAME", "the processes of a systemd unit")
    container: str = _option("what", "", values.text, "NAME", "a container, by name or id")
    all: bool = _switch("what", False, "every process on the host")
    wait_for_target: float = _option(
        "what", 0.0, values.duration, "TIME", "wait this long for it to start; record until it ends"
    )
    launch: str = _option(
        "what", "", values.text, "COMMAND", "start this; with a workload or duration it is a daemon"
    )
    ready: str = _option(
        "what", "", values.text, "COMMAND", "succeeds once the launched daemon is ready"
    )
    stop_signal: str = _option(
        "what", "TERM", values.signal_name, "SIGNAL", "ends the launched daemon (default: TERM)"
    )

    workload: str = _option(
        "when", "", values.text, "FILE", "send this file and record while it runs"
    )
    workload_args: tuple[str, ...] = _option(
        "when", (), values.arguments, "ARGS", "its arguments; on the command line, after --"
    )
    workload_cmd: str = _option(
        "when", "", values.text, "COMMAND", "record while this shell command runs"
    )
    duration: float = _option(
        "when", 0.0, values.duration, "TIME", "record for this long (default: 30s)"
    )
    workload_on: str = _option(
        "when", "target", values.text, "target|controller|HOST", "where the workload runs"
    )
    workload_user: str = _option(
        "when", "", values.text, "USER", "runs the workload and --before (default: the login user)"
    )
    workload_env: tuple[str, ...] = _option(
        "when", (), values.variable_names, "NAME", "pass this variable of yours to the workload"
    )
    before: str = _option("when", "", values.text, "COMMAND", "runs unrecorded before each round")
    repeat: int = _option("when", 1, values.integer(1, 1000), "N", "record N rounds")

    when_cpu: float = _option(
        "when",
        0.0,
        values.percent,
        "PERCENT",
        "first wait for the target to use this much CPU",
    )
    when: str = _option(
        "when", "", values.text, "COMMAND", "first wait until this prints a number over --above"
    )
    above: float | None = _option("when", None, values.number, "N", "the threshold for --when")
    when_count: int = _option(
        "when", 3, values.integer(1, 10_000), "N", "checks in a row that must agree (default: 3)"
    )
    interval: float = _option(
        "when", 1.0, values.duration, "TIME", "between a trigger's checks (default: 1s)"
    )
    cooldown: float = _option(
        "when", 300.0, values.duration, "TIME", "before a trigger may fire again (default: 5m)"
    )
    lookback: float = _option(
        "when", 0.0, values.duration, "TIME", "also keep this long from before the trigger fired"
    )

    profiler: str = _option(
        "how",
        _Unchosen("perf"),
        values.one_of(tuple(profilers.PROFILERS)),
        "|".join(profilers.PROFILERS),
        "(default: perf, with py-spy for a Python that perf cannot name)",
    )
    mode: str = _choice(
        "how", tuple(MODES), "time spent running, waiting or both; or memory gained"
    )
    event: str = _option("how", "", values.event, "EVENT", "what to sample (default: cpu-clock)")
    frequency: int = _option(
        "how", 0, values.integer(1, 50_000), "HZ", "a fixed rate (default: fast at first, then 99)"
    )
    call_graph: str = _option(
        "how", "", values.call_graph, "dwarf[,BYTES]|fp|lbr", "(default: dwarf,32768)"
    )
    kernel: bool | None = _open_switch(
        "how",
        "insist on time in the kernel (default: perf includes it where the user may)",
        "leave out time in the kernel",
    )
    scope: str = _choice(
        "how", ("auto", "process", "cpu"), "attach to the processes, or sample CPUs and filter"
    )
    queries: str = _choice("how", ("auto", "never"), "poll a database's sessions for statements")

    max_duration: float = _option(
        "limits", 3600.0, values.duration, "TIME", "stop recording after this long (default: 1h)"
    )
    max_size: int = _option(
        "limits", GB, values.size("1M"), "SIZE", "stop at this much raw data (default: 1G)"
    )
    max_memory: int = _option(
        "limits", GB, values.size("64M"), "SIZE", "for all our processes on a host (default: 1G)"
    )
    work_dir: str = _option(
        "limits", "/var/tmp", values.absolute_path, "DIR", "on the host (default: /var/tmp)"
    )

    provision: str = _choice("install", ("auto", "never"), "install what is missing")
    debuginfo: str = _choice(
        "install", ("auto", "packages", "debuginfod", "none"), "where missing symbols come from"
    )
    debuginfo_packages: tuple[str, ...] = _option(
        "install", (), values.words, "LIST", "get debuginfo for these packages, globs or presets"
    )
    debuginfo_from: str = _option(
        "install", "", values.text, "DIR", "send debug packages or files from this local folder"
    )
    debuginfod_urls: tuple[str, ...] = _option(
        "install", (), values.words, "URLS", "debuginfod servers (default: those the host names)"
    )

    native_report: bool = _switch("results", True, "skip the profiler's own report")
    source: bool = _switch("results", False, "include the hot source text and disassembly")
    keep_raw: bool = _switch("results", False, "fetch the raw data too; it holds stack memory")
    require: str = _option(
        "results", "", values.one_of(("good", "degraded")), "good|degraded", "else exit with 3"
    )

    @classmethod
    def resolve(
        cls,
        flags: Mapping[str, Any],
        variables: Mapping[str, Any] | None = None,
        *,
        need_target: bool = True,
    ) -> Options:
        """Options from `flags` (by field name) laid over a host's inventory `variables`."""
        given = {name: value for name, value in flags.items() if value is not None}
        inherited = {
            name: value
            for name in SPECS
            if (value := (variables or {}).get(VARIABLE_PREFIX + name)) not in (None, "", [])
        }
        for group, companions in _COMPANIONS.items():
            if not given.keys().isdisjoint(group):
                for name in group + companions:
                    inherited.pop(name, None)
        if any(given.get(name) for name in WHAT if name not in BY_TRAIT):
            inherited.pop("wait_for_target", None)
        if unknown := sorted(given.keys() - SPECS.keys()):
            nearest = "".join(difflib.get_close_matches(unknown[0], SPECS, 1))
            fix = f"Did you mean {flag(nearest)}?" if nearest else ""
            raise BadFlagError(f"There is no option {flag(unknown[0])}.", fix)
        parsed = {
            name: parse_value(name, SPECS[name].parse, value, typed=name in given)
            for name, value in {**inherited, **given}.items()
        }
        options = cls(**parsed)
        check_together(options, need_target)
        return options

    def to_json(self) -> dict[str, Any]:
        """What differs from the defaults, in a form that `from_json` and `resolve` accept."""
        return {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if getattr(self, field.name) != field.default
            or (field.name == "profiler" and self.chose_profiler)
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Options:
        return cls.resolve(data, need_target=False)

    def for_workload_host(self) -> Options:
        """The options of the one host that runs the workload for all."""
        return dataclasses.replace(self, workload_on="target", before="", launch="", ready="")

    @property
    def what(self) -> str:
        """The option that names the target; empty without one."""
        return next((name for name in WHAT if getattr(self, name)), "")

    @property
    def has_target(self) -> bool:
        return bool(self.what)

    @property
    def chose_profiler(self) -> bool:
        return not isinstance(self.profiler, _Unchosen)

    @property
    def leaves_room_for_py_spy(self) -> bool:
        """Whether the user chose no profiler, and nothing that only perf can honour."""
        if self.chose_profiler or self.kernel is not None:
            return False
        return not any(profilers.refusals(dataclasses.replace(self, profiler=py_spy.NAME)))

    @property
    def measuring(self) -> Mode:
        return MODES[self.mode]

    @property
    def has_workload(self) -> bool:
        return bool(self.workload or self.workload_cmd)

    @property
    def has_trigger(self) -> bool:
        return bool(self.when_cpu or self.when)

    @property
    def ends_with_target(self) -> bool:
        return bool(self.wait_for_target) and not (
            self.duration or self.has_workload or self.has_trigger
        )

    @property
    def starts_alone(self) -> bool:
        """Whether the host begins when its own moment comes, rather than with the others."""
        return self.has_trigger or (bool(self.wait_for_target) and self.workload_on == "target")

    @property
    def launches_daemon(self) -> bool:
        return bool(self.launch and (self.has_workload or self.duration))

    @property
    def fixed_duration(self) -> float | None:
        """How long a round lasts, or None when a workload or the target's end decides."""
        if self.duration or self.has_workload or self.launch or self.ends_with_target:
            return self.duration or None
        return min(DEFAULT_DURATION, self.max_duration)

    @property
    def label(self) -> str:
        """A word for the target that is safe in a folder name and gives away no arguments."""
        if self.pid:
            return f"pid{self.pid[0]}"
        name = self.target or self.unit or self.container or self.what
        return re.sub(r"[^\w.@+-]+", "_", name.rpartition("/")[2])[:40] or "run"


SPECS: dict[str, Spec] = {
    field.name: field.metadata["spec"] for field in dataclasses.fields(Options)
}

DEBUGINFO_CHOICES = tuple(
    name for name, spec in SPECS.items() if spec.section == "install" and name != "provision"
)
DEBUGINFO_OPTIONS = (*(name for name in WHAT if name != "launch"), *DEBUGINFO_CHOICES, "source")
"""Those that decide which debuginfo is installed."""


def parse_value(name: str, parse: Callable[[Any], Any], value: Any, *, typed: bool) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        # The value is left out: a command or a variable given by mistake may hold a password.
        if typed:
            raise BadFlagError(option(name) + f": {error}.") from None
        raise UsageError(f"{VARIABLE_PREFIX}{name}: {error}.") from None
