"""The harness holds a busy program back, but never while it is recorded."""

from pathlib import Path

import pytest

from tests.hosts import wait_until


def test_a_spinner_has_its_usual_priority_only_for_the_recording(db01, start, run):
    if not Path("/proc/self/autogroup").exists():
        pytest.skip("this kernel has no autogroups")
    pid = start("shares 10000000")
    group = f"/proc/{pid}/autogroup"
    wait_until(lambda: db01.read(group).split()[-1] == "10", "it to be held back")
    work = f"until grep -q ' 0$' {group}; do sleep 0.1; done"
    work += f"; for n in $(seq 15); do cat {group}; sleep 0.1; done"
    lines = run("--pid", pid, "--workload-cmd", work).text("workload.log").splitlines()
    assert [line.split()[-1] for line in lines] == ["0"] * 15
    wait_until(lambda: db01.read(group).split()[-1] == "10", "it to be held back again")
