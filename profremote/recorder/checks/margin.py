"""How far a function's share may be from the truth, by chance and by what was not seen."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from itertools import compress

from profremote.contract import py_spy
from profremote.contract.findings import Finding, of_samples
from profremote.contract.options import Options
from profremote.contract.wording import option, worded
from profremote.profile.filters import without_idle
from profremote.profile.model import CPU_TIME, HELD, WAITING_TIME, WALL_TIME, Profile
from profremote.recorder.checks import advice
from profremote.recorder.checks.capture import Capture
from profremote.recorder.checks.cpu_time import Usage, sampling_variance
from profremote.text import plural
from profremote.units import NS_PER_SECOND

ENOUGH_SAMPLES, PLENTY_OF_SAMPLES = 50, 400
_POINTS_FOR_ONE_SAMPLE = 98  # Of a half share, in 95 runs of 100.
_MOST_POINTS_BY_CHANCE = _POINTS_FOR_ONE_SAMPLE / math.sqrt(ENOUGH_SAMPLES)
_MOST_POINTS = 20
"""With the allowances for what may have gone wrong."""
_POINTS_IF_ALL_GUESSED = 50
_UNSAMPLED_NOTED, _UNSAMPLED_DEGRADES = 0.02, 0.05
_PULLED_POINTS, _PULLED_NOTED = 9, 3  # See docs/verdict.md.
_PULLING_PERIOD_NS, _PULLED_SWITCHES_A_SECOND = 700_000, 5000
_FASTEST_ADVISED = 4000
_TOO_FAST = of_samples.THROTTLED, of_samples.LOST_SAMPLES, of_samples.RATE_LOWERED


def check_margin(capture: Capture, usage: Usage | None, options: Options) -> Iterator[Finding]:
    """Also puts the margin among the recording's details. A wait that was timed and has its own
    stack makes no share uncertain."""
    if capture.profile.metrics[0] == HELD:  # Its mode knows which samples were left to chance.
        return
    by_waits = sum(of_waits := _points_by_waits(capture.profile))
    profile, column = _sampled_part(capture.profile)
    if column is None or not (variance := sampling_variance(profile, column)):
        if by_waits:
            margin = _state_margin(profile, by_waits)
            if by_waits > _MOST_POINTS_BY_CHANCE:
                yield _wide_margin(margin, profile, options, *of_waits)
        return
    total = sum(profile.samples.weights[0])
    worth = total**2 / variance
    unsampled = capture.unsampled_ns / (total + capture.unsampled_ns)
    chance = math.hypot(_POINTS_FOR_ONE_SAMPLE / math.sqrt(worth or 1), by_waits)
    pulled = _PULLED_POINTS * _weight_that_may_pull(profile, column, usage) / total
    points = chance + pulled + 100 * unsampled
    margin = _state_margin(profile, points + 100 * capture.lost_share)
    is_flawed = worth < ENOUGH_SAMPLES or unsampled >= _UNSAMPLED_DEGRADES
    # Without waits, only `pulled` could make it wide, and any busy host adds that to a brief run.
    if by_waits and (chance > _MOST_POINTS_BY_CHANCE or points >= _MOST_POINTS) and not is_flawed:
        yield _wide_margin(margin, capture.profile, options, *of_waits)
    if worth < PLENTY_OF_SAMPLES:
        count = sum(compress(profile.samples.count, profile.samples.weights[column]))
        samples = plural(count, "sample") + " of unequal weight" * (count > 2 * worth)
        if column:
            whole = plural(profile.sample_count, "sample")
            samples = f"only {count:,} of the {whole} taken while threads ran"
        at_its_limit = any(one.is_a(*_TOO_FAST) for one in capture.profile.verdict.findings)
        fix = _more_samples(options, worth, at_its_limit or bool(usage and usage.hardly_ran))
        yield of_samples.FEW_SAMPLES(
            samples=samples, margin=margin, fix=fix, worse=worth < ENOUGH_SAMPLES
        )
    if pulled >= _PULLED_NOTED:
        yield of_samples.PULLED_IN_STEP(points=pulled)
    if unsampled >= _UNSAMPLED_NOTED:
        yield of_samples.SHORT_LIVES(
            threads=plural(capture.short_lives, "thread"),
            target=profile.recordings[0].target or "the target",
            share=unsampled,
            fix=advice.see_every_thread(options),
            worse=unsampled >= _UNSAMPLED_DEGRADES,
        )


def _sampled_part(profile: Profile) -> tuple[Profile, int | None]:
    """With the column of the weights that a timer sampled, if any."""
    if profile.recordings[0].profiler == py_spy.NAME:  # It samples waits too.
        return without_idle(profile), 0
    if profile.metrics[0] not in (WALL_TIME, WAITING_TIME):
        return profile, 0
    if profile.metrics[0] == WAITING_TIME or CPU_TIME not in profile.metrics:
        return profile, None
    return without_idle(profile), profile.metrics.index(CPU_TIME)


def _wide_margin(
    margin: str, profile: Profile, options: Options, by_chance: float, by_guesses: float
) -> Finding:
    """No length of recording helps against the guesses."""
    fix = _longer(options) + "."
    if any(one.burst for one in profile.timed_waits.values()):
        timed = worded("{--scope process}, which times every wait at a few microseconds each.")
        if advice.accepts(options, scope="process"):
            fix = f"Use {timed}" if by_guesses > by_chance else f"{_longer(options)}, or {timed}"
    return of_samples.WIDE_MARGIN(margin=margin, fix=fix)


def _longer(options: Options) -> str:
    return worded("Use a longer {--duration}") if options.fixed_duration else "Use more work"


def _state_margin(profile: Profile, points: float) -> str:
    margin = f"{math.ceil(10 * points) / 10:g}" if points < 5 else f"{round(min(points, 100))}"
    profile.recordings[0].details["Margin"] = f"a share is right to {margin} points, 19 times in 20"
    return margin


def _points_by_waits(profile: Profile) -> tuple[float, float]:
    """By chance, and by the stacks that are guessed for waits in the run queue.

    Threads often wait for the same thing, so all that a burst saw counts as one sample. So does
    all the time that a stack was lent to."""
    if not profile.timed_waits:
        return 0, 0
    unsure: Counter[int] = Counter()
    shared_ns: Counter[tuple[int, int]] = Counter()
    sharers: Counter[tuple[int, int]] = Counter()
    samples, total, queued = profile.samples, 0, 0
    for number, time_ns, weight in zip(samples.labels, samples.time_ns, samples.weights[0]):
        if not (labels := profile.labels[number]).idle:
            total += weight
            if labels.state and (timed := profile.timed_waits.get((labels.tid, time_ns or 0))):
                unsure[timed.burst] += timed.unsure_ns
                queued += weight * timed.queued
                if timed.sighting:
                    shared_ns[timed.sighting] += weight
                    sharers[timed.sighting] += timed.lengths.count
    lent = (ns - ns / sharers[one] for one, ns in shared_ns.items())
    chance = _POINTS_FOR_ONE_SAMPLE * math.hypot(*unsure.values(), *lent)
    return chance / (total or 1), _POINTS_IF_ALL_GUESSED * queued / (total or 1)


def _weight_that_may_pull(profile: Profile, column: int, usage: Usage | None) -> int:
    """That of the fast samples, on a host whose threads wake at a like rate."""
    if not usage or profile.metrics[column] != CPU_TIME:
        return 0
    if usage.switches * NS_PER_SECOND < _PULLED_SWITCHES_A_SECOND * usage.elapsed_ns:
        return 0
    return sum(weight for weight in profile.samples.weights[column] if weight < _PULLING_PERIOD_NS)


def _more_samples(options: Options, worth: float, no_faster: bool) -> str:
    fix = _longer(options)
    if not options.has_trigger:  # A schedule refuses the two together.
        rounds = math.ceil(2 * options.repeat * PLENTY_OF_SAMPLES / (worth or 1))
        fix += ", or " + option("repeat", min(rounds, 1000))
    may_rise = 0 < options.frequency < _FASTEST_ADVISED and advice.accepts(
        options, frequency=options.frequency + 1
    )
    if not no_faster and (may_rise or options.lookback):
        fix += worded(", or a higher {--frequency}")
    return fix + "."
