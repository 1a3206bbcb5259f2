"""Compares the sampled time with the CPU time that the kernel counted for the target."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from profremote.contract.findings import Finding, of_samples
from profremote.contract.options import Options
from profremote.contract.wording import worded
from profremote.profile.comparison.kernel_time import is_kernel_only
from profremote.profile.model import CPU_CHECK, CPU_TIME, Profile
from profremote.recorder.checks import advice
from profremote.recorder.checks.capture import Capture
from profremote.recorder.journal import Journal
from profremote.system import procfs
from profremote.text import plural
from profremote.units import NS_PER_SECOND, format_duration

_IDLE_SHARE = 0.1
_CLOCK_MONOTONIC_COARSE = 6
TIMER_TICK_NS = time.clock_getres(_CLOCK_MONOTONIC_COARSE) * NS_PER_SECOND
_UNUSABLE_COVERAGE = 0.25
_SPLIT_BIAS = 0.2
_MOST_UNCHARGED = 0.5
_WAKING_NS_A_SWITCH = 6000
_SLOWEST_WAKING_NS_A_SWITCH = 20_000
_MOST_WAKING_ON_THREADS = 0.1
_MOST_HARMLESS_FACTOR = 1.1
_MOST_OVERCOUNTED = 0.8
_USE_THE_CLOCK = worded("Leave out {--event}; cpu-clock measures time itself.")
_TRUST_SHARES = "Trust the shares rather than the times. Look for CPU steal on a virtual machine."
_SLOW_WAKING = "the rest may be the time to wake a CPU after each wait, which no sample can see"
_OFF_IN_SWITCHES = (
    "an event on a thread is off during each context switch, and misses very brief threads"
)
_LOOK_AT_WAKE_UPS = (
    "The samples show the target's own code. To save the rest, make it wait less often."
)


class Usage(NamedTuple):
    """The target's time by the kernel's accounting, over all rounds."""

    user_ns: int
    system_ns: int
    elapsed_ns: int
    exact: bool
    rounds: int
    uncharged_ns: int = 0
    idle_ns: int = 0
    switches: int = 0

    @classmethod
    def of(cls, journal: Journal) -> Usage | None:
        rounds = journal.rounds
        if any(notes.user_ns is None for notes in rounds):
            return None
        return cls(
            sum(notes.user_ns or 0 for notes in rounds),
            sum(notes.system_ns or 0 for notes in rounds),
            sum(notes.end_ns - notes.start_ns for notes in rounds),
            all(notes.exact for notes in rounds),
            len(rounds),
            sum(notes.uncharged_ns for notes in rounds),
            sum(notes.idle_ns for notes in rounds),
            sum(notes.switches for notes in rounds),
        )

    @property
    def cpu_ns(self) -> int:
        return self.user_ns + self.system_ns

    @property
    def slowest_waking_ns(self) -> int:
        """Too much to allow in silence, but some virtual machines do take that long.

        A CPU need not be idle for it: one that runs another thread must be interrupted first.
        """
        return min(self.switches * _SLOWEST_WAKING_NS_A_SWITCH, self.idle_ns + self.system_ns)

    @property
    def hardly_ran(self) -> bool:
        return self.elapsed_ns >= NS_PER_SECOND and self.cpu_ns < _IDLE_SHARE * self.elapsed_ns


def format_ns(ns: float) -> str:
    return format_duration(ns / NS_PER_SECOND)


def sampling_variance(profile: Profile, column: int) -> float:
    """Of the column's sum. Unequal weights make it larger than equal ones would."""
    rows = zip(profile.samples.weights[column], profile.samples.count)
    return sum(weight * weight / (count or 1) for weight, count in rows)


def check_cpu_time(capture: Capture, usage: Usage, options: Options) -> Iterator[Finding]:
    """Also puts the comparison among the recording's details."""
    profile, recording = capture.profile, capture.profile.recordings[0]
    column = profile.metrics.index(CPU_TIME)
    sampled = sum(profile.samples.weights[column])
    kind, expected = "user", usage.user_ns
    if is_kernel_only(recording):
        kind, expected = "system", usage.system_ns
    elif recording.kernel_recorded or capture.includes_system_time:
        kind, expected = "CPU", usage.cpu_ns
    allowed = _Allowances.of(capture, usage, kind, expected)

    gap = expected - sampled
    comparison = (
        f"{format_ns(sampled)} sampled, {format_ns(expected)} of {kind} time by the kernel's count"
    )
    born = plural(capture.processes_born, "process", "processes")
    lives_ns = capture.processes_born * TIMER_TICK_NS / 2
    missed_lives = (
        capture.per_process and gap > allowed.usual + allowed.waking and lives_ns > gap / 4
    )
    recording.details[CPU_CHECK] = comparison
    if (
        sampled
        and allowed.usual + allowed.waking < gap < capture.skipped_ns
        and not capture.lost_share
    ):
        yield _make_good_late_timer(profile, column, expected, comparison)
    elif missed_lives or gap > allowed.usual + allowed.waking + allowed.short:
        may_be_waking = gap < allowed.usual + usage.slowest_waking_ns
        cause, fix = _cause(capture, options, born if missed_lives else "", may_be_waking)
        too_few = sampled + allowed.chance < _UNUSABLE_COVERAGE * (expected - allowed.untimed)
        useless = too_few and cause != _SLOW_WAKING
        yield of_samples.MISSING_CPU_TIME(
            share=sampled / expected, comparison=comparison, cause=cause, fix=fix, worse=useless
        )
    elif gap > 0 and kind == "user" and allowed.untimed > max(allowed.usual, allowed.waking):
        recording.details[CPU_CHECK] += f", which is too high for {born} with short lives"
    elif gap > allowed.usual and allowed.waking > gap / 2:
        recording.details[CPU_CHECK] += ", which includes waking its CPU after each wait"
    elif not usage.exact and -gap > allowed.usual + allowed.over:
        recording.details[CPU_CHECK] += ", which lacks the last moments of processes that ended"
    elif -gap > allowed.usual + allowed.over:
        fix = _USE_THE_CLOCK if "cycles" in recording.event else _TRUST_SHARES
        yield of_samples.EXCESS_CPU_TIME(comparison=comparison, fix=fix)


class _Allowances(NamedTuple):
    """How far the samples may be from the kernel's count. docs/verdict.md has the measurements."""

    chance: float
    usual: float
    waking: float
    untimed: float
    short: float
    over: float

    @classmethod
    def of(cls, capture: Capture, usage: Usage, kind: str, expected: int) -> _Allowances:
        variance = sampling_variance(capture.profile, capture.profile.metrics.index(CPU_TIME))
        untimed = bias = 0.0
        if kind != "CPU":
            # The kernel's total is exact but for /proc's rounding. Its split into user and system
            # time comes from timer ticks, and a process that no tick hits counts as user time
            # alone. A busy scheduler switches at ticks, so that they are not a fair sample.
            variance += TIMER_TICK_NS * usage.user_ns * usage.system_ns / (usage.cpu_ns or 1)
            lives_ns = capture.processes_born * TIMER_TICK_NS / 2
            untimed = min(lives_ns, _MOST_OVERCOUNTED * usage.user_ns)
            bias = _SPLIT_BIAS * min(usage.user_ns, usage.system_ns)
        rounding = 2 * procfs.TICK_NS * math.sqrt(usage.rounds)
        chance = math.hypot(3 * math.sqrt(variance), rounding)
        usual = math.hypot(chance, capture.time_tolerance * expected)
        # The kernel charges a thread from the moment that it is woken, while its CPU is still idle.
        waking_ns = min(usage.switches * _WAKING_NS_A_SWITCH, usage.system_ns, usage.idle_ns)
        waking = waking_ns * expected / (usage.cpu_ns or 1)
        if capture.per_process:  # Its events also miss the switches, which are the target's work.
            waking = min(waking, _MOST_WAKING_ON_THREADS * expected)
        # A timer goes on while the CPU is stolen or serves interrupts, which the kernel leaves out.
        uncharged = min(usage.uncharged_ns, _MOST_UNCHARGED * expected)
        short, over = (0, untimed) if kind == "system" else (untimed, 0)
        return cls(chance, usual, waking, short, bias + short, bias + over + uncharged)


def _make_good_late_timer(profile: Profile, column: int, expected: int, comparison: str) -> Finding:
    """A tick that comes very late may find the CPU idle again, and its time then goes to none."""
    running = profile.samples.weights[column].copy()
    factor = expected / sum(running)
    for weights in profile.samples.weights:
        weights[:] = (round(one * factor) if ns else one for one, ns in zip(weights, running))
    profile.recordings[0].details[CPU_CHECK] += "; the times are scaled to that"
    return of_samples.LATE_TIMER(
        share=1 - 1 / factor, comparison=comparison, worse=factor > _MOST_HARMLESS_FACTOR
    )


def _cause(
    capture: Capture, options: Options, short_lived: str, may_be_waking: bool
) -> tuple[str, str]:
    """With its fix."""
    recording, whole_cpus = capture.profile.recordings[0], advice.see_every_thread(options)
    if options.profiler != "perf":  # Beside perf, py-spy changes no total.
        return f"{recording.profiler} missed a thread, a process or its timer", advice.USE_PERF
    if capture.threads_left_out:
        left_out = plural(capture.threads_left_out, "thread")
        return f"perf could not be attached to {left_out} more", whole_cpus
    if capture.lost_share >= capture.time_tolerance:
        return "the kernel dropped samples", "See the finding lost_samples."
    if short_lived:
        return f"{short_lived} were born, and the last moments of each were missed", whole_cpus
    if capture.per_process and may_be_waking:
        return _OFF_IN_SWITCHES, whole_cpus
    if capture.per_process:
        return "threads were missed, or ran too briefly to be sampled", whole_cpus
    if "cycles" in recording.event:
        return "the counter was held up, or the clock speed varied", _USE_THE_CLOCK
    if capture.in_cgroup:
        return "a part of the target may have left its cgroup", whole_cpus
    if may_be_waking:
        return _SLOW_WAKING, _LOOK_AT_WAKE_UPS
    return "perf was held up, or its timer did not fire as it should", "Record again."
