"""Records one round's waits: each switch, or bursts of them while there are too many."""

from __future__ import annotations

import os
import time
from functools import partial
from pathlib import Path

from profremote.contract.findings import Problem
from profremote.contract.options import Options
from profremote.contract.wording import option, worded
from profremote.errors import ProfremoteError
from profremote.recorder.profilers.base import Progress
from profremote.recorder.profilers.perf.notes import WaitNotes
from profremote.recorder.profilers.perf.sampling import plan
from profremote.recorder.profilers.perf.sampling import scope as scopes
from profremote.recorder.profilers.perf.sampling.process import PerfProcess, Placement, attached
from profremote.recorder.profilers.perf.sampling.sampler import family_of
from profremote.recorder.profilers.perf.sampling.scope import CPU, PROCESS, Scope
from profremote.recorder.profilers.perf.stream.records import Layout
from profremote.recorder.profilers.perf.stream.sieve import Family
from profremote.recorder.profilers.perf.stream.spool import SpoolWriter, spool_path
from profremote.recorder.profilers.perf.tool import PerfTool
from profremote.recorder.profilers.perf.waits.bursts import Bursts
from profremote.recorder.profilers.perf.waits.latecomers import Latecomers
from profremote.recorder.profilers.perf.waits.load import Gauge
from profremote.recorder.profilers.perf.waits.rings import Rings
from profremote.recorder.profilers.perf.waits.snapshots import Snapshots, turn_of
from profremote.recorder.profilers.perf.waits.stacks import (
    STRANGERS_PER_OWN_STACK,
    BurstStacks,
    Stacks,
)
from profremote.recorder.profilers.perf.waits.switches import SwitchSieve
from profremote.recorder.target.accounting import Tracker
from profremote.system import procfs

MOST_SWITCHES_PER_SECOND = 500_000
_RATE_SECONDS = 1.0
_FRAME_POINTER_STACK_BYTES = 65536


class WaitRecording:
    def __init__(
        self,
        tool: PerfTool,
        options: Options,
        prefix: Path,
        target: Tracker,
        wide: Scope | None,
        model: Layout,
    ) -> None:
        """`wide` is for a target with too many threads, where this user may record CPUs.
        `model` is of the sampler's stacks."""
        self._model = model
        self._wide = wide
        self._tool = tool
        self._options = options
        self._prefix = prefix
        self._target = target
        self._pids = [process.pid for process in target.living]
        self._timers: list[PerfProcess] = []
        """They record the switches, in turn with `_bursts`."""
        self._later: list[Latecomers] = []
        """One beside each timer."""
        self._bursts: list[Bursts] = []
        self._in_bursts = False
        self._stacks = Stacks(tool, options, self._path)
        self._snapshots: Snapshots | None = None
        self._scope = Scope(CPU)
        """Where waits are timed, or would be."""
        self._buffer_bytes = plan.waits_buffer_bytes(options)
        self._may_sample = bool(wide and options.scope != PROCESS and turn_of(*[os.getpid()] * 2))
        self._gauge = Gauge(target)
        self._switch_count = self._rate = 0.0
        """Of the switches that were timed."""
        self._rated = time.monotonic()

    @property
    def commands(self) -> list[list[str]]:
        return [perf.command for perf in (*self._timers[:1], *self._stacks.perfs[:1])]

    @property
    def notes(self) -> WaitNotes:
        lost = sum(perf.sieve.lost for perf in self._switch_perfs)
        widened = ", and from the first new process on all CPUs" * any(
            one.perf for one in self._later
        )
        return self._notes._replace(
            lost=lost + sum(one.rings.overflows for one in self._bursts),
            scope=self._notes.scope + widened,
            later_threads=[one.threads for one in self._later],
        )

    def arm(self) -> None:
        """Everything runs from now, so that a wait that spans the start is known either way."""
        scope = self._scope = self._choose_scope()
        if self._may_sample:
            self._gauge.read_first(self._options.fixed_duration)
        if rings := self._rings_if_due():
            scope = Scope(CPU)
        self._expect_latecomers(scope)
        if not rings:
            placement = Placement(scope, self._buffer_bytes)
            self._timers = [self._spawn_switches(placement)]
            self._stacks.spawn(placement)
            self._timers = [attached(self._timers[0], self._spawn_switches)]
            self._timers[0].sieve.family = self._family(scope, welcoming=scope.kind == CPU)
            self._stacks.attach(self._family(scope))
        since_ns = time.monotonic_ns()
        states = (
            (pid, tid, procfs.read(f"{pid}/task/{tid}", "stat").rpartition(") ")[2][:1])
            for pid, tid in procfs.threads_of(self._pids)
        )
        threads = [(pid, tid, state != "R") for pid, tid, state in states if state not in "ZX"]
        self._notes = WaitNotes(self._prefix.name, since_ns, threads, 0, scope.describe("waits"))
        size = plan.stack_copy_bytes(self._options) or _FRAME_POINTER_STACK_BYTES
        self._snapshots = Snapshots(self._path("snapshots"), size, self._pids)
        self._snapshots.take_all()
        if rings:
            self._begin_bursts(rings)

    def poll(self) -> None:
        assert self._snapshots
        living = [process.pid for process in self._target.living]
        # perf gives up if a listed process has ended, so the newest are left to the snapshots.
        steady = sorted(set(living) & set(self._pids))
        self._pids = self._snapshots.pids = living
        now = time.monotonic()
        self._measure(now)
        if self._in_bursts:
            if living and not self._gauge.load.is_heavy:
                self._time_again()
            return
        stacks, timer, later = self._stacks, self._timers[-1], self._later[-1].perf
        stacks.poll(now)
        if stacks.misses_some:
            self._snapshots.keep_taking()
        if not (later or (timer.running and (steady or self._is_wide))):
            return
        if rings := self._rings_if_due():
            self._begin_bursts(rings)
        elif later and stacks.perfs[-1].placement.scope.kind != CPU:
            self._replace_stacks(Scope(CPU))
            self._snapshots.keep_taking()  # For the waits that have begun already.
        elif stacks.is_unfit(self._rate, now):
            scope = stacks.perfs[-1].placement.scope
            if scope.kind == PROCESS:
                scope = (
                    scope._replace(pids=steady) if self._fits_on_threads() else self._wide or scope
                )
            self._replace_stacks(scope)
        for perf in filter(None, (timer, later)):
            perf.nudge()

    def progress(self) -> Progress:
        snapshots, failure = self._snapshots, self._timers[-1].failure if self._timers else None
        failure = failure or (self._later[-1].failure if self._later else None)
        if self._in_bursts:
            failure = failure or self._bursts[-1].failure
        elif self._rate > MOST_SWITCHES_PER_SECOND and not self._may_sample:
            who = "host" if self._is_wide else "target"
            cause = f"the {who} switches {self._rate:,.0f} times a second, and the limit for "
            cause += option("mode", self._options.mode) + f" is {MOST_SWITCHES_PER_SECOND:,}"
            fix = worded("Leave out {--mode}, or record while the target switches less.")
            failure = Problem(cause, fix)
        return Progress(
            sum(perf.sieve.own_samples for perf in self._stacks.perfs)
            + sum(one.stacks.count for one in self._bursts)
            + (snapshots.count if snapshots else 0),
            sum(perf.raw_bytes for perf in self._perfs)
            + sum(one.spool.size + one.stacks.spool.size for one in self._bursts)
            + (snapshots.spool.size if snapshots else 0),
            failure,
        )

    def end(self) -> None:
        for later in self._later:
            later.close()
        for bursts in self._bursts:
            bursts.end()
        for perf in self._perfs:
            perf.end()

    def finish(self) -> None:
        for bursts in self._bursts:
            bursts.finish()
        if self._snapshots:
            self._snapshots.close()
        for perf in self._perfs:
            perf.finish()

    @property
    def _perfs(self) -> list[PerfProcess]:
        return [*self._switch_perfs, *self._stacks.perfs]

    @property
    def _switch_perfs(self) -> list[PerfProcess]:
        return [*self._timers, *(one.perf for one in self._later if one.perf)]

    @property
    def _is_wide(self) -> bool:
        return self._scope.kind != PROCESS

    def _expect_latecomers(self, scope: Scope) -> None:
        newcomers = None if scope.kind == CPU else self._target.follows
        spawn = partial(self._spawn_switches, name="later")
        self._later.append(Latecomers(newcomers, spawn, self._buffer_bytes))

    def _measure(self, now: float) -> None:
        timed = 0.0
        for perf in self._switch_perfs:
            assert isinstance(perf.sieve, SwitchSieve)
            timed += perf.sieve.switches + perf.sieve.other_switches / STRANGERS_PER_OWN_STACK
        has_ended = self._in_bursts or not self._stacks.perfs[-1].running
        if has_ended or now - self._rated >= _RATE_SECONDS:
            self._rate = (timed - self._switch_count) / (now - self._rated)
            self._switch_count, self._rated = timed, now
        self._gauge.read(
            timed + sum(one.turns for one in self._bursts),
            lags=self._may_sample and not self._in_bursts,
            with_strangers=self._in_bursts and self._is_wide,
        )

    def _rings_if_due(self) -> Rings | None:
        if not (self._pids and self._may_sample and self._gauge.load.is_heavy):
            return None
        copied = plan.stack_copy_bytes(self._options)
        period = BurstStacks.first_period(self._gauge.rate)
        try:
            return Rings(self._buffer_bytes, self._model, copied, period)
        except OSError:
            self._may_sample = False
            return None

    def _begin_bursts(self, rings: Rings) -> None:
        """Events on threads cost at each switch even while they are off, so all of those go."""
        assert self._snapshots
        family, number = family_of(self._target), len(self._bursts)
        stacks = BurstStacks(self._path("stacks-of-bursts", number), rings)
        self._later[-1].close()
        self._bursts.append(
            Bursts(self._path("bursts", number), rings, self._snapshots, family, stacks)
        )
        self._in_bursts = True
        self._bursts[-1].start()
        for perf in self._perfs:
            perf.end()
        for perf in self._perfs:
            perf.finish()

    def _time_again(self) -> None:
        self._target.refresh()
        placement = Placement(self._choose_scope(), self._buffer_bytes)
        try:
            timer = attached(self._spawn_switches(placement), self._spawn_switches)
        except ProfremoteError:  # Bursts will do.
            self._gauge.load.is_heavy = True
            return
        scope = self._scope = timer.placement.scope
        self._expect_latecomers(scope)
        timer.sieve.family = self._family(scope, welcoming=scope.kind == CPU)
        self._timers.append(timer)
        self._bursts[-1].finish()
        self._in_bursts, self._rate = False, self._gauge.rate
        self._stacks.replace(timer.placement, self._family(scope), self._rate)
        assert self._snapshots
        self._snapshots.keep_taking()

    def _replace_stacks(self, scope: Scope) -> None:
        placement = self._stacks.perfs[-1].placement._replace(scope=scope)
        self._stacks.replace(placement, self._family(scope), self._rate)

    def _choose_scope(self) -> Scope:
        """Events on threads cost other processes nothing, and spend no stacks on them."""
        newcomers = self._target.follows
        if newcomers and (newcomers.came.is_set() or not self._target.living):
            return Scope(CPU)
        if self._fits_on_threads() and self._options.scope != CPU:
            return scopes.on_processes(self._target.living)
        if self._wide:
            return self._wide
        raise ProfremoteError(
            f"The target has {scopes.thread_count(self._target.living):,} threads, and on this "
            f"host perf can follow the waits of {scopes.threads_per_perf(1):,} without root.",
            worded("Run with sudo, or leave out {--mode}."),
            code="too_many_threads",
        )

    def _fits_on_threads(self) -> bool:
        """With root, far below the limit: attaching takes time, and more threads may come."""
        share = 0.25 if self._wide else 1
        return scopes.thread_count(self._target.living) <= share * scopes.threads_per_perf(1)

    def _family(self, scope: Scope, *, welcoming: bool = True) -> Family:
        if scope.kind == PROCESS:
            return Family((), inverted=True)
        return family_of(self._target, welcoming=welcoming)

    def _spawn_switches(self, placement: Placement, name: str = "switches") -> PerfProcess:
        path = self._path(name, len(self._bursts))
        sieve = SwitchSieve(SpoolWriter(path), placement.scope.kind != PROCESS)
        return PerfProcess(self._tool, ["-e", "dummy:u", "--switch-events"], placement, sieve)

    def _path(self, name: str, number: int = 0) -> Path:
        return spool_path(self._prefix, name, number)
