"""Asks hosts whether they are ready, without changing anything on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from profremote.contract.client.channel import Channel
from profremote.contract.findings import of_symbols
from profremote.contract.messages import Inspect, Inspected
from profremote.contract.options import Options
from profremote.errors import ProfremoteError
from profremote.fleet.inventory.hosts import Access, Host
from profremote.fleet.provisioning import provision
from profremote.fleet.provisioning.py_spy import wheel_for
from profremote.fleet.transport.connect import connect
from profremote.units import format_duration

T = TypeVar("T")
R = TypeVar("R")

ANSWER_SECONDS = 120.0


@dataclass
class Readiness:
    problems: list[ProfremoteError] = field(default_factory=list)
    installable: list[str] = field(default_factory=list)
    """What provisioning would have to add. Empty unless that would cure every problem."""
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[ProfremoteError] = field(default_factory=list)
    without_symbols: list[str] = field(default_factory=list)
    debug_packages: list[str] = field(default_factory=list)
    debuginfo_plan: list[str] = field(default_factory=list)
    needs_py_spy: str = ""

    @property
    def lacks_names(self) -> bool:
        return any(note.code == of_symbols.RUNTIME_NAMES_MISSING.code for note in self.notes)

    @classmethod
    def of_failure(cls, error: ProfremoteError) -> Readiness:
        return cls([error], ["Python"] if error.code == "no_python" else [])

    def to_json(self) -> dict[str, Any]:
        return {
            "ready": not self.problems,
            "problems": [problem.to_json() for problem in self.problems],
            "installable": self.installable,
            "facts": self.facts,
            "notes": [note.to_json() for note in self.notes],
            "without_symbols": self.without_symbols,
            "debug_packages": self.debug_packages,
        }


def inspect(channel: Channel, options: Options, *, symbols: bool) -> Readiness:
    answer = channel.request(Inspect(options, symbols), Inspected, ANSWER_SECONDS)
    cures = [problem.install for problem in answer.problems]
    found = Readiness(
        problems=[problem.error for problem in answer.problems],
        installable=cures if all(cures) else [],
        facts=answer.facts,
        notes=answer.notes,
        needs_py_spy=answer.needs_py_spy,
    )
    if symbols:
        found.without_symbols = [one.path for one in answer.modules if not one.has_symbols]
        found.debug_packages = provision.needed_debug_packages(channel, answer)
        found.debuginfo_plan = provision.describe_debuginfo(options, answer)
    return found


def examine(host: Host, options: Options, access: Access) -> Readiness:
    try:
        with connect(host, access) as channel:
            found = inspect(channel, options, symbols=True)
            if found.needs_py_spy and (failure := _why_no_py_spy(found.needs_py_spy)):
                found = inspect(channel, replace(options, provision="never"), symbols=True)
                found.notes = [failure if one.code == failure.code else one for one in found.notes]
    except ProfremoteError as error:
        return Readiness.of_failure(error)
    privilege = "root" if channel.hello.uid == 0 else "an ordinary user"
    found.facts = {"Reached": f"{channel.transport}, as {privilege}", **found.facts}
    return found


def _why_no_py_spy(machine: str) -> ProfremoteError | None:
    return wheel_for(machine).failure


def examine_all(
    options: Mapping[Host, Options], access: Access
) -> Iterator[tuple[Host, Readiness]]:
    return in_parallel(
        lambda host: (host, examine(host, options[host], access)), list(options), access.forks
    )


def steps_of(options: Options, readiness: Readiness) -> list[str]:
    """What a run would do; nothing if it would fail."""
    if readiness.problems and not (readiness.installable and options.provision == "auto"):
        return []
    if options.fixed_duration:
        when = f"for {format_duration(options.fixed_duration)}"
    elif options.ends_with_target:
        when = "until the target ends"
    elif not options.has_workload:
        when = "until the launched command ends"
    else:
        place = "there" if options.workload_on == "target" else f"on {options.workload_on}"
        when = f"while the workload runs {place}"
    wait = format_duration(options.wait_for_target)
    rounds = f", {options.repeat} times" if options.repeat > 1 else ""
    return [
        *(f"Would install {name}." for name in readiness.installable),
        *["Would send py-spy."] * bool(readiness.needs_py_spy),
        *[f"Would wait up to {wait} for the target."] * bool(options.wait_for_target),
        f"Would record with {options.profiler} {when}{rounds}.",
        *readiness.debuginfo_plan,
    ]


def in_parallel(work: Callable[[T], R], items: Sequence[T], forks: int) -> Iterator[R]:
    """Results in the order of `items`. Unlike an executor's, these threads do not delay Ctrl-C."""
    from multiprocessing.pool import ThreadPool  # A run has no use for it.

    with ThreadPool(min(forks, len(items))) as pool:
        yield from pool.imap(work, items)
