"""Processes that match later, and a target that is yet to start."""

import gzip
import json

import pytest

from profremote.profile.functions import function_table
from tests.hosts import PLAIN_USER, wait_until
from tests.hosts.controller import REPOSITORY
from tests.integration.following.support import (
    AS_ROOT,
    SECOND,
    counted_ns,
    ns_by,
    timed,
    used_ns,
)
from tests.integration.main_job.support import Run
from tests.programs import SPLIT_SHARES

FOR_EVER = 10_000_000
NO_ROOT = ("--no-become", "-u", PLAIN_USER)


@pytest.fixture(scope="module")
def site(open_site):
    return open_site(packages=["cron", "faketime"])


def test_a_job_started_by_cron_is_caught_whole(site):
    host = site.host
    site.install("nightly")
    site.install("bystander")
    script = f"#!/bin/bash\nbystander 50\n{timed('nightly 1200', '/tmp/used')}\nbystander 50\n"
    host.put("/usr/local/bin/from-cron", script, mode=0o755)
    host.put("/etc/cron.d/nightly", f"PATH=/usr/local/bin:/bin\n@reboot {PLAIN_USER} from-cron\n")
    words = ("--target", "nightly", "--wait-for-target", "5m", "--keep-raw")
    done = site.run_with("watching", lambda: host.start(["cron", "-f"]), *words)

    truth = used_ns(host.read("/tmp/used"))
    assert set(ns_by(done, "process")) == {"nightly"}
    assert done.summary["total"] == pytest.approx(truth, rel=0.15)
    assert counted_ns(done) == pytest.approx(truth, rel=0.15)
    for function, share in SPLIT_SHARES.items():
        assert done.shares()[function] == pytest.approx(share, abs=11)
    assert done.findings.keys().isdisjoint({"target_exited", "joined_late", "missing_cpu_time"})
    assert (done.summary["ended_by"], done.summary["target"]) == ("finished", "nightly")
    raw = gzip.decompress((done.folder / "db01/perf.data.gz").read_bytes())
    assert b"/usr/local/bin/nightly" in raw
    assert b"bystander" not in raw
    assert b"/usr/sbin/cron" not in raw


def test_second_instances_however_brief_and_whatever_becomes_of_their_files(site):
    site.install("worker")
    work = (
        "mkdir /tmp/once; cp /opt/split /tmp/once/worker; "
        + timed("/tmp/once/worker 600", "/tmp/spent")
        + "; rm -r /tmp/once; for _ in {1..40}; do worker 2; worker 0; done"
    )
    with site.running(f"worker {FOR_EVER}", stopped=True):
        done = site.run("--target", "worker", "--workload-cmd", work)
    assert done.recording.details["Newcomers"].startswith("81 matching processes")
    assert set(ns_by(done, "process")) == {"worker"}
    ((_, longest),) = ns_by(done, "pid").most_common(1)
    assert longest == pytest.approx(used_ns(site.host.read("/tmp/spent")), rel=0.3)
    frames, modules = done.profile.frames, done.profile.modules
    paths = {modules[frame.module].path for frame in frames if frame.function == "sixty"}
    assert paths == {"/tmp/once/worker", "/usr/local/bin/worker"}
    assert "workload_in_target" in done.findings
    assert "target_started" not in done.findings


@pytest.mark.slow
def test_a_pid_keeps_the_workloads_namesake_out_as_the_note_advises(site):
    site.install("driver")
    work = ("--workload-cmd", "driver 300")
    with site.running(f"driver {FOR_EVER}") as pid:
        assert (
            "--pid" in site.run("--target", "driver", *work).findings["workload_in_target"]["fix"]
        )
        done = site.run("--pid", pid, *work)
    assert "workload_in_target" not in done.findings
    assert set(ns_by(done, "pid")) == {pid}


def test_a_pattern_takes_what_execs_into_it_and_not_what_only_mentions_it(site):
    site.install("matched")
    site.host.run("mkfifo -m 666 /tmp/go /tmp/gone")
    spin = "for ((n = 0; n < 60000; n++)); do :; done"
    site.host.put("/srv/older", f"read < /tmp/go; {spin}; exec matched 800 1 tag-7 3> /tmp/gone")
    # Its own command line matches, and so do those of a subshell and of a program that it starts.
    work = f"echo > /tmp/go; ({spin}); /opt/split 100 1 tag-7; matched 100 1 tag-8; cat /tmp/gone"
    with (
        site.running(f"matched {FOR_EVER} 1 tag-7", stopped=True),
        site.running("bash /srv/older") as older,
    ):
        done = site.run("--match", "tag-7", "--workload-cmd", work)
    assert set(ns_by(done, "pid")) == {older}
    assert set(ns_by(done, "process")) == {"matched"}
    assert counted_ns(done) == pytest.approx(done.summary["total"], rel=0.25)
    assert done.findings.keys().isdisjoint({"target_started", "workload_in_target"})


def test_a_number_that_goes_to_a_stranger_is_no_longer_followed(site):
    site.install("reused")
    work = (
        "mount -t proc proc /mnt; reused 100 & wait; first=$!; "
        "until [ $first = $second ]; do echo $((first - 1)) > /mnt/sys/kernel/ns_last_pid; "
        "/opt/split 100 & wait; second=$!; done; umount /mnt"
    )
    with site.running(f"reused {FOR_EVER}", stopped=True):
        done = site.run("--target", "reused", *AS_ROOT, "--workload-cmd", f"second=0; {work}")
    assert set(ns_by(done, "process")) == {"reused"}


def test_the_waits_of_a_newcomer(site):
    site.install("sleeper", "waiter")
    with site.running("sleeper stuck"):
        done = site.run("--target", "sleeper", "--mode", "wall", "--workload-cmd", "sleeper phases")
    totals = {row.name: row.total for row in function_table(done.profile)}
    assert totals["nap"] == pytest.approx(2 * SECOND, rel=0.15)
    assert totals["compute"] >= 0.8 * SECOND
    assert "--scope cpu" in done.findings["joined_late"]["fix"]


def test_scope_cpu_as_advised_has_a_newcomers_first_wait(site):
    site.host.run("cp /bin/sleep /usr/local/bin/napper")
    words = ("--target", "napper", "--mode", "wall", "--scope", "cpu")
    with site.running("napper 1d") as old:
        done = site.run(*words, "--workload-cmd", "napper 0.04")
    (waited,) = (ns for pid, ns in ns_by(done, "pid").items() if pid != old)
    assert waited >= 0.035 * SECOND
    assert "joined_late" not in done.findings


def test_without_root_it_says_what_was_missed(site):
    site.install("unseen")
    with site.running(f"unseen {FOR_EVER}", stopped=True, user=PLAIN_USER):
        words = ("--target", "unseen", "--workload-cmd", "timeout 1.5 unseen 10000; true")
        done = site.run(*words, *NO_ROOT, status=None)
    if "Newcomers" in done.recording.details:
        pytest.skip("this kernel lets anyone sample whole CPUs")
    missed = done.findings["target_started"]
    assert (missed["grade"], "with sudo" in missed["fix"]) == ("degraded", True)


def test_the_error_names_the_option_and_the_wait_has_its_limit(site):
    assert "--wait-for-target" in site.run("--target", "absent", status=1).stderr
    late = site.run("--target", "absent", "--wait-for-target", "300ms", status=1)
    assert "did not start within 300 ms" in late.stderr
    assert late.manifest["hosts"]["db01"]["error"]["code"] == "target_not_found"
    assert not [one for one in site.host.processes() if one.name == "perf"]


@pytest.mark.slow
def test_a_play_waits_for_the_target_and_records_its_waits(site):
    site.install("later", "waiter")
    host, controller = site.host, site.controller
    controller.write_inventory(host)
    variables = {"target": "later", "wait_for_target": "5m", "mode": "wall", "debuginfo": "none"}
    given = json.dumps({f"profremote_{name}": value for name, value in variables.items()})
    command = ["ansible-playbook", "-i", "inventory", REPOSITORY / "playbooks/profile.yml"]
    with controller.popen([*command, "-e", given]) as play:
        try:
            # The last thing that arming does.
            wait_until(
                lambda: list(host.path("/var/tmp").glob("*/profiler/*snapshots*")), "perf", 120
            )
            host.run("later phases")
            printed, _ = play.communicate(timeout=180)
        finally:
            play.kill()
    assert play.returncode == 0, printed
    done = Run(controller)
    totals = {row.name: row.total for row in function_table(done.profile)}
    assert totals["nap"] == pytest.approx(2 * SECOND, rel=0.15)
    assert set(ns_by(done, "process")) == {"later"}
