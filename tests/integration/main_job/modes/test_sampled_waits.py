"""A target that switches too often for each wait to be timed."""

import json
import math
import re

import pytest

from tests.programs import build

MS, SECOND = 1e6, 1e9


@pytest.fixture(scope="module")
def switcher(tmp_path_factory):
    built = tmp_path_factory.mktemp("switcher") / "switcher"
    return build("switcher", built, "-static", "-fomit-frame-pointer")


def waiting_by_function(controller):
    shown = controller.profremote("report", "profiles/latest", "--format", "json", "--idle")
    rows = json.loads(shown.stdout)["functions"]
    return {row["name"]: row.get("waiting_total", row["total"]) for row in rows}


def own_account(done):
    """By function: the time off the CPU, and the waits."""
    lines = [line.split() for line in done.text("workload.log").splitlines()]
    return ({line[0]: int(line[column]) for line in lines} for column in (1, 2))


@pytest.mark.parametrize(("mode", "calm", "release"), [("wall", 5, 13), ("offcpu", 0, 11)])
def test_short_medium_and_one_long_wait_each_get_their_time(
    mode, calm, release, start_host, run_on, controller, switcher
):
    """The truth is the program's own: its time by the clock, less its CPU time."""
    host = start_host(release=release)
    host.put("/usr/local/bin/switcher", switcher)
    done = run_on(host, "--launch", f"taskset 1 switcher 6 {calm}", "--mode", mode)

    found, (true, counts) = waiting_by_function(controller), own_account(done)
    header = " ".join(done.text("report.txt").split())
    if sampled := re.search(r"for ([\d.]+) (m?)s sampled in (\d+) burst", header):
        assert "waits_estimated" in done.findings and "a share is right to" in header
        assert not done.summary["threads"]["exact"]
        assert not {"frequent_switches", "lost_switches"} & set(done.findings)
        waits = int(re.search(r"Waits about ([\d,]+)", header)[1].replace(",", ""))
        assert waits == pytest.approx(counts["switches"], rel=0.1)
        bursts = int(sampled[3])
        cycle = float(sampled[1]) * (MS if sampled[2] else SECOND) / bursts
    else:  # The machine was too busy for it to switch fast.
        assert 2 * counts["short_waits"] < 5 * 20_000
        bursts, cycle = 50, 40 * MS
    # At worst each burst is one toss of a coin, for all the time that it stands for.
    four_sigma = 4 * cycle * math.sqrt(bursts) / 2
    # The stack of a wait for a CPU is a guess, and a busy machine adds those to the sleeps.
    queued = sum(true[name] - 5 * MS * counts[name] for name in ("medium_wait", "calm_wait"))
    for name in ("short_waits", "medium_wait", "calm_wait"):
        assert found.get(name, 0) == pytest.approx(true[name], abs=four_sigma + queued), name
    # Each of its ends is known to a cycle, and one on a busy machine may be twice the mean.
    assert found["long_wait"] == pytest.approx(true["long_wait"], abs=4 * cycle)
    assert found["stuck"] == pytest.approx(true["stuck"], abs=4 * cycle)
    rows = {row["function"]: row for row in done.summary["waits"]}
    assert rows["stuck"]["count"] == 1
    assert rows["long_wait"]["max_ns"] == pytest.approx(true["long_wait"], abs=4 * cycle)


def test_of_a_flood_that_is_under_way_no_wait_is_timed(db01, run, start, controller, switcher):
    db01.put("/usr/local/bin/switcher", switcher)
    done = run("--pid", start("taskset 1 switcher 600"), "--duration", "2s", "--mode", "wall")

    header = " ".join(done.text("report.txt").split())
    if "context-switches" not in str(done.recording.commands):  # Else it was kept from its CPU.
        # The waits that last to the end are handed back, and count as timed.
        assert int(re.search(r"([\d,]+) timed", header)[1]) <= 3
        assert int(re.search(r"([\d,]+) with their own stack", header)[1]) > 10
    found, elapsed = waiting_by_function(controller), done.summary["elapsed_ns"]
    assert found["stuck"] == pytest.approx(elapsed, rel=0.02)
    assert found["short_waits"] > 0 and found["answer"] > 0


def test_on_the_target_s_threads_every_wait_is_timed_as_the_note_advises(
    db01, run, controller, switcher
):
    db01.put("/usr/local/bin/switcher", switcher)
    done = run("--launch", "taskset 1 switcher 1.5", "--mode", "offcpu", "--scope", "process")

    assert not {"waits_estimated", "wide_margin"} & set(done.findings)
    assert done.summary["threads"]["exact"]
    true = next(own_account(done))["long_wait"]
    assert waiting_by_function(controller)["long_wait"] == pytest.approx(true, rel=0.05)
