import pytest

from profremote.profile import store
from profremote.profile.functions import function_table
from tests.integration.symbols.support import Program, findings_in, names_in, real_debuginfod


@pytest.mark.parametrize(("release", "linking"), [(11, "-static"), (13, "-pie")])
def test_a_host_without_binutils_gets_names_from_debuginfod(
    release, linking, need, start_host, controller, tmp_path
):
    """Unlike Debian 12's, the perf of these prints addresses and not file offsets."""
    need("g++", "debuginfod")
    program = Program(tmp_path, linking)
    host = start_host(release=release)
    host.run("rm -f /usr/bin/addr2line /usr/bin/c++filt")
    controller.write_inventory(host)
    launch = host.put("/opt/service", program.stripped, mode=0o755) + " 60"
    with real_debuginfod(tmp_path, program.debug.parent) as url:
        sources = ["--debuginfo", "debuginfod", "--debuginfod-urls", url]
        controller.profremote("run", "--hosts", "db01", "--launch", launch, *sources, "-o", "run")

    profile = store.load(controller.cwd / "run/db01" / store.FILE_NAME)
    assert [row.name for row in function_table(profile)[:2]] == ["hidden", "shop::total<long>"]
    assert "unsized" not in names_in(profile)
    assert "no tool" in findings_in(profile)["source_lines_missing"].message
    assert host.files("/var/cache/profremote/debuginfo")
