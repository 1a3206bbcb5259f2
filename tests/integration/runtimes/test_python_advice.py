"""What the verdict advises about py-spy's blind spots is done, and the finding goes."""

import contextlib
import re

import pytest

from tests.hosts import PLAIN_USER
from tests.hosts.wheels import offer_py_spy
from tests.integration.main_job.advice.circumstances import advised, without_ptrace
from tests.integration.runtimes.support import PROGRAMS, await_warmth, stacks, while_it_uses

pytestmark = pytest.mark.slow

ALONE = ("--profiler", "py-spy")
RESTLESS = """
def dive(depth):
    return dive(depth - 1) if depth else sum(range(30))
def climb(depth):
    return climb(depth - 1) if depth else [str(n) for n in range(3)]
print("warm", flush=True)
while True:
    dive(150), climb(200), list(map(dive, range(5)))
"""
DEEP = """
import service, threading
def dive(depth, work):
    dive(depth - 1, work) if depth else work()
for _ in range(3):
    threading.Thread(target=dive, args=(400, service.doze), daemon=True).start()
dive(400, service.main)
"""
# A thread that never sleeps would be placed rightly.
PACKING = """
import service, time
print("warm", flush=True)
while True:
    service.serve("native"), time.sleep(0.02)
"""
RECYCLING = """
import multiprocessing, service
print("warm", flush=True)
multiprocessing.Pool(1, maxtasksperchild=10).map(service.serve, [""] * 10**5, 1)
"""


@pytest.fixture(scope="module")
def db01(start_module_host):
    return start_module_host(release=13)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _index(controller, cache):
    offer_py_spy(controller, cache)


@contextlib.contextmanager
def serving(host, source="import service; service.main()", python="python3", kind=""):
    host.put("/srv/service.py", PROGRAMS / "service.py", mode=0o644)
    host.put("/srv/main.py", source)
    host.run("rm -f /tmp/log")
    pid = host.start(f"{python} -B /srv/main.py {kind}", user=PLAIN_USER, log="/tmp/log")
    try:
        await_warmth(host, "/tmp/log")
        yield pid
    finally:
        host.run(["kill", "-KILL", "--", f"-{pid}"], check=False)


def for_cpu_seconds(pids, seconds):
    return "--no-native-report", *while_it_uses(pids, seconds)[-2:]


def share_under(run, function):
    return sum(share for stack, share in stacks(run).items() if function in stack)


def test_a_cpu_to_spare(db01, run_on, start_busy):
    with serving(db01, python="taskset 1 python3", kind="nap") as pid:
        rival = start_busy(db01)
        db01.run(["taskset", "-p", "1", rival])
        try:
            crowded = run_on(db01, "--pid", pid, *ALONE, *for_cpu_seconds(pid, 0.7))
        finally:
            db01.run(["kill", rival])
        assert "a CPU to spare" in crowded.findings["python_preempted"]["fix"]

        db01.run(["taskset", "-ap", "ffffffff", pid])
        look = f"cat /proc/{pid}/schedstat"
        calm = run_on(db01, "--pid", pid, *ALONE, "--workload-cmd", f"{look}; sleep 2; {look}")
    before, after = (map(int, line.split()) for line in calm.text("workload.log").splitlines())
    ran, queued, _ = (new - old for old, new in zip(before, after, strict=True))
    if queued > 0.2 * ran and "python_preempted" in calm.findings:
        pytest.skip("this machine has no CPU to spare")
    assert "python_preempted" not in calm.findings


def test_perf_reads_the_stacks_that_change_under_py_spy(db01, run_on):
    with serving(db01, RESTLESS) as pid:
        torn = run_on(db01, "--pid", pid, *ALONE, *while_it_uses(pid, 1.5))
    fix = torn.findings["torn_reads"]["fix"]

    with serving(db01, RESTLESS, f"python3 {re.search('-X [a-z]+', fix)[0]}") as pid:
        whole = run_on(db01, "--pid", pid, *while_it_uses(pid, 1), *advised(fix))
    assert whole.findings.keys().isdisjoint({"torn_reads", "runtime_names_missing"})
    assert share_under(whole, "dive") + share_under(whole, "climb") > 0.8


def test_the_advised_rate_is_one_that_py_spy_keeps(db01, run_on):
    with serving(db01, DEEP) as pid:
        words = ("--pid", pid, *ALONE, "--no-native-report", "--duration", "5s")
        behind = run_on(db01, *words, "--frequency", "1000", status=None)
        rate = re.search(r"--frequency \D*(\d+)", behind.findings["throttled"]["fix"])[1]
        kept = run_on(db01, *words, "--frequency", rate)
    assert "throttled" not in kept.findings


def test_perf_names_the_workers_that_are_too_brief_for_py_spy(db01, run_on):
    def record(python):
        with serving(db01, RECYCLING, python) as pid:
            note = f"cat /proc/{pid}/task/*/children | xargs -rn1 >> $seen; sleep 0.1"
            work = f"seen=$(mktemp); until {note}; [ $(sort -u $seen | wc -l) -ge 12 ]; do :; done"
            return run_on(db01, "--pid", pid, "--workload-cmd", work, "--no-native-report")

    fix = record("python3").findings["py_spy_unavailable"]["fix"]
    named = record(f"python3 {re.search('-X [a-z]+', fix)[0]}")
    assert named.findings.keys().isdisjoint({"py_spy_unavailable", "runtime_names_missing"})
    assert share_under(named, "price_order") > 0.3


def test_without_a_choice_of_profiler_what_is_no_python_is_recorded(db01, run_on, start_busy):
    other = start_busy(db01)
    try:
        with serving(db01, kind="nap") as pid:
            words = ("--pid", f"{pid},{other}", *for_cpu_seconds(f"{pid} {other}", 0.7))
            missed = run_on(db01, *words, *ALONE, status=None).findings["missing_cpu_time"]
            assert missed["fix"].startswith("Leave out --profiler")
            whole = run_on(db01, *words)
    finally:
        db01.run(["kill", other])
    assert "missing_cpu_time" not in whole.findings
    assert {"churn", "price_order"} <= whole.shares().keys()


def test_py_spy_needs_the_right_to_trace(db01, run_on):
    with serving(db01) as pid:
        words = ("--pid", pid, *for_cpu_seconds(pid, 0.7))
        refused = run_on(db01, *words, *without_ptrace(db01), status=None)
        assert refused.findings["py_spy_unavailable"]["fix"] == "Give the container CAP_SYS_PTRACE."
        allowed = run_on(db01, *words)
    assert "py_spy_unavailable" not in allowed.findings
    assert allowed.summary["profiler"] == "py-spy"


def test_perf_shows_the_native_code_that_runs_without_the_gil(start_host, run_on):
    host = start_host(release=11)
    with serving(host, PACKING) as pid:
        words = ("--pid", pid, *while_it_uses(pid, 1), "--no-native-report")
        unplaced = run_on(host, *words, *ALONE)
        native = run_on(host, *words, *advised(unplaced.findings["python_native_time"]["fix"]))
    assert "python_native_time" not in native.findings
    assert share_under(native, "deflate") > 0.6
