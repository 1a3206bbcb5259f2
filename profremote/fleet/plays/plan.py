"""The record role's steps before any connection, and the notes that its later steps share."""

from __future__ import annotations

import hashlib
import json
import math
import os
from dataclasses import dataclass, field, replace
from typing import Any

from profremote.contract import option_values
from profremote.contract.options import DEBUGINFO_CHOICES, SPECS, TRIGGERS, Options, parse_value
from profremote.contract.wording import VARIABLE_PREFIX, worded
from profremote.errors import ProfremoteError, UsageError
from profremote.fleet.inventory.hosts import Host
from profremote.fleet.plays.task import Json, Task, note, recall
from profremote.fleet.results.run_folder import RunFolder
from profremote.fleet.run.plan import Plan, label_of, make_plans, output_of

# To the recorder, a play's own tasks are a workload that runs elsewhere.
_OWN_TASKS = {"workload_cmd": "the play's tasks", "workload_on": "controller", "repeat": 1}
_WAITING = (*TRIGGERS, "above", "lookback")
_SHARED = (
    "workload_on",
    "workload",
    "workload_args",
    "workload_cmd",
    "workload_user",
    "workload_env",
)
_REPORTING_SECONDS = 4 * 3600  # Far more than the recorder's own limits let reporting take.
_SHORTEST_POLL_SECONDS = 1
POLL_SECONDS, PATIENCE_SECONDS = 10, 900


@dataclass
class Notes:
    """One host's recording, from task to task."""

    host: str
    address: str
    connection_variables: Json
    output: str
    own_tasks: bool
    given: Json
    """The options, without the text of commands: these notes are a file."""
    shared: str
    """Equal for hosts that have the same workload."""
    poll_seconds: float
    polls: int
    patience: float
    run: str = ""
    """The key of the note that the run's hosts share."""
    jobs: dict[str, Json] = field(default_factory=dict)
    """Where `recorder` and `workload` run, for as long as they do."""
    states: dict[str, Json] = field(default_factory=dict)
    """What each of them last answered."""
    leader: str = ""
    """The host whose job runs this round's workload."""
    rounds: list[Json] = field(default_factory=list)
    findings: list[Json] = field(default_factory=list)
    outcome: Json | None = None
    """Set once the host has been left."""
    told: bool = False

    @staticmethod
    def of(host: str) -> Notes | None:
        return Notes(**found) if (found := recall("recording", host)) else None

    @staticmethod
    def in_play(task: Task) -> list[Notes]:
        """Not by `ansible_play_batch`: that lacks a failed host, which still runs its `always`."""
        return list(filter(None, map(Notes.of, task.value("ansible_play_hosts_all"))))

    def save(self) -> None:
        note("recording", self.host, vars(self))

    @property
    def options(self) -> Options:
        return Options.from_json(self.given)

    @property
    def state(self) -> Json:
        return self.states.get("recorder", {})


def plan_of(task: Task, own_tasks: bool) -> Plan:
    variables = task.variables(name for name in SPECS if not (own_tasks and name in _WAITING))
    flags = _OWN_TASKS if own_tasks else {}
    return make_plans([Host(task.host, variables)], flags, task.folders)[0]


def with_debuginfo_asked_for(task: Task, options: Options) -> Options:
    """`stop` may be given variables that `start` was not. Either may forbid an installation."""
    if options.debuginfo == "none":
        return options
    asked = {
        name: parse_value(name, SPECS[name].parse, value, typed=False)
        for name in DEBUGINFO_CHOICES
        if (value := task.value(VARIABLE_PREFIX + name))
    }
    return replace(options, **asked)


def check_options(task: Task, own_tasks: bool) -> Json:
    if (earlier := Notes.of(task.host)) and earlier.run and not earlier.outcome:
        raise ProfremoteError(
            "This host is being recorded already.", "Include the role with tasks_from=stop first."
        )
    options = plan_of(task, own_tasks).options
    _check_workload(task, options)
    poll = task.setting("poll_seconds", option_values.duration, POLL_SECONDS)
    if poll < _SHORTEST_POLL_SECONDS:
        raise UsageError(f"profremote_poll_seconds must be at least {_SHORTEST_POLL_SECONDS}.")
    alone = task.value("ansible_play_batch | length") == 1
    patience = task.setting("patience", option_values.duration, PATIENCE_SECONDS)
    if own_tasks or not alone:
        patience += options.max_duration
    if options.has_trigger and not alone:
        patience += _REPORTING_SECONDS  # The play may wait that long for other hosts' triggers.
    waiting = options.wait_for_target * options.repeat
    patience += 0 if alone else waiting
    work = json.dumps([getattr(options, name) for name in _SHARED])
    notes = Notes(
        host=task.host,
        address=str(task.value("hostvars[inventory_hostname].ansible_host | d('')") or task.host),
        connection_variables=task.connection_variables(),
        output=str(task.value("profremote_output") or ""),
        own_tasks=own_tasks,
        given=_without_commands(options).to_json(),
        shared=hashlib.sha256(work.encode()).hexdigest(),
        poll_seconds=poll,
        polls=math.ceil((waiting + options.max_duration + _REPORTING_SECONDS) / poll),
        patience=patience,
    )
    notes.save()
    elsewhere = options.workload_on != "target" and not (own_tasks or task.check)
    return {
        "rounds": list(range(1, options.repeat + 1)) if elsewhere else [],
        "runner": "localhost" if options.workload_on == "controller" else options.workload_on,
        # With little patience, the recorder must hear from the play while the workload runs.
        "jobs": ["workload", "recorder"] if alone else ["workload"],
        "polls": notes.polls,
    }


def open_run(task: Task) -> Json:
    """Once, for all hosts whose options have been checked."""
    planned = [one for one in Notes.in_play(task) if not one.run]
    plans = [
        Plan(Host(one.host, {"profremote_output": one.output}), one.options) for one in planned
    ]
    output = output_of([plan.host for plan in plans])
    run: Json = {"addresses": {one.host: one.address for one in planned}, "id": "", "folder": ""}
    if not task.check:
        folder = RunFolder.create(output, label_of(plans), list(run["addresses"]))
        run |= {"id": folder.run_id, "folder": str(folder.path.absolute())}
    note("run", key := os.urandom(8).hex(), run)
    for one in planned:
        replace(one, run=key).save()
    return {}


def _check_workload(task: Task, options: Options) -> None:
    place = options.workload_on
    if place not in ("target", "controller") and not task.value("it in groups.all", it=place):
        raise UsageError(
            f"The inventory has no host {place} to run the workload on.",
            worded("Set {--workload-on} to target, controller or a host's name."),
        )
    if options.workload_env and task.keeps_files:
        raise UsageError(
            worded("With ANSIBLE_KEEP_REMOTE_FILES, {--workload-env} would leave secrets on disk."),
            "Unset it.",
        )


def _without_commands(options: Options) -> Options:
    """A command may hold a password."""
    hidden: dict[str, Any] = {
        name: "hidden"
        for name, spec in SPECS.items()
        if spec.metavar in ("COMMAND", "REGEX") and getattr(options, name)
    }
    return replace(options, workload_args=(), **hidden)
