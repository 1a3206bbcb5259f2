"""The record role's steps on a host. Each leads a detached job on to its next stage.

No single call is long, so no SSH timeout is met, and each tells the job that the play is alive.
"""

from __future__ import annotations

import base64
import contextlib
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from profremote.contract.findings import of_symbols
from profremote.contract.jobs import GONE, last_answer
from profremote.contract.messages import Record
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.fleet.plays import ending
from profremote.fleet.plays.packages import Packages
from profremote.fleet.plays.plan import Notes, plan_of, with_debuginfo_asked_for
from profremote.fleet.plays.system import System
from profremote.fleet.plays.task import (
    CommandError,
    Json,
    Task,
    UnreachableError,
    last_json,
    recall,
    told,
)
from profremote.fleet.results.outcome import HostOutcome
from profremote.fleet.results.run_folder import RunFolder, folder_name
from profremote.fleet.run.ending import workload_failure
from profremote.fleet.run.plan import environment_for
from profremote.packages.wanted import wants_dwarf

# A job is stopped by hand with `python3 bundle.zip`, so only that Python may get it compiled.
_LOGIN = (
    "import importlib.util, json, os, sys; "
    'paths = [one + "/python3" for one in [*os.get_exec_path(), "/usr/bin"]]; '
    "usual = {os.path.realpath(one) for one in paths if os.path.exists(one)}; "
    "magic = usual == {os.path.realpath(sys.executable)} and importlib.util.MAGIC_NUMBER.hex(); "
    "print(json.dumps(dict(uid=os.getuid(), environ=dict(os.environ), cwd=os.getcwd(), "
    "magic=magic)))"
)


def take_step(task: Task, arguments: Json) -> Json:
    if not (notes := Notes.of(task.host)) or not notes.run or notes.outcome:
        return {}  # None is under way.
    try:
        return getattr(Recording(task, notes, arguments), arguments["step"])() or {}
    except UnreachableError:
        if task.machine == task.host or task.machine != notes.options.workload_on:
            raise
        # Ansible would drop the target from the play instead, and leave its profiler running.
        cause = ProfremoteError("It cannot be reached.", "Ansible's ping module shows why.")
        raise workload_failure(task.machine, cause) from None
    finally:
        notes.save()


class Recording:
    """Its public methods are the choices of `step`."""

    def __init__(self, task: Task, notes: Notes, arguments: Json) -> None:
        self._task, self._notes, self._arguments = task, notes, arguments
        self._run = recall("run", notes.run)
        self._round: int = arguments["round"]

    def provide_python(self) -> Json:
        packages = Packages(self._task)
        packages.install_python()
        return packages.report()

    def inspect(self) -> None:
        if python := System.of(self._task).python:
            plan = plan_of(self._task, self._notes.own_tasks)
            order = plan.order(self._run["id"], self._run["addresses"])
            self._start("recorder", python, order, root=True, secret=bool(plan.secrets))
            self._await("inspected")

    def provide_profiler(self) -> Json | None:
        notes = self._notes
        problems, needs_py_spy = notes.state.get("problems", []), notes.state.get("needs_py_spy")
        if not (problems or needs_py_spy) or not all(problem["install"] for problem in problems):
            return None
        packages = self._packages()
        failure = notes.state["py_spy_failure"] = packages.send_py_spy() if needs_py_spy else None
        if problems or (failure and notes.options.chose_profiler):
            packages.install_profilers(for_recording=True)
        return packages.report()

    def attach(self) -> None:
        failure = self._notes.state.get("py_spy_failure")
        self._await("armed", round=self._round, py_spy_failure=failure)

    def start(self) -> None:
        self._await("recording", round=self._round)
        if self._notes.own_tasks and (error := self._notes.state.get("error")):
            raise ProfremoteError.from_json(error)  # Or the play's tasks would run unrecorded.

    def start_workload(self) -> None:
        """Of the recording hosts that have the same workload, the first runs it for all."""
        notes, task = self._notes, self._task
        notes.states.pop("workload", None)
        notes.leader = ""
        if self._shares_round(notes):
            everyone = filter(None, map(Notes.of, task.value("ansible_play_batch")))
            notes.leader = next(filter(self._shares_round, everyone), notes).host
        if notes.leader == notes.host:
            with task.seeing(notes.connection_variables):
                plan, addresses = plan_of(task, own_tasks=False), self._run["addresses"]
            order = plan.workload_order(addresses)
            order.environment.update(environment_for(addresses, notes.host))
            root, secret = bool(plan.options.workload_user), bool(plan.secrets)
            self._start("workload", self._runners_python(), order, root=root, secret=secret)

    def poll_workload(self) -> Json:
        if "workload" not in self._notes.jobs:
            return {"waiting": False}
        if self._arguments["job"] == "workload":
            return {"waiting": not self._ask("workload", "done")["settled"]}
        self._ask("recorder", "recording", round=self._round, seconds=0, polling=True)
        return {"waiting": True}

    def end_round(self) -> None:
        if leader := Notes.of(self._notes.leader):
            answer = leader.states.get("workload", {})
            self._notes.rounds.append(answer | {"log": str(self._log_of(leader))})
            lost = answer.get("stage") != "done" or answer["error"] is not None
            self._await("armed", round=self._round + 1, workload_lost=lost)

    def fetch_log(self) -> None:
        try:
            self._fetch("workload", self._log_of(self._notes))
        finally:
            self._release("workload")

    def wait(self) -> None:
        if not self._await("recorded"):
            raise ProfremoteError(
                worded("No recording had ended 4 hours after {--max-duration}."),
                "To wait longer for a trigger, raise that, or use schedule.yml.",
            )

    def provide_debuginfo(self) -> Json | None:
        """Whatever goes wrong here must not cost the profile."""
        notes = self._notes
        if notes.state.get("stage") != "recorded" or notes.options.provision == "never":
            return None
        modules = notes.state["modules"]
        try:
            options = with_debuginfo_asked_for(self._task, notes.options)
            asked = options.debuginfo_packages or wants_dwarf(options)
            lacking = asked or not all(one["has_symbols"] for one in modules)
            if options.debuginfo == "none" or not lacking:
                return None
            packages = self._packages()
            packages.install_debuginfo(options, modules)
        except (ProfremoteError, CommandError, OSError) as failure:
            fix = "Run provision.yml to see why, and then `profremote symbolize` on this run."
            error = ProfremoteError(str(failure), fix, code="debuginfo_failed")
            answer: Json = {"error": error.to_json()}
        else:
            answer = packages.result().get("answer", {})
        notes.findings = answer.get("warnings", [])
        if trouble := answer.get("error"):
            finding = of_symbols.not_installed(ProfremoteError.from_json(trouble))
            notes.findings.append(finding._asdict())
        # The summary will show the findings.
        return told(answer.get("changes", []), answer.get("changed", False))

    def collect(self) -> None:
        notes, outcome = self._notes, self._outcome()
        self._await("done", findings=notes.findings)
        if self._task.check:
            self._leave(outcome)
            return
        archive, folder = self._incoming(notes.host), RunFolder(self._run["folder"])
        self._fetch("recorder", archive)
        ending.unpack(notes, archive, outcome, folder)
        self._leave(outcome)
        ending.digest(notes, outcome, folder)

    def give_up(self) -> None:
        outcome = self._outcome()
        outcome.error = ProfremoteError(self._arguments["cause"], code="playbook")
        self._leave(outcome)

    def _outcome(self) -> HostOutcome:
        return HostOutcome.planned(self._notes.host, self._notes.options, "ansible")

    def _leave(self, outcome: HostOutcome) -> None:
        if error := self._notes.state.get("error"):
            outcome.error = ProfremoteError.from_json(error)
        self._release("recorder", fetched=outcome.summary is not None)
        self._notes.outcome = outcome.to_json()

    def _packages(self) -> Packages:
        return Packages(self._task, kept=self._notes.jobs["recorder"]["folder"] + "/bundle.zip")

    def _shares_round(self, other: Notes) -> bool:
        mine = (self._notes.run, self._notes.shared, "recording")
        return (other.run, other.shared, other.state.get("stage")) == mine and not other.outcome

    def _runners_python(self) -> str:
        if (runner := self._notes.options.workload_on) == "controller":
            return shlex.quote(sys.executable)
        given = self._task.value("hostvars[it].ansible_python_interpreter | d('auto')", it=runner)
        found = recall("system", runner).get("python") or "python3"
        return str(shlex.quote(found) if given.startswith("auto") else given)

    def _log_of(self, leader: Notes) -> Path:
        return self._incoming(f"{leader.host}/{self._round}")

    def _incoming(self, name: str) -> Path:
        return Path(self._run["folder"], ending.INCOMING, folder_name(name))

    def _start(self, name: str, python: str, record: Record, *, root: bool, secret: bool) -> None:
        task, options = self._task, record.options
        with task.unlogged():
            login = last_json(task.shell(f"{python} -ISc {shlex.quote(_LOGIN)}"))
        magic = login.pop("magic")
        here = name == "workload" and self._notes.options.workload_on == "controller"
        order = {
            "kind": name,
            "run_id": self._run["id"],
            "host": task.host,
            "options": options.to_json(),
            "workload": base64.b64encode(record.payload).decode(),
            "environment": record.environment,
            "login": login,
            "cwd": os.getcwd() if here else login["cwd"],
            "patience": self._notes.patience,
        }
        root = root and login["uid"] != 0
        verb = ["job", options.work_dir]
        answer = task.ask(python, verb, order, magic=magic, root=root, secret=secret)
        if "failure" in answer:
            message = f"Cannot work in {options.work_dir}: {answer['failure']}."
            raise ProfremoteError(message, worded("Set {--work-dir}."))
        self._notes.jobs[name] = {"python": python, "root": root, "folder": answer["folder"]}

    def _await(self, stage: str, **details: Any) -> bool:
        """Whether the recorder got there in time."""
        if "recorder" not in self._notes.jobs or (self._task.check and stage != "inspected"):
            return True
        polls = range(self._notes.polls)
        return any(self._ask("recorder", stage, **details)["settled"] for _ in polls)

    def _ask(self, name: str, stage: str, **details: Any) -> Json:
        task, job = self._task, self._notes.jobs[name]
        python, folder = job["python"], job["folder"]
        request = {"stage": stage, "round": 0, "seconds": self._notes.poll_seconds} | details
        public = not (details.get("findings") or details.get("py_spy_failure"))
        how = {"root": job["root"], "public": public, "repeatable": True}
        answer: Json = {}
        with contextlib.suppress(CommandError):
            answer = task.call(python, [f"{folder}/wait.py"], request, **how)
            if stage == "released" and not answer:  # It has ended, as it was asked to.
                return {"settled": True}
        if not answer:  # The verb tells what has become of the job.
            bundle = f"{folder}/bundle.zip"
            try:
                answer = task.ask(python, ["wait", folder], request, kept=bundle, **how)
            except CommandError:  # A job that ends takes the verb with it.
                look = f"test ! -e {shlex.quote(bundle)} || echo still_there"
                if "still_there" in task.shell(look, root=job["root"], repeatable=True):
                    raise
                answer = last_answer(GONE)
        if stage != "released":
            self._notes.states[name] = answer
        return answer

    def _fetch(self, name: str, destination: Path) -> None:
        state = self._notes.states.get(name, {})
        if name in self._notes.jobs and state.get("stage") == "done" and not state["error"]:
            destination.parent.mkdir(0o700, exist_ok=True)  # Raw data passes through it.
            self._task.fetch(self._notes.jobs[name]["folder"] + "/files", destination)

    def _release(self, name: str, fetched: bool = False) -> None:
        if name in self._notes.jobs:
            with contextlib.suppress(CommandError):  # It removes its bundle as it ends.
                any(
                    self._ask(name, "released", fetched=fetched)["settled"]
                    for _ in range(self._notes.polls)
                )
            del self._notes.jobs[name]
