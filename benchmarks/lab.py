"""The hosts and the workstation that the rows measure on."""

import contextlib
import itertools
import os
import re
import shutil
import signal
import tempfile
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from profremote.fleet.results.run_folder import RunFolder
from profremote.profile import store
from profremote.profile.model import Profile
from tests import hosts
from tests.programs import build_busy

BASELINES = Path(__file__).with_name("baselines")

# The same script in every variant, so that each is measured the same way.
_LOAD = """#!/bin/sh
ticks() {{ awk '{{print $14 + $15}}' /proc/$1/stat; }}
server=$(pgrep -x mariadbd)
before=$(ticks $server)
echo "began: $(date +%s.%N)"
{sysbench} --threads={threads} --time={seconds} run
echo "server ticks: $(($(ticks $server) - before))"
echo "parent ticks: $(ticks $PPID)"
"""


class Timed(NamedTuple):
    seconds: float
    output: str


class Run(NamedTuple):
    timed: Timed
    folder: Path
    summary: dict[str, Any]
    """The first host's, as is the time in each phase."""
    phases: dict[str, float]
    controller_memory: int
    hosts_failed: int

    def profile(self) -> Profile:
        return store.load(self.folder / self.summary["host"] / "profile.json.gz")

    def workload_log(self) -> str:
        return (self.folder / self.summary["host"] / "workload.log").read_text()


def figure(log: str, caption: str) -> float:
    return float(re.search(rf"{caption}: +([\d.]+)", log)[1])


class Lab(contextlib.ExitStack):
    """Each row gets its own, so that no host of another row takes CPU from it."""

    def __init__(self, pairs: int, seconds: int | None) -> None:
        super().__init__()
        self.pairs = pairs
        self.runs: list[Run] = []
        self._seconds = seconds
        self._numbers = itertools.count()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.controller = hosts.Controller(self.folder)
        # Left there, they would make profremote start Ansible, as a user's shell does not.
        self.ansible_environment = {
            name: self.controller.env.pop(name)
            for name in list(self.controller.env)
            if name.startswith("ANSIBLE_")
        }

    def seconds(self, usual: int) -> int:
        return self._seconds or usual

    def start_host(self, name: str, **kind: Any) -> hosts.Host:
        host = self.enter_context(hosts.start_host(name, **kind))
        self.controller.add_ssh_names(host)
        return host

    @cached_property
    def mariadb(self) -> hosts.Host:
        """Called db01, and ready: provisioned and warm."""
        host = self.start_host("db01", service="mariadb")
        # The status tells of debuginfo that cannot be had here, which the host then remembers.
        self.controller.profremote(
            "provision", "--hosts", "db01", "--target", "mysqld", status=None
        )
        self.run("db01", "--target", "mysqld", "--workload", self.load(3))
        return host

    def start_fleet(self, count: int) -> list[hosts.Host]:
        """Each runs `busy` at a few percent of a CPU, since all share this machine's.

        As a service, it has a cgroup. Without one, each recorder would sample all the others.
        """
        program = build_busy(self.folder)
        fleet = [self.start_host(f"web{number:02}", systemd=True) for number in range(count)]
        for host in fleet:
            host.run(["systemd-run", host.put("/usr/local/bin/busy", program), "200"])
        return fleet

    def load(self, seconds: int, cpu_share: float = 1) -> Path:
        threads = max(1, int(os.cpu_count() * cpu_share))
        script = _LOAD.format(sysbench=hosts.SYSBENCH, threads=threads, seconds=seconds)
        return self.controller.write(f"load{seconds}.sh", script)

    def new_folder(self) -> Path:
        return self.folder / f"result{next(self._numbers)}"

    def time(self, command: Sequence[Any], also_fine: int = 0, **arguments: Any) -> Timed:
        # Started from this process itself, it would inherit its figure for peak memory.
        from_shell = ["sh", "-c", '"$@"; exit', "sh", *command]
        with tempfile.TemporaryFile("w+") as log:
            began = time.monotonic()
            with self.controller.popen(from_shell, stdout=log, stderr=log, **arguments) as process:
                try:
                    process.wait()
                except KeyboardInterrupt:
                    os.killpg(process.pid, signal.SIGTERM)
                    raise
            seconds = time.monotonic() - began
            log.seek(0)
            output = log.read()
        if process.returncode not in (0, also_fine):
            raise RuntimeError(f"{command} failed:\n{output[-3000:]}")
        return Timed(seconds, output)

    def run(self, names: str, *words: Any, also_fine: int = 0, **arguments: Any) -> Run:
        """`also_fine` is an exit status: many hosts on a few CPUs may starve one of samples."""
        folder = self.new_folder()
        command = ["profremote", "run", "--hosts", names, "-o", folder, *words]
        timed = self.time(command, also_fine, **arguments)
        stored = RunFolder(folder)
        outcomes, memory = stored.outcomes(), stored.manifest["cost"]["peak_memory_bytes"]
        failed = sum(one.status == "failed" for one in outcomes)
        run = Run(timed, folder, outcomes[0].summary, outcomes[0].seconds, memory, failed)
        self.runs.append(run)
        return run

    def phases(self, last: int) -> str:
        """Where the time of the `last` runs went, to show what is worth tuning."""
        return "\n".join(
            f"{run.timed.seconds:.2f} s: "
            + ", ".join(f"{name} {seconds:.2f}" for name, seconds in run.phases.items())
            for run in self.runs[-last:]
        )

    def recipe(self, seconds: int) -> tuple[Timed, Path]:
        """The hand-written script on db01. Its folder lasts until the next call."""
        folder = self.folder / "recipe"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        command = ["sh", BASELINES / "recipe.sh", self.mariadb.name, "mariadbd", self.load(seconds)]
        timed = self.time(command, cwd=folder)
        return timed, folder
