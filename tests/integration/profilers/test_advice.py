"""What the verdict advises about gprof, gprofng and oprofile is done, and the finding goes."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.hosts import PLAIN_USER, REPOSITORY
from tests.integration.profilers.support import Result, record
from tests.programs import SPLIT_SOURCE, build_split

pytestmark = pytest.mark.slow

TILL = "/opt/shop/libexec/till"
ORDER = "kill -USR1 $(cat /tmp/ready); until rm /tmp/till.done; do sleep 0.2; done"
DAEMON = ("--launch", f"{TILL} serve /tmp", "--ready", "mv /tmp/till.pid /tmp/ready")
DAEMON += ("--workload-cmd", ORDER)
CYCLES = ("--event", "CPU_CLK_UNHALTED:100000")


@pytest.fixture(scope="module")
def db01(start_module_host, programs, tmp_path_factory):
    """With perf beside the others."""
    host, folder = (
        start_module_host(release=13, packages=["binutils"]),
        tmp_path_factory.mktemp("b"),
    )
    for path, program in programs.items():
        host.put(path, program)
    host.put("/opt/static", build_split(folder))
    command = ["g++", "-O2", "-pg", "-pthread", "-o", folder / "threaded", SPLIT_SOURCE]
    subprocess.run(command, check=True)
    host.put("/opt/threaded", folder / "threaded")
    for file in (REPOSITORY / "tests/fixtures/oprofile").iterdir():
        host.put(f"/usr/local/share/oprofile/{file.name}", file)
    for name in ("operf", "opreport", "ophelp"):
        stand_in = Path(__file__).with_name("oprofile_stand_in.py")
        host.put(f"/usr/local/bin/{name}", stand_in, mode=0o755)
    host.put("/var/log/oprofile-calls", "", mode=0o666)
    return host


@pytest.fixture
def result_of(db01, controller):
    def result_of(profiler, *words, **arguments):
        record(controller, db01, profiler, *words, status=None, **arguments)
        return Result(controller, status=None)

    return result_of


def advised_profiler(finding):
    return re.search(r"--profiler (\w+)", finding["fix"])[1]


@pytest.mark.parametrize(
    ("profiler", "code", "words", "seen"),
    [
        ("gprof", "threads", ("--launch", "/opt/threaded 300 2"), "sixty"),
        ("gprof", "whole_life", DAEMON, "till_sixty"),
        (
            "gprof",
            "missing_cpu_time",
            ("--launch", f"{TILL} split .1; for n in $(seq 1000); do {TILL} brief; done"),
            "till_sixty",
        ),
        (
            "gprofng",
            "missing_cpu_time",
            ("--launch", "/opt/plain/plain_till split .5; /opt/static 1000"),
            "sixty",
        ),
        ("gprofng", "few_samples", ("--launch", "/opt/plain/plain_till split 1"), "till_sixty"),
    ],
)
def test_perf_sees_it(profiler, code, words, seen, result_of):
    cured = result_of(advised_profiler(result_of(profiler, *words).findings[code]), *words)
    assert code not in cured.findings
    assert cured.shares([seen])[seen] > 0
    assert not cured.shares(["till_start_up"])["till_start_up"]


def test_a_build_with_pg(result_of):
    launch = f"{TILL} split .5; {{}} split .5"
    plain = result_of("gprof", "--launch", launch.format("/opt/plain/plain_stock"))
    assert "link with -pg" in plain.findings["not_instrumented"]["fix"]

    rebuilt = result_of("gprof", "--launch", launch.format("/opt/shop/libexec/stock"))
    assert "not_instrumented" not in rebuilt.findings
    assert rebuilt.functions["stock", "stock_sixty"]["self"] > 0


def test_a_program_that_is_not_rebuilt_meanwhile(db01, result_of):
    launch = f"cd /tmp; ./changing 300; {TILL} split .3"
    db01.run("install -m 777 -o deploy /opt/threaded /tmp/changing")
    rebuilt = result_of("gprof", "--launch", f"{launch}; cp /opt/shop/libexec/stock changing")
    assert rebuilt.findings["unmatched_gmon_data"]["fix"].endswith("do not rebuild meanwhile.")

    db01.run("install /opt/threaded /tmp/changing")
    kept = result_of("gprof", "--launch", launch)
    assert "unmatched_gmon_data" not in kept.findings
    assert "changing" in {module for module, _ in kept.functions}


def test_sudo_tells_forks_apart(db01, result_of):
    # The recorder cannot open perf events on a machine of a kind that it does not know.
    db01.put("/opt/odd-python", '#!/bin/sh\nexec setarch i686 /usr/bin/python3 "$@"\n', mode=0o755)
    words = ("--launch", "/opt/shop/libexec/audit brood")
    blind = ("-e", "ansible_python_interpreter=/opt/odd-python", "--no-become")
    repeated = result_of("gprof", *words, *blind, user=PLAIN_USER)
    assert "Record with sudo" in repeated.findings["excess_cpu_time"]["fix"]

    told_apart = result_of("gprof", *words)
    assert "excess_cpu_time" not in told_apart.findings
    assert told_apart.seconds < 0.7


def test_gprofng_with_the_programs_files_left_alone(result_of):
    launch = "cd /tmp; cp /opt/plain/plain_till replaced; ./replaced split 1"
    rebuilt = result_of("gprofng", "--launch", f"{launch}; cp /opt/plain/plain_stock replaced")
    assert "leave the program's files alone" in rebuilt.findings["binary_replaced"]["fix"]

    kept = result_of("gprofng", "--launch", launch)
    assert "binary_replaced" not in kept.findings
    assert kept.functions["replaced", "till_sixty"]["total"] > 0


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("first_thread_only", "missing_cpu_time"),
        ("bad_end", "profiler_failed"),
        ("unreadable", "partly_read"),
        ("no_call_graph", "no_call_graph"),
    ],
)
def test_perf_takes_over_from_oprofile_without_its_event(fault, code, db01, result_of):
    """The fault is the stand-in's, and perf is real."""
    db01.put("/etc/oprofile-fault", fault)
    launch = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; exec /opt/plain/split 500"
    found = result_of("oprofile", "--launch", launch, *CYCLES).findings
    flawed = found[code]
    assert "sudo" not in flawed["fix"]
    assert found.get("no_samples", flawed)["fix"] == flawed["fix"]

    event = () if "without --event" in flawed["fix"] else CYCLES
    cured = result_of(advised_profiler(flawed), "--launch", launch, *event)
    assert code not in cured.findings
    assert cured.shares(["sixty"])["sixty"] > 30
