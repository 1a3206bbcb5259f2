"""Waits that lack a length or a stack have them once the verdict's advice is taken."""

import pytest

from profremote.profile.functions import function_table
from tests.hosts import PLAIN_USER, SUDO_USER, wait_until
from tests.integration.main_job.advice.circumstances import (
    AS_ROOT,
    as_watcher,
    while_held_up,
    without_ptrace,
)
from tests.programs import build

pytestmark = pytest.mark.slow

EACH_WAIT = ("--mode", "offcpu", "--scope", "process")
# Once it is rung, it passes a byte to its child and back, so many times.
RALLY = """
import os, sys
there, back = os.pipe(), os.pipe()
if not os.fork():
    while os.write(back[1], os.read(there[0], 1)): pass
while True:
    with open(sys.argv[1], "w"):
        for _ in range(int(sys.argv[2])):
            os.write(there[1], b"!"), os.read(back[0], 1)
    open(sys.argv[1] + ".rest").read()
"""


@pytest.fixture(scope="module", autouse=True)
def programs(db01, tmp_path_factory):
    db01.put("/usr/local/bin/waiter", build("waiter", tmp_path_factory.mktemp("bin") / "waiter"))
    db01.put("/opt/rally.py", RALLY)


@pytest.fixture
def rally(db01, start):
    """Its pid, and a workload in which it has that many round trips while perf is held up."""
    pids = []

    def prepare(trips):
        bell = f"/tmp/bell{trips}"
        db01.run(f"mkfifo -m 666 {bell} {bell}.rest")
        pids.append(pid := start(f"taskset 1 python3 /opt/rally.py {bell} {trips}", user=SUDO_USER))
        wait_until(lambda: db01.read(f"/proc/{pid}/task/{pid}/children"), "its child")
        work = while_held_up(f"cat {bell}", "$(pgrep -x perf)") + f"; sleep 0.5; : > {bell}.rest"
        return pid, ("--workload-cmd", f"{work}; sleep 0.5", "--profiler", "perf")

    yield prepare
    db01.run(["kill", "-KILL", "--", *(f"-{pid}" for pid in pids)])


def test_sudo_gives_buffers_that_hold_the_switches(db01, rally, run):
    pid, work = rally(5000)
    lost = run("--pid", pid, *work, *EACH_WAIT, *as_watcher(db01), status=None)
    assert "Record with sudo" in lost.findings["lost_switches"]["fix"]

    cured = run("--pid", pid, *work, *AS_ROOT, *EACH_WAIT, status=None)
    assert "lost_switches" not in cured.findings
    assert int(cured.recording.details["Waits"].split(", ")[0].replace(",", "")) >= 5000


def test_fewer_processes_have_fewer_switches(rally, start, run):
    (noisy, work), quiet = rally(220_000), start("waiter stuck")
    words = (*work, *AS_ROOT, *EACH_WAIT)
    lost = run("--pid", f"{noisy},{quiet}", *words, status=None)
    assert "Name fewer processes" in lost.findings["lost_switches"]["fix"]
    assert "lost_switches" not in run("--pid", quiet, *words).findings


@pytest.mark.parametrize(
    ("lesser", "fix"),
    [(as_watcher, "Record with sudo"), (without_ptrace, "Give the container CAP_SYS_PTRACE")],
)
def test_the_stack_of_a_thread_that_is_blocked_already_needs_rights(lesser, fix, db01, start, run):
    pid = start("waiter stuck", user=PLAIN_USER)
    wait_until(lambda: "futex" in db01.read(f"/proc/{pid}/wchan"), "it to block")
    words = ("--pid", pid, "--mode", "wall", "--duration", "500ms")
    unseen = run(*words, *lesser(db01), status=None)
    assert unseen.findings["waits_not_sampled"]["fix"].startswith(fix)

    cured = run(*words)
    assert "waits_not_sampled" not in cured.findings
    assert "contend" in {row.name for row in function_table(cured.profile)}
