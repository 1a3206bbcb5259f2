"""How a real program's time divides, as the threads observer sees it."""

import contextlib
import subprocess
import time
from pathlib import Path

import pytest

import tests.programs
from profremote.contract.options import Options
from profremote.profile.diagnosis.ranking import conclude
from profremote.profile.model import Profile, Recording
from profremote.recorder.observers.threads import census, tasks
from profremote.recorder.observers.threads.observer import ThreadsObserver
from profremote.recorder.target.accounting import Tracker
from profremote.system import procfs


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """Without frame pointers, as most programs are built."""
    program = tmp_path_factory.mktemp("crowd") / "crowd"
    source = Path(tests.programs.__file__).with_name("crowd.c")
    subprocess.run(["gcc", "-O2", "-pthread", "-o", program, source], check=True)
    return program


@contextlib.contextmanager
def running(*words):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(list(map(str, words)), **pipes) as process:
        assert process.stdout.readline()
        yield process.pid


def observe(*words, seconds=1.2):
    """The average number of threads in each state, and the profile."""
    profile, observer = Profile(recordings=[Recording()]), ThreadsObserver(Options(target="x"))
    with running(*words) as pid:
        target = Tracker([procfs.process(pid)])
        observer.start(target)
        target.reset()
        time.sleep(seconds)
        target.refresh()
        observer.stop(target)
    observer.add_to(profile, [])
    times = profile.recordings[0].observed["threads"]
    names = ("running", "runnable", "disk", "lock", "other", "idle")
    return {name: times[f"{name}_ns"] / times["elapsed_ns"] for name in names}, profile


def test_a_pool_is_idle_and_raises_nothing(crowd):
    threads, profile = observe(crowd, 8, 0, 0)
    assert threads.pop("idle") == pytest.approx(9, abs=0.1)
    assert sum(threads.values()) < 0.1
    assert conclude(profile) == []


@pytest.mark.parametrize("has_account", [True, False])
def test_the_queues_for_a_mutex_and_for_a_cpu(crowd, has_account, monkeypatch):
    if not has_account:  # Such a kernel has the file, with zeros.
        read = tasks.read
        monkeypatch.setattr(
            tasks,
            "read",
            lambda task, name: b"0 0 0\n" if name == "schedstat" else read(task, name),
        )
    threads, profile = observe(crowd, 8, 5, 3, seconds=2)
    assert threads["lock"] == pytest.approx(5, rel=0.2)
    assert threads["running"] <= 1.05
    assert threads["running"] + threads["runnable"] == pytest.approx(3, rel=0.2)
    assert threads["disk"] == threads["other"] == 0
    [claim] = [one for one in conclude(profile) if one["code"].endswith("_waits")]
    assert claim["code"] == "lock_waits"
    assert "is in contend" in claim["evidence"]


def test_brief_threads_are_counted_and_their_joiners_are_idle(crowd):
    threads, _ = observe(crowd, 0, 0, 2, "churn")
    assert threads["running"] > 0.05
    assert threads["lock"] + threads["other"] < 0.2


def test_of_thousands_of_threads_a_look_reads_few(crowd, monkeypatch):
    from profremote.recorder.observers.threads.kinds import within_work
    from profremote.recorder.observers.threads.places import Places

    read, seen = tasks.read, set()
    monkeypatch.setattr(tasks, "read", lambda task, name: seen.add(task) or read(task, name))
    with running(crowd, 1500, 500, 0) as pid:
        count, places = census.Census([pid]), Places(with_stacks=True)
        count.begin()
        for _ in range(40):
            seen.clear()
            time.sleep(0.01)
            count.look([pid], places)
            assert len(seen) <= census.MOST_FOLLOWED + census.MOST_DRAWN
        count.end()
    [(kind, ns)] = within_work(count.blocked, count.habits, launched=False).items()
    assert kind.kind == "lock"
    assert ns / (count.looked_ns - count.began_ns) == pytest.approx(500, rel=0.4)


def test_without_stacks_no_wait_is_called_a_lock_and_that_is_said(crowd, monkeypatch):
    read = tasks.read
    hidden = ("syscall", "stack")  # As under Yama, for a user other than root.
    monkeypatch.setattr(
        tasks, "read", lambda task, name: b"" if name in hidden else read(task, name)
    )
    threads, profile = observe(crowd, 8, 2, 0)
    assert threads["lock"] == 0
    assert "may count as idle" in profile.recordings[0].details["Threads"]
