import os

import pytest

from profremote.recorder.observers.machine import spare_time
from profremote.recorder.observers.machine.spare_time import SpareTime


class Host:
    """Four CPUs, of which we may use those in `ours`."""

    def __init__(self, monkeypatch, ours=(0, 1, 2, 3), quota=0):
        self.now, self.running, self.stalled = 100.0, 1, 0
        self.ticks = [[0] * 10 for _ in range(4)]
        monkeypatch.setattr(spare_time.os, "sched_getaffinity", lambda _: set(ours))
        monkeypatch.setattr(spare_time.time, "monotonic", lambda: self.now)
        monkeypatch.setattr(spare_time.procfs, "read", self._read)
        monkeypatch.setattr(SpareTime, "_has_quota", bool(quota))
        self.spare = SpareTime()
        assert not self.spare.is_there()

    def after(self, seconds, idle, stolen=0, stalled=0):
        self.now += seconds
        self.stalled += int(stalled * seconds * 1e6)
        for ticks, percent in zip(self.ticks, idle, strict=True):
            ticks[0] += (100 - percent - stolen) * seconds
            ticks[3] += percent * seconds
            ticks[7] += stolen * seconds
        return self.spare.is_there()

    def _read(self, _, name):
        rows = [f"cpu{n} {' '.join(map(str, ticks))}\n" for n, ticks in enumerate(self.ticks)]
        pressure = f"some avg10=0.00 avg60=0.00 avg300=0.00 total={self.stalled}\nfull total=0\n"
        return {
            "stat": f"cpu  9 9 9 99999 9 9 9 9 0 0\n{''.join(rows)}ctxt 5\n",
            "cpu": pressure * bool(self.stalled),
            "loadavg": f"0.1 0.1 0.1 {self.running}/300 77\n",
        }[name]


@pytest.mark.parametrize(
    ("seconds", "idle", "others", "expected"),
    [
        (1, [0, 0, 90, 90], {}, True),
        (2, [50, 50, 50, 50], {"stalled": 0.02}, True),
        (1, [0, 0, 0, 100], {}, False),
        (1, [50, 50, 50, 50], {"stalled": 0.3}, False),
        (1, [50, 50, 50, 50], {"stolen": 10}, False),
        (60, [90, 90, 90, 90], {}, False),  # That says little about now.
    ],
)
def test_the_last_second_decides(monkeypatch, seconds, idle, others, expected):
    assert Host(monkeypatch).after(seconds, idle, **others) == expected


def test_it_is_gone_the_moment_that_each_cpu_is_wanted(monkeypatch):
    host = Host(monkeypatch)
    host.running = 4  # We are one of them.
    assert host.after(1, [100] * 4)
    host.running = 5
    assert not host.spare.is_there()


def test_cpus_that_we_may_not_use_are_no_help(monkeypatch):
    assert not Host(monkeypatch, ours=(0, 1)).after(1, [10, 10, 100, 100])


def test_this_machine_can_be_read(monkeypatch):
    monkeypatch.setattr(spare_time, "_SHORTEST_LOOK", 0)
    monkeypatch.setattr(spare_time.Reading, "was_calm_since", lambda *_: True)
    monkeypatch.setattr(spare_time.procfs, "running_threads", lambda: 1)
    spare = SpareTime()
    assert not spare.is_there()
    assert spare.is_there() == (not spare_time.Cgroup.of(os.getpid()).cpu_quota)
    assert spare._last.idle > 0


def test_a_quota_may_be_the_targets_too(monkeypatch):
    assert not Host(monkeypatch, quota=2).after(1, [100] * 4)
