"""One perf process, whose rate changes as it runs, on targets and kernels of every kind."""

import re

import pytest

from tests import programs
from tests.hosts import PLAIN_USER, wait_until
from tests.integration.main_job.support import Run
from tests.programs import SPLIT_SHARES, mixes

AS_ROOT = ("--workload-user", "root")
WITHOUT_ROOT = ("--no-become", "-u", PLAIN_USER)
FOR_EVER = "10000000"
CROWD = 10_000


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    def install_on(host, name):
        program = programs.build(name, tmp_path_factory.mktemp(name) / name, "-static", "-g0")
        host.put(f"/usr/local/bin/{name}", program)

    return install_on


def rates(run):
    return [int(rate) for rate in re.findall(r"(\d+) Hz", run.recording.details["Sampling"])]


def assert_time_is_right(run, within=0.12):
    counted = run.summary["user_ns"] + run.summary["system_ns"] * run.recording.kernel_recorded
    assert run.summary["total"] == pytest.approx(counted, rel=within)


def test_one_perf_samples_fast_at_first_with_periods_that_vary(start, run):
    start(f"shares {FOR_EVER}")
    done = run("--target", "shares", "--workload-cmd", "sleep 2; pgrep -xc perf")
    assert done.text("workload.log").split() == ["1"]
    assert done.recording.event == "cpu-clock:ukI"
    assert max(rates(done)) == 4987
    assert min(rates(done)) <= 997
    assert len(set(done.profile.samples.weights[0])) > 8
    assert_time_is_right(done)


@pytest.mark.parametrize(
    ("release", "user", "changes_rate"),
    [(12, (), True), (12, WITHOUT_ROOT, True), (11, (), False)],
    ids=["root", "plain", "perf-5.10"],
)
def test_rhel_8_s_kernel_lends_no_descriptors(
    start_host, run_on, install, release, user, changes_rate
):
    host = start_host(perf="rhel8", release=release)
    for name in ("old_kernel", "mixes"):
        install(host, name)
    host.run("p=$(cat /run/sshd.pid); kill $p; while kill -0 $p; do sleep 0.1; done 2> /dev/null")
    host.run("rm -f /run/sshd.pid; old_kernel /usr/sbin/sshd")
    wait_until(host.path("/run/sshd.pid").exists, "sshd")

    words = ("--launch", "mixes periodic 2500 1500 1521 0", *user)
    done = mixes.assert_honest(lambda: run_on(host, *words), may_be_flagged=False)
    assert (len(set(rates(done))) > 1) == changes_rate
    assert_time_is_right(done)


def test_perf_5_10_changes_the_rate_on_threads_too(start_host, run_on, split):
    host = start_host(release=11)
    host.put("/usr/local/bin/shares", split)
    done = run_on(host, "--launch", "shares 100 20", *WITHOUT_ROOT)
    assert len(set(rates(done))) > 1
    assert max(SPLIT_SHARES, key=done.shares().get) == "sixty"
    assert_time_is_right(done)


@pytest.mark.slow
def test_ten_thousand_threads_in_every_mode(db01, install, start, run):
    install(db01, "mixes")
    pid = start(f"mixes crowded {FOR_EVER} 700 300 {CROWD}", user=PLAIN_USER, log="/tmp/crowd.log")
    wait_until(lambda: "ready" in db01.read("/tmp/crowd.log"), "the threads")
    target = ("--pid", pid, "--duration", "1s")

    for user in ((), WITHOUT_ROOT):
        done = run(*target, *user)
        assert done.shares()["first"] == pytest.approx(70, abs=12)
        assert "missing_cpu_time" not in done.findings
    for mode in ("wall", "offcpu"):
        done = run(*target, "--mode", mode, "--call-graph", "dwarf,4096")
        assert "on all CPUs" in done.recording.details["Waits"]
        assert set(done.sampled("pid")) == {pid}
        assert len(done.sampled("tid")) >= CROWD
        labels, samples = done.profile.labels, done.profile.samples
        rows = zip(samples.labels, samples.weights[0], strict=True)
        waited = sum(weight for number, weight in rows if labels[number].tid != pid)
        assert waited == pytest.approx(CROWD * done.summary["elapsed_ns"], rel=0.001)


def test_waits_on_whole_cpus_end_with_their_threads_and_are_the_target_s_alone(
    db01, install, start, run
):
    install(db01, "mixes")
    stranger = start(f"mixes ticking {FOR_EVER} 100 100 1000")
    done = run("--launch", "mixes forking 1000 5000 5000 0", "--mode", "wall", "--scope", "cpu")
    assert "on all CPUs" in done.recording.details["Waits"]
    assert stranger not in done.sampled("pid")
    # The parent lives throughout, and a child for half of the time.
    wall_ns = sum(done.profile.samples.weights[0])
    assert wall_ns == pytest.approx(1.5 * done.summary["elapsed_ns"], rel=0.25)


def test_a_perf_that_was_stopped_is_woken_at_the_end_and_the_loss_is_told(start, run):
    target = ("--pid", start(f"shares {FOR_EVER}"), "--frequency", "4000", *AS_ROOT)
    target += ("--call-graph", "dwarf")  # With frame pointers, a second's samples fit the buffers.
    stop = "sleep 1; kill -STOP $(pgrep -x perf); sleep 1"
    stopped = run(*target, "--workload-cmd", stop)
    assert "profiler_failed" not in stopped.findings
    # The kernel tells of a loss only with a later sample, which may not come before perf ends.
    told = stopped.findings.get("lost_samples") or stopped.findings["missing_cpu_time"]
    assert (told["grade"], "perf was held up" in told["message"]) == ("degraded", True)

    resumed = run(*target, "--workload-cmd", f"{stop}; kill -CONT $(pgrep -x perf); sleep 0.5")
    lost = resumed.findings["lost_samples"]
    assert lost["grade"] == "degraded"
    option, rate = re.search(r"(--frequency) (\d+)", lost["fix"]).groups()
    followed = run(*target, option, rate, "--workload-cmd", "sleep 2")
    assert "lost_samples" not in followed.findings


def test_more_rounds_cure_few_samples(run):
    words = ("--launch", "shares 100", "--frequency", "997")
    few = run(*words)
    option, count = re.search(r"(--repeat) (\d+)", few.findings["few_samples"]["fix"]).groups()
    assert "few_samples" not in run(*words, option, count).findings


def test_another_event_begins_fast_without_root_too(run):
    faults = ("--launch", "python3 -c 'bytes(range(256)) * 400_000'", "--event", "page-faults")
    for user in ((), WITHOUT_ROOT):
        done = run(*faults, *user)
        assert [metric.name for metric in done.profile.metrics] == ["page-faults"]
        assert max(rates(done)) > 997


@pytest.mark.parametrize("event", ["cpu-clock,page-faults", "cpu-clock/freq=500/", "cpu-clock:kI"])
def test_a_clock_in_any_spelling_keeps_its_time(run, event):
    done = run("--launch", "dd if=/dev/urandom of=/dev/null bs=1M count=300", "--event", event)
    assert_time_is_right(done, within=0.2)
    assert done.findings.keys().isdisjoint({"lost_samples", "missing_cpu_time"})


def test_no_kernel_holds_for_a_list_of_events(run):
    copy = "shares 100; dd if=/dev/urandom of=/dev/null bs=1M count=100"
    done = run("--launch", copy, "--event", "cpu-clock,page-faults", "--no-kernel")
    assert not done.recording.kernel_recorded
    assert next(iter(done.shares())) == "sixty"


def test_a_thread_s_last_moments_have_a_plain_label(db01, install, run):
    install(db01, "mixes")
    done = run("--launch", "mixes short-lived 1000 1 1 0")
    assert set(done.sampled("thread")) <= {"mixes", "(exiting)"}
    assert min(done.sampled("tid")) >= 0


def test_a_child_that_leaves_the_cgroup_is_told_and_the_fix_works(start_host, run_on, split):
    host = start_host(systemd=True)
    host.put("/usr/local/bin/shares", split)
    # So busy a host has the target's cgroup sampled, however few its CPUs.
    crowd = f"for n in $(seq $(($(nproc) + 2))); do chrt --idle 0 shares {FOR_EVER} & done; wait"
    host.put("/srv/crowd.sh", crowd)
    leave = "echo 0 > /sys/fs/cgroup/elsewhere/cgroup.procs; exec shares 20 20"
    host.put("/srv/service.sh", f"while shares 5 20; do sh -c '{leave}'; done")
    host.run("mkdir /sys/fs/cgroup/elsewhere; systemd-run sh /srv/crowd.sh")
    host.run("systemd-run --unit service sh /srv/service.sh")

    words = ("--unit", "service", "--duration", "4s")
    told = run_on(host, *words, status=None)
    assert "the target's cgroup" in told.recording.details["Sampling"]
    assert "--scope cpu" in told.findings["left_cgroup"]["fix"]
    for other in (("--scope", "cpu"), ("--no-kernel",)):
        followed = run_on(host, *words, *other)
        assert "all CPUs" in followed.recording.details["Sampling"]
        assert followed.findings.keys().isdisjoint({"left_cgroup", "missing_cpu_time"})


def test_cycles_are_refused_without_a_counter(db01, run):
    if "not supported" not in db01.run("perf stat -e cycles true").stderr:
        assert "cycles" in run("--launch", "shares 100").recording.estimated_metrics
        return
    refused = run("--launch", "shares 100", "--event", "cycles", status=1)
    assert "cannot sample cycles" in refused.stderr
    assert [metric.name for metric in run("--launch", "shares 100").profile.metrics] == ["cpu"]


def test_another_python_compiles_the_recorder_once(start_host, controller, split):
    host, folder = start_host(release=11), "/var/cache/profremote/bytecode"
    host.put("/usr/local/bin/shares", split)
    controller.add_ssh_names(host)

    def run(*words):
        launch = ("--hosts", "db01", "--launch", "shares 20", "--debuginfo", "none", *words)
        done = Run(controller, controller.profremote("run", *launch).stdout)
        assert max(SPLIT_SHARES, key=done.shares().get) == "sixty"
        return host.run(f"stat -c '%a %U %i' {folder}/*", check=False).stdout

    assert run("--provision", "never") == ""
    assert (kept := run()).startswith("600 root ")
    assert run() == kept
    controller.profremote("clean", "--hosts", "db01")
    assert not host.path(folder).exists()
