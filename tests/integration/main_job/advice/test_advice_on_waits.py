"""What the verdict advises about waits is done, and the finding goes."""

import os

import pytest

from tests.hosts import wait_until
from tests.programs import build

pytestmark = pytest.mark.slow

FOR_EVER = "10000000"
WALL = ("--mode", "wall")


@pytest.fixture(scope="module", autouse=True)
def programs(db01, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for name in ("waiter", "wakers"):
        db01.put(f"/usr/local/bin/{name}", build(name, folder / name))


def with_priority(pid):
    """Two seconds in which it gets a CPU before the machine's other load does, and no more."""
    renice = f"renice -n $1 $(ls /proc/{pid}/task); echo $1 > /proc/{pid}/autogroup"
    work = f"set_to() {{ {renice}; }}; set_to -15; sleep 2; set_to 0; true"
    return "--workload-user", "root", "--workload-cmd", work


def test_no_more_busy_threads_than_cpus(db01, start, run):
    first, *others = (start(f"taskset 1 shares {FOR_EVER}") for _ in range(3))
    found = run("--pid", first, "--duration", "1s", *WALL).findings["cpu_contention"]
    assert "those of shares" in found["message"]
    assert "more busy threads than CPUs" in found["fix"]

    db01.run(["kill", *others])
    assert "cpu_contention" not in run("--pid", first, *with_priority(first), *WALL).findings


def test_cpu_mode_for_the_cpu_time_of_a_target_that_switches_often(start, run):
    target = start("taskset 1 waiter chatter 600")
    words = ("--pid", target, *with_priority(target), "--scope", "process")
    assert "--mode cpu" in run(*words, *WALL, status=None).findings["frequent_switches"]["fix"]

    cured = run(*words, "--mode", "cpu")
    assert "frequent_switches" not in cured.findings
    # An event on a thread is off during each switch, which some virtual machines make slowly.
    if missing := cured.findings.get("missing_cpu_time"):
        assert "--scope cpu" in missing["fix"]
        cured = run(*words, "--mode", "cpu", "--scope", "cpu")
        assert "missing_cpu_time" not in cured.findings
    counted = cured.summary["user_ns"] + cured.summary["system_ns"]
    assert cured.summary["total"] == pytest.approx(counted, rel=0.3)


def test_an_idle_client_while_it_works_or_the_server_that_it_waits_for(db01, start, run):
    db01.run("mkfifo -m 666 /tmp/answer")
    server = start(f"sh -c 'exec shares {FOR_EVER} 3<> /tmp/answer'")
    client = start("sh -c 'exec cat /tmp/answer > /dev/null'")
    place = db01.path(f"/proc/{client}/wchan")
    wait_until(lambda: "pipe" in place.read_text(), "the client to wait")
    fix = run("--pid", client, "--duration", "1s", *WALL).findings["all_idle"]["fix"]
    assert fix == "Record while it is slow, or profile the process that it waits for."

    served = run("--pid", server, "--duration", "1s", *WALL)
    assert "all_idle" not in served.findings
    assert "sixty" in served.shares()
    at_work = run("--pid", client, "--workload-cmd", "head -c 300M /dev/zero > /tmp/answer", *WALL)
    assert "all_idle" not in at_work.findings


def test_waiting_less_often_saves_the_time_that_no_sample_sees(run):
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("needs two CPUs")
    often = run("--launch", "wakers 40000 1", status=None)
    if "missing_cpu_time" not in often.findings:
        pytest.skip("this machine's CPUs wake quickly")
    assert "make it wait less often" in often.findings["missing_cpu_time"]["fix"]

    seldom = run("--launch", "wakers 40000 1000")
    assert "missing_cpu_time" not in seldom.findings
    assert seldom.summary["system_ns"] < often.summary["system_ns"] / 2
