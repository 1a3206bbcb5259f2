"""Runs with names in every corner, and a look at all that a zip holds."""

import base64
import gzip
import html
import json
import re
import urllib.parse
import zipfile
import zlib
from pathlib import Path

from profremote.contract.findings import Finding
from profremote.errors import ProfremoteError
from profremote.fleet.results.outcome import HostOutcome
from profremote.fleet.results.run_folder import RunFolder
from profremote.fleet.run.ending import finish
from profremote.fleet.schedules.history import HostHistory, save_summary
from profremote.profile.diagnosis.ranking import conclude
from profremote.profile.functions import top_functions
from profremote.report.files import write_reports
from tests.unit.recorder.observers.queries.simulation import Step, simulate
from tests.unit.support import MS, SECOND, add

HOSTS = ("till-7.corp.example", "Zeus", "pg@eu 1")
LOST = "vault9"
HOST_WORDS = ("till-7", "till--7", "corp.example", "zeus", "pg@eu", LOST, "10.9.8.7", "jumpbox")
COLUMNS = ", ".join(f"bonus{number}" for number in range(40))
SCAN = f"SELECT {COLUMNS} FROM `payroll` WHERE nick = ? AND it's = ?"
UPDATE = "UPDATE salaries SET amount = ?"
STATEMENT_WORDS = ("bonus", "payroll", "nick =", "salaries")


def telltale(host: str, seed: int = 1):
    scan = Step(SCAN, 400, "handler::ha_rnd_next"), Step("", 20)
    waiter = Step(UPDATE, 900, cause="row lock")
    profile = simulate(list(scan), [waiter], seconds=4, seed=seed, host=host)[0]
    add(profile, f"main;/opt/{host}/lib-{host}.so!sync", 30 * MS, thread=f"{host}_io", tid=9)
    recording = profile.recordings[0]
    recording.target = f"mysqld: {host.upper()}"
    recording.commands = [f"perf record -G system.slice/db@{host}.service"]
    recording.details |= {"Trigger": f"lag behind {HOSTS[0]}", "Kernel": "6.1.0-25 x86_64"}
    recording.observed["machine"] = _machine(host)
    (server,) = recording.observed["queries"]["servers"]
    server["statements"][0]["states"]["write_row(-1) on table `salaries`"] = 1
    blocker = {"session": 5, "idle": True, "statement": UPDATE, "waited_ns": 3 * SECOND}
    server["locks"][0]["blockers"] = [blocker]
    profile.sources = {f"/home/{host}/shop.c": {3: f'query("{UPDATE}"); // for {host}'}}
    message = f"http://jumpbox:8002/ (10.9.8.7) did not answer {host}."
    profile.verdict.findings = [Finding("debuginfod_failed", message, f"Try {host}.", "good")]
    recording.conclusions = conclude(profile)
    return profile


def _machine(host: str) -> dict:
    disk = f"{host.partition('.')[0].replace('-', '--')}--vg-root"
    series = {"caption": f"{disk} busy", "unit": "%", "mean": 3.0, "values": [3.0]}
    return {
        "whole_host": False,
        "cpus": 64,
        "memory_bytes": 2**34,
        "facts": {"Processor": "Opteron 6380"},
        "seconds": 4.0,
        "spans": [[0.0, 4.0]],
        "series": {f"disk.{disk}.busy": series},
        "limits": {"cpu_quota": 0.0, "allowed_cpus": 0, "memory_bytes": 0},
        "target_memory": [1, 1],
        "others": [{"name": f"backup-{host}", "whose": "", "cpus": 0.1, "bytes_per_second": 0.0}],
    }


def _store(profile, folder: Path) -> dict:
    recording = profile.recordings[0]
    folder.mkdir(parents=True)
    write_reports(profile, folder)
    (folder / "perf-report.txt").write_text(f"  3.00%  {recording.host}_io  [.] sync\n")
    (folder / "gprofng.txt").write_text("Host `jumpbox'\n")
    (folder / "workload.log").write_text(f"\x1b[1m{recording.host}\x1b[0m 10.9.8.7: {UPDATE}\n")
    (folder / "perf.data.gz").write_bytes(gzip.compress(f"{recording.host} {UPDATE}".encode()))
    (folder / "notes.txt").write_text("hunter2")
    return {
        "run_id": f"20260101T000000Z-{recording.host}-abcdef",
        "host": recording.host,
        "started": "2026-01-01T00:00:00.000Z",
        "target": recording.target,
        "samples": profile.sample_count,
        "metric": "cpu",
        "unit": "ns",
        "total": sum(profile.samples.weights[0]),
        "functions": top_functions(profile),
        "conclusions": recording.conclusions,
        "verdict": profile.verdict.to_json(),
        "trigger": recording.details["Trigger"],
        "workload_status": 0,
        "ended_by": "finished",
        "elapsed_ns": 4 * SECOND,
        "user_ns": 4 * SECOND,
        "system_ns": 0,
    }


def write_fleet(path: Path, seed: int = 1) -> Path:
    path.mkdir(parents=True)
    run = RunFolder.begin(path, f"20260101T000000Z-{LOST}-abcdef")
    outcomes = [
        HostOutcome(host, _store(telltale(host, seed), run.host_path(host)), peers=f"on-{LOST}")
        for host in HOSTS
    ]
    error = ProfremoteError(f"jumpbox refused `{UPDATE}`.", f"ssh {LOST}", code="unreachable")
    finish(run, [*outcomes, HostOutcome(LOST, error=error)])
    return path


def write_history(parent: Path) -> Path:
    for host in HOSTS[:2]:
        for hour in (1, 2):
            folder = HostHistory.of(parent, "Zeus-hourly", host).path
            run = folder / f"20260101T0{hour}0000Z-abcdef"
            save_summary(run, _store(telltale(host, hour), run))
    return folder.parent


def members(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def decoded(name: str, data: bytes) -> str:
    """Its name and its content in lower case, with whatever is packed or escaped in them."""
    data = gzip.decompress(data) if name.endswith(".gz") else data
    texts = [name, data.decode(errors="replace")]
    if name.endswith((".json", ".json.gz")):
        texts.append(json.dumps(json.loads(data), ensure_ascii=False))
    for blob in re.findall(rb"[A-Za-z0-9+/]{200,}={0,2}", data):
        texts.append(zlib.decompress(base64.b64decode(blob)).decode(errors="replace"))
    assert len(texts) > 2 or not name.endswith(("flamegraph.html", "diff.html")), name
    return urllib.parse.unquote(html.unescape("\n".join(texts))).lower()


def telling(path: Path, words) -> dict[str, set[str]]:
    """By member, those of the words that it holds."""
    texts = {name: decoded(name, data) for name, data in members(path).items()}
    found = {name: {word for word in words if word in text} for name, text in texts.items()}
    return {name: some for name, some in found.items() if some}
