"""Samples the running threads for one round, with one perf whose rate changes as it goes."""

from __future__ import annotations

import contextlib
import math
import os
import random
import re
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from profremote.contract.options import Options
from profremote.errors import ProfremoteError
from profremote.recorder.profilers.base import Progress
from profremote.recorder.profilers.perf import syscalls
from profremote.recorder.profilers.perf.chains.choice import Chains
from profremote.recorder.profilers.perf.chains.code import Code
from profremote.recorder.profilers.perf.cycles import ClockMeter
from profremote.recorder.profilers.perf.events import Event
from profremote.recorder.profilers.perf.sampling import plan
from profremote.recorder.profilers.perf.sampling import scope as scopes
from profremote.recorder.profilers.perf.sampling.dials import Dial, Ladder, LivePeriod
from profremote.recorder.profilers.perf.sampling.pace import (
    BURST,
    MIDDLE,
    SLOWING,
    Pace,
    stages_for,
)
from profremote.recorder.profilers.perf.sampling.process import (
    FIRST_WITH_NAMED_ORDERS,
    PerfProcess,
    Placement,
    attached,
)
from profremote.recorder.profilers.perf.sampling.scope import CGROUP, CPU, PROCESS, Scope
from profremote.recorder.profilers.perf.sampling.steering import Steering, kernel_limit
from profremote.recorder.profilers.perf.sampling.twin import TwinDial, may_follow_frame_pointers
from profremote.recorder.profilers.perf.sampling.unsampled import Unsampled
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.present import present_records, read_present
from profremote.recorder.profilers.perf.stream.scales import CountScale, Scale, ThreadScale
from profremote.recorder.profilers.perf.stream.sieve import Family, Sieve
from profremote.recorder.profilers.perf.stream.spool import RollingSpool, SpoolWriter, spool_path
from profremote.recorder.profilers.perf.tool import PerfTool
from profremote.recorder.profilers.perf.unwinding.shortening import Shortener
from profremote.recorder.profilers.perf.unwinding.walk import IS_POSSIBLE
from profremote.recorder.target.accounting import Tracker
from profremote.recorder.target.arrivals import Arrival, described
from profremote.recorder.target.binaries import Binaries
from profremote.system import procfs
from profremote.units import NS_PER_SECOND

_MOST_EVENTS_THAT_TAKE_TURNS = 256
_SHORT_SECONDS = 5
_LOOKED_AT = 8


class RoundData(NamedTuple):
    """What is known of a round besides its spools, of which the first describes the events."""

    spools: list[str]
    scope: str
    """In words."""
    rates: list[tuple[int, int]]
    """Each with the time at which it began."""
    lost_records: int = 0
    lost_share: float = 0
    throttled: int = 0
    counter_share: float = 1
    """Of the time in which the event wanted a counter."""
    short_lives: int = 0
    unsampled: int = 0
    """The weight that events on threads may have missed."""
    threads_left_out: int = 0
    skipped_ns: int = 0
    """The time of the ticks that a late timer left out."""
    stray: str = ""
    """A process of the target that was seen outside the cgroup."""
    by_frame_pointers: float = 0
    """The share of the samples whose stacks were taken so, unasked."""
    needs_copies: str = ""
    """The module in which frame pointers last proved not to be enough."""
    samples: int = 0
    """Those of which `by_frame_pointers` is a share."""

    def then(self, later: RoundData) -> RoundData:
        """For a round in which another sampler took over."""
        return later._replace(
            spools=self.spools + later.spools,
            scope=f"{self.scope}; then, for a new process, on {later.scope}",
            rates=self.rates + later.rates,
            lost_records=self.lost_records + later.lost_records,
            lost_share=max(self.lost_share, later.lost_share),
            throttled=self.throttled + later.throttled,
            skipped_ns=self.skipped_ns + later.skipped_ns,
            by_frame_pointers=share_by_frame_pointers([self, later]),
            samples=self.samples + later.samples,
            needs_copies=later.needs_copies or self.needs_copies,
        )


def share_by_frame_pointers(parts: Sequence[RoundData]) -> float:
    weights = [one.samples or 1 for one in parts]
    followed = sum(one.by_frame_pointers * weight for one, weight in zip(parts, weights))
    return followed / (sum(weights) or 1)


class Sampler:
    def __init__(
        self,
        tool: PerfTool,
        event: Event,
        options: Options,
        binaries: Binaries,
        prefix: Path,
        meter: ClockMeter | None,
    ) -> None:
        self.perfs: list[PerfProcess] = []
        """More than one only where events on threads are too many for one."""
        self.scope = Scope(CPU)
        self._tool = tool
        self._event = event
        self._options = options
        self._binaries = binaries
        self._code = Code(binaries)
        self._prefix = prefix
        self._dials: dict[int, Dial] = {}
        self._steering = Steering(event, meter, options.lookback)
        self._unsampled: Unsampled | None = None
        self._threads_left_out = 0
        self._told = (0, 0)
        self._stray = ""

    @property
    def is_pressed(self) -> bool:
        return not self._steering.rates or self._pace.is_pressed

    @property
    def _chains(self) -> Chains | None:
        return dial.chains if isinstance(dial := self._dials.get(0), TwinDial) else None

    def arm(self, scope: Scope, target: Tracker, relieved: Sampler | None = None) -> None:
        """perf runs slowly from now, to see each birth and mapping. The `relieved` one, of the
        same round, is stopped at the moment that this one takes over."""
        self._target = target
        self._binaries.hold_roots(process.pid for process in target.living)
        try:
            self._attach(scope, target)
        except ProfremoteError:
            if scope.kind != CGROUP:
                raise
            self._attach(Scope(CPU), target)  # perf finds no cgroup that is not mounted.
        if relieved:
            family = family_of(target, described_anew=True)
            relieved.stop()
        else:
            family = family_of(target)
        self._spool_present(family)
        for perf in self.perfs:
            perf.sieve.family = family.copy()
        room = plan.samples_in(self.perfs[0].placement.buffer_bytes, self._options)
        self._steering.begin(self.perfs, list(self._dials.values()), self._pace, room)

    def start(self, target: Tracker) -> None:
        if self.scope.kind == PROCESS and self._event.per_second:
            self._unsampled = Unsampled(target, self._event.per_second / NS_PER_SECOND)
        for perf in self.perfs:
            if perf.sieve.recent:
                perf.sieve.recent.dropping = False
        if self._chains and self._options.lookback:
            self._chains.count_last(self._options.lookback)
        self._steering.start_round([process.pid for process in target.living])

    def layout(self) -> records.Layout:
        while not (layouts := self.perfs[0].sampling_layouts()) and self.perfs[0].running:
            self.perfs[0].nudge()
        if not layouts:
            cause = f"perf could not start recording: {self.perfs[0].said or 'it ended at once'}"
            raise ProfremoteError(cause, "Record again.", code="profiler_failed")
        return layouts[0]

    def has_news(self) -> bool:
        """Whether `data` has changed much since this was last asked."""
        living = self._target.living if self.scope.cgroup and not self._stray else []
        # The newest, which are the likely ones, and a few others.
        for process in (
            *living[-_LOOKED_AT:],
            *random.sample(living, min(len(living), _LOOKED_AT)),
        ):
            if self.scope.has_lost(process.pid):
                self._stray = f"{process.name} (pid {process.pid})"
        chains = self._chains
        news = len(self._steering.rates), math.ceil(20 * chains.share) if chains else 0
        told, self._told = self._told, news
        return told != news

    def progress(self) -> Progress:
        sieves = [perf.sieve for perf in self.perfs]
        return Progress(
            sum(one.own_samples - (one.recent.dropped if one.recent else 0) for one in sieves),
            sum(perf.raw_bytes for perf in self.perfs),
            next((perf.failure for perf in self.perfs if perf.failure), None),
        )

    def stop(self) -> None:
        self._steering.end()
        self._detach()
        if self._unsampled:
            self._unsampled.look_again()

    def data(self) -> RoundData:
        steering, scales = self._steering, [perf.sieve.scale for perf in self.perfs]
        wanted_ns = sum(scale.wanted_ns for scale in scales)
        short_lives, unsampled = self._unsampled.among(scales) if self._unsampled else (0, 0)
        chains = self._chains
        left_out = f", but for {self._threads_left_out:,}" * bool(self._threads_left_out)
        return RoundData(
            [
                *(perf.sieve.spool.path.name for perf in self.perfs),
                spool_path(self._prefix, "present").name,
            ],
            self.scope.describe("samples") + left_out,
            list(steering.rates),
            *steering.losses(),
            1 - sum(scale.waited_ns for scale in scales) / (wanted_ns or 1),
            short_lives,
            unsampled,
            self._threads_left_out,
            sum(scale.skipped for scale in scales),
            self._stray,
            chains.share if chains else 0,
            chains.obstacle if chains else "",
            self.progress().samples,
        )

    def _attach(self, scope: Scope, target: Tracker) -> None:
        self.scope = scope
        can_borrow = syscalls.can_borrow_descriptors()
        try:
            self._attach_with(target, can_borrow)
        except (
            OSError
        ):  # Yama, SELinux or a wrapper keeps us from perf's descriptors, or an event has
            # a period that we cannot set.
            if not can_borrow:
                raise
            self._detach()
            self._attach_with(target, False)

    def _attach_with(self, target: Tracker, can_borrow: bool) -> None:
        options, scope, cpus = self._options, self.scope, procfs.cpu_count()
        threads = scopes.thread_count(target.living)
        busy = min(procfs.running_threads(), cpus, cpus if scope.kind == CPU else threads)
        ticking = scope.kind == CPU and self._event.is_clock
        pace = self._pace = Pace(stages_for(options), cpus, ticking, busy, bool(options.frequency))
        pace.host_limit = plan.rate_for_timer(cpus * ticking)
        pace.may_rest_long = not target.living
        first_rate = pace.rate(kernel_limit())
        # Inherited events keep the period that they were born with.
        live = can_borrow and scope.kind != PROCESS and "freq=" not in self._event.name
        rungs = [] if live else self._rungs(first_rate, threads, can_borrow)
        parts = scopes.divided(scope, target.living, len(rungs) + 1)
        if parts[0].threads:
            self._threads_left_out = max(0, threads - sum(len(part.threads) for part in parts))
        # A host that is too slow for a fast timer also keeps perf from its buffers for longer.
        sized_for = max(first_rate, MIDDLE.rate * (pace.host_limit < MIDDLE.rate))
        size = plan.buffer_bytes(options, sized_for, len(parts))
        spawns = [partial(self._spawn, number, rungs) for number in range(len(parts))]
        self.perfs, self._dials = [], {}
        self.perfs += (spawn(Placement(part, size)) for spawn, part in zip(spawns, parts))
        for number, spawn in enumerate(spawns):
            self.perfs[number] = attached(self.perfs[number], spawn)
            self._dials[number].connect(self.perfs[number])
        size = self.perfs[0].placement.buffer_bytes
        pace.host_limit = min(pace.host_limit, plan.rate_for_buffer(options, size))

    def _rungs(self, first_rate: int, threads: int, can_borrow: bool) -> list[int]:
        later = (stage.rate for stage in self._pace.stages[1:] if stage.rate < first_rate)
        rates = [first_rate, *later]
        if not (self._event.is_plain and (can_borrow or self._switches_by_name)):
            may_be_short = (self._options.fixed_duration or 0) < _SHORT_SECONDS
            return [min(first_rate, SLOWING.rate) if may_be_short and rates[1:] else rates[-1]]
        if not self._options.measuring.running:
            return rates
        few = threads * procfs.cpu_count() <= _MOST_EVENTS_THAT_TAKE_TURNS
        cheap = few or self.scope.kind != PROCESS
        return plan.ladder_rates(
            rates, with_twin=cheap and self._event.per_second > 0, with_spare=cheap
        )

    @property
    def _switches_by_name(self) -> bool:
        return self._tool.release >= FIRST_WITH_NAMED_ORDERS

    def _spawn(self, number: int, rungs: list[int], placement: Placement) -> PerfProcess:
        event, options = self._event, self._options
        counted = bool(event.per_second) and self.scope.kind != PROCESS
        first_rate = self._pace.resting_rate(kernel_limit())
        dial: Dial = LivePeriod(event, counted, first_rate)
        if rungs:
            dial = Ladder(event, counted, rungs, by_name=self._switches_by_name)
        elif may_follow_frame_pointers(options, event):
            dial = TwinDial(event, first_rate, self._pace, self._code)
        self._dials[number] = dial
        words = [*dial.arguments(), "--period", "--sample-cpu"]
        words += ["--call-graph", plan.call_graph(options)]
        if placement.scope.pids and event.per_second:
            # With an event that they do not inherit, a thread and its children do not trade theirs
            # at a context switch, which would give the periods of one to the other.
            words += ["-e", "dummy/no-inherit/u"]
        if counted and event.is_cycles:
            words.append("--running-time")
        words += _leaving_out_the_kernel(event, options)
        scale = CountScale(event) if counted else ThreadScale() if event.per_second else Scale()
        path = spool_path(self._prefix, f"samples{number}")
        recent = RollingSpool(path, options.lookback) if options.lookback else None
        return PerfProcess(
            self._tool,
            words,
            placement,
            Sieve(SpoolWriter(path), self._binaries, recent, scale),
            # Raw data is read without us, and needs perf's own account of the kernel's modules.
            names_kernel=options.keep_raw and not number,
            on_read=self._steering.note_read,
        )

    def _spool_present(self, family: Family) -> None:
        """Not in perf's reader, which thousands of threads would hold up."""
        processes = read_present(pid for pid in procfs.pids() if pid in family)
        if IS_POSSIBLE and len(self.perfs) == 1 and not self._options.keep_raw:
            self._code.add_present(processes)
            # The first rate is for work that is soon over, and would not wait for unwind data.
            shortener = Shortener(self._code, self._chains, lambda: self._pace.stages[0] != BURST)
            self.perfs[0].sieve.shorten = shortener.take
        with contextlib.closing(SpoolWriter(spool_path(self._prefix, "present"))) as spool:
            for layout in self.perfs[0].sampling_layouts()[:1]:
                for kind, record in present_records(processes, layout):
                    if kind == records.MMAP2:
                        self._binaries.keep(records.parse_mapping(record))
                    spool.add(0, record)

    def _detach(self) -> None:
        for dial in self._dials.values():
            dial.close()
        for perf in self.perfs:
            perf.end()
        for perf in self.perfs:
            perf.finish()


def _leaving_out_the_kernel(event: Event, options: Options) -> list[str]:
    if options.kernel is False and not event.per_second and re.search("clock|cycles", event.name):
        return ["--all-user"]
    # Some kernels refuse an ordinary user any event whose stacks might enter the kernel.
    refused = os.geteuid() and not event.per_second and not options.kernel
    unwanted = not event.in_kernel or options.kernel is False
    return ["--user-callchains"] if unwanted or refused else []


def family_of(target: Tracker, *, welcoming: bool = True, described_anew: bool = False) -> Family:
    newcomers = target.follows if welcoming else None
    arrivals = newcomers.arrivals() if newcomers else ()
    target.refresh()
    if target.everyone_but is None:
        family = Family(() if described_anew else target.members.keys() - {target.keeper})
        if described_anew:
            found = [described(Arrival(one.pid, one.name, 0)) for one in target.living]
            now_ns = time.monotonic_ns()
            family.expect(arrival._replace(since_ns=now_ns) for arrival in found)
        if newcomers:
            family.welcome(arrivals, newcomers.catch_up)
        return family
    table = procfs.processes()
    helpers = {pid for pid, process in table.items() if process.parent == os.getpid()}
    return Family(target.everyone_but | helpers, inverted=True)
