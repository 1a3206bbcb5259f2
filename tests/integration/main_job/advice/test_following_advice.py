"""A finding's fix is followed, and the finding goes."""

import subprocess

import pytest

from tests.hosts import PLAIN_USER, REPOSITORY

IN_THE_KERNEL = ("--launch", "syscalls 5 5")
BUSY = ("--launch", "shares 200")
SLEEPY = ("--launch", "while sleep 0.2; do shares 2; done", "--workload-cmd", "sleep 1.1")
SLEEPY += ("--ready", "true")
AWAITING = ("--launch", "until [ -e /tmp/go ]; do read -t 900 <> /tmp/bell; done; shares 100000")
AWAITING += ("--ready", "sleep 0.3")


@pytest.fixture(scope="module", autouse=True)
def programs(db01, tmp_path_factory):
    program = tmp_path_factory.mktemp("syscalls") / "syscalls"
    source = REPOSITORY / "tests/programs/syscalls.c"
    subprocess.run(["gcc", "-O1", "-o", program, source], check=True)
    db01.put("/usr/local/bin/syscalls", program)
    db01.run("mkfifo -m 666 /tmp/bell")


@pytest.mark.parametrize(
    ("words", "flawed", "code", "fix", "cured"),
    [
        (IN_THE_KERNEL, ("--no-kernel",), "system_time", "Leave out --no-kernel.", ()),
        (IN_THE_KERNEL, ("--event", "cpu-clock:u"), "system_time", "Leave out --event.", ()),
        (IN_THE_KERNEL, ("--no-become", "-u", PLAIN_USER), "system_time", "Record with sudo.", ()),
        (BUSY, ("--event", "alignment-faults"), "no_samples", "without --event.", ()),
        (
            AWAITING,
            ("--duration", "300ms"),
            "no_samples",
            "--workload that makes it so in place of --duration",
            ("--workload-cmd", "touch /tmp/go; echo > /tmp/bell; sleep 0.3; rm /tmp/go"),
        ),
        (
            SLEEPY,
            ("--event", "cpu-clock"),
            "mostly_waiting",
            "Use --mode wall, without --event.",
            ("--mode", "wall"),
        ),
        (
            ("--launch", "shares 100; sleep 0.6"),
            ("--max-duration", "500ms"),
            "ended_early",
            "Raise --max-duration",
            ("--max-duration", "1m"),
        ),
    ],
)
def test_a_change_of_options(words, flawed, code, fix, cured, run):
    assert fix in run(*words, *flawed, status=None).findings[code]["fix"]
    assert code not in run(*words, *cured).findings


@pytest.mark.slow
def test_the_parent_of_processes_that_were_missed(db01, start, run):
    db01.run("cd /usr/local/bin; cp shares job; mkfifo -m 666 /tmp/order")
    start("job 10000000")
    parent = start(["bash", "-c", "while read -r < /tmp/order; do job 10000000 & done"])
    order = ("--workload-cmd", "echo > /tmp/order; sleep 0.5")
    try:
        missed = run("--target", "job", "--scope", "process", *order).findings["target_started"]
        assert "such as job (pid" in missed["message"]
        assert missed["fix"].endswith(
            f"leave out --scope. Or name their parent, bash (pid {parent})."
        )
        for cure in (("--pid", parent, "--scope", "process"), ("--target", "job")):
            cured = run(*cure, *order)
            assert "target_started" not in cured.findings
            assert "sixty" in cured.shares()
    finally:
        jobs = [one.pid for one in db01.processes() if one.name == "job"]
        db01.run(["kill", "-KILL", *jobs], check=False)


def test_a_restart_of_a_replaced_program(db01, start, run):
    db01.run("cd /usr/local/bin; cp shares renewed")
    old = start("renewed 10000000")
    db01.run("cd /usr/local/bin; rm renewed; cp shares renewed")
    brief = ("--duration", "300ms")
    assert "restart the target" in run("--pid", old, *brief).findings["binary_replaced"]["fix"]
    assert "binary_replaced" not in run("--pid", start("renewed 10000000"), *brief).findings


def test_a_default_run_passes_the_gate_of_a_baseline_without_kernel_time(run, controller):
    baseline = REPOSITORY / "tests/fixtures/upgrade/user-only.json.gz"
    for work, status in (("40 20", 0), ("40 80", 4)):
        assert run("--launch", f"syscalls {work}", "--repeat", "3").recording.kernel_recorded
        gate = ("--fail-above", "10")
        said = controller.profremote("diff", baseline, "profiles/latest", *gate, status=status)
        assert "kernel is left out" in said.stdout
