"""Decides when hosts need provision.yml, asks for consent, and words what came of it.

Every run comes through here, so Ansible's side is imported only once a playbook is needed.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from profremote.contract import py_spy
from profremote.contract.findings import Finding, of_symbols
from profremote.contract.messages import DebugPackages, FindDebugPackages, Modules
from profremote.contract.options import DEBUGINFO_OPTIONS, Options
from profremote.contract.shapes import plain, understanding
from profremote.contract.wording import VARIABLE_PREFIX
from profremote.errors import ProfremoteError
from profremote.fleet.inventory.hosts import Access, Host
from profremote.packages import folder, for_source, misses, wanted
from profremote.packages.installer import MAX_UNASKED_HOSTS, NeedsConsent
from profremote.text import name_some

if TYPE_CHECKING:
    from profremote.contract.client.channel import Channel
    from profremote.fleet.provisioning.playbook import HostResult

_PASSED_OPTIONS = (*DEBUGINFO_OPTIONS, "provision")


class Conversation(Protocol):
    def say(self, text: str) -> None: ...

    def confirm(self, question: str) -> bool: ...


def install_profilers(
    needs: Mapping[Host, Options], access: Access, ui: Conversation
) -> dict[Host, ProfremoteError]:
    """Also installs Python where that is missing. Returns the failures."""
    # py-spy comes over the channel, so such a host lacks the perf that takes its place.
    lacking = {host: one.profiler.replace(py_spy.NAME, "perf") for host, one in needs.items()}
    what = " and ".join(sorted(set(lacking.values())))
    variables = {
        host: {**role_variables(host, options), "profremote_profilers": [lacking[host]]}
        for host, options in needs.items()
    }
    results = provision(variables, access, ui, what=what, tags=["profilers"])
    _say_changes(results, ui)
    return {host: result.error for host, result in results.items() if result.error}


def install_debuginfo(
    needs: Mapping[Host, tuple[Options, Modules]], access: Access, ui: Conversation
) -> dict[Host, list[Finding]]:
    """For the modules that were sampled. Returns why some could not be had."""
    findings: dict[Host, list[Finding]] = {}
    variables = {}
    names: list[str] = []
    extras: list[str] = []
    for host, (options, found) in needs.items():
        try:
            settings = _settings(host, options)
            new, findings[host] = _still_to_get(options, found, settings)
            more = _for_source(options, found, settings)
            if new or more:
                sampled = {"profremote_debuginfo_modules": plain(found.modules)}
                variables[host] = role_variables(host, options) | sampled
                names += new
                extras += more
        except ProfremoteError as error:
            findings[host] = [of_symbols.not_installed(error)]
    if variables:
        parts = [f"debuginfo for {name_some(list(dict.fromkeys(names)))}"] if names else []
        what = name_some([*parts, *dict.fromkeys(extras)])
        results = provision(variables, access, ui, what=what, tags=["debuginfo"])
        _say_changes(results, ui)
        for host, result in results.items():
            findings[host] = warnings_of(result)
            findings[host] += [of_symbols.not_installed(result.error)] if result.error else []
    return {host: causes for host, causes in findings.items() if causes}


def describe_debuginfo(options: Options, found: Modules) -> list[str]:
    """What a run would look for."""
    with understanding("list of modules"):
        new, missed = _still_to_get(options, found, None)
        more = _for_source(options, found, None)
    lines = [f"Would look for debuginfo for those sampled of {name_some(new, 8)}."] if new else []
    lines += [f"Would install {name_some(more)}."] if more else []
    return lines + [finding.message for finding in missed]


def may_find_more(options: Options, sampled: Modules) -> bool:
    try:
        return bool(describe_debuginfo(options, sampled) or options.debuginfo_packages)
    except ProfremoteError:
        return False


def needed_debug_packages(channel: Channel, found: Modules) -> list[str]:
    """Exact names and versions."""
    modules = wanted.lacking(found.modules, dwarf=True)
    paths = [module.path for module in modules if module.packaged]
    if not paths:
        return []
    return channel.request(FindDebugPackages(paths), DebugPackages).names


def role_variables(host: Host, options: Options) -> dict[str, Any]:
    """Every option that the roles read, so that a flag replaces the inventory's as it does here."""
    variables = {VARIABLE_PREFIX + name: getattr(options, name) for name in _PASSED_OPTIONS}
    variables[VARIABLE_PREFIX + "profiler"] = str(options.profiler)  # Ansible takes no subclass.
    return variables | {"__profremote_settings": _settings(host, options)}


def provision(
    variables: Mapping[Host, Mapping[str, Any]],
    access: Access,
    ui: Conversation,
    *,
    what: str,
    tags: Collection[str] = (),
    check: bool = False,
) -> dict[Host, HostResult]:
    """Runs provision.yml, and runs it again where a large installation was then agreed to."""
    from profremote.fleet.provisioning.playbook import HostResult, run_playbook

    def run(hosts: Collection[Host], agreed: bool) -> dict[Host, HostResult]:
        values = {
            host: {
                **variables[host],
                "profremote_yes": agreed or agrees(host),
                "__profremote_host_count": 1,  # That question is asked below.
            }
            for host in hosts
        }
        return run_playbook("provision", values, access, tags=tags, check=check)

    where = name_some([host.name for host in variables])
    if len(variables) > MAX_UNASKED_HOSTS and not check and not all(map(agrees, variables)):
        question = f"{what} on {len(variables)} hosts"
        if not ui.confirm(f"Install {question}?"):
            refusal = NeedsConsent(f"Installing {question} needs a yes.", "Agree with --yes.")
            return {host: HostResult(error=refusal) for host in variables}
    if not check:
        ui.say(f"Installing {what} on {where}.")
    results = run(variables, agreed=False)
    large = {
        host: f"{host.name}: {result.error.message}"
        for host, result in results.items()
        if result.error and result.error.code == NeedsConsent.default_code
    }
    if large and ui.confirm(" ".join([*large.values(), "Go on?"])):
        for host, result in run(large, agreed=True).items():
            done: list[dict[str, Any]] = [one | {"warnings": []} for one in results[host].answers]
            results[host] = HostResult(done + result.answers, result.error)
    return results


def changes_of(result: HostResult) -> list[str]:
    return list(dict.fromkeys(line for answer in result.answers for line in answer["changes"]))


def warnings_of(result: HostResult) -> list[Finding]:
    items = (item for answer in result.answers for item in answer["warnings"])
    return list(
        dict.fromkeys(of_symbols.note(one["code"], one["message"], one["fix"]) for one in items)
    )


def _say_changes(results: Mapping[Host, HostResult], ui: Conversation) -> None:
    for host, result in results.items():
        for line in changes_of(result):
            ui.say(f"{host.name}: {line}")


def _still_to_get(
    options: Options, found: Modules, settings: str | None
) -> tuple[list[str], list[Finding]]:
    """The names of what is worth a playbook, and the causes of the misses that are remembered."""
    use_packages = options.debuginfo in ("auto", "packages")
    if options.provision == "never" or options.debuginfo == "none":
        return [], []
    state = found.packages

    def remembered(entry: Mapping[str, Any] | None) -> bool:
        return _holds(entry, settings)

    use_packages = use_packages and state["root"]
    modules = wanted.lacking(found.modules, wanted.wants_dwarf(options))
    missed = [item.build_id for item in modules if remembered(state["misses"].get(item.build_id))]
    new = [
        os.path.basename(module.path)
        for module in modules
        if module.build_id not in missed
        and (options.debuginfo_from or (use_packages and module.packaged))
    ]
    if use_packages or options.debuginfo_from:
        new += (
            word for word in options.debuginfo_packages if not remembered(state["lists"].get(word))
        )
    return new, misses.findings(missed, state)


def _for_source(options: Options, found: Modules, settings: str | None) -> list[str]:
    """What `--source` needs beside debuginfo, and has not been tried in vain."""
    state = found.packages
    if not options.source or options.provision == "never" or options.debuginfo == "none":
        return []
    modules = found.modules if options.debuginfo in ("auto", "packages") else []
    wishes = for_source.wishes(modules, state["has_tools"]) if state["root"] else {}
    return [what for key, what in wishes.items() if not _holds(state["lists"].get(key), settings)]


def _holds(entry: Mapping[str, Any] | None, settings: str | None) -> bool:
    return entry is not None and settings in (None, entry["settings"])


def _settings(host: Host, options: Options) -> str:
    """A digest of all that decides where debuginfo is looked for."""
    names = sorted(name for name in host.variables if name.startswith("profremote_debug_"))
    places = [
        {name: host.variables[name] for name in names},
        host.variables.get("profremote_debuginfo_unpack"),
        os.environ.get("PROFREMOTE_DEBUG_ARCHIVE"),
        options.debuginfo == "debuginfod",
        options.debuginfo_from and folder.fingerprint(Path(options.debuginfo_from).expanduser()),
    ]
    return hashlib.sha256(json.dumps(places, default=str).encode()).hexdigest()


def agrees(host: Host) -> bool:
    return str(host.variables.get("profremote_yes")).lower() in ("true", "yes", "on", "1")
