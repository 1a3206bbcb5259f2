"""Each way of naming what to profile, and the options of sampling."""

import gzip
import json
from pathlib import Path

from tests.hosts import PLAIN_USER, SUDO_USER
from tests.integration.main_job.support import Untouched

FOR_EVER = "10000000"
BRIEFLY = ("--duration", "700ms")


def test_name_pattern_and_pid_choose_their_processes(db01, start, run):
    db01.run("cd /usr/local/bin; ln -sf shares ledgerd; cp shares ledgerd_safe")
    first, second = start(f"shares {FOR_EVER} 1"), start(f"shares {FOR_EVER} 2")
    start(f"ledgerd_safe {FOR_EVER}")

    by_link = run("--target", "ledgerd", *BRIEFLY)
    assert set(by_link.sampled("pid")) == {first, second}
    assert by_link.summary["target"] == "ledgerd: shares (2 processes)"
    assert by_link.folder.name.endswith("Z-ledgerd")
    assert set(run("--match", "shares [[:digit:]]+ 2$", *BRIEFLY).sampled("pid")) == {second}

    by_pid = run("--pid", first, *BRIEFLY, "--frequency", "499", "--call-graph", "dwarf,4096")
    assert set(by_pid.sampled("pid")) == {first}
    assert by_pid.recording.details["Sampling"].startswith("499 Hz")
    assert "dwarf,4096" in by_pid.recording.commands[0]


def test_all_has_every_process_but_ours(start, run):
    service = start(f"shares {FOR_EVER}")
    everything = run("--all", "--workload-cmd", "python3 -c 'sum(range(20_000_000))'")
    assert service in everything.sampled("pid")
    assert "python3" in everything.sampled("process")
    assert everything.sampled("process").keys().isdisjoint({"perf", "profremote"})


def test_a_unit_has_its_processes_and_their_children(start_host, run_on, split):
    host = start_host(systemd=True)
    host.put("/usr/local/bin/shares", split)
    host.run(["systemd-run", "--unit=ledger", "sh", "-c", "while shares 100; do :; done"])
    stranger = host.spin(f"shares {FOR_EVER}")
    run = run_on(host, "--unit", "ledger", "--duration", "1500ms")
    assert run.sampled("process").most_common(1)[0][0] == "shares"
    assert stranger not in run.sampled("pid")
    assert "ledger.service" in run_on(host, "--unit", "ledgr", status=1).stderr


def test_a_launched_command_is_the_login_users_and_its_children_count(run):
    launched = run("--launch", "id -un; shares 150; shares 150")
    assert launched.text("workload.log").strip() == SUDO_USER
    labels = launched.profile.labels
    assert len({one.pid for one in labels if one.process == "shares"}) == 2
    assert "150; " not in launched.text("report.txt")


def test_a_launched_daemon_is_awaited_recorded_and_stopped(db01, run):
    untouched = Untouched(db01)
    daemon = (
        "trap 'rm ~/up; echo got HUP; exit' HUP; python3 -c 'sum(range(9_000_000))'; touch ~/up; "
        "while :; do shares 20; done"
    )
    served = run(
        *("--launch", daemon, "--ready", "test -e ~/up", "--stop-signal", "HUP"),
        *("--workload-cmd", "test -e ~/up && sleep 1"),
    )
    assert "shares" in served.sampled("process")
    assert "python3" not in served.sampled("process")
    assert "got HUP" in served.text("workload.log")
    untouched.check()

    died = run("--launch", "echo no licence; exit 7", "--ready", "false", *BRIEFLY, status=1)
    assert "exited with status 7 before it was used. Last output: no licence" in died.stderr


def test_without_sudo_only_ones_own_processes_can_be_profiled(start, run):
    own, foreign = start(f"shares {FOR_EVER}", user=PLAIN_USER), start("sleep 1000")
    plain = ("-u", PLAIN_USER, "--no-become", *BRIEFLY)
    assert "--no-become" in run("--pid", foreign, *plain, status=1).stderr
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        assert "only root" in run("--pid", own, *plain, status=1).stderr
    else:
        assert "sixty" in run("--pid", own, *plain).shares()


def test_raw_data_holds_the_target_alone(db01, start, run):
    db01.run("cd /usr/local/bin; cp shares neighbour")
    target = start(f"shares {FOR_EVER}")
    start(f"neighbour {FOR_EVER}")
    untouched = Untouched(db01)
    kept = run("--pid", target, "--scope", "cpu", "--keep-raw", *BRIEFLY)
    path = kept.folder / "db01/perf.data.gz"
    assert path.parent.stat().st_mode & 0o077 == 0
    raw = gzip.decompress(path.read_bytes())
    assert b"neighbour" not in raw
    pids = db01.run(
        "perf script -i - --no-inline --hide-call-graph -F pid", input=raw
    ).stdout.split()
    assert pids == [b"%d" % target] * kept.summary["samples"]
    untouched.check()


def test_other_events_are_counted_and_a_wrong_one_is_refused(run):
    faults = run("--launch", "python3 -c 'b\"x\" * 200_000_000'", "--event", "page-faults")
    assert (faults.summary["metric"], faults.summary["unit"]) == ("page-faults", "count")
    assert "function, by page-faults" in faults.stdout
    assert "nonsense" in run("--launch", "true", "--event", "nonsense", status=1).stderr


def test_doctor_tells_what_a_ready_host_has_and_changes_nothing(db01, start, controller):
    start("sleep 1000")
    controller.add_ssh_names(db01)
    untouched = Untouched(db01)
    done = controller.profremote("doctor", "--hosts", "db01", "--target", "sleep", "--json")
    found = json.loads(done.stdout)["hosts"]["db01"]
    assert (found["ready"], found["problems"]) == (True, [])
    assert found["facts"]["Profiler"].startswith("perf 6.1")
    assert found["without_symbols"][0] == "/usr/bin/sleep"
    untouched.check()
