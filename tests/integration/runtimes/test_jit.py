"""Real Java, Node.js and Python 3.13, running and launched."""

from pathlib import Path

import pytest

from tests.hosts import PLAIN_USER, wait_until
from tests.integration.main_job.support import QUICK, Untouched
from tests.integration.runtimes.support import (
    FOREVER,
    JAVA,
    NODE,
    PROGRAMS,
    assert_mostly,
    await_warmth,
    copy_java,
    modules_of,
)

JAVA_STACK = r";JavaMain;.*;JavaCalls::call_helper;.*;Shop\.priceOrder$"
NODE_STACK = r"^_start;.*;node::Start;.*;serve;priceOrder$"
PYTHON_STACK = r"^_start;.*;Py_BytesMain;.*;<module>;.*main;.*serve;.*price_order"
FRAME_POINTERS = "-XX:+PreserveFramePointer"


@pytest.fixture(scope="module")
def db01(start_module_host, need, java_class):
    host = start_module_host(release=13)
    copy_java(host.path("/opt/java"))
    host.run("ln -s /opt/java/bin/java /usr/local/bin; chmod 777 /srv")
    host.put("/usr/local/bin/node", Path(need("node")).resolve())
    for file in (java_class, PROGRAMS / "shop.js", PROGRAMS / "shop.py"):
        host.put(f"/srv/{file.name}", file, mode=0o644)
    return host


@pytest.fixture
def start(db01):
    """Starts programs as a user other than the recorder's, and gives their pids once warm."""
    pids = []

    def start_all(*commands):
        for number, command in enumerate(commands):
            line = f"env --chdir /srv {command}"
            pids.append(db01.start(line, user=PLAIN_USER, log=f"/srv/{number}.log"))
        for number in range(len(commands)):
            await_warmth(db01, f"/srv/{number}.log")
        db01.spinners.hold_back(*pids)
        return pids

    yield start_all
    db01.spinners.release()
    db01.run(["kill", "-KILL", *pids], check=False)
    db01.run("rm -rf /srv/*.log /tmp/* /tmp/.java_pid*")


def findings_of(run, code):
    return [one for one in run.summary["verdict"]["findings"] if one["code"] == code]


def test_running_programs_are_named_beside_their_native_frames(db01, start, run_on):
    java, node, master = start(
        f"{JAVA} {FRAME_POINTERS} Shop {FOREVER}",
        f"{NODE} --perf-basic-prof --interpreted-frames-native-stack shop.js {FOREVER}",
        f"python3 -X perf shop.py {FOREVER} fork",
    )
    worker = int(db01.read(f"/proc/{master}/task/{master}/children"))
    before = db01.files("/tmp")
    pids = f"{java},{node},{master},{worker}"
    run = run_on(db01, "--pid", pids, "--duration", "1s", "--repeat", "2")
    db01.run(["kill", worker])

    assert_mostly(run, JAVA_STACK, pid=java)
    assert_mostly(run, NODE_STACK, pid=node)
    assert_mostly(run, PYTHON_STACK, pid=worker)
    assert run.whole_stacks > 90
    assert not {"runtime_names_missing", "frame_pointers_missing"} & run.findings.keys()
    for function, path in (
        ("Shop.priceOrder", "[Java JIT]"),
        ("priceOrder", "/srv/shop.js"),
        ("price_order", "/srv/shop.py"),
    ):
        assert [(one.path, one.kind) for one in modules_of(run, function)] == [(path, "jit")]
        assert function in run.text("perf-report.txt")
    assert "price_order" in list(run.shares())[:5]
    # The maps that the programs wrote are theirs, and the socket is the JVM's own.
    assert db01.files("/tmp") == before | {f"/tmp/.java_pid{java}"}
    assert "Full thread dump" not in db01.read("/srv/0.log")


def test_the_verdict_gives_the_flag_that_a_restart_needs(db01, start, run_on, controller):
    java, *_ = pids = start(
        f"{JAVA} Shop {FOREVER}", f"{NODE} shop.js {FOREVER}", f"python3 shop.py {FOREVER}"
    )
    # A map that someone else wrote is not the process's word.
    db01.put(f"/tmp/perf-{pids[1]}.map", "0 ffffffffffff from_another_user\n")
    db01.run(f"chown deploy /tmp/perf-{pids[1]}.map")
    run = run_on(db01, "--pid", ",".join(map(str, pids)), "--duration", "1s", "--profiler", "perf")

    assert_mostly(run, r"^Shop\.priceOrder$", pid=java)
    assert FRAME_POINTERS in run.findings["frame_pointers_missing"]["fix"]
    fixes = " ".join(one["fix"] for one in findings_of(run, "runtime_names_missing"))
    assert "--perf-basic-prof" in fixes
    assert "-X perf" in fixes
    assert run.summary["verdict"]["grade"] == "degraded"
    assert "cut_stacks" not in run.findings
    assert "from_another_user" not in run.text("report.txt") + run.text("perf-report.txt")

    db01.run(f"rm /tmp/perf-{pids[1]}.map")
    target = ("--pid", ",".join(map(str, pids)), "--profiler", "perf")
    foreseen = " ".join(controller.profremote("doctor", "--hosts", "db01", *target).stdout.split())
    assert "Java: named; Node.js: no names; Python: no names" in foreseen
    assert all(flag in foreseen for flag in (FRAME_POINTERS, "--perf-basic-prof", "-X perf"))


def test_a_jvm_that_sigquit_would_harm_is_not_signalled(db01, start, run_on):
    db01.put("/srv/closed.options", "-XX:+DisableAttachMechanism\n")
    java = f"{JAVA} {FRAME_POINTERS}"
    listening, deaf, _ = pids = start(
        f"{java} -Xrs Shop {FOREVER}",
        f"{java} -Xrs Shop {FOREVER}",
        f"{java} @closed.options Shop {FOREVER}",
    )
    db01.run(f"rm /tmp/.java_pid{deaf}")  # As a cleaner of /tmp does.
    run = run_on(db01, "--target", "java", "--duration", "1s", "--no-native-report")

    assert {process.pid for process in db01.processes()} >= set(pids)
    assert "Full thread dump" not in db01.run("cat /srv/*.log").stdout
    assert_mostly(run, JAVA_STACK, pid=listening)
    fixes = " ".join(one["fix"] for one in findings_of(run, "runtime_names_missing"))
    assert "without -XX:+DisableAttachMechanism" in fixes
    assert "-XX:+StartAttachListener" in fixes
    assert not db01.run("find /tmp -name 'perf-*' -o -name '.attach_pid*'").stdout


def test_launch_switches_the_maps_on_and_removes_them(db01, run_on):
    db01.run("mkdir /tmp/hsperfdata_deploy; chown deploy /tmp/hsperfdata_deploy")
    untouched = Untouched(db01)
    command = f"{JAVA} Shop 3000; {NODE} /srv/shop.js 1500; python3 /srv/shop.py 1000"
    # A busy machine loses samples of the fast start, and too few would follow.
    run = run_on(db01, "--launch", command, "--frequency", "499", "--no-native-report")

    assert_mostly(run, JAVA_STACK, 0.3, process="java")
    assert_mostly(run, NODE_STACK, 0.3, process="node")
    assert_mostly(run, PYTHON_STACK, 0.3, process="python3")
    untouched.check()


def test_a_launched_daemon_leaves_no_map_of_its_start_script_either(db01, run_on):
    untouched = Untouched(db01)
    command = f"python3 -c pass; node -e 0; cd /srv; exec {NODE} shop.js {FOREVER} > daemon.log"
    ready = ("--ready", "grep -q warm /srv/daemon.log")
    run = run_on(db01, "--launch", command, *ready, "--duration", "1s", "--no-native-report")

    assert_mostly(run, NODE_STACK)
    untouched.check()
    assert not db01.run("find /srv -name 'isolate-*'").stdout


def test_a_killed_recorder_leaves_no_map(db01, controller):
    controller.add_ssh_names(db01)
    before = db01.files("/tmp", "/home")
    command = f"exec {NODE} /srv/shop.js {FOREVER}"
    words = ["--hosts", "db01", *QUICK, "--launch", command, "--duration", "5m"]
    with controller.popen(["profremote", "run", *words]) as run:
        wait_until(lambda: db01.run("grep -r start_ns /var/tmp", check=False).stdout, "the start")
        db01.run("kill -KILL $(ps -o ppid= -C perf)")
        run.communicate(timeout=120)
    wait_until(lambda: not db01.run("find /var/tmp -name '*-raw-*'", check=False).stdout, "tidying")
    assert db01.files("/tmp", "/home") == before
