"""The thread that empties the rings: it spools the target's stacks, and keeps their rate down."""

from __future__ import annotations

import contextlib
import itertools
import math
import random
import struct
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Callable

from profremote.contract.findings import Problem
from profremote.contract.wording import worded
from profremote.recorder.checks import advice
from profremote.recorder.profilers.perf.memory.claims import Claim, Claims
from profremote.recorder.profilers.perf.memory.log import FaultLog, Run
from profremote.recorder.profilers.perf.memory.pages import (
    HUGE_PAGES,
    PAGE,
    PAGE_BITS,
    is_huge,
)
from profremote.recorder.profilers.perf.memory.probes import PAGE_SIZE, PHYSICAL_ADDRESS, Probes
from profremote.recorder.profilers.perf.sampling.process import hurry
from profremote.recorder.profilers.perf.sampling.rings import Ring
from profremote.recorder.profilers.perf.stream.records import DATA_SRC, U64, Layout
from profremote.recorder.profilers.perf.stream.spool import SpoolWriter, StackCopy
from profremote.system.descriptors import ready

MOST_FAULTS_PER_SECOND = 2_000_000
STACKS_PER_SECOND = ((6000, 800), (20_000, 400), (60_000, 150), (math.inf, 40))
"""At most, until the round has so many."""
_PROBATION_NS, _THINNING, _THINNED_COST = 100_000_000, 11, 0.25
"""Where most memory is soon given back, few samples are of the rest. So more are taken, and of
those whose pages are used again within that time, only one in so many is kept and unwound."""
_SURVIVAL_SAMPLES = 200
_STRANGERS_PER_OWN_STACK = 10
_RATE_SECONDS, _PAUSE_SECONDS = 0.5, 0.05
_SHARING_A_GAP = 256
_HEAD = struct.Struct("=8xQ8xIIQQ")  # The event's id, process, thread, time and address.
SPOOLED = struct.Struct("=QQQ")
"""Before each sample in the spool: its number, how many faults it stands for, its page's size."""


@dataclass
class _Sample:
    claim: Claim
    pid: int
    tid: int
    front: bytes
    unused: int
    back: bytes
    """The record, less the unused part of its stack copy."""


class FaultReader:
    def __init__(self, probes: Probes, spool: SpoolWriter, is_ours: Callable[[int], bool]) -> None:
        self.claims: defaultdict[int, Claims] = defaultdict(Claims)
        """By process; to be used within `caught_up`."""
        self.spool = spool
        self.samples = self.faults = self.longest_period = 0
        self.lost_entries = self.entries = 0
        """Of the log, with those of other processes."""
        self.guessed_faults = self.stackless_faults = 0
        """While a ring of stacks was full: those given to their thread's last stacks, and not."""
        self.failure: Problem | None = None
        self._probes = probes
        self._is_ours = is_ours
        self._layout = Layout(probes.description)
        self._extras = struct.Struct(f"={len(probes.extras)}Q")
        self._after_copy = 16 if self._layout.sample_type & DATA_SRC else 8
        self._unapplied: list[Run] = []
        self._told_lost = self._overflows = 0
        self._on_probation: deque[_Sample] = deque()
        self._numbers = itertools.count()
        self._survival = 1.0
        self._demand = self._logged = 0.0
        """The faults of about the last `_RATE_SECONDS`: by what their stacks cost, and all."""
        self._read_at = time.monotonic()
        self._lock = threading.Lock()
        self._done = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        spool.add(0, probes.description)

    def start(self) -> None:
        self._thread.start()
        with self._lock:
            self._probes.start_log()
            self._probes.turn_to(self._probes.periods[0])

    def stop_sampling(self) -> None:
        """The log goes on, so that a last look is not misled by what happens meanwhile."""
        with self._lock:
            self._probes.turn_to(0)

    def caught_up(self) -> contextlib.AbstractContextManager[object]:
        """Within this, `claims` are as of a moment ago, and do not change."""
        with self._lock:
            self._drain_safely()
            self._drain_safely(probation_ns=0)
        return self._lock

    def close(self) -> None:
        with self._lock:
            self._drain_safely(probation_ns=0)
            self._done = True
            self._probes.close()
            try:
                self.spool.close()
            except OSError as error:
                self._fail_to_write(error)

    def _run(self) -> None:
        hurry(threading.get_native_id())
        rings = [ring.descriptor for of_cpu in list(self._probes.rings) for ring in of_cpu]
        while not (self._done or self.failure):
            ready(rings, _PAUSE_SECONDS)
            with self._lock:
                self._drain_safely()

    def _drain_safely(self, probation_ns: int = _PROBATION_NS) -> None:
        if self._done:
            return
        try:
            self._drain(probation_ns)
        except OSError as error:
            self._fail_to_write(error)
        except MemoryError:
            self._fail(worded("{--max-memory} was reached"), worded("Raise {--max-memory}."))
        except (ValueError, LookupError, TypeError, struct.error) as error:
            self._fail(f"its page faults cannot be read ({error!r})", advice.LOOK_IN_LOG)

    def _drain(self, probation_ns: int) -> None:
        samples: list[_Sample] = []
        logs = []
        for rings in self._probes.rings:
            taken, last_ns = self._take_samples(rings.stacks, 0, math.inf)
            emptied_ns, has_gap = time.monotonic_ns(), rings.stacks.overflowed
            spare, spare_ns = self._take_samples(rings.reserve, last_ns, emptied_ns * has_gap)
            if has_gap and spare_ns > last_ns:
                taken, last_ns, has_gap = taken + spare, spare_ns, rings.reserve.overflowed
            logs.append(FaultLog(rings.log.take()))
            if has_gap:
                self._fill_gap(taken, logs[-1], last_ns, emptied_ns)
            samples += taken
        lost = self._count_entries(logs)
        for sample in sorted(samples, key=lambda one: one.claim.time_ns):
            self.claims[sample.pid].add(sample.claim)
            self._on_probation.append(sample)
        # One reading late: by now every sample is known that is older than these entries.
        for pid, addresses, times_ns in self._unapplied:
            if pid in self.claims:
                self.claims[pid].note_faults(addresses, times_ns)
        self._unapplied = [run for log in logs for run in log.runs() if self._is_ours(run.pid)]
        waiting, until_ns = self._on_probation, time.monotonic_ns() - probation_ns
        while waiting and waiting[0].claim.time_ns <= until_ns:
            self._judge(waiting.popleft())
        self._steer(sum(map(len, logs)) + lost)
        self.spool.flush_if_due()

    def _take_samples(
        self, ring: Ring, after_ns: int, until_ns: float
    ) -> tuple[list[_Sample], int]:
        """The target's within that time, and the time of the last of anyone's."""
        taken, time_ns = [], 0
        for whole in ring.samples():
            event_id, pid, tid, time_ns, address = _HEAD.unpack_from(whole)
            if not (after_ns < time_ns <= until_ns and self._is_ours(pid)):
                continue
            end = len(whole) - self._extras.size
            extras = dict(zip(self._probes.extras, self._extras.unpack_from(whole, end)))
            page, frame = address >> PAGE_BITS, extras.get(PHYSICAL_ADDRESS, 0) >> PAGE_BITS
            if PAGE_SIZE in extras:
                pages = max(extras[PAGE_SIZE] // PAGE, 1)
            else:
                pages = HUGE_PAGES if is_huge(pid, page, frame) else 1
            within, period = page % pages, self._probes.period_of[event_id]
            place = page - within, pages, frame and frame - within, address
            claim = Claim(next(self._numbers), time_ns, period, *place)
            used_at, unused = end - self._after_copy, 0
            if end > self._probes.copied > 0:
                unused = self._probes.copied - U64.unpack_from(whole, used_at)[0]
            front, back = bytes(whole[: used_at - unused]), bytes(whole[used_at:end])
            taken.append(_Sample(claim, pid, tid, front, unused, back))
        return taken, time_ns

    def _fill_gap(self, taken: list[_Sample], log: FaultLog, after_ns: int, until_ns: int) -> None:
        """The log tells how many faults had no chance of a stack. They most likely went on as
        those just before."""
        for (pid, tid), faults in log.between(after_ns, until_ns).items():
            if heirs := [one for one in taken if one.tid == tid][-_SHARING_A_GAP:]:
                self.guessed_faults += faults
                sampled = sum(heir.claim.faults for heir in heirs)
                for heir in heirs:
                    scaled = heir.claim.faults * (sampled + faults) / sampled
                    heir.claim = heir.claim._replace(faults=int(scaled + random.random()))
            elif self._is_ours(pid):
                self.stackless_faults += faults

    def _judge(self, sample: _Sample) -> None:
        claim, claims = sample.claim, self.claims[sample.pid]
        survives = claims.stands(claim)
        self._survival += (survives - self._survival) / _SURVIVAL_SAMPLES
        if not survives and claim.faults > 1:
            if random.randrange(_THINNING):
                return
            claim = claim._replace(faults=claim.faults * _THINNING)
        claims.note_frame(claim)
        whole = b"".join((sample.front, bytes(sample.unused), sample.back))
        record, (start, end, address) = self._layout.trimmed(memoryview(whole), 1, 0)
        stack = StackCopy(start + SPOOLED.size, end + SPOOLED.size, address)
        weights = SPOOLED.pack(claim.number, claim.faults, claim.pages * PAGE)
        self.samples += 1
        self.spool.add(claim.time_ns, weights + record, stack)

    def _count_entries(self, logs: list[FaultLog]) -> int:
        """Returns how many more are known to be lost. The kernel tells of a loss only with the
        next entry on that CPU, which may never come."""
        taken = self.entries - self.lost_entries + sum(map(len, logs))
        self._told_lost += sum(log.lost for log in logs)
        lost = max(self.lost_entries, self._told_lost)
        if (overflows := sum(one.log.overflows for one in self._probes.rings)) > self._overflows:
            self._overflows, lost = overflows, max(lost, self._probes.faults_counted() - taken)
        more = lost - self.lost_entries
        self.entries, self.lost_entries = taken + lost, lost
        return more

    def _steer(self, entries: int) -> None:
        own = sum(len(run.addresses) for run in self._unapplied)
        now = time.monotonic()
        fading, self._read_at = math.exp((self._read_at - now) / _RATE_SECONDS), now
        cost = own * (self._survival + (1 - self._survival) * _THINNED_COST)
        self._demand = self._demand * fading + cost + (entries - own) / _STRANGERS_PER_OWN_STACK
        self._logged = self._logged * fading + entries
        if not self._probes.period:
            return
        self.faults += own
        self.longest_period = max(self.longest_period, self._probes.period)
        allowed = next(rate for until, rate in STACKS_PER_SECOND if self.samples < until)
        periods, needed = self._probes.periods, self._demand / _RATE_SECONDS / allowed
        self._probes.turn_to(next((one for one in periods if one >= needed), periods[-1]))
        if (rate := self._logged / _RATE_SECONDS) > MOST_FAULTS_PER_SECOND:
            self._fail(
                f"there were {rate:,.0f} page faults a second, and the limit is "
                f"{MOST_FAULTS_PER_SECOND:,}",
                worded(
                    "{--scope process} leaves out those of other processes. If they are the "
                    "target's own, {--event page-faults} in place of {--mode} shows where."
                ),
            )

    def _fail_to_write(self, error: OSError) -> None:
        self._fail(f"its data could not be written ({error.strerror})", advice.FREE_SPACE)

    def _fail(self, cause: str, fix: str) -> None:
        self.failure = self.failure or Problem(cause, fix)
        with contextlib.suppress(OSError):
            self._probes.turn_to(0)
