"""Decides when timing every wait costs the target too much, and when it no longer would."""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence
from typing import NamedTuple

from profremote.recorder.profilers.perf.sampling.scope import thread_count
from profremote.recorder.profilers.perf.waits.stacks import STRANGERS_PER_OWN_STACK
from profremote.recorder.target.accounting import Tracker
from profremote.system import procfs

COST_OF_A_WAIT_NS = 5000  # Roughly what timing one costs the target; see docs/performance.md.
HARMLESS_WAITS_PER_SECOND = 10_000
WAITS_IN_HAND = 10_000
_HARMLESS_SHARE = 0.03
_MOST_TIMED_PER_SECOND = 100_000
"""More would cost the recorder too much, however many CPUs the target keeps busy."""
_CALM_SECONDS = 2.0
_FIRST_FORESEEN_SECONDS, _LATER_FORESEEN_SECONDS = 1.0, 0.5
"""Later it is two polls: for less, starting a perf with sparser stacks would not pay."""
_HOST_GLIMPSE_SECONDS, _FIRST_GLIMPSE_SECONDS, _LATER_GLIMPSE_SECONDS = 0.01, 0.1, 0.02
_MOST_GLIMPSED_LATER = 64
_THREADS_PER_CPU, _MOST_THREADS = 250, 2000
"""Looks at more would be too far apart for a good profile."""
_NEAR_THE_LIMIT_PER_SECOND = 400_000


class Glimpse(NamedTuple):
    """What threads did in a second, going by a moment."""

    switches: float = 0
    cpu_ns: float = 0


def _glimpse(pids: Sequence[int], seconds: float, most_threads: int = _MOST_THREADS) -> Glimpse:
    """From /proc, so it needs no event."""
    threads = list(itertools.islice(procfs.threads_of(pids), most_threads))

    def read() -> list[list[str]]:
        return [procfs.read(f"{pid}/task/{tid}", "schedstat").split() for pid, tid in threads]

    began, before = time.monotonic(), read()
    time.sleep(seconds)
    seconds = time.monotonic() - began
    pairs = [pair for pair in zip(before, read()) if all(pair)]
    return Glimpse(
        *(sum(int(new[at]) - int(old[at]) for old, new in pairs) / seconds for at in (2, 0))
    )


class Load:
    def __init__(self, cpus: int) -> None:
        self._most_threads = min(_THREADS_PER_CPU * cpus, _MOST_THREADS)
        self.is_heavy = False
        self._credit = float(WAITS_IN_HAND)
        self._calm = 0.0
        self._calm_needed = _CALM_SECONDS

    def note(self, seconds: float, switches: float, cpu_ns: int, threads: int) -> None:
        """What the target did since the last call."""
        allowed = self._allowed(seconds, cpu_ns, threads)
        if not self.is_heavy:
            self._credit = min(self._credit + allowed - switches, WAITS_IN_HAND)
            self.is_heavy = self._credit < 0
            return
        self._calm = self._calm + seconds if switches < allowed / 2 else 0
        if self._calm >= self._calm_needed:
            self.is_heavy, self._credit, self._calm = False, WAITS_IN_HAND, 0
            self._calm_needed *= 2  # Each change starts two perf processes.

    def foresee(self, seconds: float, seen: Glimpse, threads: int) -> None:
        """A flood that would use up the credit within that time is not waited for."""
        if (seen.switches - self._allowed(1, seen.cpu_ns, threads)) * seconds > self._credit:
            self.is_heavy = True

    def _allowed(self, seconds: float, cpu_ns: float, threads: int) -> float:
        if threads > self._most_threads:
            return _NEAR_THE_LIMIT_PER_SECOND * seconds
        affordable = _HARMLESS_SHARE * cpu_ns / COST_OF_A_WAIT_NS
        return min(
            max(affordable, HARMLESS_WAITS_PER_SECOND * seconds), _MOST_TIMED_PER_SECOND * seconds
        )


class Gauge:
    """Tells `load` what the target does."""

    def __init__(self, target: Tracker) -> None:
        self.load = Load(procfs.cpu_count())
        self.rate = 0.0
        """The latest switches a second, recorded or not."""
        self._target = target
        self._host_switches = procfs.host_activity()[2]
        self._switches, self._cpu_ns = 0.0, 0
        self._read_at = time.monotonic()

    def read_first(self, duration: float | None) -> None:
        """Before any event is open: of a flood that is under way, not a wait need be timed."""
        time.sleep(_HOST_GLIMPSE_SECONDS)
        switches = procfs.host_activity()[2] - self._host_switches
        if switches > HARMLESS_WAITS_PER_SECOND * (time.monotonic() - self._read_at):
            seen = _glimpse(self._pids, _FIRST_GLIMPSE_SECONDS)
            seconds = min(duration or _FIRST_FORESEEN_SECONDS, _FIRST_FORESEEN_SECONDS)
            self.load.foresee(seconds, seen, thread_count(self._target.living))
            self.rate = seen.switches

    def read(self, counted: float, *, lags: bool, with_strangers: bool) -> None:
        """`counted` are the switches so far. perf's count `lags` by a poll, which is long for a
        target that suffers meanwhile. Bursts count no strangers, though timing may record them."""
        before, self._host_switches = self._host_switches, procfs.host_activity()[2]
        of_host, seen = self._host_switches - before, Glimpse()
        if lags and of_host > WAITS_IN_HAND / 2:
            seen = _glimpse(self._pids, _LATER_GLIMPSE_SECONDS, _MOST_GLIMPSED_LATER)
        now, cpu_ns = time.monotonic(), sum(self._target.cpu_time())
        seconds, threads = now - self._read_at, thread_count(self._target.living)
        switches = counted - self._switches + with_strangers * of_host / STRANGERS_PER_OWN_STACK
        switches = max(switches, min(seen.switches * seconds, of_host))
        self.load.note(seconds, switches, cpu_ns - self._cpu_ns, threads)
        self.load.foresee(_LATER_FORESEEN_SECONDS, seen, threads)
        self.rate = switches / seconds
        self._switches, self._cpu_ns, self._read_at = counted, cpu_ns, now

    @property
    def _pids(self) -> list[int]:
        return [process.pid for process in self._target.living]
