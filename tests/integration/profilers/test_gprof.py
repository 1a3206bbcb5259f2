import contextlib
import re
import shutil
import subprocess

import pytest

from profremote.recorder.profilers.gprof.executables import Executables
from profremote.recorder.profilers.gprof.findings import explain
from profremote.recorder.profilers.gprof.gmon import read_gmon
from profremote.recorder.profilers.gprof.matching import Harvest
from profremote.system.procfs import CpuTime
from tests.integration.profilers.support import Result, record, serve

SHARES = {"till_sixty": 60, "thirty.isra.0": 30, "till_ten": 10}


def test_one_program_splits_60_30_10(shop, controller):
    record(controller, shop, "gprof", "--launch", "/opt/shop/libexec/till split 3")
    result = Result(controller)
    assert result.shares(SHARES, "self") == pytest.approx(SHARES, abs=5)
    assert result.grade == "good"
    assert "thirty.isra.0" in result.text("gprof.txt")
    assert "frame_dummy" not in result.text("gprof.txt")
    assert (result.folder / "flamegraph.html").exists()


def test_each_child_of_a_daemon_gets_its_own_executable(shop, controller):
    record(controller, shop, "gprof", *serve(shop, "/opt/shop/supervisor"))
    result = Result(controller)
    for module, name in result.functions:
        assert name.startswith(f"{module}_") or name in ("main", "thirty.isra.0", "say"), name
    assert result.functions["till", "till_sixty"]["self"] > 0
    assert result.functions["stock", "stock_sixty"]["self"] > 0
    assert result.functions["audit", "audit_ping"]["calls"] == 8
    assert "audit_ping, audit_pong" in result.findings["cycle"]["message"]
    assert "whole_life" in result.findings
    assert result.grade == "good"
    kept = sorted(re.sub(r"\d+$", "PID", name) for name in result.members("gmon.tar.gz"))
    assert kept == ["audit.PID", "stock.PID", "till.PID"]
    assert result.text("gprof.txt").count("==> /opt/shop/libexec/") == 3


def test_what_gprof_cannot_see_is_explained(shop, controller):
    command = "cd /opt/shop/libexec; ./stock killed; ./audit fork; ./till library; "
    record(controller, shop, "gprof", "--launch", command + "/opt/plain/plain_till split .5 secret")
    result = Result(controller)
    said = {code: finding["message"] for code, finding in result.findings.items()}
    assert "stock (pid" in said["no_gmon_data"]
    assert "audit forked" in said["forked_without_exec"]
    assert "plain_till" in said["not_instrumented"]
    share = int(re.search(r"libc.so.6 (\d+)%", said["shared_library_time"])[1])
    assert 15 <= share <= 50
    assert result.seconds < 1.1, "The fork's copy of its parent's time was counted."
    assert result.grade == "degraded"
    assert "secret" not in result.text("report.txt") + result.text("gprof.txt")


@pytest.mark.slow
def test_a_stop_signal_on_which_it_exits_has_a_daemon_write_its_data(shop, controller):
    words = ("--launch", "/opt/shop/libexec/till serve /tmp", "--duration", "300ms")
    words += ("--ready", "rm /tmp/till.pid")
    done = record(controller, shop, "gprof", *words, "--stop-signal", "HUP", status=1)
    assert "Give a --stop-signal on which it calls exit()" in " ".join(done.stdout.split())

    record(controller, shop, "gprof", *words, "--stop-signal", "TERM")
    assert "no_gmon_data" not in Result(controller).findings
    assert Result(controller).functions["till", "till_start_up"]["self"] > 0


@pytest.mark.slow
def test_perf_sees_what_gprof_sends_people_to_it_for(start_host, programs, controller):
    host = start_host(release=13, packages=["binutils"])
    for path, program in programs.items():
        host.put(path, program)
    command = "cd /opt/shop/libexec; ./stock killed; ./audit fork; ./till library; "
    words = ("--launch", command + "/opt/plain/plain_till split .5")
    codes = {"no_gmon_data", "forked_without_exec", "shared_library_time", "not_instrumented"}
    record(controller, host, "gprof", *words)
    found = Result(controller).findings
    assert all("--profiler perf" in found[code]["fix"] for code in codes)

    record(controller, host, "perf", *words)
    result = Result(controller)
    assert codes.isdisjoint(result.findings)
    seen = {name for _, name in result.functions}
    assert seen >= {"stock_sixty", "audit_ten", "till_sixty"}
    assert "libc.so.6" in {module for module, _ in result.functions}


def test_a_program_without_pg_is_explained(shop, controller):
    done = record(controller, shop, "gprof", "--launch", "/opt/plain/plain_till brief", status=1)
    assert "(plain_till) was built with -pg" in " ".join((done.stdout + done.stderr).split())


def test_children_are_told_apart_where_the_kernel_will_not_tell(shop, controller):
    # The recorder cannot open perf events on a machine of a kind that it does not know.
    shop.put("/opt/odd-python", '#!/bin/sh\nexec setarch i686 /usr/bin/python3 "$@"\n', mode=0o755)
    words = ["-e", "ansible_python_interpreter=/opt/odd-python", "--no-become"]
    record(controller, shop, "gprof", *words, *serve(shop, "/opt/shop/supervisor"), user="plain")
    result = Result(controller)
    assert "by the files' contents" in result.text("report.txt")
    assert result.functions["audit", "audit_ping"]["calls"] == 8
    assert result.functions["stock", "stock_sixty"]["self"] > 0
    assert "unmatched_gmon_data" not in result.findings


def test_the_playbook_records_too(shop, controller):
    launch = "/opt/shop/libexec/till split .7"
    controller.write_inventory(
        shop, profremote_profiler="gprof", profremote_launch=launch, profremote_debuginfo="none"
    )
    controller.playbook("profile")
    assert Result(controller).functions["till", "till_sixty"]["self"] > 0


@pytest.fixture
def written(programs, tmp_path):
    """A real data file, and the folder of the one program that can have written it."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("till", "stock", "audit"):
        shutil.copy(programs[f"/opt/shop/libexec/{name}"], folder)
    subprocess.run(
        [folder / "audit", "brief"], env={"GMON_OUT_PREFIX": f"{tmp_path}/gmon"}, check=True
    )
    return next(tmp_path.glob("gmon.*")), folder


def test_a_file_that_two_builds_fit_is_not_guessed_at(written):
    file, folder = written
    build_id = bytes.fromhex(Executables([]).at(str(folder / "audit")).module.build_id)
    twin = (folder / "audit").read_bytes().replace(build_id, build_id[::-1])
    (folder / "till").write_bytes(twin)
    harvest = Harvest()
    harvest.add(0, file.parent, {}, Executables([str(folder)]))
    assert not harvest.outputs
    (finding,) = explain(harvest, CpuTime())
    assert "fit it equally" in finding.message


def test_a_cut_file_never_gives_more_than_the_whole(written):
    data = written[0].read_bytes()
    whole = read_gmon(data)
    assert sum(whole.calls.values()) == 15
    for length in range(len(data)):
        with contextlib.suppress(ValueError):
            assert read_gmon(data[:length]).calls < whole.calls
