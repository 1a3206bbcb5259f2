"""A run goes wrong. It is made again as the verdict advises, and the finding goes."""

import re

import pytest

from tests.hosts import wait_until
from tests.integration.main_job.advice.circumstances import AS_ROOT, advised
from tests.programs import build

pytestmark = pytest.mark.slow

FOR_EVER = "10000000"


def test_a_workload_that_is_corrected_by_its_log(db01, start, run):
    words = ("--pid", start(f"shares {FOR_EVER}"), "--workload-cmd", "sleep 0.3; cat /tmp/orders")
    failed = run(*words, status=3)
    log = re.search(r"See (\S+);", failed.findings["workload_failed"]["fix"])[1]
    db01.put(re.search(r"cat: (\S+): No such file", failed.text(log))[1], "")
    assert "workload_failed" not in run(*words).findings


def test_a_round_that_failed(db01, start, run):
    words = ("--pid", start(f"shares {FOR_EVER}"), "--duration", "300ms", "--repeat", "2")
    failed = run(*words, "--before", "mkdir /tmp/cache", status=None)
    note = failed.findings["round_failed"]
    assert "Only 1 of 2" in note["message"] and "--before" in note["message"]

    cured = run(*words, "--before", "mkdir -p /tmp/cache")
    assert "round_failed" not in cured.findings
    assert cured.sampled("round").keys() == {0, 1}


def test_a_target_that_stays(db01, start, run):
    pid = start(f"shares {FOR_EVER}")
    ending = f"sleep 0.3; kill {pid}; while kill -0 {pid}; do sleep 0.1; done"
    gone = run("--pid", pid, *AS_ROOT, "--workload-cmd", ending).findings["target_exited"]
    assert f"shares (pid {pid})" in gone["message"] and "record again" in gone["fix"]

    again = run("--pid", start(f"shares {FOR_EVER}"), "--workload-cmd", "sleep 0.3")
    assert "target_exited" not in again.findings


def test_the_raw_data_gives_the_report_that_perf_did_not(db01, run):
    failing = '#!/bin/sh\ncase " $* " in *" report "*) kill -SEGV $$;; esac\nexec /opt/perf "$@"\n'
    db01.run("mv /usr/bin/perf /opt/perf")
    try:
        db01.put("/usr/bin/perf", failing, mode=0o755)
        words = ("--launch", "shares 200", "--native-report")
        fix = run(*words).findings["no_native_report"]["fix"]
        kept = run(*words, re.search("--[a-z-]+", fix)[0])
    finally:
        db01.run("mv /opt/perf /usr/bin/perf")
    db01.put("/tmp/perf.data.gz", kept.folder / "db01/perf.data.gz")
    assert "sixty" in db01.run("cd /tmp; " + re.search("`(.*)`", fix)[1]).stdout


def test_wall_mode_for_a_target_that_is_held_up(db01, start, run, tmp_path):
    db01.put("/usr/local/bin/crowd", build("crowd", tmp_path / "crowd"))
    db01.run("mkfifo /tmp/input")
    pid = start("sh -c 'exec crowd 0 4 0 <> /tmp/input'", log="/tmp/crowd.log")
    wait_until(lambda: "ready" in db01.read("/tmp/crowd.log"), "its threads")
    words = ("--pid", pid, "--duration", "1s")
    silent = run(*words, status=None).findings["no_samples"]
    assert "waited within their work" in silent["message"]

    cured = run(*words, *advised(silent["fix"]))
    assert cured.findings.keys().isdisjoint({"no_samples", "mostly_waiting"})
    assert cured.summary["waits"][0]["function"] == "contend"


def test_a_perf_map_names_code_that_was_generated_in_memory(db01, run, tmp_path):
    db01.put("/usr/local/bin/generator", build("generator", tmp_path / "generator"))
    unnamed = run("--launch", "generator", status=None)
    fix = unnamed.findings["unknown_symbols"]["fix"]

    named = run("--launch", "generator " + re.search(r"/tmp/\S+\.map", fix)[0].replace("PID", "%d"))
    assert "unknown_symbols" not in named.findings
    assert named.shares()["count_down"] > 80
