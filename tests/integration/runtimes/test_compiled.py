"""Go, Rust and static programs, and those whose files were replaced while they ran."""

import os
import subprocess

import pytest

from tests.hosts import PLAIN_USER
from tests.integration.runtimes.support import PROGRAMS, assert_mostly, build_c, modules_of

GO_STACK = r"^runtime\.goexit;runtime\.main;main\.main;main\.\(\*shop\)\.serve;main\.priceOrder$"


@pytest.fixture(scope="module")
def programs(need, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    environment = {**os.environ, "GOTOOLCHAIN": "local", "GOPROXY": "off"}
    for name, flags in (("go-full", ""), ("go-stripped", "-s -w")):
        command = [need("go"), "build", f"-ldflags={flags}", "-o", folder / name, "shop.go"]
        subprocess.run(command, cwd=PROGRAMS, env=environment, check=True)
    # Static, so that it runs on the oldest host.
    rust = ["-O", "-C", "target-feature=+crt-static", "-o", folder / "rust", PROGRAMS / "shop.rs"]
    subprocess.run([need("rustc"), *rust], check=True)
    build_c(folder / "static", "price_order", "-static")
    return folder


@pytest.mark.parametrize("release", [11, 13])
def test_go_rust_and_static_programs_have_whole_named_stacks(start_host, run_on, programs, release):
    host = start_host(release=release)
    for program in programs.iterdir():
        host.put(f"/usr/local/bin/{program.name}", program)
    run = run_on(host, "--launch", "go-full; go-stripped; rust; static 800", "--no-native-report")

    assert_mostly(run, GO_STACK, process="go-full")
    assert_mostly(run, GO_STACK, process="go-stripped")
    rust = r"^_start;.*;shop::main;<?shop::Shop<u64>>?::serve;shop::price_order$"
    assert_mostly(run, rust, process="rust")
    assert_mostly(run, "^_start;.*;main;price_order$", process="static")
    assert run.whole_stacks > 90


@pytest.mark.slow
def test_frame_pointers_follow_c_back_into_go_as_the_note_advises(host, need, run_on, tmp_path):
    environment = {**os.environ, "GOTOOLCHAIN": "local", "GOPROXY": "off", "CGO_ENABLED": "1"}
    environment["CGO_CFLAGS"] = "-O1 -g -fno-omit-frame-pointer"
    command = [need("go"), "build", "-o", tmp_path / "calls_c", "calls_c.go"]
    subprocess.run(command, cwd=PROGRAMS, env=environment, check=True)
    words = ("--launch", host.put("/usr/bin/calls_c", tmp_path / "calls_c"), "--no-native-report")
    told = run_on(host, *words, "--call-graph", "dwarf")
    assert "--call-graph fp" in told.findings["go_system_stacks"]["fix"]

    followed = run_on(host, *words, "--call-graph", "fp")
    assert "go_system_stacks" not in followed.findings
    assert_mostly(followed, r"main\.main;main\.priceOrder;.*spin$")


def test_a_replaced_program_and_a_deleted_library_are_named_as_they_run(host, run_on, tmp_path):
    library = build_c(tmp_path / "libshop.so", "old_library", "-DLIBRARY", "-shared", "-fPIC")
    linked = ("-DCALLED=old_library", f"-L{tmp_path}", "-lshop")
    host.put("/usr/lib/libshop.so", library)
    host.put("/usr/bin/shop", build_c(tmp_path / "old", "old_program", *linked))
    pid = host.spin("/usr/bin/shop", user=PLAIN_USER)
    host.run(f"until grep -q libshop /proc/{pid}/maps; do sleep 0.1; done; rm /usr/lib/libshop.so")
    host.put("/usr/bin/shop", build_c(tmp_path / "new", "new_program"))
    run = run_on(host, "--target", "shop", "--duration", "1s")

    assert set(list(run.shares())[:2]) == {"old_program", "old_library"}
    assert_mostly(run, "^_start;.*;main;old_(program|library)$")
    (module,) = modules_of(run, "old_library")
    assert (module.path, module.deleted) == ("/usr/lib/libshop.so", True)
    assert run.findings["binary_replaced"]["grade"] == "good"
    native = run.text("perf-report.txt")
    assert "old_program" in native
    assert "new_program" not in native


def test_stacks_begin_in_the_dynamic_loader_without_made_up_callers(host, run_on):
    command = "for n in $(seq 60); do perf --version; done"
    run = run_on(host, "--launch", command, "--no-native-report")
    profile = run.profile
    roots = {
        profile.modules[profile.frames[stack[0]].module].name
        for stack in profile.stacks
        if stack[1:]
    }
    assert "ld-linux-x86-64.so.2" in roots or os.uname().machine != "x86_64"
    assert roots.isdisjoint({"[unknown]", "[stack]", "anon"})
    assert run.whole_stacks > 90
