"""The sampler on twelve aarch64 CPUs with a cycle counter, which the machine overcommits."""

import json
import re

import pytest

from tests.hosts import SYSBENCH, wait_until
from tests.integration.main_job.support import QUICK, Run
from tests.programs import SPLIT_SHARES, SPLIT_SOURCE, build_for_guest

LIMIT = "kernel.perf_event_max_sample_rate"
SPLIT = ("--launch", "shares 600 20")
FOR_EVER = "10000000"
ABOUT_SYMBOLS = {"unknown_symbols", "source_lines_missing", "not_packaged"}


@pytest.fixture(scope="module")
def guest(start_module_guest, tmp_path_factory):
    guest, folder = start_module_guest(cpus=12, service="mariadb"), tmp_path_factory.mktemp("arm")
    guest.put("/usr/local/bin/shares", build_for_guest(folder, SPLIT_SOURCE, "-static-libstdc++"))
    guest.put("/usr/local/bin/mixes", build_for_guest(folder, SPLIT_SOURCE.with_name("mixes.c")))
    # As systemd would. Until a controller is enabled, a cgroup takes no perf events.
    guest.run("cd /sys/fs/cgroup; echo +pids > cgroup.subtree_control; mkdir service")
    return guest


def runner(guest, controller):
    controller.add_ssh_names(guest)

    def run_one(*words, options=QUICK, **arguments):
        command = ("run", "--hosts", "db01", *options, *words)
        done = controller.profremote(*command, timeout=500, **arguments)
        return Run(controller, done.stdout, done.stderr)

    return run_one


@pytest.fixture
def run(guest, controller):
    yield runner(guest, controller)
    guest.run(f"sysctl {LIMIT}=100000")


@pytest.fixture
def start(guest):
    pids = []

    def start_one(command, **arguments):
        pids.append(guest.start(command, **arguments))
        return pids[-1]

    yield start_one
    guest.run(["kill", *pids], check=False)


def settings(guest):
    return guest.run("sysctl -a -r 'perf_|kptr|ptrace'").stdout


def assert_split_and_time_are_right(done):
    shares = done.shares()
    ours = sum(shares[name] for name in SPLIT_SHARES)
    found = {name: 100 * shares[name] / ours for name in SPLIT_SHARES}
    assert found == pytest.approx(SPLIT_SHARES, abs=5)
    assert done.whole_stacks >= 97
    counted = done.summary["user_ns"] + done.summary["system_ns"] * done.recording.kernel_recorded
    assert done.summary["total"] == pytest.approx(counted, rel=0.1)
    assert done.findings.keys().isdisjoint({"missing_cpu_time", "excess_cpu_time"})


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("cgroup", ["", "service/"], ids=["no-cgroup", "cgroup"])
def test_the_main_job_three_times_with_defaults(guest, run, controller, cgroup):
    guest.run(f"pgrep -x mariadbd > /sys/fs/cgroup/{cgroup}cgroup.procs")
    # A look at the sessions costs so much here that 20 s can give too few.
    controller.write("bench.sh", f"{SYSBENCH} --threads=2 --time=45 run\n")
    before = settings(guest)
    for _ in range(3):
        done = run("--target", "mysqld", "--workload", "bench.sh", options=())
        print(*(done.recording.details[key] for key in ("Sampling", "Stacks", "CPU check")))
        scope = "the target's cgroup" if cgroup else "the target's threads"
        assert f"; on {scope}" in done.recording.details["Sampling"]
        assert done.whole_stacks >= 97
        assert done.findings.keys() <= ABOUT_SYMBOLS
    assert settings(guest) == before


def test_on_whole_cpus_late_ticks_leave_the_times_right(guest, run, controller):
    controller.write("bench.sh", f"{SYSBENCH} --threads=2 --time=45 run\n")
    done = run("--target", "mysqld", "--workload", "bench.sh", "--scope", "cpu", status=None)
    assert "; on all CPUs" in done.recording.details["Sampling"]
    assert done.whole_stacks >= 97
    assert done.findings.keys() <= {*ABOUT_SYMBOLS, "late_timer"}
    counted = done.summary["user_ns"] + done.summary["system_ns"]
    assert done.summary["total"] == pytest.approx(counted, rel=0.1)


def test_a_default_run_is_right_and_estimates_cycles(guest, run, controller):
    before = settings(guest)
    done = run(*SPLIT)
    assert_split_and_time_are_right(done)
    assert settings(guest) == before
    assert done.recording.estimated_metrics == ["cycles"]
    words = ("report", "profiles/latest", "--metric", "cycles", "--format", "json")
    cycles = json.loads(controller.profremote(*words).stdout)["total"]
    assert cycles == pytest.approx(done.summary["total"], rel=0.1)  # QEMU's counter runs at 1 GHz.


def test_a_rate_that_it_cannot_deliver_is_lowered_and_the_advised_one_holds(run):
    done = run(*SPLIT, "--frequency", "4000", "--call-graph", "fp")
    assert_split_and_time_are_right(done)
    option, rate = re.search(r"(--frequency) (\d+)", done.findings["rate_lowered"]["fix"]).groups()
    assert "rate_lowered" not in run("--launch", "shares 50 20", option, rate).findings


@pytest.mark.parametrize("event", ["cycles", "cycles:u"])
def test_cycles_are_right_and_keep_under_the_kernel_s_limit(guest, run, event):
    done = run(*SPLIT, "--event", event)
    assert [metric.name for metric in done.profile.metrics] == ["cpu", "cycles"]
    assert_split_and_time_are_right(done)
    assert "throttled" not in done.findings

    lowered = guest.run(f"sysctl -n {LIMIT}").stdout.strip() != "100000"
    assert ("sampling_limit_lowered" in done.findings) == lowered
    if lowered:
        assert_split_and_time_are_right(run(*SPLIT))
        guest.run(re.search("`(.*)`", done.findings["sampling_limit_lowered"]["fix"])[1])
        assert guest.run(f"sysctl -n {LIMIT}").stdout.strip() == "100000"


def test_a_starved_counter_is_told_and_the_clock_needs_none(start_guest, controller, tmp_path):
    """On two CPUs: twelve that take turns at their counters are too busy to answer SSH."""
    guest = start_guest(cpus=2)
    guest.put("/usr/local/bin/shares", build_for_guest(tmp_path, SPLIT_SOURCE, "-static-libstdc++"))
    run = runner(guest, controller)

    def hold_counters(modifier):
        events = ",".join([f"cycles:{modifier}"] * 14)
        pid = guest.start(f"perf stat -a -e {events} -o /dev/null")
        opened = f"ls -l /proc/{pid}/fd | grep -c perf_event || true"
        wait_until(lambda: int(guest.run(opened).stdout) >= 14 * 2, "the counters to be taken")
        return pid

    brief = ("--launch", "shares 60 20", "--call-graph", "fp")
    sharing = hold_counters("u")
    shared = run(*brief, "--event", "cycles:u", status=None)
    assert "Leave out --event" in shared.findings["counter_shared"]["fix"]
    guest.run(["kill", sharing])

    hold_counters("uD")
    assert "hold all of its" in run(*brief, "--event", "cycles:u", status=1).stderr
    assert run(*brief).findings.keys().isdisjoint({"counter_shared", "missing_cpu_time"})


@pytest.mark.parametrize("cgroup", ["", "service/"], ids=["whole-cpus", "cgroup"])
def test_waits_of_more_threads_than_perf_can_attach_to(guest, run, start, cgroup):
    """700 threads on 12 CPUs are as many events as 131 on 64."""
    pid = start(f"mixes crowded {FOR_EVER} 7000 3000 700", log=f"/tmp/crowd{len(cgroup)}.log")
    wait_until(lambda: "ready" in guest.read(f"/tmp/crowd{len(cgroup)}.log"), "the threads")
    guest.run(f"echo {pid} > /sys/fs/cgroup/{cgroup}cgroup.procs")
    done = run("--pid", pid, "--duration", "5s", "--mode", "wall", "--call-graph", "fp")
    assert ("cgroup" in done.recording.details["Waits"]) == bool(cgroup)
    assert len(done.sampled("tid")) == 701
    wall_ns = sum(done.profile.samples.weights[0])
    assert wall_ns == pytest.approx(701 * done.summary["elapsed_ns"], rel=0.002)
