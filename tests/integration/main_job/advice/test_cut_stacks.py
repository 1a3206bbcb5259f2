"""Each cause of cut stacks is told, and its fix makes them whole."""

import pytest

from profremote.profile.filters import Filters, apply_filters
from profremote.profile.functions import function_table
from tests.programs import build

FP = ("--call-graph", "fp")


@pytest.fixture(scope="module")
def db01(start_module_host):
    return start_module_host(release=13, packages=["luajit"])


@pytest.fixture
def shapes(db01, run, tmp_path):
    """Builds the program with some flags, and profiles one of its shapes."""

    def profile(shape, *options, flags=()):
        program = build("stack_shapes", tmp_path / "shapes", "-fno-stack-clash-protection", *flags)
        db01.put("/usr/local/bin/shapes", program)
        return run("--launch", f"shapes {shape}", *options)

    return profile


def fix_for(done, cause):
    finding = done.findings["cut_stacks"]
    assert cause in finding["message"]
    assert done.whole_stacks < 30
    return finding["fix"]


def assert_whole(done):
    """The loader's first moments may have a sample or two that nothing can unwind."""
    assert done.whole_stacks > 95, done.findings.get("cut_stacks")
    assert done.findings.get("cut_stacks", {"grade": "good"})["grade"] == "good"


def test_a_deep_stack_needs_a_larger_copy_and_then_frame_pointers(shapes):
    cause = "In shapes, stacks end in shapes"
    assert "--call-graph dwarf,65528" in fix_for(shapes("deep 10 4"), cause)
    assert_whole(shapes("deep 10 4", "--call-graph", "dwarf,65528"))

    fix = fix_for(shapes("deep 30 4", "--call-graph", "dwarf,65528"), "at most")
    assert fix.endswith("reach further: --call-graph fp.")
    assert_whole(shapes("deep 30 4", *FP))


def test_the_kernel_s_limit_on_frames_is_not_blamed_on_the_build(shapes):
    fix = fix_for(shapes("deep 300 0", *FP), "127 frames")
    assert "kernel.perf_event_max_stack" in fix
    assert "--call-graph" not in fix


def test_an_untouched_buffer_is_not_taken_for_a_small_copy(shapes):
    assert "-fstack-clash-protection" in fix_for(shapes("buffer"), "untouched")
    assert_whole(shapes("buffer", flags=["-fstack-clash-protection"]))


def test_a_static_program_gets_no_caller_above_its_start(shapes):
    done = shapes("deep 3 0", *FP, flags=["-static"])
    assert_whole(done)
    assert "register_tm_clones" not in done.shares()


def test_a_coroutine_s_stack_is_whole_at_its_own_start(shapes):
    assert_whole(shapes("coroutine"))


@pytest.mark.slow
def test_an_alternate_stack_is_not_taken_for_a_buffer(shapes):
    assert "without SA_ONSTACK" in fix_for(shapes("signal 1"), "alternate stack")
    assert_whole(shapes("signal 0"))


def test_code_without_unwind_data_is_named(shapes):
    bare = ["-g0", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables"]
    fix = fix_for(shapes("sorting", flags=bare), "no unwind data")
    assert fix.startswith("Rebuild shapes with -fasynchronous-unwind-tables")
    assert_whole(shapes("sorting", flags=[*bare, "-fasynchronous-unwind-tables"]))


def under_its_caller(done):
    """The share of the time that `call_assembly` is given. It has nearly all."""
    rows = function_table(done.profile)
    inclusive = sum(row.total for row in rows if row.name == "call_assembly")
    return inclusive / sum(row.self for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "name"), [((), "by_hand"), (("-s",), "code in shapes")])
def test_a_caller_that_is_skipped_above_assembly_is_told(shapes, flags, name):
    done = shapes("assembly", flags=flags)
    told = done.findings["skipped_callers"]
    assert under_its_caller(done) < 0.2
    assert f"lack the caller of {name}," in told["message"]
    assert told["grade"] == "degraded"
    assert told["fix"].endswith("assembly needs .cfi directives.")


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["-DCFI", "-DFRAME"])
def test_assembly_with_unwind_data_or_a_frame_keeps_its_caller(shapes, flag):
    done = shapes("assembly", flags=[flag])
    assert under_its_caller(done) > 0.8
    assert "skipped_callers" not in done.findings


@pytest.mark.slow
def test_a_leaf_without_a_frame_is_noted_with_frame_pointers(shapes):
    done = shapes("assembly", *FP, flags=["-DCFI"])
    told = done.findings["skipped_callers"]
    assert under_its_caller(done) < 0.2
    assert told["grade"] == "good"
    assert "--call-graph dwarf" in told["fix"]


def test_frame_pointers_that_end_inside_the_c_library_are_not_whole(shapes):
    fix = fix_for(shapes("sorting", *FP, "--kernel"), "end in libc.so.6")
    assert "--call-graph dwarf" in fix
    assert_whole(shapes("sorting", "--call-graph", "dwarf", "--kernel"))


def test_generated_code_is_not_taken_for_a_small_copy(db01, run):
    db01.put(
        "/opt/sum.lua",
        "local sum = 0\nwhile os.clock() < 0.4 do for n = 1, 1e6 do sum = sum + n / 7 end end\n",
    )
    assert "-joff" in fix_for(
        run("--launch", "luajit /opt/sum.lua"), "In luajit, stacks end in [JIT]"
    )
    assert_whole(run("--launch", "luajit -joff /opt/sum.lua"))

    both = run("--launch", "sh -c 'luajit /opt/sum.lua; python3 -c \"sum(range(30_000_000))\"'")
    for process, is_flawed in (("luajit", True), ("python3", False)):
        findings = apply_filters(both.profile, Filters(processes=[process])).verdict.findings
        assert (
            any(one.code == "cut_stacks" and "[JIT]" in one.message for one in findings)
            is is_flawed
        )


def test_a_system_call_is_judged_by_its_user_part(run):
    copying = ("--launch", "dd if=/dev/urandom of=/dev/null bs=1M count=100", "--kernel")
    assert "--call-graph dwarf" in fix_for(run(*copying, *FP), "no frame pointers")
    assert_whole(run(*copying))


def test_a_process_in_exec_or_exit_has_no_user_stack_to_cut(run):
    done = run("--launch", "for n in $(seq 600); do /bin/true; done", "--kernel")
    functions = {frame.function for frame in done.profile.frames}
    assert {"do_exit", "load_elf_binary"} <= functions
    assert not [name for name in functions if name.startswith("__pfx_")]
    assert_whole(done)
