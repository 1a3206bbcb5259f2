"""The stacks that we follow ourselves are those that perf would have found."""

import contextlib
import os
import re
import shutil
import subprocess
import threading
import time

import pytest

from profremote.contract.options import Options
from profremote.recorder.profilers.base import Window
from profremote.recorder.profilers.perf.profiler import NATIVE_REPORT, Perf
from profremote.recorder.profilers.perf.stream.spool import SpoolWriter, read_spool
from profremote.recorder.profilers.perf.unwinding import ahead, shortening
from profremote.recorder.profilers.perf.unwinding.digest import Digest
from profremote.recorder.profilers.perf.unwinding.questions import Questions
from profremote.recorder.profilers.perf.unwinding.walk import IS_POSSIBLE
from profremote.recorder.target.accounting import Tracker
from profremote.system import procfs
from tests.hosts import SYSBENCH, wait_until
from tests.integration.runtimes.support import PROGRAMS
from tests.programs import build

pytestmark = pytest.mark.skipif(not IS_POSSIBLE, reason="perf unwinds all but x86-64's")


class Shell:
    """A shell of this machine, which this process records."""

    def __init__(self, folder, **options):
        folder.mkdir()
        self.folder, self.windows = folder, []
        self.process = subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.perf = Perf(Options(pid=[self.process.pid], frequency=499, **options), folder)

    @contextlib.contextmanager
    def round(self):
        target = Tracker([procfs.process(self.process.pid)])
        try:
            self.perf.arm(target)
            self.perf.start(target)
            began = time.monotonic_ns()
            yield
            self.windows.append(Window(began, time.monotonic_ns()))
        finally:
            self.perf.stop()

    def run(self, command):
        self.process.stdin.write(f"({command}) >/dev/null; echo $?\n".encode())
        self.process.stdin.flush()
        assert self.process.stdout.readline() == b"0\n"
        self.perf.poll()

    def read(self):
        """The samples, and perf's report."""
        profile = self.perf.read(self.windows).profile
        assert not self.perf.write_own_files(self.folder.parent, new_symbols=False)
        report = (self.folder.parent / NATIVE_REPORT).read_text()
        return samples_of(profile), re.sub(r"# \(.*\)", "", report)  # A tip, drawn by lot.

    def read_plainly(self):
        self.perf._digests = False
        return self.read()

    def among(self, samples, times):
        wanted = {time_ns - self.windows[0].start_ns for time_ns in times}
        return [one for one in samples if one[0] in wanted]

    def close(self):
        self.perf.close()
        self.process.communicate()


@pytest.fixture
def start_shell(hosts_available, copies_kept, tmp_path, monkeypatch):
    monkeypatch.setattr(ahead.limits, "yield_to_others", lambda: None)  # To other tests.
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            contextlib.closing(Shell(tmp_path / "raw", **options))
        )


@pytest.fixture
def found(monkeypatch):
    """The times of the samples that perf was spared."""
    times, take = [], Digest._take_sample

    def watched(self, time_ns, sample):
        if not (left := take(self, time_ns, sample)):
            times.append(time_ns)
        return left

    monkeypatch.setattr(Digest, "_take_sample", watched)
    return times


@pytest.fixture
def copies_kept(monkeypatch):
    """Or perf would have nothing to unwind."""
    monkeypatch.setattr(shortening, "_MOST_CREDIT", -(10**9))


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return build("stack_shapes", tmp_path_factory.mktemp("c") / "shapes", "-fomit-frame-pointer")


def samples_of(profile):
    frames = [frame._replace(module=profile.modules[frame.module]) for frame in profile.frames]
    samples = profile.samples
    return [
        (time_ns, profile.labels[labels], weights, [frames[n] for n in profile.stacks[stack]])
        for time_ns, labels, stack, *weights in zip(
            samples.time_ns, samples.labels, samples.stack, *samples.weights, strict=True
        )
    ]


def count_longer(ours, perfs):
    """All else is the same. perf cuts a stack short where an epilogue has just restored rbp."""
    assert [one[:-1] for one in ours] == [one[:-1] for one in perfs]
    stacks = [(one[-1], other[-1]) for one, other in zip(ours, perfs, strict=True)]
    assert [whole[-len(cut) :] for whole, cut in stacks] == [cut for _, cut in stacks]
    return sum(whole != cut for whole, cut in stacks)


def check_against_perf(shell):
    samples, report = shell.read()
    perfs_samples, perfs_report = shell.read_plainly()
    if not count_longer(samples, perfs_samples):
        assert report == perfs_report
    assert re.findall(r"(?m)^[# ]+\w.*\[.\].*", report) == re.findall(
        r"(?m)^[# ]+\w.*\[.\].*", perfs_report
    )
    return samples


def functions_in(samples):
    return {frame.function for *_, stack in samples for frame in stack}


def test_rounds_of_programs_and_libraries_that_come_and_go(start_shell, found, shapes, tmp_path):
    reloader = build("reloader", tmp_path / "reloader")
    first, second = (
        build("plugin", tmp_path / f"{name}.so", "-shared", "-fPIC", f"-DNAME={name}")
        for name in ("first", "second")
    )
    plugin, shell = tmp_path / "plugin.so", start_shell()
    with shell.round():
        shell.run(f"{shapes} deep 5 1 & {shapes} sorting; wait")
        loads = (f"'ln -sf {one} {plugin}' 300" for one in (first, second))
        shell.run(f"{reloader} {plugin} {' '.join(loads)}")
    shell.run(f"{shapes} buffer")
    with shell.round():
        shell.run(f"{shapes} coroutine & {shapes} sorting; wait")

    samples = check_against_perf(shell)

    assert "hold_buffer" not in functions_in(samples)
    # A starved perf may miss a whole program.
    assert {"descend", "compare", "first", "second"} & functions_in(shell.among(samples, found))
    assert len(shell.among(samples, found)) < len(samples)  # A coroutine's stack is left to perf.


def test_work_ahead_waits_for_spare_time_and_changes_nothing(start_shell, found, shapes):
    shell, asked, spare = start_shell(), threading.Event(), threading.Event()
    shell.perf.has_spare_time = lambda: asked.set() or spare.is_set()
    with pytest.MonkeyPatch.context() as patch, shell.round():
        patch.setattr(Perf, "is_pressed", False)
        shell.run(f"{shapes} deep 5 1")
        assert asked.wait(60)
        assert not found
        spare.set()
        wait_until(lambda: shell.run(f"{shapes} sorting") or found, "work to be done ahead")
        spare.clear()
        asked.clear()
        wait_until(lambda: shell.run(f"{shapes} sorting") or asked.is_set(), "a pause")
        done = len(found)
        shell.run(f"{shapes} deep 3 1")
        assert len(found) == done

    samples = check_against_perf(shell)
    assert shell.among(samples, found)


def test_a_stack_that_is_stored_in_place_of_its_copy(start_shell, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(shortening, "_MOST_CREDIT", 10**9)
    take, stored = shortening.Shortener.take, {}

    def keep_both(self, kind, pid, time_ns, record, stack, layout):
        stored[record] = take(self, kind, pid, time_ns, record, stack, layout)[0]
        return record, stack

    monkeypatch.setattr(shortening.Shortener, "take", keep_both)
    shell = start_shell()
    with shell.round():
        shell.run(f"{shapes} deep 5 1 & {shapes} sorting & {shapes} coroutine; wait")
    perfs, _ = shell.read_plainly()
    path = shell.folder / "round0-samples0.spool"
    entries = list(read_spool(path))
    with contextlib.closing(SpoolWriter(path)) as spool:
        for time_ns, record in entries:
            spool.add(time_ns, stored.get(record, record))

    assert sum(map(len, stored.values())) < sum(map(len, stored))
    count_longer(shell.read_plainly()[0], perfs)
    shell.perf._digests = True
    shell.perf._ahead._followed.clear()  # What it has followed had the copies.
    count_longer(shell.read()[0], perfs)


def test_frame_pointers_and_two_events(start_shell, found, tmp_path):
    program = build("stack_shapes", tmp_path / "shapes")
    shell = start_shell(call_graph="fp", event="task-clock,page-faults")
    with shell.round():
        shell.run(f"{program} deep 20 8")
    samples = check_against_perf(shell)
    assert found
    assert all(map(any, zip(*(weights for _, _, weights, _ in samples), strict=True)))


def test_generated_code_is_left_to_perf(start_shell, found, shapes, missing):
    node = shutil.which("node") or missing("needs node")
    shell = start_shell()
    with shell.round():
        shell.run(f"{shapes} sorting; {node} {PROGRAMS / 'shop.js'} 400")
    samples = check_against_perf(shell)
    assert 0 < len(shell.among(samples, found)) < len(samples)


def test_perf_does_it_all_if_its_answers_are_amiss(start_shell, shapes, monkeypatch):
    ask = Questions.samples
    monkeypatch.setattr(Questions, "samples", lambda *given: iter(list(ask(*given))[1:]))
    shell = start_shell()
    with shell.round():
        shell.run(f"{shapes} sorting")
    assert "main" in functions_in(check_against_perf(shell))


def test_a_thread_that_perf_has_lost_spoils_no_other_s_names(start_shell, tmp_path, monkeypatch):
    ask, spoiled, first_too = Questions.samples, [], False

    def with_addresses_nowhere(self, *given):
        asked = set()
        for time_ns, question in ask(self, *given):
            _, space, _, user = self._asked[-1]
            if len(user) == 1 and (first_too or (space, user[0]) in asked):
                spoiled.append(time_ns)
                question = question.replace(user.tobytes(), (4096).to_bytes(8, "little"))
            asked.update((space, address) for address in user)
            yield time_ns, question

    monkeypatch.setattr(Questions, "samples", with_addresses_nowhere)
    program, shell = build("relay", tmp_path / "relay"), start_shell()
    with shell.round():
        for _ in range(2):  # A starved perf may miss one.
            shell.run(program)
    samples = check_against_perf(shell)
    assert spoiled
    first_too = shell.perf._digests = True
    count_longer(samples, shell.read()[0])


def test_mariadb_against_perfs_own_reading_of_the_raw_data(start_host, run_on):
    host = start_host(service="mariadb")
    load = ("--workload-cmd", f"{SYSBENCH} --threads=2 --events=1500 --time=0 run")
    words = ("--target", "mysqld", "--debuginfo", "none", "--queries", "never", "--keep-raw")
    run = run_on(host, *words, *load, quick=False)
    host.put("/tmp/perf.data.gz", run.folder / "db01/perf.data.gz")
    script = "perf script -i - --no-inline --no-demangle --max-stack 999 -F tid,ip,sym,dso"
    printed = host.run(f"zcat /tmp/perf.data.gz | {script}").stdout

    def in_user_space(frames):
        return [(path, offset) for path, offset in frames if os.path.isabs(path)]

    perfs = [
        (
            int(text.split()[0]),
            in_user_space(
                (path, int(at, 16)) for at, path in re.findall(r"(\w+) \S+ \((.*)\)", text)
            ),
        )
        for text in printed.strip().split("\n\n")
    ]
    ours = [
        (
            labels.tid,
            in_user_space((one.module.path, one.offset) for one in stack if not one.inlined),
        )
        for _, labels, _, stack in samples_of(run.profile)
    ]
    assert count_longer(ours, [(tid, stack[::-1]) for tid, stack in perfs]) < len(ours) / 10
    assert run.whole_stacks > 97
    report = run.text(NATIVE_REPORT)
    assert "do_syscall_64" in report
    assert "dispatch_command" in report
