"""Turns what the record role brought back from the hosts into a run folder, and into words."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from profremote.contract.messages import File, Result
from profremote.contract.protocol import read_message
from profremote.contract.shapes import checked
from profremote.contract.wording import for_play
from profremote.errors import ProfremoteError
from profremote.fleet.pages.digest import read_packed
from profremote.fleet.pages.digests import Digests
from profremote.fleet.plays.plan import Notes
from profremote.fleet.plays.task import Json, Task, digest_path, line, recall
from profremote.fleet.results.outcome import HostOutcome
from profremote.fleet.results.run_folder import WORKLOAD_LOG, RunFolder
from profremote.fleet.results.summary import results_of, troubles_of
from profremote.fleet.run.ending import credit_workload, finish, save_result, workload_failure
from profremote.profile.atomic import write_atomically
from profremote.text import printable

INCOMING = ".incoming"
_UNREACHABLE = ProfremoteError(
    "The host dropped out of the play.",
    "Ansible's output has the cause. If it had begun to record, try `profremote fetch`.",
    code="unreachable",
)


def unpack(notes: Notes, archive: Path, outcome: HostOutcome, folder: RunFolder) -> None:
    """One host's share of the work, which the forks do side by side."""
    try:
        if "result" not in notes.state or not archive.exists():
            raise ProfremoteError(
                "The reports did not arrive.", "Collect them with `profremote fetch`."
            )
        offered = checked(Result, notes.state["result"], "result")
        save_result(offered, _pieces_in(archive), notes.options, outcome, folder)
        archive.unlink()
    except ProfremoteError as error:
        outcome.error = error
        return
    failure = None
    for one in notes.rounds:
        if one.get("stage") != "done" or one["error"]:
            cause = one.get("error") or {"message": "Ansible's output has why."}
            failure = workload_failure(notes.options.workload_on, ProfremoteError.from_json(cause))
    if notes.rounds:
        _append_logs([notes], folder.host_path(notes.host))
        status = next(filter(None, (one.get("status") for one in notes.rounds)), 0)
        credit_workload(outcome, folder, status, failure)


def digest(notes: Notes, outcome: HostOutcome, folder: RunFolder) -> None:
    """The host's part of the fleet page, likewise."""
    if (hosts := len(folder.manifest["hosts"])) > 1 and outcome.has_usable_samples:
        with contextlib.suppress(OSError):  # The page then makes it itself.
            packed = read_packed(str(folder.host_path(notes.host)), notes.host, hosts)
            write_atomically(digest_path(notes.run, notes.host), packed)


def close_runs(task: Task) -> Json:
    """Once, for all hosts that have just been left: their facts, lines, and whether they failed."""
    playing = task.value("ansible_play_batch")
    left = [one for one in Notes.in_play(task) if one.outcome and not one.told]
    hosts: Json = {}
    for key in dict.fromkeys(one.run for one in left):
        ours = [one for one in left if one.run == key]
        if recall("run", key)["folder"]:
            hosts |= _complete(key, ours, set(playing))
        else:
            hosts |= {one.host: _predict(one) for one in ours}
    for one in left:
        one.told = True
        one.save()
    return {"hosts": hosts}


def _complete(key: str, left: Sequence[Notes], playing: set[str]) -> Json:
    run = recall("run", key)
    folder = RunFolder(run["folder"])
    everyone = [one for one in map(Notes.of, run["addresses"]) if one and one.run == key]
    outcomes = {one.name: one for one in folder.outcomes()}
    for one in everyone:
        outcomes[one.host] = _outcome_of(one)
        if not one.outcome and one.host not in playing:
            outcomes[one.host].error = _UNREACHABLE
    _append_logs(everyone, folder.path)
    shutil.rmtree(folder.path / INCOMING, ignore_errors=True)
    digests = Digests(folder, len(outcomes))
    for host in outcomes:
        with contextlib.suppress(OSError):
            digests.put(host, digest_path(key, host).read_bytes())
    finish(folder, list(outcomes.values()), digests=digests)

    hosts = {}
    for one in left:
        outcome, shown = outcomes[one.host], list(outcomes.values())
        if one is left[-1]:  # It tells of the whole run, and the others only of their own trouble.
            lines = [*results_of(folder, shown), *troubles_of(folder, shown)]
        else:
            lines = list(troubles_of(folder, [outcome]))
        failed = outcome.status != "done" or not outcome.usable
        words = [printable(for_play(part.text)) for part in lines]
        hosts[one.host] = {
            "folder": run["folder"],
            "outcome": folder.manifest["hosts"][one.host],
            "lines": words or ["The profile is unusable."] * failed,
            "failed": failed,
        }
    return hosts


def _predict(notes: Notes) -> Json:
    """For check mode."""
    curable = notes.options.provision != "never"
    problems = [one for one in notes.state.get("problems", ()) if not (one["install"] and curable)]
    if error := _outcome_of(notes).error:
        problems.append(error.to_json())
    names = ", ".join(sorted({one["name"] for one in notes.state.get("processes", ())})[:10])
    lines = list(map(line, problems)) or [printable(f"Would record {names or 'the target'}.")]
    return {"folder": "", "outcome": None, "lines": lines, "failed": bool(problems)}


def _outcome_of(notes: Notes) -> HostOutcome:
    if notes.outcome:
        return HostOutcome.from_json(notes.host, notes.outcome)
    return HostOutcome.planned(notes.host, notes.options, "ansible")


def _pieces_in(archive: Path) -> Iterator[File]:
    """The recorder's answer to `SendResult`, from the file in which the job kept it."""
    with archive.open("rb") as file, contextlib.suppress(EOFError):
        while isinstance(piece := read_message(file.read), File):
            yield piece


def _append_logs(hosts: Iterable[Notes], folder: Path) -> None:
    """Hosts that share a workload name the same logs."""
    logs = dict.fromkeys(Path(one["log"]) for notes in hosts for one in notes.rounds)
    for log in filter(Path.exists, logs):
        with log.open("rb") as part, (folder / WORKLOAD_LOG).open("ab") as whole:
            shutil.copyfileobj(part, whole)
