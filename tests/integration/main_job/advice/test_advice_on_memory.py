"""What the verdict advises about `--mode memory` is done, and the finding goes."""

import itertools
import re

import pytest

from profremote.profile.functions import function_table
from profremote.units import MB
from tests.hosts import PLAIN_USER, wait_until
from tests.integration.main_job.advice.circumstances import (
    AS_ROOT,
    advised,
    in_container,
    while_held_up,
)
from tests.programs import build

pytestmark = pytest.mark.slow

MEMORY = ("--mode", "memory")
# 1,280 faults a step, since malloc gives each block back.
FAULTING = "MALLOC_TOP_PAD_=0 MALLOC_MMAP_THRESHOLD_=65536 taskset 1 grower flat-out"
_NUMBERS = itertools.count()


@pytest.fixture(scope="module", autouse=True)
def program(db01, tmp_path_factory):
    db01.put("/usr/local/bin/grower", build("grower", tmp_path_factory.mktemp("bin") / "grower"))


@pytest.fixture
def grow(db01, start, run):
    """Records a grower of a user's. `around` is the workload, with {} for the growing."""

    def grow(way, steps, *words, around="{}"):
        fifo = f"/tmp/grower{next(_NUMBERS)}"
        db01.run(f"mkfifo -m 666 {fifo}")
        pid = start(f"taskset 1 grower {way} {steps} {fifo}", user=PLAIN_USER)
        place = db01.path(f"/proc/{pid}/wchan")
        wait_until(lambda: re.search("partner|fifo", place.read_text()), "the grower to wait")
        work = around.replace("{}", f"cat {fifo}")
        return run("--pid", pid, "--workload-cmd", work, *MEMORY, *words, status=None)

    return grow


def held_by(done, function):
    return next(row.total for row in function_table(done.profile) if row.name == function)


def assert_the_leak_is_seen(done, steps):
    assert held_by(done, "leak") == pytest.approx(steps * MB / 16, rel=0.4)


def test_a_process_that_hides_its_pages_from_its_own_user_needs_sudo(grow):
    hidden = grow("secretive", 320, "--no-become", "-u", PLAIN_USER)
    assert "The pages of grower (pid" in hidden.findings["pages_unreadable"]["message"]
    assert hidden.findings["pages_unreadable"]["fix"] == "Record with sudo."
    assert "The target grew by 20 MB" in hidden.stdout

    cured = grow("secretive", 320)
    assert "pages_unreadable" not in cured.findings
    assert_the_leak_is_seen(cured, 320)


def test_the_faults_of_a_stranger_are_left_out_of_the_log(grow):
    flood = while_held_up(f"{FAULTING} 200") + "; {}"
    lost = grow("leak", 320, *AS_ROOT, around=flood)
    fix = lost.findings["lost_faults"]["fix"]

    cured = grow("leak", 320, *AS_ROOT, *advised(fix), around=flood)
    assert "lost_faults" not in cured.findings
    assert_the_leak_is_seen(cured, 320)


def test_a_log_of_the_targets_own_faults_needs_a_cpu_for_its_reader(grow):
    words = ("large", 160, *AS_ROOT, "--scope", "process")
    lost = grow(*words, around=while_held_up("{}"))
    assert lost.findings["lost_faults"]["fix"] == "Record while the host is less busy."
    assert "mlock" not in lost.stdout
    assert "lost_faults" not in grow(*words).findings


def test_stacks_by_frame_pointers_fit_where_a_burst_outran_the_copies(grow):
    words, burst = ("leak", 1000, *AS_ROOT), while_held_up("{}")
    outrun = grow(*words, around=burst)
    fix = outrun.findings["fault_bursts"]["fix"]

    cured = grow(*words, *advised(fix), around=burst)
    assert "fault_bursts" not in cured.findings
    assert_the_leak_is_seen(cured, 1000)


def test_the_code_that_keeps_faulting_is_shown_by_the_advised_report(run, controller):
    done = run("--launch", f"{FAULTING} 300", *MEMORY, status=None)
    command = re.search("`profremote (.*?)`", done.findings["frequent_faults"]["fix"])[1]
    shown = controller.profremote(*command.replace("PATH", "profiles/latest").split()).stdout
    assert re.search(r"Hot paths\W+9\d\.\d+% .* main > churn\n", shown)


def test_a_container_s_root_gets_a_profile_or_is_told_the_capability_that_it_lacks(
    db01, start, run
):
    bare, launch = in_container(db01, "perfmon", "sys_ptrace"), ("--launch", "grower leak 320")
    assert_the_leak_is_seen(run(*launch, *MEMORY, *bare, status=None), 320)
    assert run(*launch, *bare, status=None).summary["samples"]

    others = ("--pid", start("grower leak 900000", user=PLAIN_USER), "--duration", "1s")
    for words in (others, (*launch, "--kernel"), (*launch, "--scope", "cpu")):
        assert "Give the container CAP_PERFMON" in run(*words, *bare, status=1).stderr
        assert run(*words, *in_container(db01), status=None).summary["samples"]
