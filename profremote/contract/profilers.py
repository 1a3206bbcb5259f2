"""The choices of `--profiler`, and what each cannot honour on any host.

A name here, with `_` for `-`, is a package in `recorder/profilers`, whose
`profiler.PROFILER` does the recording.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Callable, NamedTuple

from profremote.contract import py_spy
from profremote.contract.wording import option, worded
from profremote.errors import UsageError

if TYPE_CHECKING:
    from profremote.contract.options import Options

GPROF_RATE = 100
OPROFILE_EVENT = re.compile(r"\w+:\d+(?::\w+(?::(?P<kernel>[01])(?::[01])?)?)?")
"""NAME:COUNT[:UNITMASK[:KERNEL[:USER]]]"""


class Refusal(NamedTuple):
    option: str
    why: str
    fix: str = ""


class Abilities(NamedTuple):
    program: str
    """Answers `--version` once the profiler is installed."""
    native_report: str
    raw_data: str
    """The names of its own files in a host's folder; empty for one that it does not write."""
    cannot: Mapping[str, str] = {}
    """By option, why it must keep its default, or be turned off."""
    attaches: bool = True
    """Whether it can record a process that runs already."""
    refusals: Callable[[Options], Iterator[Refusal]] = lambda options: iter(())
    """Those that depend on an option's value."""


def oprofile_counts_kernel(event: str) -> bool:
    """oprofile's default is that it does."""
    first = OPROFILE_EVENT.fullmatch(event.partition(",")[0])
    return not first or first["kernel"] != "0"


def _odd_work_dir(options: Options) -> Iterator[Refusal]:
    if not re.fullmatch(r"[A-Za-z0-9_/.+-]+", options.work_dir):
        why = "it passes the path to a shell unquoted"
        yield Refusal("work_dir", why, "Name a folder without spaces or punctuation.")


def _gprof(options: Options) -> Iterator[Refusal]:
    if options.frequency not in (0, GPROF_RATE):
        yield Refusal("frequency", f"the C library samples at {GPROF_RATE} Hz")
    for name, given in (("repeat", options.repeat > 1), ("before", options.before)):
        if given and options.launches_daemon:
            why = "a daemon's data is written once, for its whole life"
            yield Refusal(
                name, why, worded("Do that within the workload, or use {--profiler perf}.")
            )


def _oprofile(options: Options) -> Iterator[Refusal]:
    yield from _odd_work_dir(options)
    if options.call_graph not in ("", "fp"):
        fix = worded("Give {--call-graph fp}, or use {--profiler perf}.")
        yield Refusal("call_graph", "it follows frame pointers only", fix)
    if options.all and options.scope == "process":
        yield Refusal("scope", worded("{--all} records all CPUs"), worded("Leave out {--scope}."))
    if not options.event:
        return
    if not all(map(OPROFILE_EVENT.fullmatch, options.event.split(","))):
        why = "it writes events as NAME:COUNT[:UNITMASK[:KERNEL[:USER]]]"
        yield Refusal(
            "event", why, "Give one such as CPU_CLK_UNHALTED:1000000; `ophelp` lists the host's."
        )
    either = "Leave out one of the two."
    if options.frequency:
        yield Refusal("frequency", worded("the count in {--event} sets the rate"), either)
    if options.kernel and not oprofile_counts_kernel(options.event):
        yield Refusal("kernel", worded("{--event} leaves the kernel out"), either)
    if options.kernel is False and oprofile_counts_kernel(options.event):
        fix = worded("Write it as NAME:COUNT:UNITMASK:0:1, or leave out {--no-kernel}.")
        yield Refusal("no_kernel", worded("{--event} counts the kernel"), fix)


def _py_spy(options: Options) -> Iterator[Refusal]:
    if options.frequency > py_spy.MAX_RATE:
        why = f"it cannot keep up with more than {py_spy.MAX_RATE} Hz"
        yield Refusal("frequency", why, worded("Lower {--frequency}, or use {--profiler perf}."))
    if not options.measuring.of_time:
        yield Refusal("mode", "it measures only time")


_ONLY_PERF = {
    "mode": "it measures only CPU time",
    "lookback": "it keeps no rolling buffer",
    "container": "it cannot read a container's files",
}

PROFILERS = {
    "perf": Abilities("perf", "perf-report.txt", "perf.data.gz"),
    "gprof": Abilities(
        "gprof",
        "gprof.txt",
        "gmon.tar.gz",
        {
            **_ONLY_PERF,
            "event": "it samples only CPU time",
            "call_graph": "it counts calls and takes no stacks",
            "kernel": "it sees only the executable's own code",
            "scope": "it samples from inside each process",
            "source": "its times are kept by function",
            "when_cpu": "it records a program's whole life",
            "when": "it records a program's whole life",
        },
        attaches=False,
        refusals=_gprof,
    ),
    "gprofng": Abilities(
        "gprofng",
        "gprofng.txt",
        "experiments.data.tar.gz",
        {
            **_ONLY_PERF,
            "event": "only its clock profiling is read",
            "call_graph": "it unwinds stacks in its own way",
            "kernel": "it charges the kernel's time to the calling function",
            "scope": "it samples from inside each process",
        },
        attaches=False,
        refusals=_odd_work_dir,
    ),
    # operf refuses even --version on a machine without hardware counters.
    "oprofile": Abilities(
        "opreport",
        "opreport.txt",
        "oprofile.data.tar.gz",
        {**_ONLY_PERF, "source": "its times are kept by function"},
        refusals=_oprofile,
    ),
    py_spy.NAME: Abilities(
        py_spy.NAME,
        "",
        "py-spy.data.tar.gz",
        {
            "all": "it attaches to single processes",
            "lookback": "it keeps no rolling buffer",
            "event": "it samples only by the clock",
            "call_graph": "it reads the interpreter's own stacks",
            "kernel": "it charges the kernel's time to the calling line",
            "scope": "it attaches to single processes",
            "source": "it gives files and lines, but has no machine code to show",
        },
        refusals=_py_spy,
    ),
}
"""The default comes first."""


def refusals(options: Options) -> Iterator[Refusal]:
    """`options` may lack a target."""
    abilities = PROFILERS[options.profiler]
    if options.what not in ("", "launch") and not abilities.attaches:
        fix = worded(
            "Start the program with {--launch 'COMMAND'}, or attach with {--profiler perf}."
        )
        yield Refusal(options.what, "it must be in a program from its start", fix)
    for name, why in abilities.cannot.items():
        if getattr(options, name) not in (getattr(type(options), name), False):
            yield Refusal(name, why)
    yield from abilities.refusals(options)


def refused(options: Options, refusal: Refusal) -> UsageError:
    named, tool = option(refusal.option), options.profiler
    return UsageError(
        worded("{tool} cannot honour {named}: {why}.", tool=tool, named=named, why=refusal.why),
        refusal.fix or worded("Leave out {named}, or use {--profiler perf}.", named=named),
        code="option_unsupported",
    )
