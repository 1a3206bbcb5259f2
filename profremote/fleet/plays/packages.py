"""Installs and removes: Python, profilers and debuginfo. Each gives a `profremote_result`."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from profremote.contract import option_values, py_spy
from profremote.contract.options import DEBUGINFO_OPTIONS, Options
from profremote.contract.profilers import PROFILERS
from profremote.contract.wording import for_play, worded
from profremote.errors import ProfremoteError, UsageError
from profremote.fleet.plays.system import System, given_python, script
from profremote.fleet.plays.task import Json, Task, described, line, told
from profremote.fleet.provisioning.py_spy import wheel_for
from profremote.packages import folder
from profremote.packages.installer import MAX_UNASKED_HOSTS, Rules, require_free
from profremote.text import name_some, printable
from profremote.units import format_size

FORMAT_VERSION = 1
_LISTS = ("installed", "removed", "notes", "warnings")
_NO_PYTHON = "The host has no Python 3.9 or newer"


class Packages:
    """A host's packages. `kept` is the path of a bundle that the host has already."""

    def __init__(self, task: Task, kept: str = "") -> None:
        self._task, self._kept = task, kept
        self._parts: list[Json] = []
        self._allowed = task.value("profremote_provision") != "never"
        self.system = System.of(task)
        # provision.yml is a yes in itself, and the command line asks about many hosts on its own.
        agreed = task.setting("yes", option_values.boolean, task.value("__profremote_asked_for"))
        hosts = task.value("__profremote_host_count") or task.value(
            "ansible_play_hosts_all | length"
        )
        self._rules = Rules(task.check, bool(agreed), hosts)

    def install_python(self) -> None:
        if self.system.python:
            return
        self._allow_python()
        distribution = self.system.distribution
        if self._task.check:
            first = distribution["python"][0]
            note = "What else is missing can be told only once it is there."
            self._parts.append({"installed": [first], "notes": [note]})
            return
        words = [distribution["manager"], *distribution["python"]]
        said = script(self._task, "install_python.sh", *words, root=self.system.needs_become)
        self.system.forget()
        self.system = System.of(self._task)
        if not self.system.python:
            cause = re.search(r"profremote failure ([^\r\n]*)", said)
            raise ProfremoteError(
                "Python 3.9 or newer could not be installed: "
                f"{cause[1] if cause else 'the package gave none that runs'}.",
                "Install one by hand, and name it in ansible_python_interpreter.",
                code="playbook",
            )
        self._parts.append(self._ask("adopt", packages=re.findall(r"profremote added (\S+)", said)))

    def install_profilers(self, *, for_recording: bool = False) -> None:
        """A recording has had its py-spy if it could, so what it lacks then is perf."""
        if not (self._allowed and self.system.python):
            return
        usual = (self._task.value("profremote_profiler") or Options.profiler,)
        names = self._task.setting("profilers", option_values.words, usual)
        if unknown := [name for name in names if name not in PROFILERS]:
            choices = f"Choose from {', '.join(PROFILERS)}."
            raise UsageError(f"There is no profiler {unknown[0]}.", choices)
        known = self.system.distribution["profilers"]
        known |= self._task.value("profremote_profiler_packages", {})
        if for_recording:
            names = [name.replace(py_spy.NAME, "perf") for name in names]
        if py_spy.NAME in names and (failure := self.send_py_spy()):
            self._parts.append({"error": failure})
        if packages := {name: known.get(name, []) for name in names if name != py_spy.NAME}:
            self._parts.append(self._ask("profilers", packages=packages))

    def send_py_spy(self) -> Json | None:
        """Why that failed, which is for the caller to weigh."""
        answer = self._ask("py_spy")
        if answer["data"]:
            wheel = wheel_for(answer["data"]["machine"])
            if wheel.failure:
                return described(wheel.failure)
            answer = self._ask("py_spy", wheel=base64.b64encode(wheel.payload).decode())
        failure: Json | None = answer.pop("error")
        self._parts.append(answer)
        return failure

    def install_debuginfo(
        self, options: Options, sampled: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """For the `sampled` modules of a recording, or else for the running target."""
        named = options.has_target or options.debuginfo_packages or options.source
        wanted = (named or sampled is not None) and options.debuginfo != "none"
        if not (wanted and self._allowed and self.system.python):
            return
        archive = self._archive()
        places = json.dumps([archive, options.debuginfo_from]).encode()
        family = "deb" if self.system.distribution["manager"] == "apt" else "rpm"
        job = {
            "options": {
                name: value
                for name, value in options.to_json().items()
                if name in DEBUGINFO_OPTIONS
            },
            "sampled": sampled,
            "presets": self._task.data("debuginfo/vars/presets.yml")[family],
            "archive": archive,
            "unpack": self._task.setting("debuginfo_unpack", option_values.boolean, False),
            # A miss is remembered only for as long as this stays the same.
            "settings": self._task.value("__profremote_settings")
            or hashlib.sha256(places).hexdigest(),
        }
        sent = self._send(Path(options.debuginfo_from), job) if options.debuginfo_from else []
        # After a recording, the other sources are still worth a try.
        if sampled is not None or not any(part.get("error") for part in self._parts):
            self._parts.append(self._ask("debuginfo", sent=sent, **job))

    def clean(self) -> None:
        if self.system.python:  # Without one, nothing of ours can be there.
            self._parts.append(self._ask("clean"))
        self.system.forget()

    def result(self, *, optional: bool = False) -> Json:
        """For Ansible: without an `answer` where there was nothing to ask."""
        if not self._parts:
            return {"changed": False}
        answer = _answer(self._parts, self._task.check)
        result = {"changed": answer["changed"], "answer": answer}
        if answer["error"] and not optional:
            result |= {"failed": True, "msg": line(answer["error"])}
        return result

    def report(self) -> Json:
        """As a step of a larger role: only the lines of the `result`."""
        result = self.result()
        answer = result.pop("answer", {"lines": []})
        return result if result.get("failed") else told(answer["lines"], result["changed"])

    def _ask(self, action: str, **fields: Any) -> Json:
        system = self.system
        host = {"manager": system.distribution["manager"], "system": system.facts["name"]}
        request = {"action": action, **vars(self._rules), **host, **fields}
        return self._task.ask(
            system.python, ["provision"], request, kept=self._kept, root=system.needs_become
        )

    def _allow_python(self) -> None:
        given, facts, fix = given_python(self._task), self.system.facts, ""
        usual = "python_absent" in facts and re.fullmatch(r"(/usr/bin/)?python3[.0-9]*", given)
        if given and not usual:
            cause = f"{given} is missing on the host, or is older than Python 3.9."
            fix = "Correct ansible_python_interpreter, or unset it so that a Python is looked for."
        elif not self._allowed:
            cause = _NO_PYTHON + worded(", and {--provision} is never.")
        elif not self.system.distribution["python"]:
            cause = f"{_NO_PYTHON}, and profremote knows of no package of it for {facts['name']}."
        elif self._rules.host_count > MAX_UNASKED_HOSTS and not self._rules.confirmed:
            cause = f"{_NO_PYTHON}."
            fix = worded(
                "Installing on more than {most} hosts needs {--yes}.", most=MAX_UNASKED_HOSTS
            )
        else:
            return
        raise ProfremoteError(cause, fix, code="playbook")

    def _archive(self) -> Json:
        value, usual = self._task.value, self.system.distribution
        address = os.environ.get("PROFREMOTE_DEBUG_ARCHIVE") or usual.get("debug_archive")
        release = self.system.facts["codename"]
        suites = [release + suffix for suffix in usual.get("debug_suite_suffixes", [])]
        return {
            "address": value("profremote_debug_archive", address) or "",
            "suites": value("profremote_debug_suites", suites),
            "components": value("profremote_debug_components", usual.get("debug_components", [])),
            "keyring_package": usual.get("debug_keyring_package", ""),
            "key": value("profremote_debug_archive_key", ""),
            "extra_sources": value("profremote_debug_extra_sources", []),
        }

    def _send(self, source: Path, job: Json) -> list[str]:
        """Sends the files in `source` that hold a build the host wants. Returns those builds."""
        self._parts.append(listed := self._ask("list_wanted", **job))
        if not (wanted := listed["data"]):
            return []
        try:
            found = folder.find(source.expanduser(), wanted["build_ids"], wanted["package_names"])
            names, size = [path.name for path in found], sum(path.stat().st_size for path in found)
            if found:
                require_free(name_some(names), 2 * size, wanted["free_bytes"], wanted["incoming"])
                self._rules.require_consent(name_some(names), size)
        except ProfremoteError as error:
            self._parts.append({"error": described(error)})
            return []
        if self._task.check:
            self._parts.append({"installed": names, "disk_bytes": size})
        else:
            for number, path in enumerate(found):
                place = f"{wanted['incoming']}/{number}"
                receive = 'umask 022 && mkdir -p "$0" && umask 077 && cat > "$0/$1"'
                command = shlex.join(["/bin/sh", "-c", receive, place, path.name])
                self._task.shell(command, path.resolve(), root=self.system.needs_become)
        return sorted(set().union(*found.values()))


def debuginfo_options(task: Task) -> Options:
    """Without those of a recording, which need not make sense here."""
    return Options.resolve({}, task.variables(DEBUGINFO_OPTIONS), need_target=False)


def _answer(parts: Sequence[Json], check: bool) -> Json:
    installed, removed, notes, warnings = (
        [item for part in parts for item in part.get(name, ())] for name in _LISTS
    )
    size = sum(part.get("disk_bytes", 0) for part in parts)
    error = next((part["error"] for part in parts if part.get("error")), None)
    changes = []
    if installed:
        room = f" ({format_size(size)})" if size else ""
        changes.append(f"{'Would install' if check else 'Installed'} {', '.join(installed)}{room}.")
    if removed:
        changes.append(f"{'Would remove' if check else 'Removed'} {', '.join(removed)}.")
    lines = [printable(for_play(text)) for text in changes + notes]
    lines += [f"Warning: {line(warning)}" for warning in warnings]
    return {
        "format_version": FORMAT_VERSION,
        "changed": bool(installed or removed),
        "installed": installed,
        "removed": removed,
        "disk_bytes": size,
        "changes": changes + notes,
        "warnings": warnings,
        "error": error,
        "lines": lines + ([line(error)] if error else []),
    }
