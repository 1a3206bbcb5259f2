"""`--mode memory`, on programs whose growth is known."""

import itertools
import json
import re
from pathlib import Path

import pytest

from profremote.profile.filters import with_main_metric
from profremote.profile.functions import function_table
from profremote.units import KB, MB
from tests.hosts import PLAIN_USER, SYSBENCH, wait_until
from tests.integration.main_job.support import QUICK, Run, Untouched
from tests.programs import build

STEP = 64 * KB
MEMORY = ("--mode", "memory")
JEMALLOC = "LD_PRELOAD=libjemalloc.so.2"
GIVE_BACK = "MALLOC_TOP_PAD_=0 MALLOC_MMAP_THRESHOLD_=65536"
_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def db01(start_module_host, tmp_path_factory):
    host = start_module_host(service="mariadb", packages=["libjemalloc2"])
    host.put("/usr/local/bin/grower", build("grower", tmp_path_factory.mktemp("bin") / "grower"))
    return host


@pytest.fixture
def prepare(db01, start):
    """A grower that waits. Its pid, and the command that lasts for as long as it then grows."""

    def prepare(way, steps, environment="", user="root"):
        fifo = f"/run/grower{next(_NUMBERS)}"
        db01.run(f"mkfifo -m 666 {fifo}")
        pid = start(f"env {environment} grower {way} {steps} {fifo}", user=user)
        place = db01.path(f"/proc/{pid}/wchan")
        wait_until(lambda: re.search("partner|fifo", place.read_text()), "the grower to wait")
        return pid, f"cat {fifo}"

    return prepare


@pytest.fixture
def grow(prepare, run):
    def grow(way, steps, *words, environment="", **arguments):
        pid, workload = prepare(way, steps, environment)
        return run("--pid", pid, "--workload-cmd", workload, *MEMORY, *words, **arguments)

    return grow


def inclusive(done, metric="held"):
    rows = function_table(with_main_metric(done.profile, metric))
    return {row.name: row.total for row in rows}


def about(done, size):
    """Within four deviations by the profile's own margin, which is for a half share."""
    points = int(re.search(r"\d+", done.recording.details.get("Margin", "0"))[0])
    return pytest.approx(size, rel=0.15 + 4 * points / 98)


@pytest.mark.parametrize(
    ("way", "environment"),
    [
        ("large", ""),
        ("large", JEMALLOC),
        # As the verdict advises. The leak then gets the very addresses that were just freed.
        ("small", GIVE_BACK),
        pytest.param("small", f"{JEMALLOC} MALLOC_CONF=dirty_decay_ms:0", marks=pytest.mark.slow),
    ],
    ids=["glibc", "jemalloc", "glibc-reusing", "jemalloc-reusing"],
)
def test_a_leak_stands_out_beside_code_that_frees_80_times_as_much(grow, way, environment):
    done = grow(way, 320, environment=environment, status=None)

    held, touched = inclusive(done), inclusive(done, "touched")
    assert held["leak"] >= 0.8 * done.summary["total"]
    assert held["leak"] == about(done, 320 * STEP)
    assert touched["churn"] > 0.9 * touched["main"]
    assert touched["main"] == pytest.approx(81 * 320 * STEP, rel=0.5)
    assert done.recording.observed["memory"]["grown_bytes"] == pytest.approx(320 * STEP, rel=0.2)
    assert (done.summary["metric"], done.summary["unit"]) == ("held", "bytes")
    assert re.search(r"1\. The target grew by \d+ MB in .*; leak took", done.stdout)
    assert done.whole_stacks > 90
    assert "pages_passed_on" not in done.findings
    if environment == JEMALLOC:
        assert "MALLOC_CONF=dirty_decay_ms:0" in done.findings["reuse_unchecked"]["fix"]
    elif "MALLOC_" in environment:
        assert "reuse_unchecked" not in done.findings
    assert done.summary["hot_paths"][0]["functions"][-2:] == ["main", "leak"]


def test_shared_memory_reading_and_faults_after_a_fork_are_no_gain(db01, prepare, run, controller):
    pid, workload = prepare("decoys", 200)
    untouched = Untouched(db01)
    done = run("--pid", pid, "--workload-cmd", workload, *MEMORY, "--native-report", status=None)
    untouched.check()

    held, touched = inclusive(done), inclusive(done, "touched")
    assert held["leak"] == about(done, 200 * STEP)
    for decoy in ("share", "only_read", "rewrite"):
        assert held.get(decoy, 0) < 0.05 * held["leak"] < touched[decoy]
    assert "missing_memory" not in done.findings
    assert "--metric touched" in done.findings["shared_growth"]["fix"]
    assert "share" in controller.profremote("report", done.folder, "--metric", "touched").stdout
    assert re.search(r"Private memory +\d+ MB at the start, .* MB at ", done.text("report.txt"))
    assert "page-faults" in done.text("perf-report.txt")


def test_pages_are_followed_when_mremap_moves_them(grow):
    done = grow("moved", 640, "--call-graph", "fp", status=None)
    assert inclusive(done)["enlarge"] == about(done, 640 * STEP)


def test_a_huge_page_counts_whole(grow):
    if "[never]" in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text():
        pytest.skip("This kernel makes no huge pages.")
    done = grow("huge", 100, "--scope", "process")
    assert inclusive(done)["take_huge"] == about(done, 200 * MB)


def test_a_child_born_meanwhile_counts_without_what_it_inherited(db01, grow):
    done = grow("child", 160, status=None)
    db01.run(["kill", *done.sampled("pid")])
    assert inclusive(done)["leak"] == about(done, 160 * STEP)
    assert done.recording.observed["memory"]["grown_bytes"] == pytest.approx(160 * STEP, rel=0.2)


def test_a_program_that_exits_counts_at_its_largest(run):
    done = run("--launch", "grower read 1500", *MEMORY, status=None)
    assert 16 * MB < inclusive(done)["read_in"] < 1.5 * 1500 * STEP
    assert "grower (pid" in done.findings["held_at_peak"]["message"]


def test_growth_without_faults_is_not_passed_over(grow):
    done = grow("populated", 640, status=1)
    assert re.search(r"of 4\d MB\).*MAP_POPULATE", done.findings["missing_memory"]["message"])


def test_without_root_a_leak_is_found_and_the_rest_needs_sudo(db01, prepare, controller):
    controller.write_inventory(db01, ansible_user=PLAIN_USER)

    def record(way):
        pid, workload = prepare(way, 320, user=PLAIN_USER)
        words = ("--pid", pid, "--workload-cmd", workload, "--no-become", *MEMORY, *QUICK)
        controller.profremote("run", "--hosts", "db01", *words, status=None)
        return Run(controller)

    done = record("leak")
    assert inclusive(done)["leak"] == about(done, 320 * STEP)
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1:
        assert record("read").findings["missing_memory"]["fix"] == "Record with sudo."


@pytest.mark.slow
def test_with_sudo_the_pages_that_a_system_call_fills_are_seen(grow):
    done = grow("read", 320)
    assert "missing_memory" not in done.findings
    assert inclusive(done)["read_in"] == about(done, 320 * STEP)


@pytest.mark.slow
def test_what_is_held_at_the_end_needs_a_process_that_still_lives(run, grow):
    exited = run("--launch", "grower leak 1000", *MEMORY, status=None).findings["held_at_peak"]
    assert "while the process lives" in exited["fix"]
    assert "held_at_peak" not in grow("leak", 1000).findings


def test_pages_that_malloc_passes_from_code_that_frees_to_a_leak_are_a_flaw(grow):
    done = grow("small", 640, "--scope", "process", status=None)
    assert inclusive(done)["churn"] > 0.8 * done.summary["total"]
    assert done.findings["pages_passed_on"]["grade"] == "degraded"
    assert GIVE_BACK in done.findings["pages_passed_on"]["fix"]
    assert "churn was the first to touch" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(("release", "perf"), [(11, True), (13, "libdw")])
def test_other_perfs_unwind_the_faults_of_each_round(release, perf, start_host, run_on, tmp_path):
    host = start_host(release=release, perf=perf)
    host.put("/usr/local/bin/grower", build("grower", tmp_path / "grower", "-static"))
    host.start("grower leak")
    done = run_on(host, "--target", "grower", "--duration", "1", "--repeat", "2", *MEMORY)
    assert done.sampled("round").keys() == {0, 1}
    assert inclusive(done)["leak"] == about(done, done.recording.observed["memory"]["grown_bytes"])


def test_a_play_finds_where_mariadb_grows_under_load(db01, controller):
    controller.write_inventory(db01)
    load = f"{SYSBENCH} --threads=16 --events=600 --time=0 run"
    options = {"target": "mysqld", "mode": "memory", "workload_cmd": load, "debuginfo": "none"}
    variables = {f"profremote_{name}": value for name, value in options.items()}
    controller.playbook("profile", "-e", json.dumps(variables))

    done = Run(controller)
    held = inclusive(done)
    assert done.summary["total"] > MB
    assert held["handle_one_connection"] > 0.5 * done.summary["total"]
    assert {"dispatch_command", "mysql_execute_command"} <= held.keys()
    assert "missing_memory" not in done.findings
    assert done.whole_stacks > 80
