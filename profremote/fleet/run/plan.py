"""What each host is to do. All that can be found wrong without connecting is found here."""

from __future__ import annotations

import functools
import os
import re
import resource
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from profremote.contract.messages import Record, RunWorkload
from profremote.contract.options import WHEN, BadFlagError, Options
from profremote.contract.protocol import MAX_PAYLOAD_BYTES
from profremote.contract.wording import Words, flag, worded
from profremote.errors import UsageError
from profremote.fleet.inventory.hosts import Access, Host
from profremote.fleet.inventory.select import select_hosts
from profremote.fleet.inventory.settings import settings_for
from profremote.fleet.results.run_folder import check_output
from profremote.symbols.servers import check_addresses
from profremote.units import format_size

T = TypeVar("T")

MAX_HOSTS = 10_000
MAX_HOSTS_AT_ONCE = 2000
# What a host takes at most, whichever transport it gets, and the option of `ulimit`.
_PER_HOST = (
    (resource.RLIMIT_NOFILE, 3, "open files", "n"),
    (resource.RLIMIT_NPROC, 2, "threads", "u"),
)
_SPARE = 200
_SHARED = (*WHEN, "workload_args", "workload_on", "workload_user", "workload_env", "repeat")


@dataclass(frozen=True)
class Plan:
    host: Host
    options: Options
    workload: bytes = b""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The values for --workload-env."""

    def order(self, run_id: str, addresses: Mapping[str, str]) -> Record:
        """`addresses` has those of the hosts that record together, by name."""
        options, name = self.options, self.host.name
        runs_workload = options.has_workload and options.workload_on == "target"
        environment = {}
        if runs_workload or options.before or options.launch or options.has_trigger:
            environment = environment_for(addresses, name)
        workload = self.workload if runs_workload else b""
        return Record(
            options, run_id, name, {**environment, **self.secrets}, workload, has_controller=True
        )

    def workload_order(self, addresses: Mapping[str, str]) -> RunWorkload:
        environment = {**environment_for(addresses, next(iter(addresses))), **self.secrets}
        return RunWorkload(self.options, environment=environment, payload=self.workload)


def environment_for(addresses: Mapping[str, str], name: str) -> dict[str, str]:
    return {
        "PROFREMOTE_HOSTS": " ".join(addresses),
        "PROFREMOTE_ADDRESSES": " ".join(addresses.values()),
        "PROFREMOTE_HOST": name,
        "PROFREMOTE_ADDRESS": addresses[name],
    }


def make_plans(
    hosts: Sequence[Host], flags: Mapping[str, Any], folders: Sequence[str] = ("",)
) -> list[Plan]:
    """A relative workload is looked for in each of `folders`."""
    read = functools.cache(functools.partial(_read_workload, folders=folders))
    plans = []
    for host, options in options_by_host(hosts, flags, need_target=True).items():
        _check_sources(options.debuginfo_from, options.debuginfod_urls)
        workload = read(options.workload) if options.workload else b""
        plans.append(Plan(host, options, workload, _secrets(options)))
    return plans


def options_by_host(
    hosts: Sequence[Host], flags: Mapping[str, Any], *, need_target: bool = False
) -> dict[Host, Options]:
    return for_each(
        hosts, lambda host: Options.resolve(flags, host.variables, need_target=need_target)
    )


def for_each(hosts: Sequence[Host], resolve: Callable[[Host], T]) -> dict[Host, T]:
    """An error names its host, unless it is that of a typed value, which holds for all."""
    found = {}
    for host in hosts:
        try:
            found[host] = resolve(host)
        except UsageError as error:
            if len(hosts) > 1 and not isinstance(error, BadFlagError):
                raise error.after(f"{host.name}: ") from None
            raise
    return found


def check_reachable(hosts: Sequence[Host], access: Access) -> None:
    """Refuses settings that our own transports cannot honour."""
    for host in hosts:
        settings_for(host, access)


def output_of(hosts: Sequence[Host], given: str | None = None) -> str | None:
    """The run's folder, if one is asked for."""
    wanted = {str(given or host.variables.get("profremote_output") or "") for host in hosts} - {""}
    if len(wanted) > 1:
        fix = Words("Name one folder with -o.", "A run has one folder; set it for all.")
        raise UsageError("The hosts differ in profremote_output.", fix)
    for output in wanted:
        check_output(output)
    return next(iter(wanted), None)


def label_of(plans: Sequence[Plan]) -> str:
    return "+".join(list(dict.fromkeys(plan.options.label for plan in plans))[:3])


def workload_plan(plans: Sequence[Plan], access: Access) -> Plan | None:
    """For the one machine that runs the workload, when that is not each target."""
    first = next((plan for plan in plans if plan.options.workload_on != "target"), None)
    if first is None:
        return None
    for plan in plans:
        for name in _SHARED:
            if getattr(plan.options, name) != getattr(first.options, name):
                raise UsageError(
                    f"The workload is to run once, but {first.host.name} and {plan.host.name} "
                    f"differ in {flag(name)}.",
                    "Give it on the command line, or profile them in separate runs.",
                )
    name = first.options.workload_on
    if name == "controller":
        found = [Host(name, {"ansible_connection": "local"})]
    else:
        found = select_hosts(name, replace(access, limit=""))
    if len(found) > 1:
        raise UsageError(f"--workload-on {name} names {len(found)} hosts.", "Name one.")
    settings_for(found[0], access)
    return Plan(found[0], first.options, first.workload, first.secrets)


def wave_size(serial: str, hosts: int) -> int:
    """How many hosts are profiled at a time, for --serial N or P%."""
    if not serial:
        return hosts
    match = re.fullmatch(r"([1-9][0-9]{0,8})|([1-9][0-9]?|100)%", serial.strip())
    if not match:
        raise UsageError("--serial: expected a number of hosts, or a share such as 25%.")
    return min(hosts, int(match[1]) if match[1] else max(1, hosts * int(match[2]) // 100))


def make_room(hosts: int, at_once: int) -> None:
    """Raises this process's limits to what so many hosts need, or refuses."""
    if hosts > MAX_HOSTS:
        raise UsageError(
            f"{hosts:,} hosts are more than the limit of {MAX_HOSTS:,} for one run.",
            "Narrow the pattern, or use --limit.",
        )
    if at_once > MAX_HOSTS_AT_ONCE:
        raise UsageError(
            f"{at_once:,} hosts at once are more than the limit of {MAX_HOSTS_AT_ONCE:,}.",
            f"Add --serial {MAX_HOSTS_AT_ONCE}, or narrow the pattern.",
        )
    for limit, each, what, letter in _PER_HOST:
        needed = at_once * each + _SPARE
        soft, hard = resource.getrlimit(limit)
        if 0 <= hard < needed and at_once > 1:
            raise UsageError(
                f"{at_once:,} hosts at once need {needed:,} {what}; the limit here is {hard:,}.",
                f"Raise it (ulimit -H{letter}), or add --serial {max(1, (hard - _SPARE) // each)}.",
            )
        if 0 <= soft < needed:
            resource.setrlimit(limit, (needed if hard < 0 else min(needed, hard), hard))


def _read_workload(name: str, folders: Sequence[str]) -> bytes:
    paths = list(dict.fromkeys(Path(folder, os.path.expanduser(name)) for folder in folders))
    try:
        with next(filter(Path.exists, paths), paths[0]).open("rb") as file:
            content = file.read(MAX_PAYLOAD_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"Cannot read the workload {' or '.join(map(str, paths))}: {error.strerror}.",
            worded(
                "{--workload} names a file on this machine; for a command, use {--workload-cmd}."
            ),
        ) from None
    if not content.strip():
        raise UsageError(f"The workload {name} is empty.")
    if len(content) > MAX_PAYLOAD_BYTES:
        raise UsageError(
            f"The workload {name} is larger than {format_size(MAX_PAYLOAD_BYTES)}.",
            worded("Put it on the host, and start it with {--workload-cmd}."),
        )
    return content


def _secrets(options: Options) -> dict[str, str]:
    for name in options.workload_env:
        if name not in os.environ:
            raise UsageError(
                worded("{--workload-env}: {name} is not set here.", name=name),
                f"Run `export {name}=...`.",
            )
    return {name: os.environ[name] for name in options.workload_env}


@functools.cache
def _check_sources(folder: str, urls: tuple[str, ...]) -> None:
    """Most runs name neither, and are spared the imports."""
    if folder:
        from profremote.packages.folder import files_in

        files_in(Path(folder).expanduser())
    if urls:
        check_addresses(Options(debuginfod_urls=urls))
