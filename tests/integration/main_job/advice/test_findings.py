"""Flaws that really happen, and what the verdict says of each."""

import time

from tests.hosts import wait_until
from tests.integration.main_job.support import QUICK, Run

FOR_EVER = "10000000"
AS_ROOT = ("--workload-user", "root")


def test_an_idle_target_is_a_failure_with_a_cause_and_no_graph(start, run):
    done = run("--pid", start("sleep 1000"), "--duration", "300ms", status=1)
    assert "the target was idle" in done.findings["no_samples"]["message"]
    assert "Verdict: unusable" in done.stdout
    assert done.summary["target_name"] == "sleep"
    assert not (done.folder / "db01/flamegraph.html").exists()


def test_time_in_the_kernel_is_shown_unless_left_out_and_then_pointed_out(run):
    copy = ("--launch", "shares 20; dd if=/dev/urandom of=/dev/null bs=1M count=300")
    unseen = run(*copy, "--no-kernel", "--require", "good", status=3)
    assert unseen.findings["system_time"]["fix"] == "Leave out --no-kernel."
    assert "below --require good" in unseen.stderr

    seen = run(*copy)
    assert seen.findings.keys().isdisjoint({"system_time", "missing_cpu_time"})
    assert seen.summary["functions"][0]["module"] == "[kernel.kallsyms]"


def test_a_target_that_mostly_waits_gets_wall_mode_suggested(start, run):
    target = start(["sh", "-c", "while sleep 0.3; do shares 3; done"])
    found = run("--pid", target, "--workload-cmd", "sleep 1.5").findings
    assert "--mode wall" in found["mostly_waiting"]["fix"]
    assert "--repeat" in found["few_samples"]["fix"]


def test_cut_stacks_are_counted(run):
    done = run("--launch", "python3 -c 'sum(range(20_000_000))'", "--call-graph", "dwarf,512")
    assert done.whole_stacks < 50
    assert done.summary["target_name"] == "python3"
    assert "--call-graph dwarf,65528" in done.findings["cut_stacks"]["fix"]


def test_a_replaced_binary_keeps_its_names_and_an_exit_is_told(db01, start, run):
    db01.run("cd /usr/local/bin; cp shares upgraded")
    target = start(f"upgraded {FOR_EVER}")
    db01.run("cd /usr/local/bin; rm upgraded; cp /bin/true upgraded")
    workload = f"sleep 0.7; kill {target}; while kill -0 {target}; do sleep 0.1; done"
    done = run("--target", "upgraded", *AS_ROOT, "--workload-cmd", workload)
    assert "upgraded" in done.findings["binary_replaced"]["message"]
    assert "sixty" in done.shares()
    assert f"(pid {target}) exited" in done.findings["target_exited"]["message"]


def test_a_restart_is_followed_and_the_new_process_lives_on(db01, start, run):
    target = start(f"shares {FOR_EVER}")
    restart = f"sleep 0.5; kill {target}; setsid shares {FOR_EVER} > /dev/null 2>&1 & sleep 0.5"
    done = run("--target", "shares", *AS_ROOT, "--workload-cmd", restart)
    (heir,) = [process.pid for process in db01.processes() if process.name == "shares"]
    db01.run(["kill", heir])
    assert done.findings["target_restarted"]["grade"] == "good"
    assert {target, heir} <= done.sampled("pid").keys()


def test_samples_lost_while_perf_is_held_up_are_told(db01, start, controller):
    target = start(f"shares {FOR_EVER}")
    controller.add_ssh_names(db01)
    command = ["profremote", "run", "--hosts", "db01", "--pid", target, "--frequency", "4000"]
    workload = "touch /run/lock/begun; until rm /run/lock/done; do sleep 0.1; done 2> /dev/null"
    db01.run("mkdir -p /run/lock")

    def cpu_ticks():
        return int(db01.read(f"/proc/{target}/stat").split()[13])

    with controller.popen([*command, *QUICK, *AS_ROOT, "--workload-cmd", workload]) as process:
        try:
            wait_until(db01.path("/run/lock/begun").exists, "the workload")
            (perf,) = [one.pid for one in db01.processes() if one.name == "perf"]
            db01.run(["kill", "-STOP", perf])
            enough = cpu_ticks() + 60
            wait_until(lambda: cpu_ticks() > enough, "perf's buffers to overflow")
            db01.run(["kill", "-CONT", perf])
            time.sleep(0.2)
            db01.put("/run/lock/done", "")
            done = Run(controller, *process.communicate(timeout=120))
        finally:
            process.kill()
    assert done.findings["lost_samples"]["grade"] == "degraded"


def test_a_perf_that_dies_just_before_the_end_is_told(db01, start, controller):
    target = start(f"shares {FOR_EVER}")
    controller.add_ssh_names(db01)
    command = ["profremote", "run", "--hosts", "db01", "--pid", target, "--frequency", "999"]
    workload = "sleep 1; touch /tmp/late; until [ -e /tmp/killed ]; do sleep 0.01; done; sleep 0.1"
    with controller.popen([*command, *QUICK, "--workload-cmd", workload]) as process:
        try:
            wait_until(db01.path("/tmp/late").exists, "the workload")
            (perf,) = [one.pid for one in db01.processes() if one.name == "perf"]
            db01.run(f"kill -KILL {perf}; touch /tmp/killed")
            done = Run(controller, *process.communicate(timeout=120))
        finally:
            process.kill()
    assert done.findings["profiler_failed"]["grade"] == "degraded"
