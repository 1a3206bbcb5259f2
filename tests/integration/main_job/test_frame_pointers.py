"""Frame pointers take DWARF's place unasked, and only while the stacks stay the same."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from profremote.profile.model import KERNEL
from tests.hosts import wait_until
from tests.hosts.images import cached, run_build_step
from tests.programs import build

OWN_START = ("-nostartfiles", "-fno-builtin", "-Wl,-z,now")
UPROBES = Path("/sys/bus/event_source/devices/uprobe/type")
PLACES = {"leaf", "prologue", "memcpy", "plt", "syscall", "vdso", "signal"}
IN_DOUBT = r"(\?|__restore_rt)"  # perf's unwinders guess, once a handler has returned.
# With `--pid` and `--event`, the recorder has no events of its own until it goes over. But it
# borrows one of perf's for a moment, whenever it changes a period.
WAITING = r"""
pid=$(pgrep -x framed)
events() { find $(pgrep -x profremote | sed 's,.*,/proc/&/fd,') -lname '*perf_event*' | wc -l; }
ticks() { awk '{print $14 + $15}' /proc/$pid/stat || kill $$; }
let_run() { end=$(($(ticks) + $1)); until [ $(ticks) -ge $end ]; do sleep 0.1; done; }
await_frame_pointers() {
    end=$(($(ticks) + 1500))
    until { [ $(events) -gt 0 ] && sleep 0.1 && [ $(events) -gt 0 ]; } || [ $(ticks) -ge $end ]
    do sleep 0.1; done
}
"""
SWITCHED = "await_frame_pointers; let_run 100"


@pytest.fixture
def serve(db01, tmp_path):
    """Builds `framed` and starts it, with its library and with `bare` in place."""
    started = []

    def start(*flags, host=db01, under=(), words=()):
        library = build("framed", tmp_path / "library", "-DLIBRARY", "-shared", "-fPIC")
        bare = build("framed", tmp_path / "bare", "-DUSUAL_START", "-fomit-frame-pointer")
        host.put("/srv/library.so", library)
        host.put("/usr/local/bin/bare", bare)
        host.put("/usr/local/bin/framed", build("framed", tmp_path / "framed", *flags))
        pid = host.start([*under, "framed", "/srv/library.so", *words])
        wait_until(lambda: not host.run("pgrep -x framed", check=False).returncode, "its start")
        started.extend([pid] * (host is db01))

    yield start
    for pid in started:
        db01.run(["kill", "-KILL", pid], check=False)
        wait_until(lambda: db01.run("pgrep -x framed", check=False).returncode, "its end")


@pytest.fixture
def record(db01, run_on):
    def during(steps, *words, host=db01):
        workload = ("--workload-user", "root", "--workload-cmd", WAITING + steps)
        pid = host.run("pgrep -x framed").stdout.strip()
        target = ("--pid", pid, "--event", "cpu-clock", "--frequency", "997")
        done = run_on(host, *target, *workload, *words, status=None)
        assert (done.folder / "db01/profile.json.gz").exists(), done.stderr
        return done

    return during


def stacks(done):
    """How many samples have each user stack, in words, with `?` for an unnamed function."""
    profile = done.profile
    counts = Counter()
    for stack, count in Counter(profile.samples.stack).items():
        frames = [profile.frames[number] for number in profile.stacks[stack]]
        user = [one for one in frames if profile.modules[one.module].kind != KERNEL]
        counts[" ".join(one.function or "?" for one in user)] += count
    return counts


def followed(done):
    """The percentage of samples that came with frame pointers."""
    return int(re.match(r"took the place of DWARF in (\d+)%", told(done))[1])


def told(done):
    return done.recording.details["Frame pointers"]


def assert_every_caller_is_there(done, start="_start"):
    counts = stacks(done)
    callees = {"leaf": "by_leaf", "all_prologue": "by_prologue", "handler": "by_signal"}
    for stack in counts:
        if " main " in stack:
            assert re.fullmatch(rf"{start} main turn( by_.*| getpid.*| {IN_DOUBT})?", stack)
            assert all(callees[one] in stack for one in callees.keys() & stack.split()), stack
    assert set(re.findall(r"main turn by_(\w+) ", "\n".join(counts))) == PLACES
    # A function that lost its caller would look as if `turn` had called it.
    assert counts[f"{start} main turn ?"] < 0.01 * counts.total()
    assert done.whole_stacks > 97
    assert followed(done) >= 5


def test_the_stacks_are_dwarf_s_also_where_there_is_no_frame(serve, record, controller):
    serve(*OWN_START)
    chosen = record(SWITCHED)
    asked = record("let_run 200", "--call-graph", "dwarf")

    assert_every_caller_is_there(chosen)
    assert "Frame pointers" not in asked.recording.details
    assert "and frame pointers" in chosen.recording.details["Stacks"]
    assert chosen.findings.keys().isdisjoint({"missing_cpu_time", "lost_samples"})
    for one, other in ((chosen, asked), (asked, chosen)):
        common = {stack for stack, count in stacks(one).items() if count >= 40}
        assert len(common) >= 5
        assert common <= stacks(other).keys()
    done = controller.profremote("diff", asked.folder, chosen.folder, "--format", "json")
    # Shares move with the machine's load, but a lost caller would move them by more.
    for row in json.loads(done.stdout)["functions"]:
        if row["name"].startswith("by_"):
            assert abs(row["delta_share"]) < 4, row
            assert row["total_change"] not in ("new", "vanished"), row


def test_a_sample_whose_stack_page_is_missing_spoils_no_other(serve, record):
    serve(*OWN_START, "-fno-stack-clash-protection")
    children = "awk '{print $16 + $17}' /proc/$pid/stat"
    wait = f"until [ $({children}) -ge 60 ]; do sleep 0.1; done"
    done = record(f"await_frame_pointers; kill -HUP $pid; {wait}", "--native-report")

    assert followed(done) >= 1
    assert done.findings.keys().isdisjoint({"partly_read", "no_perf_report"})
    assert sum(count for stack, count in stacks(done).items() if "main by_fault" in stack) >= 5
    assert "by_fault" in (done.folder / "db01/perf-report.txt").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not UPROBES.exists(), reason="it needs uprobes")
def test_a_function_under_a_uprobe_has_its_caller_once(serve, record):
    serve(*OWN_START, "-fno-builtin", "-fcf-protection=none", words=[UPROBES.read_text().strip()])
    done = record("await_frame_pointers; kill -ALRM $pid; let_run 60")

    assert followed(done) >= 1
    whole = {one for one in stacks(done) if re.fullmatch("_start.* by_probe all_prologue", one)}
    assert whole == {"_start main probe by_probe all_prologue"}


def test_a_c_library_without_them_keeps_dwarf_and_is_named(serve, record):
    serve("-DUSUAL_START")
    done = record("let_run 150")
    assert told(done) == "not used: they do not give whole stacks in libc.so.6"
    assert done.recording.details["Stacks"].startswith("dwarf,32768;")


@pytest.mark.parametrize(
    ("signal", "obstacle", "whole"),
    [
        ("USR1", "library.so", r"_start main bare_middle by_library leaf"),
        ("USR2", "bare", r"_start .*main turn by_leaf leaf"),
    ],
    ids=["library", "exec"],
)
def test_later_code_without_them_brings_dwarf_back(serve, record, signal, obstacle, whole):
    serve(*OWN_START)
    done = record(f"await_frame_pointers; kill -{signal} $pid; let_run 200")

    assert "; DWARF was needed in " in told(done)
    counts = stacks(done)
    assert sum(count for stack, count in counts.items() if re.fullmatch(whole, stack)) > 10
    # The chain alone goes from by_library straight to _start.
    assert all(re.fullmatch(whole, one) for one in counts if re.match("_start.*library leaf", one))
    assert not [one for one in counts if re.match(r"_start (bare_middle|turn|by_)", one)]
    cut = sum(count for stack, count in counts.items() if not stack.startswith("_start"))
    assert cut < 0.5 * counts.total()
    if cut > 0.05 * counts.total():
        assert "--call-graph dwarf," in done.findings["cut_stacks"]["fix"]
        assert obstacle in done.findings["cut_stacks"]["message"]


@pytest.mark.slow
@pytest.mark.parametrize(("release", "perf"), [(11, True), (13, True), (13, "libdw")])
def test_other_perfs_name_both_kinds_alike(start_host, serve, record, release, perf):
    host = start_host(release=release, perf=perf)
    serve("-DUSUAL_START", *alma_linux(host), host=host)
    assert_every_caller_is_there(record(SWITCHED, host=host), ALMA_START)


@pytest.mark.slow
def test_events_on_a_cgroup_go_over_too(start_host, serve, record, split):
    host = start_host(systemd=True)
    host.put("/usr/local/bin/shares", split)
    # So busy a host has the target's cgroup sampled, however few its CPUs.
    crowd = "for n in $(seq $(($(nproc) + 2))); do chrt --idle 0 shares 9999999 & done; wait"
    host.run(["systemd-run", "sh", host.put("/srv/crowd.sh", crowd)])
    serve(*OWN_START, host=host, under=("systemd-run", "--scope"))
    done = record(SWITCHED, host=host)
    assert "the target's cgroup" in done.recording.details["Sampling"]
    assert_every_caller_is_there(done)


ALMA_START = r"_start __libc_start_main\S* __libc_start_call_main"


def alma_linux(host):
    """Installs AlmaLinux 10's C library, which keeps frame pointers, and gives gcc's flags."""
    micromamba = shutil.which("micromamba") or pytest.skip("it needs micromamba")

    def fetch(root):
        prefix = root / "all"
        create = [micromamba, "create", "--yes", "--no-deps", "--prefix", prefix]
        channel = ["--override-channels", "--channel", "conda-forge"]
        # Later builds are of a distribution without frame pointers.
        package = "sysroot_linux-64=2.39=hc4b9eeb_2"
        run_build_step(["env", "CONDA_OVERRIDE_GLIBC=2.39", *create, *channel, package])
        for name in ("ld-linux-x86-64.so.2", "libc.so.6"):
            shutil.copy(prefix / "x86_64-conda-linux-gnu/sysroot/lib64" / name, root)
        shutil.rmtree(prefix)

    for file in cached("alma-libc-2.39", fetch).iterdir():
        host.put(f"/opt/alma/{file.name}", file)
    return "-fno-builtin", "-Wl,-rpath,/opt/alma,--dynamic-linker=/opt/alma/ld-linux-x86-64.so.2"
