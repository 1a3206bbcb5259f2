"""Programs that are easily given wrong names or wrong callers."""

import re
import subprocess

import pytest

from tests.hosts import wait_until
from tests.programs import build

BRIEFLY = ("--duration", "0.5")
FOR_EVER = 10**8
HOSTS = {"11": {"release": 11}, "12": {}, "13": {"release": 13}, "libdw": {"perf": "libdw"}}
on_every_perf = pytest.mark.parametrize("db01", HOSTS, indirect=True)


@pytest.fixture(scope="module")
def db01(request, start_module_host):
    return start_module_host(**HOSTS[getattr(request, "param", "13")])


@pytest.fixture
def install(db01, tmp_path):
    def install_one(name, *flags):
        program = build(name, tmp_path / name, *flags)
        db01.put(f"/usr/local/bin/{name}", program)
        return program

    return install_one


@pytest.fixture
def plugins(db01, tmp_path):
    """Installs /opt/first.so and /opt/second.so, whose code lies at the same offsets."""

    def install_both(*flags):
        for name in ("first", "second"):
            library = build("plugin", tmp_path / name, "-shared", "-fPIC", f"-DNAME={name}", *flags)
            db01.put(f"/opt/{name}.so", library)
        db01.run("rm -f /tmp/plugin.so")

    return install_both


def reloading(second_comes_by, first_ms=1500, second_ms=500):
    steps = f"'cp /opt/first.so /tmp/plugin.so' {first_ms}"
    steps += f" '{second_comes_by} /opt/second.so /tmp/plugin.so' {second_ms}"
    return "--launch", f"reloader /tmp/plugin.so {steps}"


@on_every_perf
def test_a_process_outlives_its_main_thread_and_a_thread_has_no_name(db01, install, start, run):
    install("odd_threads", "-static")
    pid = start("odd_threads --serve")
    wait_until(lambda: "zombie" in db01.run(f"cat /proc/{pid}/status").stdout, "the main thread")
    done = run("--match", "odd_threads --serve", *BRIEFLY, "--no-kernel")
    assert done.shares()["grind"] > 99
    assert done.whole_stacks > 99
    assert set(done.sampled("process")) == {"odd_threads"}
    assert set(done.sampled("thread")) == {""}


@on_every_perf
def test_threads_that_are_born_after_the_main_one_has_exited(install, run):
    install("relay", "-static")
    done = run("--launch", "relay", "--no-kernel")
    assert done.shares()["grind"] > 80
    rows = zip(done.profile.samples.labels, done.profile.samples.stack, strict=True)
    stacks = [stack for labels, stack in rows if done.profile.labels[labels].thread == "relay"]
    frames = [[done.profile.frames[n].function for n in done.profile.stacks[s]] for s in stacks]
    assert sum("start_thread" in names for names in frames) > len(frames) / 2


@on_every_perf
@pytest.mark.parametrize("call_graph", ["fp", "dwarf"])
def test_a_caller_lies_within_its_call(install, start, run, call_graph):
    program = install("last_call", "-static")
    symbols = subprocess.check_output(["nm", program], text=True)
    after_the_call = int(re.search(r"(\w+) T never_called", symbols)[1], 16) - 0x400000
    profile = run("--pid", start("last_call"), *BRIEFLY, "--call-graph", call_graph).profile
    stacks = [profile.stacks[stack] for stack in set(profile.samples.stack)]
    callers = {profile.frames[frame] for stack in stacks for frame in stack}
    assert "never_called" not in {frame.function for frame in callers}
    assert {frame.offset for frame in callers if frame.function == "serve"} == {after_the_call - 1}


@on_every_perf
def test_code_that_was_moved_before_is_named_and_unwound(install, start, run):
    install("moved_code", "-static", "-fomit-frame-pointer", "-Wl,-z,noseparate-code")
    done = run("--pid", start(f"moved_code {FOR_EVER}"), *BRIEFLY)
    assert done.shares()["grind"] > 95
    assert done.whole_stacks > 99


@pytest.mark.parametrize(
    ("words", "function"), [("50", "grind"), ("1200", "grind"), ("1200 /opt/first.so", "first")]
)
def test_code_that_is_moved_meanwhile_is_named_and_unwound(install, plugins, run, words, function):
    install("moved_code", "-fomit-frame-pointer")
    plugins("-fomit-frame-pointer")
    done = run("--launch", f"moved_code {words}")
    assert done.shares()[function] > 80
    assert done.whole_stacks > 95


def test_generated_code_in_the_place_of_a_library_is_not_named_from_it(install, plugins, run):
    install("moved_code")
    plugins()
    done = run("--launch", "moved_code 1000 /opt/first.so jit")
    assert done.shares()["[JIT]"] > 90
    assert "perf map" in done.findings["unknown_symbols"]["fix"]


@pytest.mark.parametrize(
    ("command", "flags"), [("cp", ()), ("cp -p", ("-Wl,--build-id=none",)), ("install", ())]
)
def test_each_build_of_a_plugin_has_its_own_names(install, plugins, run, command, flags):
    install("reloader")
    plugins(*flags)
    done = run(*reloading(command))
    shares = done.shares()
    assert (shares["first"], shares["second"]) == pytest.approx((75, 25), abs=8)
    assert done.whole_stacks > 98
    assert done.findings["binary_replaced"]["grade"] == "good"


def test_a_large_plugin_is_not_copied_and_gets_no_wrong_names(install, plugins, run):
    install("reloader")
    plugins("-DBALLAST=20000000")
    lost = run(*reloading("cp"))
    assert lost.shares()["second"] == pytest.approx(25, abs=8)
    assert "first" not in lost.shares()
    assert "Overwritten in place" in lost.findings["binary_replaced"]["message"]
    assert "mv or install" in lost.findings["binary_replaced"]["fix"]

    plugins("-DBALLAST=20000000")
    kept = run(*reloading("install"))
    assert kept.shares()["first"] == pytest.approx(75, abs=8)
    assert kept.findings["binary_replaced"]["grade"] == "good"


def test_a_plugin_that_is_overwritten_at_once_gets_no_wrong_names(install, plugins, run):
    install("reloader")
    plugins()
    done = run(*reloading("cp", 60, 60))
    assert done.shares()["second"] < 65
    assert "first" in done.shares() or "right after" in done.findings["binary_replaced"]["message"]


@on_every_perf
def test_the_kernel_s_functions_have_names_in_both_reports(run):
    reading = "dd if=/dev/urandom of=/dev/null bs=1M count=100"
    done = run("--launch", reading, "--debuginfo", "none", quick=False)
    assert any(frame.function == "vfs_read" for frame in done.profile.frames)
    assert "vfs_read" in done.text("perf-report.txt")
