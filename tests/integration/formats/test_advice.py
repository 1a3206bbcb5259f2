"""A real profiler's file has a flaw. It is made again as the verdict advises, and that goes."""

import re

import pytest

from tests.unit.support import cli, codes, column, report

pytestmark = pytest.mark.slow

RECORD = "perf record -q -N -B --no-bpf-event -F 999 -e cpu-clock:u"


@pytest.fixture(scope="module", autouse=True)
def _recorded(tool, build_shop):
    build_shop("shop")
    tool(f"{RECORD} -g -o stacks.data ./shop 300")


def fix_for(code, source, *words):
    findings = report(source, *words)["verdict"]["findings"]
    return next(one["fix"] for one in findings if one["code"] == code)


def test_output_without_its_stderr(tool):
    mixed = tool("sh -c", "perf script -v -i stacks.data 2>&1")
    assert "without its stderr" in fix_for("lines_not_understood", mixed)
    assert not codes(report(tool("perf script -i stacks.data")))


def test_the_advised_perf_report_has_every_stack(tool):
    trimmed = tool("perf report --stdio --no-inline -i stacks.data -g folded,20 --no-children")
    command = re.search("`(.*)`", fix_for("cut_off", trimmed))[1]
    answer = report(tool(f"{command} -i stacks.data"))
    assert "cut_off" not in codes(answer)
    assert "even" in column(answer)


def test_the_profilers_own_output_has_the_unit(tool, folder):
    folded = cli("export", folder / "stacks.data", "--format", "folded").data
    assert "own output" in fix_for("unknown_unit", folded)
    assert not codes(report(tool("perf script -i stacks.data")))


def test_perf_script_before_the_binary_changes(tool, build_shop, folder):
    build_shop("rebuilt")
    tool(f"{RECORD} -g -o rebuilt.data ./rebuilt 100")
    in_time = tool("perf script -i rebuilt.data")
    build_shop("rebuilt", "-Dprice=never_ran")
    assert "`perf script`" in fix_for("unchecked_binaries", folder / "rebuilt.data")
    assert not codes(report(in_time))
    assert "price" in column(report(in_time))


def test_debuginfo_where_it_was_recorded(tool, build_shop, folder):
    build_shop("bare")
    tool("sh -c", "objcopy --only-keep-debug bare kept; ln -s kept bare.debug; strip bare")
    tool("sh -c", "objcopy --add-gnu-debuglink=bare.debug bare; rm bare.debug")
    tool(f"{RECORD} -g -o bare.data ./bare 100")
    assert "Install its debuginfo" in fix_for("unknown_symbols", tool("perf script -i bare.data"))

    (folder / "kept").rename(folder / "bare.debug")
    answer = report(tool("perf script -i bare.data"))
    assert "unknown_symbols" not in codes(answer)
    assert "price" in column(answer)


def test_a_larger_buffer_loses_no_samples(tool):
    def record(*words):
        held_up = "kill -STOP $PPID; ./shop 300; kill -CONT $PPID; ./shop 50"
        return tool(f"{RECORD} -g -o -", *words, "taskset", "1", "sh", "-c", held_up)

    option = re.search(r"perf record (-\w)", fix_for("lost_samples", record("-m", "1")))[1]
    assert "lost_samples" not in codes(report(record(option, "128")))


def test_all_of_gprofs_output(tool, build_shop):
    build_shop("shop-pg", "-pg")
    tool("./shop-pg 300")
    assert "call graph too" in fix_for("no_stacks", tool("gprof --flat-profile shop-pg"))
    whole = tool("gprof shop-pg")
    cut = whole[: whole.index(b"\n", whole.index(b"\n[1]") + 1) + 1]
    assert "Save gprof's output again" in fix_for("cut_off", cut)
    assert codes(report(whole)).isdisjoint({"no_stacks", "cut_off"})


def test_all_of_gprofngs_rows(tool):
    tool("gprofng collect app -o rows.er ./shop 2000")
    limited = tool("gprofng display text -limit 2 -functions rows.er")
    assert "without -limit" in fix_for("cut_off", limited)
    assert "cut_off" not in codes(report(tool("gprofng display text -functions rows.er")))


def test_a_program_that_exits_by_itself_has_a_whole_experiment(tool, folder):
    # At its hard limit of CPU time, the kernel kills it.
    tool("sh -c", "ulimit -t 1; gprofng collect app -o killed.er ./shop 9000; true")
    assert "exit by itself" in fix_for("cut_off", folder / "killed.er")
    tool("gprofng collect app -o whole.er ./shop 700")
    assert "cut_off" not in codes(report(folder / "whole.er"))
