"""Puts the waits into the profile, each with the stack that perf unwound for it."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence

from profremote.contract.findings import Finding, of_samples
from profremote.profile.model import (
    CPU_TIME,
    KERNEL,
    WAITING_TIME,
    WALL_TIME,
    Frame,
    Labels,
    Module,
    Profile,
    Samples,
)
from profremote.profile.wait_lengths import TimedWait
from profremote.recorder.checks import advice, wait_signs, waiting
from profremote.recorder.profilers.base import Window
from profremote.recorder.profilers.perf.stream.replay import Replay
from profremote.recorder.profilers.perf.waits.load import (
    COST_OF_A_WAIT_NS,
    HARMLESS_WAITS_PER_SECOND,
)
from profremote.recorder.profilers.perf.waits.source import GUESSES, WaitSource
from profremote.recorder.profilers.perf.waits.stacks import STACKS_PER_SECOND
from profremote.recorder.profilers.perf.waits.weights import Sighting, Wait, Waits
from profremote.symbols.weights import C_LIBRARIES
from profremote.text import plural
from profremote.units import NS_PER_SECOND, format_duration

_QUIET_SHARE = 0.01
_COST_NOTED, _COST_DEGRADES = 0.1, 0.3


def add_waits(profile: Profile, replay: Replay, windows: Sequence[Window]) -> None:
    """Takes a profile of running samples and sightings, all in its first metric. The waits are
    settled by perf's names, for the checks that come next; better names settle them again."""
    origin, mixed = windows[0].start_ns, profile.samples
    sources, with_running = replay.waits, replay.with_running
    wanted = {wait.sighting for source in sources for wait in source.waits.rows}
    wanted |= {
        (tid, time_ns + guess)
        for source in sources
        for tid, time_ns in source.kernel_functions
        for guess in GUESSES
    }
    profile.metrics = [WALL_TIME, CPU_TIME, WAITING_TIME] if with_running else [WAITING_TIME]
    profile.samples = Samples(weights=[[] for _ in profile.metrics])
    sighted: dict[Sighting, tuple[int, Labels]] = {}
    for stack, labels, time_ns, weight in zip(
        mixed.stack, mixed.labels, mixed.time_ns, mixed.weights[0]
    ):
        if (sighting := (profile.labels[labels].tid, origin + (time_ns or 0))) in wanted:
            sighted[sighting] = stack, profile.labels[labels]
        else:
            profile.add_sample(stack, labels, (weight, weight, 0), time_ns)

    splitter = _Splitter(profile)
    for index, (source, window) in enumerate(zip(sources, windows)):
        _keep_deepest_guesses(profile, source, sighted)
        older = {tid for _, tid, _ in source.notes.threads}
        least_ns = _QUIET_SHARE * (window.end_ns - window.start_ns)
        for wait, lengths in zip(source.waits.rows, source.waits.lengths):
            if wait.sighting and wait.sighting not in sighted:  # Ours, before it became the target.
                continue
            process = replay.thread_names.get(wait.pid, "")
            own = Labels("", process, wait.pid, replay.thread_names.get(wait.tid, ""), wait.tid)
            stack, state = splitter.not_sampled, wait_signs.OTHER
            if wait.sighting:
                whole, seen = sighted[wait.sighting]
                stack, state = splitter.split(whole, source.kernel_functions.get(wait.sighting))
                own = seen if seen.tid == wait.tid else own
            # A process that was started during the recording was started to do the work.
            hired = wait.pid == wait.tid and (wait.tid not in older or wait.pid in replay.execed)
            # So may a new thread be, however little it runs. Only its stack could say otherwise.
            hired = hired or (wait.tid not in older and not wait.sighting)
            quiet = source.waits.running_ns[wait.tid] < least_ns and not hired
            # A burst may not see why a thread joined the queue, and then goes by the stack.
            if wait.preempted or (wait.queued and wait.sighting and state == wait_signs.OTHER):
                state = wait_signs.PREEMPTED
            labels = profile.labels.intern(own._replace(round=index, state=state, idle=quiet))
            at_ns = wait.start_ns - origin
            weights = (wait.length_ns, 0, wait.length_ns) if with_running else (wait.length_ns,)
            profile.add_sample(stack, labels, weights, at_ns, int(not wait.continues))
            burst = _burst_of(wait, source.waits.bursts)
            profile.timed_waits[wait.tid, at_ns] = TimedWait(
                state, quiet, lengths, *burst, wait.queued, wait.sighting
            )
    waiting.settle(profile, [(start - origin, end - origin) for start, end in windows])


def _burst_of(wait: Wait, bursts: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """Of a wait that spans several, only the ends are in doubt."""
    for time_ns in (wait.start_ns, wait.start_ns + wait.length_ns - 1):
        if at := bisect.bisect(bursts, (time_ns + 1,)):
            start_ns, end_ns = bursts[at - 1]
            if time_ns < end_ns:
                return end_ns, min(wait.length_ns, end_ns - start_ns)
    return 0, 0


def _keep_deepest_guesses(
    profile: Profile, source: WaitSource, sighted: dict[Sighting, tuple[int, Labels]]
) -> None:
    source.guesses = {}
    for tid, time_ns in source.kernel_functions.keys() & sighted.keys():
        tried = [sighted.get((tid, time_ns + guess), sighted[tid, time_ns]) for guess in GUESSES]
        sighted[tid, time_ns] = best = max(tried, key=lambda one: len(profile.stacks[one[0]]))
        source.guesses[tid, time_ns] = tried.index(best)


def describe(sources: Sequence[WaitSource]) -> str:
    count = round(sum(source.waits.count for source in sources))
    seen = sum(source.waits.seen for source in sources)
    if bursts := [one for source in sources for one in source.waits.bursts]:
        timed = sum(source.waits.timed for source in sources)
        return (
            f"about {count:,}; {timed:,} timed, and for {_duration(bursts)} sampled in "
            f"{plural(len(bursts), 'burst')} on all CPUs; {seen:,} with their own stack"
        )
    if seen == count:
        return f"{count:,}, each timed and with its own stack"
    slices = format_duration(max(source.waits.slice_ns for source in sources) / NS_PER_SECOND)
    return (
        f"{count:,}, each timed; {seen:,} with their own stack (up to {STACKS_PER_SECOND} a "
        f"second), the others with that of a like wait and placed to within {slices}"
    )


def _duration(bursts: Sequence[tuple[int, int]]) -> str:
    return format_duration(sum(end - start for start, end in bursts) / NS_PER_SECOND)


def sampled_waits(rounds: Sequence[Waits]) -> Iterator[Finding]:
    if bursts := [one for waits in rounds for one in waits.bursts]:
        apart = sum(end - start for start, end in bursts) / len(bursts) / NS_PER_SECOND
        yield of_samples.WAITS_ESTIMATED(time=_duration(bursts), apart=format_duration(apart))


def lost_switches(sources: Sequence[WaitSource]) -> Iterator[Finding]:
    if lost := sum(source.notes.lost for source in sources):
        pids = {pid for source in sources for pid, _, _ in source.notes.threads}
        fix = advice.keep_up(*["name fewer processes"] * (len(pids) > 1))
        yield of_samples.LOST_SWITCHES(events=plural(lost, "switch event"), fix=fix)


def frequent_switches(rounds: Sequence[Waits], windows: Sequence[Window]) -> Iterator[Finding]:
    count = sum(waits.timed for waits in rounds)
    running_ns = sum(sum(waits.running_ns.values()) for waits in rounds)
    rate = count * NS_PER_SECOND / (sum(end - start for start, end in windows) or 1)
    share = count * COST_OF_A_WAIT_NS / (running_ns or 1)
    if any(waits.bursts for waits in rounds):
        return
    if rate > HARMLESS_WAITS_PER_SECOND and share >= _COST_NOTED:
        yield of_samples.FREQUENT_SWITCHES(rate=rate, worse=share >= _COST_DEGRADES)


class _Splitter:
    """Parts a wait's stack into its user frames and the kind of wait that the kernel's show."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._known: dict[tuple[int, str | None], tuple[int, str]] = {}

    @property
    def not_sampled(self) -> int:
        profile = self._profile
        frame = Frame(wait_signs.NOT_SAMPLED, profile.modules.intern(Module("")))
        return profile.stacks.intern((profile.frames.intern(frame),))

    def split(self, stack: int, kernel_functions: str | None) -> tuple[int, str]:
        if (stack, kernel_functions) not in self._known:
            profile = self._profile
            frames = [profile.frames[index] for index in profile.stacks[stack]]
            depth = sum(profile.modules[frame.module].kind != KERNEL for frame in frames)
            names = kernel_functions or " ".join(frame.function for frame in frames[depth:])
            # The C library's nameless innards below a call that has a name say nothing more.
            named = max((at for at in range(depth) if frames[at].function), default=depth)
            modules = {profile.modules[frame.module].name for frame in frames[named:depth]}
            if len(modules) == 1 and modules.pop().startswith(C_LIBRARIES):
                depth = named + 1
            own = profile.stacks.intern(profile.stacks[stack][:depth]) if depth else stack
            self._known[stack, kernel_functions] = own, wait_signs.kind_in_kernel(names)
        return self._known[stack, kernel_functions]
