"""Waits that keep other threads waiting are shown, and joins are not, without libc's symbols."""

import json
from pathlib import Path

import pytest

from profremote.symbols.elf.file import ElfFile
from profremote.symbols.tail_calls import jump_targets
from tests.programs import build_with_host_libc

SECOND = 1e9
ARM_LIBC = Path("/usr/aarch64-linux-gnu/lib/libc.so.6")


@pytest.fixture(scope="module")
def db01(start_module_host, tmp_path_factory):
    host = start_module_host(release=13)
    program = build_with_host_libc(tmp_path_factory.mktemp("hindered"), "hindered")
    host.put("/usr/local/bin/hindered", program)
    return host


def shown(controller):
    answer = json.loads(
        controller.profremote("report", "profiles/latest", "--format", "json").stdout
    )
    return {row["name"]: row["total"] for row in answer["functions"]}, answer["waits"]


@pytest.mark.parametrize("kind", ["turns", "holder", "joined"])
def test_the_sleep_behind_a_lock_or_a_join_is_shown_and_the_join_is_idle(kind, run, controller):
    done = run("--launch", f"hindered {kind}", "--mode", "wall")
    backend, take = map(int, done.text("workload.log").split())

    totals, waits = shown(controller)
    assert totals["slow_backend"] == pytest.approx(backend, rel=0.05)
    assert totals.get("take", 0) == pytest.approx(take, rel=0.05)
    assert totals.get("main", 0) < 0.1 * SECOND
    assert totals.get("ticker", 0) + totals.get("pool_thread", 0) < 0.1 * SECOND
    assert {one["function"] for one in waits if one["total"] > 0.2 * SECOND} <= {
        "slow_backend",
        "take",
    }


@pytest.mark.parametrize(("kind", "cause"), [("hog", "slow_backend"), ("stuck", "reader")])
def test_so_is_the_holder_in_a_running_program(kind, cause, run, start, controller):
    run("--pid", start(f"hindered {kind}"), "--duration", "1s", "--mode", "wall")

    totals, _ = shown(controller)
    assert totals[cause] == pytest.approx(SECOND, rel=0.1)
    assert totals["take"] == pytest.approx(SECOND, rel=0.15)
    assert totals.get("pool_thread", 0) + totals.get("main", 0) < 0.1 * SECOND


def test_a_join_is_recognised_in_arm_s_c_library():
    if not ARM_LIBC.exists():
        pytest.skip("libc6-arm64-cross is not installed")
    library = ElfFile(ARM_LIBC)
    [target] = [at for at, name in jump_targets(library).items() if name == "pthread_join"]
    assert library.unwind_table.function_start(target) == target
