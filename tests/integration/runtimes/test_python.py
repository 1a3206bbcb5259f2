"""Live Pythons, named by the real py-spy. The truth is in programs/service.py."""

import contextlib
import json
import re
from collections import Counter

import pytest

from profremote.profile.filters import without_idle
from tests.hosts import PLAIN_USER, wait_until
from tests.hosts.wheels import offer_py_spy
from tests.integration.main_job.support import Run
from tests.integration.plays import variables
from tests.integration.runtimes.support import (
    PROGRAMS,
    await_warmth,
    favour,
    stacks,
    while_it_uses,
)

KEPT = "/var/cache/profremote/py-spy-0.4.4"
SOURCE = (PROGRAMS / "service.py").read_text().split("\n")
ALONE = ("--profiler", "py-spy")
REQUESTS = """
import socket
while True:
    with socket.socket(socket.AF_UNIX) as server:
        server.connect("/srv/socket")
        server.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
        server.makefile().read()
"""


def prepared(host):
    host.put("/srv/service.py", PROGRAMS / "service.py", mode=0o644)
    host.run("chmod 777 /srv")
    return host


@pytest.fixture(scope="module")
def db01(start_module_host):
    return prepared(start_module_host(packages=["gunicorn"]))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _index(controller, cache):
    offer_py_spy(controller, cache)


@contextlib.contextmanager
def serving(host, kind="", command="python3 /srv/service.py"):
    host.run("rm -f /srv/log")
    pid = host.start(f"{command} {kind}", user=PLAIN_USER, log="/srv/log")
    try:
        favour(host, pid)
        await_warmth(host, "/srv/log")
        host.spinners.hold_back(pid)
        yield pid
    finally:
        host.spinners.release()
        host.run(["kill", "-KILL", "--", f"-{pid}"], check=False)


def assert_split(run, points):
    shares = run.shares()
    assert shares["price_order"] == pytest.approx(75, abs=points), (shares, run.findings)
    assert shares["write_invoice"] == pytest.approx(25, abs=points), (shares, run.findings)
    assert shares.get("doze", 0) + shares.get("Condition.wait", 0) + shares.get("wait", 0) < 1


def test_a_live_service_is_named_unasked_and_clean_takes_py_spy_away(db01, run_on, controller):
    db01.run(["rm", "-f", KEPT])
    with serving(db01) as pid:
        controller.add_ssh_names(db01)
        target = ("--hosts", "db01", "--pid", pid)
        assert "Python: named by py-spy" in controller.profremote("doctor", *target).stdout
        assert not db01.path(KEPT).exists()
        run = run_on(db01, "--pid", pid, *while_it_uses(pid, 4), "--keep-raw")
        # A tracer would have stopped it, and each stop counts as a willing switch.
        status = db01.read(f"/proc/{pid}/status")

    assert_split(run, 5)
    switches = int(status.partition("\nvoluntary_ctxt_switches:")[2].split()[0])
    assert switches < 200 * run.summary["elapsed_ns"] / 1e9
    assert run.summary["profiler"] == "py-spy"
    assert not {"runtime_names_missing", "unknown_symbols", "cut_stacks"} & run.findings.keys()
    assert next(iter(stacks(run))) == "<module>;main;serve;price_order"
    lines = {(one.file, one.line) for one in run.profile.frames if one.function == "price_order"}
    loop = SOURCE.index("def price_order(steps):") + 4
    assert ("/srv/service.py", loop) in lines
    files = {path.name for path in (run.folder / "db01").iterdir()}
    assert {"perf-report.txt", "perf.data.gz", "py-spy.data.tar.gz"} <= files
    assert db01.run(["stat", "-c", "%U %a", KEPT]).stdout == "root 755\n"
    assert not [one for one in db01.processes() if one.name.startswith("py-spy")]
    controller.profremote("clean", "--hosts", "db01")
    assert not db01.path(KEPT).exists()


def test_without_py_spy_perf_records_and_says_why(db01, run_on, controller, tmp_path):
    db01.run(["rm", "-f", KEPT])
    forged = tmp_path / "py_spy-0.4.4-py2.py3-none-manylinux1_x86_64.whl"
    forged.write_text("not what was pinned")
    other_index = {"PIP_FIND_LINKS": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    with serving(db01) as pid:
        target = ("--pid", pid, "--no-native-report", "--duration", "300ms")
        run = run_on(db01, *target, *ALONE, env=other_index)
        assert run.summary["profiler"] == "perf"
        assert "HASHES" in run.findings["py_spy_unavailable"]["message"]

        never = ("--provision", "never")
        said = controller.profremote("doctor", "--hosts", "db01", *target, *never).stdout
        assert "ready, but some functions will have no names" in said
        run = run_on(db01, *target, *never)
        assert "provision --profiler py-spy" in run.findings["py_spy_unavailable"]["fix"]

        run = run_on(db01, *target, "--call-graph", "fp")
        assert run.summary["profiler"] == "perf"
        assert "py_spy_unavailable" not in run.findings
    assert not db01.path(KEPT).exists()


def test_native_code_keeps_perfs_stacks_and_its_advice_gives_the_callers(db01, run_on):
    with serving(db01, "native") as pid:
        run = run_on(db01, "--pid", pid, *while_it_uses(pid, 1), "--no-native-report")
        assert run.summary["profiler"] == "perf"
        assert sum(share for stack, share in stacks(run).items() if "deflate" in stack) > 0.6
        assert "pack_order at service.py" in run.findings["python_native_time"]["message"]
        assert "--profiler py-spy" in run.findings["python_native_time"]["fix"]
        assert (
            run_on(db01, "--pid", pid, *while_it_uses(pid, 1), *ALONE).shares()["pack_order"] > 65
        )


def test_gunicorns_workers_beside_a_program_that_is_no_python(db01, run_on, start_busy):
    command = "gunicorn --workers 2 --chdir /srv --bind unix:/srv/socket service:application"
    master, other = db01.start(command, user=PLAIN_USER), start_busy(db01)
    favour(db01, master, other)
    children = f"/proc/{master}/task/{master}/children"
    wait_until(lambda: len(db01.read(children).split()) == 2, "the workers")
    workers = db01.read(children).split()
    clients = [db01.start(["python3", "-c", REQUESTS]) for _ in workers]
    try:
        pids = ",".join(map(str, (master, *workers, other)))
        work = while_it_uses(" ".join((*workers, str(other))), 0.7)
        run = run_on(db01, "--pid", pids, *work, "--no-native-report")
    finally:
        db01.run(["kill", "-KILL", master, *workers, *clients, other])

    for worker in workers:
        found = stacks(run, pid=int(worker))
        assert sum(part for stack, part in found.items() if ";application;serve;" in stack) > 0.6
    assert "churn" in next(iter(stacks(run, pid=other)))


def test_debian_11_in_cpu_and_wall_mode_without_perf(start_host, run_on):
    """Its Python 3.9 does not tell py-spy which threads sleep."""
    host = prepared(start_host(release=11, perf=False))
    with serving(host) as pid:
        assert_split(run_on(host, "--pid", pid, *while_it_uses(pid, 1.5), *ALONE), 8)
    with serving(host, "nap") as pid:
        run = run_on(host, "--pid", pid, *while_it_uses(pid, 1), *ALONE, "--mode", "wall")
    profile, time = without_idle(run.profile), Counter()
    samples = profile.samples
    for stack, labels, ns in zip(samples.stack, samples.labels, samples.weights[0], strict=True):
        leaf = profile.frames[profile.stacks[stack][-1]].function
        time[leaf, profile.labels[labels].state] += ns
    running = sum(ns for (_, state), ns in time.items() if not state)
    waiting = sum(ns for (leaf, _), ns in time.items() if leaf == "await_bank")
    assert waiting > 0.8 * running, time
    assert time["price_order", ""] > 0.5 * running, time
    assert "doze" not in {leaf for leaf, _ in time}
    assert run.summary["threads"]["idle_ns"] > 2.5 * run.summary["elapsed_ns"]


def test_debian_13_from_a_playbook_with_a_trigger(start_host, controller):
    host = prepared(start_host(release=13))
    controller.write_inventory(host, ansible_pipelining=True)
    with serving(host) as pid:
        options = variables(
            pid=pid, duration="2s", frequency=400, when_cpu=1, when_count=1, debuginfo="none"
        )
        controller.playbook("profile", *options)
    shares = Run(controller).shares()
    assert shares["price_order"] > shares["write_invoice"] > 0


@pytest.mark.slow
def test_a_schedule_is_sent_py_spy_when_it_is_added(start_host, controller):
    host = prepared(start_host(systemd=True))
    controller.add_ssh_names(host)
    controller.write_inventory(host)
    last = host.path("/var/lib/profremote/schedules/shop/last.json")
    with serving(host):
        options = {"target": "python3", "duration": "2s", "on_calendar": "yearly"}
        controller.playbook("schedule", *variables(schedule="shop", **options))
        host.run(["rm", KEPT])
        words = ("--target", "python3", "--duration", "2s", "--on-calendar", "yearly")
        controller.profremote("schedule", "add", "shop", "--hosts", "db01", *words)
        host.run("systemctl start profremote-shop")
        wait_until(last.exists, "the recording", 120)
    assert json.loads(last.read_text())["top_function"] == "price_order"


@pytest.mark.slow
def test_provision_sends_it_for_a_run_that_may_not(db01, run_on, controller):
    db01.run(["rm", "-f", KEPT])
    controller.add_ssh_names(db01)
    provision = ("provision", "--hosts", "db01", "--profiler", "py-spy")
    assert "Installed py-spy" in controller.profremote(*provision).stdout
    assert "Nothing to install" in controller.profremote(*provision).stdout
    launch = ("--launch", "python3 /srv/service.py", "--provision", "never")
    assert next(iter(run_on(db01, *launch, "--duration", "3s").shares())) == "price_order"


@pytest.mark.slow
def test_deep_stacks_lower_the_rate(db01, run_on, controller):
    deep = "import service\ndef dive(n): dive(n - 1) if n else service.main()\ndive(400)\n"
    controller.add_ssh_names(db01)
    with serving(db01, command=f"python3 -B {db01.put('/srv/deep.py', deep, mode=0o644)}") as pid:
        words = ("--pid", pid, "--duration", "15s", "--debuginfo", "none", "--no-native-report")
        controller.profremote("run", "--hosts", "db01", *words)
    run = Run(controller)
    assert int(re.search(r"(\d+) to 100 Hz", run.recording.details["Python"])[1]) < 50
    shares = run.shares()
    assert shares["price_order"] + shares["write_invoice"] > 80, run.findings


@pytest.mark.slow
def test_recycled_workers_get_few_py_spies_and_the_verdict_says_why(db01, run_on):
    pool = (
        "import multiprocessing, service\nprint('warm', flush=True)\n"
        "multiprocessing.Pool(1, maxtasksperchild=40).map(service.serve, [''] * 10**5, 1)\n"
    )
    with serving(db01, command=f"python3 -B {db01.put('/srv/pool.py', pool, mode=0o644)}") as pid:
        note = f"cat /proc/{pid}/task/*/children | xargs -rn1 >> /srv/seen; sleep 0.1"
        work = f"until {note}; [ $(sort -u /srv/seen | wc -l) -ge 20 ]; do :; done"
        run = run_on(db01, "--pid", pid, "--workload-cmd", work, "--no-native-report")
    watched = re.search(r"in (\d+) process", run.recording.details.get("Python", "in 0 process"))
    assert int(watched[1]) < 15
    assert "came and went" in run.findings["py_spy_unavailable"]["message"]
