"""Names the kind of each wait, and tells waiting for work from waiting within it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from profremote.contract.findings import Finding, of_samples
from profremote.profile.model import WAITING_TIME, Labels, Profile, Table
from profremote.profile.waits import ROW_LOCK, TABLE_LOCK
from profremote.recorder.checks import advice
from profremote.recorder.checks.hindrances import Span, hindering_stacks
from profremote.recorder.checks.wait_causes import cause_of
from profremote.recorder.checks.wait_signs import (
    DISK,
    JVM_THREAD,
    LOCK,
    NOT_SAMPLED,
    PREEMPTED,
    SLEEP,
    Caller,
    Signs,
)

_UNSAMPLED_NOTED, _UNSAMPLED_DEGRADES = 0.02, 0.2
_PREEMPTED_NOTED = 0.25
_Key = tuple[int, int]
"""A wait's labels and stack."""


def signs_of(profile: Profile, stack: Sequence[int]) -> Signs:
    frames = map(profile.frames.__getitem__, stack)
    return Signs.of(
        [Caller(one.function, profile.modules[one.module].name, one.inlined) for one in frames]
    )


def judge(profile: Profile) -> list[Finding]:
    """Settles the waits for good, now that the frames have their names."""
    if WAITING_TIME not in profile.metrics:
        return []
    rounds = (one for recording in profile.recordings for one in recording.rounds)
    return settle(profile, [(one.start_ns, one.start_ns + one.elapsed_ns) for one in rounds])


def settle(profile: Profile, rounds: Sequence[tuple[int, int]]) -> list[Finding]:
    """Sets `state`, `cause` and `idle`. It starts from the kernel's kind of wait, and with `idle`
    for a thread that hardly ran: as `timed_waits` has them, or else the labels."""
    samples = profile.samples
    rows = [row for row, labels in enumerate(samples.labels) if profile.labels[labels].state]
    unsettled = cache(
        lambda number, state, quiet: profile.labels.intern(
            profile.labels[number]._replace(state=state, idle=quiet)
        )
    )
    for row in rows:
        number = samples.labels[row]
        if timed := profile.timed_waits.get(
            (profile.labels[number].tid, samples.time_ns[row] or 0)
        ):
            samples.labels[row] = unsettled(number, timed.state, timed.quiet)
    signs = {
        stack: signs_of(profile, profile.stacks[stack])
        for stack in {samples.stack[row] for row in rows}
    }
    settled, seems_idle = {}, set()
    for key in {(samples.labels[row], samples.stack[row]) for row in rows}:
        labels, sign = profile.labels[key[0]], signs[key[1]]
        state = labels.state
        cause = "" if sign.for_work else cause_of(state, sign)
        if state == PREEMPTED:
            idle = False
        elif sign.for_work or JVM_THREAD.match(labels.thread):
            idle = True
        elif state == DISK:
            idle = False
        elif sign.lock or cause in (ROW_LOCK, TABLE_LOCK):
            state, idle = LOCK, False
        elif cause:
            idle = False
        else:
            state, idle = SLEEP if sign.sleep else state, labels.idle and sign.shallow
            if idle:
                seems_idle.add(key)
        settled[key] = labels._replace(state=state, idle=idle, cause=cause)
    for key in _hindering(profile, settled, seems_idle, signs, rounds):
        settled[key] = settled[key]._replace(idle=False)
    if len(rows) == len(samples) and all(labels.idle for labels in settled.values()):
        settled = {key: labels._replace(idle=False) for key, labels in settled.items()}
        found = [of_samples.ALL_IDLE()] if rows else []
    else:
        found = []
    numbers = {key: profile.labels.intern(labels) for key, labels in settled.items()}
    for row in rows:
        samples.labels[row] = numbers[samples.labels[row], samples.stack[row]]
    _drop_unused_labels(profile)
    return [*found, *_shares(profile, {stack for stack, one in signs.items() if not one.sampled})]


def _drop_unused_labels(profile: Profile) -> None:
    """The page would offer their states, though no sample has them."""
    used = {old: new for new, old in enumerate(sorted(set(profile.samples.labels)))}
    profile.labels = Table(map(profile.labels.__getitem__, used))
    profile.samples.labels = list(map(used.__getitem__, profile.samples.labels))


def _hindering(
    profile: Profile,
    settled: Mapping[_Key, Labels],
    seems_idle: set[_Key],
    signs: Mapping[int, Signs],
    rounds: Sequence[tuple[int, int]],
) -> list[_Key]:
    """Those of `seems_idle` for which other threads wait."""
    samples = profile.samples
    lengths = samples.weights[profile.metrics.index(WAITING_TIME)]
    by_round: dict[int, list[Span]] = defaultdict(list)
    for key, start_ns, length in zip(zip(samples.labels, samples.stack), samples.time_ns, lengths):
        if seems_idle and (labels := settled.get(key)) and labels.state != PREEMPTED:
            sign, on_futex = signs[key[1]], labels.state == LOCK
            span = Span(
                start_ns or 0,
                (start_ns or 0) + length,
                labels.pid,
                labels.tid,
                key[1],
                seems_idle=key in seems_idle,
                on_futex=on_futex,
                for_lock=sign.lock and not labels.idle,
                held_up=sign.join or (on_futex and not labels.idle),
            )
            by_round[labels.round].append(span)
    found: set[tuple[int, int]] = set()
    for index, (start_ns, end_ns) in enumerate(rounds):
        found |= hindering_stacks(by_round[index], start_ns, end_ns)
    return [key for key in seems_idle if (settled[key].pid, key[1]) in found]


def _shares(profile: Profile, unsampled_stacks: set[int]) -> Iterator[Finding]:
    samples = profile.samples
    time: Counter[str] = Counter()
    kept_from_cpu: Counter[str] = Counter()
    for stack, index, weight in zip(samples.stack, samples.labels, samples.weights[0]):
        labels = profile.labels[index]
        if not labels.idle:
            time["all"] += weight
            time[labels.state] += weight
            kept_from_cpu[labels.process] += weight * (labels.state == PREEMPTED)
            time[NOT_SAMPLED] += weight * (stack in unsampled_stacks)
    unsampled, preempted = (time[key] / (time["all"] or 1) for key in (NOT_SAMPLED, PREEMPTED))
    if unsampled >= _UNSAMPLED_NOTED:
        fix = "Record for longer, so that more kinds of wait get a stack."
        if rights := advice.gain_right_to_trace():
            fix = f"{rights} Then the stacks of threads that are already blocked can be read."
        yield of_samples.WAITS_NOT_SAMPLED(
            share=unsampled, frame=NOT_SAMPLED, fix=fix, worse=unsampled >= _UNSAMPLED_DEGRADES
        )
    if preempted >= _PREEMPTED_NOTED:
        process = kept_from_cpu.most_common(1)[0][0] or "the target"
        yield of_samples.CPU_CONTENTION(share=preempted, process=process)
