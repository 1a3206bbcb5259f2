"""Node.js with the second mapping of its binary that V8 makes on a usual file system."""

from pathlib import Path

import pytest

from tests.integration.runtimes.support import (
    FOREVER,
    PROGRAMS,
    assert_mostly,
    await_warmth,
    modules_of,
)

NODE = "/dev/shm/node"  # From an overlay, as the rest of a test host is, V8 copies the code.
STACK = r"^_start;.*;node::Start;.*;rankOrders;Builtins_ArrayPrototypeSort"


@pytest.mark.parametrize("perf", ["libdw", True], ids=["libdw", "libunwind"])
def test_stacks_pass_through_the_built_in_functions(start_host, run_on, need, perf):
    host = start_host(perf=perf)
    host.put(NODE, Path(need("node")).resolve())
    host.put("/srv/sorter.js", PROGRAMS / "sorter.js")
    flags = "--no-turbo-inlining --perf-basic-prof --interpreted-frames-native-stack"
    pid = host.start(f"env --chdir /tmp {NODE} {flags} /srv/sorter.js {FOREVER}", log="/srv/log")
    await_warmth(host, "/srv/log")
    host.spinners.hold_back(pid)
    code = [line for line in host.read(f"/proc/{pid}/maps").splitlines() if " r-xp " in line]
    loads = {int(one.split("-")[0], 16) - int(one.split()[2], 16) for one in code if NODE in one}
    assert len(loads) == 2

    run = run_on(host, "--pid", pid, "--duration", "2s")

    assert run.whole_stacks >= 97
    assert_mostly(run, STACK)
    assert [module.path for module in modules_of(run, "Builtins_ArrayTimSort")] == [NODE]
    assert "Builtins_ArrayTimSort" in run.text("perf-report.txt")
