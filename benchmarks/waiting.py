"""How long the user waits."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.baselines.collapser import collapse
from benchmarks.figures import Line, bound, compare, interleave
from benchmarks.lab import BASELINES, Lab, figure
from benchmarks.release import RELEASE, unpack_release
from profremote.errors import ExitStatus
from profremote.profile.readers.perf_script import read_perf_script
from profremote.units import format_duration, format_size
from tests.hosts.controller import BIN, REPOSITORY

FLEET_SIZE = 20
_SOME_HOSTS_FAILED = 2
_READ = """
import sys, time
from profremote.profile.readers.perf_script import read_perf_script
began = time.process_time()
read_perf_script(open(sys.argv[1], "rb"))
print(time.process_time() - began)
"""


def turnaround(lab: Lab) -> Iterator[Line]:
    seconds, name = lab.seconds(10), lab.mariadb.name

    release = {"PYTHONPATH": str(unpack_release(lab.folder))}

    def ours(env: dict[str, str] | None = None) -> tuple[float, int]:
        run = lab.run(name, "--target", "mysqld", "--workload", lab.load(seconds), env=env)
        added = run.timed.seconds - figure(run.workload_log(), "total time")
        return added, run.summary["cost"]["raw_bytes"]

    def script() -> tuple[float, int]:
        timed, folder = lab.recipe(seconds)
        added = timed.seconds - figure((folder / "workload.log").read_text(), "total time")
        return added, int((folder / "raw_bytes").read_text())

    ours(release)  # It compiles itself.
    found = interleave(lab.pairs, release=lambda: ours(release), ours=ours, script=script)
    (old_added, _), (added, raw), (base_added, base_raw) = (
        zip(*one, strict=True) for one in found.values()
    )
    what = f"Time added around {seconds} s of MariaDB load, against a hand-written ssh script"
    line = compare(what, added, base_added, format_duration, at_most=0.12)
    yield line._replace(details=lab.phases(2 * lab.pairs))
    yield compare(f"- against {RELEASE}", added, old_added, format_duration)
    yield compare("Peak raw data on the host for that", raw, base_raw, format_size, at_most=0.1)


def fleet(lab: Lab) -> Iterator[Line]:
    seconds, hosts = lab.seconds(2), lab.start_fleet(FLEET_SIZE)
    inventory = lab.controller.write_inventory(*hosts)
    environment = {**lab.ansible_environment, "ANSIBLE_PIPELINING": "true"}
    environment["ANSIBLE_SSH_ARGS"] = "-o ControlMaster=auto -o ControlPersist=60s"

    release = {"PYTHONPATH": str(unpack_release(lab.folder))}

    def ours(env: dict[str, str] | None = None) -> float:
        words = "--target", "busy", "--duration", seconds
        return (
            lab.run("all", *words, also_fine=ExitStatus.PARTLY_DONE, env=env).timed.seconds
            - seconds
        )

    def play(path: Path, variables: str, also_fine: int = 0) -> float:
        command = ["ansible-playbook", "-i", inventory, "-f", FLEET_SIZE, path, "-e", variables]
        return lab.time(command, also_fine, env=environment).seconds - seconds

    def recipe() -> float:
        return play(BASELINES / "recipe.yml", f"seconds={seconds} destination={lab.new_folder()}")

    def bare_perf() -> float:
        command = ["sh", BASELINES / "bare_perf.sh", seconds, *(host.name for host in hosts)]
        return lab.time(command, cwd=lab.folder).seconds - seconds

    def our_playbook() -> float:
        what = f"profremote_target=busy profremote_duration={seconds}"
        variables = f"{what} profremote_output={lab.new_folder()}"
        return play(REPOSITORY / "playbooks/profile.yml", variables, _SOME_HOSTS_FAILED)

    time.sleep(2)  # An inventory that is newer is not remembered.
    first = ours()
    ours(release)  # It compiles itself.
    old = interleave(lab.pairs, ours=ours, release=lambda: ours(release))
    found = interleave(lab.pairs, bare=bare_perf, ours=ours, recipe=recipe, playbook=our_playbook)
    what = f"Time added for {FLEET_SIZE} hosts and {seconds} s, against a pipelined playbook"
    line = compare(what, found["ours"], found["recipe"], format_duration, at_most=0.2)
    yield line._replace(details=lab.phases(lab.pairs))
    yield compare(f"- against {RELEASE}", *old.values(), format_duration)
    what = "- ssh and hand-tuned perf in profremote's place"
    yield compare(what, found["bare"], found["recipe"], format_duration)
    yield bound("- the first run, in which Ansible reads the inventory", first, format_duration)
    failed = max(run.hosts_failed for run in lab.runs[-lab.pairs :])
    yield bound("- the most hosts without a profile in one run", failed, str, at_most=0)
    what = "The same through `profile.yml`, against that playbook"
    yield compare(what, found["playbook"], found["recipe"], format_duration, at_most=1)


def reading(lab: Lab) -> Iterator[Line]:
    path = lab.recipe(lab.seconds(10))[1] / "script.txt"
    totals = set()

    def ours() -> int:
        with path.open("rb") as stream:
            return sum(read_perf_script(stream).samples.weights[0])

    def plain() -> int:
        with path.open(errors="replace") as lines:
            return sum(collapse(lines).values())

    def speed(read: Callable[[], int]) -> float:
        began = time.process_time()
        totals.add(read())
        return path.stat().st_size / (time.process_time() - began)

    found = interleave(lab.pairs, ours=lambda: speed(ours), plain=lambda: speed(plain))
    if len(totals) > 1:
        raise RuntimeError(f"The two readers disagree on the total: {totals}.")
    what = f"Reading {format_size(path.stat().st_size)} of `perf script`, against a regex collapser"
    yield compare(what, *found.values(), _rate, at_least=4)

    def speed_of(source: Path) -> float:
        seconds = subprocess.check_output([sys.executable, "-c", _READ, path], cwd=source)
        return path.stat().st_size / float(seconds)

    release = unpack_release(lab.folder)
    found = interleave(lab.pairs, ours=lambda: speed_of(REPOSITORY), old=lambda: speed_of(release))
    yield compare(f"- against {RELEASE}", *found.values(), _rate, at_least=1)


def _rate(bytes_per_second: float) -> str:
    return f"{format_size(bytes_per_second)}/s"


def start_up(lab: Lab) -> Iterator[Line]:
    def time_of(*command: str) -> float:
        began = time.monotonic()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - began

    found = interleave(
        lab.pairs,
        ours=lambda: time_of(str(BIN / "profremote"), "--help"),
        rich=lambda: time_of(sys.executable, "-c", "import rich.console"),
    )
    what = "`profremote --help`, against `import rich.console`"
    yield compare(what, *found.values(), format_duration, at_most=2)
