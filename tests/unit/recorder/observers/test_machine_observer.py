"""The machine's figures, from files as the kernel writes them."""

import itertools
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profremote.contract.options import Options
from profremote.recorder.observers.base import Observer
from profremote.recorder.observers.group import Observers
from profremote.recorder.observers.machine import counters, facts
from profremote.recorder.observers.machine.cgroup import Cgroup
from profremote.recorder.observers.machine.consumers import Consumers, Seen
from profremote.recorder.observers.machine.series import Step, all_series
from profremote.recorder.profilers.perf import cycles
from profremote.system.procfs import CpuTime, Process

SECOND = 10**9
DISKSTATS = """\
 259       0 nvme0n1 {reads} 9 {sectors} {ms} 0 0 0 0 0 {busy} 0 0 0 0 0 0 0
 259       1 nvme0n1p1 {reads} 9 {sectors} {ms} 0 0 0 0 0 {busy} 0 0 0 0 0 0 0
   8       0 sda 5 0 80 1 0 0 0 0 0 4 4
   7       0 loop0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0
"""
DEVICES = """\
Inter-|   Receive                                                |  Transmit
 face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs drop
    lo: 100 1 0 0 0 0 0 0 100 1 0 0 0 0 0 0
eth0:1:98765432109 8 3 50 0 0 0 0 700 6 4 60 0 0 0 0
"""
SNMP = (
    "Ip: Forwarding\nIp: 1\nTcp: MaxConn OutSegs RetransSegs\nTcp: -1 900 9\nUdp: OutSegs\nUdp: 5\n"
)


def disk(**figures):
    return counters.parse_disks(DISKSTATS.format(**figures), frozenset({"nvme0n1", "sda", "loop0"}))


def test_a_disks_figures_are_those_that_iostat_would_give():
    before = disk(reads=100, sectors=800, ms=50, busy=1000)
    after = disk(reads=500, sectors=4896, ms=2050, busy=2500)
    means = {key: one["mean"] for key, one in all_series([Step.between(before, after, 2)]).items()}
    assert means == {
        "disk.nvme0n1.busy": 75,
        "disk.nvme0n1.latency": 5,
        "disk.nvme0n1.bytes": 2**20,
    }


def test_network_errors_leave_out_drops_and_other_protocols():
    assert counters.parse_network(DEVICES, SNMP) == {"errors": 7, "OutSegs": 900, "RetransSegs": 9}
    assert counters.parse_network("", "") == {"errors": 0}


@given(st.lists(st.lists(st.integers(0, 10**6), min_size=8, max_size=8), min_size=2, max_size=5))
def test_counters_that_wrap_or_stand_still_give_shares_within_bounds(readings):
    named = [dict(zip(counters.CPU_KINDS, one, strict=True)) for one in readings]
    steps = [Step.between(before, after, 1) for before, after in itertools.pairwise(named)]
    for series in all_series(steps).values():
        assert all(one is None or 0 <= one <= 100 for one in [series["mean"], *series["values"]])


def files(root, texts):
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def test_the_tightest_limit_may_be_a_pods_above_its_container(tmp_path):
    stat = "usage_usec 9\nnr_periods 40\nnr_throttled 30\nthrottled_usec 2500000"
    files(
        tmp_path,
        {"pod/cpu.max": "50000 100000", "pod/cpu.stat": stat, "pod/db/cpu.max": "max 100000"},
    )
    files(
        tmp_path,
        {"pod/memory.max": "max", "pod/db/memory.max": 4096, "pod/db/memory.current": 1024},
    )
    mounts = f"30 24 0:26 / {tmp_path} rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
    cgroup = Cgroup({"": "/pod/db"}, mounts)
    assert (cgroup.cpu_quota, cgroup.memory_bytes) == (0.5, 4096)
    assert cgroup.counters() == {
        "throttled": 2.5,
        "periods": 40,
        "throttled_periods": 30,
        "cgroup_memory": 1024,
    }


def test_version_1_as_a_container_sees_it(tmp_path):
    stat = "nr_periods 10\nnr_throttled 5\nthrottled_time 500000000"
    files(
        tmp_path,
        {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000, "cpu/cpu.stat": stat},
    )
    files(tmp_path, {"memory/memory.limit_in_bytes": 9223372036854771712})
    mounts = "\n".join(
        f"1 1 0:1 /docker/ab {tmp_path}/{name} ro - cgroup cgroup rw,{options}"
        for name, options in (("cpuset", "cpuset"), ("cpu", "cpu,cpuacct"), ("memory", "memory"))
    )
    cgroup = Cgroup({"cpu": "/docker/ab", "memory": "/docker/ab", "": "/"}, mounts)
    assert (cgroup.cpu_quota, cgroup.memory_bytes, cgroup.counters()["throttled"]) == (2, 0, 0.5)
    assert Cgroup({"cpu": "/elsewhere"}, mounts).counters() == {}


def seen(pid, name, own, reaped=0, parent=1, stored=0, born=0):
    times = CpuTime(own * SECOND, 0), CpuTime(reaped * SECOND, 0)
    return {
        pid: Seen(
            Process(pid, name, parent, 1, born, False, False, 1, 0, *times, False), "", stored
        )
    }


def test_children_that_come_and_go_are_counted_once_and_a_reused_pid_anew():
    consumers = Consumers()
    before = (
        seen(2, "make", 1, reaped=50) | seen(3, "cc1", 5, parent=2, stored=100) | seen(4, "old", 90)
    )
    after = seen(2, "make", 1, reaped=63, stored=1100) | seen(4, "new", 2, born=7)
    consumers.add(before, after, 10)
    found = {
        one["name"]: (one["cpus"], one["bytes_per_second"])
        for one in consumers.busiest(with_target=False)
    }
    assert found == {"children of make": (0.8, 100), "new": (0.2, 0)}


@pytest.mark.parametrize(
    ("cpuinfo", "model"),
    [
        (
            "processor\t: 0\nmodel\t\t: 1\nmodel name\t: AMD  EPYC 7R13\ncpu MHz\t\t: 2650\n",
            "AMD EPYC 7R13",
        ),
        ("processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd40\n", "Neoverse V1"),
        ("CPU implementer\t: 0xc0\nCPU part\t: 0xd40\n", "implementer 0xc0, part 0xd40"),
        ("processor\t: 0\ncpu\t\t: POWER9, altivec supported\n", "POWER9, altivec supported"),
    ],
)
def test_the_cpus_model(cpuinfo, model):
    assert facts.cpu_model(cpuinfo) == model


def test_instructions_per_cycle_from_counters_that_took_turns(monkeypatch):
    """A stand-in: no machine here counts instructions."""
    counts = {}

    def open_event(kind, flags, thread, which=0):
        descriptor = os.open(os.devnull, os.O_RDONLY)
        counts[descriptor] = (3 * 10**8, 5 * 10**7) if which else (6 * 10**8, 2 * 10**8)
        return descriptor

    monkeypatch.setattr(cycles.syscalls, "open_event", open_event)
    monkeypatch.setattr(cycles.syscalls, "read_event", counts.get)
    monkeypatch.setattr(cycles, "own_speed", lambda: 3 * 10**9)
    meter = cycles.ClockMeter()
    meter.look([1])
    meter.close()
    assert meter.instructions_per_cycle() == pytest.approx(2)


def test_an_observer_that_fails_is_closed_and_told_of_once():
    closed = []

    class Broken(Observer):
        subject = "the weather"
        start = stop = add_to = lambda *_: 1 / 0

        def close(self):
            closed.append(self)

    observers = Observers(Options(), [Broken])
    for _ in range(2):
        observers.each(lambda observer: observer.start(None))
    observers.close()
    (finding,) = observers.findings
    assert (finding.grade, len(closed)) == ("good", 1)
    assert "the weather: ZeroDivisionError" in finding.message
