import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.hosts import REPOSITORY, wait_until
from tests.integration.profilers.support import Result, record
from tests.programs import SPLIT_SHARES

TOOLS = "/usr/local/bin"
CALLS = "/var/log/oprofile-calls"


@pytest.fixture
def old(shop):
    """The host, with the stand-in for all of oprofile."""
    for file in (REPOSITORY / "tests/fixtures/oprofile").iterdir():
        shop.put(f"/usr/local/share/oprofile/{file.name}", file)
    for name in ("operf", "opreport", "ophelp", "oprofiled"):
        shop.put(f"{TOOLS}/{name}", Path(__file__).with_name("oprofile_stand_in.py"), mode=0o755)
    shop.put(CALLS, "", mode=0o666)
    yield shop
    shop.run(f"rm -rf {TOOLS}/opcontrol /etc/oprofile-fault /root/.oprofile")


@pytest.fixture
def start_split(shop):
    pids = []

    def start():
        pids.append(shop.spin("/opt/plain/split 1000000", user="plain"))
        return pids[-1]

    yield start
    shop.run(["kill", "-KILL", *pids])


@pytest.fixture
def legacy(old):
    old.run(f"mv {TOOLS}/operf {TOOLS}/opcontrol")
    old.put("/root/.oprofile/daemonrc", "CALLGRAPH=3\n")
    return old


def assert_as_found(host):
    assert host.read("/root/.oprofile/daemonrc") == "CALLGRAPH=3\n"
    assert not host.path("/dev/oprofile").exists()
    assert "oprofiled" not in [one.name for one in host.processes()]


def test_a_launched_program_splits_60_30_10(request, controller, programs):
    if shutil.which("operf") and not subprocess.run(["operf", "--version"]).returncode:
        launch = f"{programs['/opt/plain/split']} 2000"
        words = ["--profiler", "oprofile", "--debuginfo", "none", "--launch", launch]
        controller.profremote("run", "--hosts", "localhost", *words)
        result = Result(controller, "localhost")
    else:
        host = request.getfixturevalue("old")
        record(controller, host, "oprofile", "--launch", "/opt/plain/split 700")
        assert "--lazy-conversion" in host.read(CALLS)
        result = Result(controller)
    assert result.shares(SPLIT_SHARES, "self") == pytest.approx(SPLIT_SHARES, abs=5)
    assert result.grade == "good"
    assert "sixty(long, map<int, long> const&)" in result.text("opreport.txt")


def test_a_user_attaches_to_each_process_of_its_own(old, controller, start_split):
    pids = [start_split(), start_split()]
    workload = f"grep -v callgraph {CALLS} | grep -c operf.*--pid; sleep 1"
    words = ["--target", "split", "--workload-cmd", workload, "--no-become"]
    record(controller, old, "oprofile", *words, "--event", "CPU_CLK_UNHALTED:4000000", user="plain")
    result = Result(controller)
    assert result.text("workload.log").split() == ["2"]
    assert "missing_cpu_time" not in result.findings
    for pid in pids:
        assert f"--events=CPU_CLK_UNHALTED:4000000 --pid {pid}\n" in old.read(CALLS)
        assert f"pid{pid} <==" in result.text("opreport.txt")
    done = record(controller, old, "oprofile", *words, status=1)
    assert "belongs to another user" in done.stderr


def test_a_profile_without_the_busy_thread_is_unusable(old, controller):
    old.put("/etc/oprofile-fault", "first_thread_only")
    # The first thread has done a little, so the profile looks like any other.
    launch = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; exec /opt/plain/split 1500"
    record(controller, old, "oprofile", "--launch", launch, status=None)
    result = Result(controller)
    assert result.report["samples"] > 0
    assert result.findings["missing_cpu_time"]["grade"] == "unusable"


@pytest.mark.parametrize(
    ("fault", "words", "said"),
    [("no_pmu", [], "no performance counters"), ("", ["--event", "NONE:9"], "Cannot find event")],
)
def test_a_failure_comes_before_the_workload(old, controller, fault, words, said):
    old.put("/etc/oprofile-fault", fault)
    words = [*words, "--pid", "1", "--workload-cmd", "touch /tmp/ran"]
    done = record(controller, old, "oprofile", *words, status=1)
    assert said in done.stderr
    assert "--profiler perf" in done.stderr
    assert not old.path("/tmp/ran").exists()


def test_opcontrol_is_left_as_it_was_found(legacy, controller, start_split):
    pid = start_split()
    record(controller, legacy, "oprofile", "--pid", pid, "--duration", "2s")
    result = Result(controller)
    assert result.shares(["sixty"], "self")["sixty"] == pytest.approx(60, abs=5)
    assert "missing_cpu_time" not in result.findings
    calls = [line.split() for line in legacy.read(CALLS).splitlines()]
    verbs = [
        next(w for w in words[1:] if "=" not in w) for words in calls if words[0] == "opcontrol"
    ]
    assert verbs == ["--init", "--start", "--stop", "--dump", "--shutdown", "--deinit"]
    assert f"tgid:{pid}\n" in legacy.read(CALLS)
    assert_as_found(legacy)

    legacy.run("cp /bin/sleep /opt/oprofiled")
    daemon = legacy.start("/opt/oprofiled 1000")
    words = ["--hosts", "db01", "--profiler", "oprofile", "--all", "--json"]
    assert "profiler_busy" in json.dumps(
        json.loads(controller.profremote("run", *words, status=1).stdout)
    )
    legacy.run(["kill", daemon])


def test_opcontrols_daemon_does_not_outlive_a_killed_recorder(legacy, controller):
    controller.write_inventory(legacy)
    words = [
        "--hosts",
        "db01",
        "--profiler",
        "oprofile",
        "--all",
        "--debuginfo",
        "none",
    ]
    with controller.popen(
        [
            "profremote",
            "run",
            *words,
            "--workload-cmd",
            "ps -o ppid= -p $PPID > /tmp/recorder; touch /tmp/on; exec sleep 99",
        ]
    ) as run:
        wait_until(legacy.path("/tmp/on").exists, "the workload")
        legacy.run("kill -KILL $(cat /tmp/recorder)")
        run.communicate(timeout=120)
    wait_until(
        lambda: not legacy.run("ls -d /var/tmp/profremote-raw-*", check=False).stdout, "clean-up"
    )
    assert_as_found(legacy)
