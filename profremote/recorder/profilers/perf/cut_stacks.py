"""Finds the stacks that stop short of their thread's start, and the cause for each."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple, cast

from profremote.contract.option_values import MAX_STACK_COPY
from profremote.contract.options import Options
from profremote.contract.summary import FindingJson
from profremote.profile.filters import without_idle
from profremote.profile.model import JIT, Profile
from profremote.profile.verdict import Finding
from profremote.recorder.checks.stack_roots import StackRoots
from profremote.recorder.checks.wait_signs import NOT_SAMPLED
from profremote.recorder.profilers.base import Capture
from profremote.recorder.profilers.perf.chains.steps import SIGNAL, Steps
from profremote.recorder.profilers.perf.cut_advice import Cause, End, finding
from profremote.recorder.profilers.perf.reading import MAX_FRAMES
from profremote.recorder.profilers.perf.sampling.plan import stack_copy_bytes
from profremote.recorder.profilers.perf.skipped_callers import skipped_callers
from profremote.recorder.profilers.perf.stream.replay import Replay
from profremote.recorder.profilers.perf.waits.source import GUESSES
from profremote.recorder.runtimes import kinds
from profremote.recorder.runtimes.findings import explains_cut_stacks
from profremote.symbols.elf.file import ElfError
from profremote.symbols.weights import C_LIBRARIES
from profremote.system import procfs
from profremote.units import KB

_REST_OF_A_SAMPLE = 2 * KB  # It comes off the largest copy, since a record's size is limited.
_SIGNAL_RETURNS = ("__restore_rt", "__kernel_rt_sigreturn")


class _Tail(NamedTuple):
    """What stacks that stop alike have in common, also once a wait's kernel frames are gone."""

    process: str
    outermost: int


class CutStacks:
    def __init__(
        self, capture: Capture, replay: Replay, options: Options, origin_ns: int, has_chains: bool
    ) -> None:
        """To be made while each row of the profile is one of perf's samples, whose time counts
        from `origin_ns`. The rest is for when it has its waits. If it `has_chains`, frame pointers
        took the place of some copies."""
        self._has_chains = has_chains
        self._profile = profile = capture.profile
        self._generated = replay.generated
        self._runtime = cache(replay.generated.runtime)
        self._has_mapped = cache(replay.generated.has_mapped)
        self._options = options
        self._copied = stack_copy_bytes(options)
        self._most_frames = procfs.kernel_setting("perf_event_max_stack", 127)
        self._roots = StackRoots(profile, capture.binaries, has_copies=bool(self._copied))
        self._steps = cache(self._steps_of)
        self._causes: dict[_Tail, Counter[Cause]] = {}
        cut, samples = self._cut(profile), profile.samples
        rows = [row for row, stack in enumerate(samples.stack) if stack in cut] if cut else []
        times = [origin_ns + (samples.time_ns[row] or 0) for row in rows]
        seen_in_proc = {
            time_ns + guess
            for source in replay.waits
            for _, time_ns in source.kernel_functions
            for guess in GUESSES
        }
        alike: Counter[tuple[int, int, int, bool]] = Counter()
        for row, time_ns, size in zip(rows, times, replay.stack_copy_sizes(times)):
            key = samples.stack[row], samples.labels[row], size, time_ns in seen_in_proc
            alike[key] += samples.weights[0][row] or 1
        for (stack, labels, size, from_proc), weight in alike.items():
            cause = self._cause(profile.stacks[stack], profile.labels[labels].pid, size)
            if from_proc and cause in (Cause.SHORT_COPY, Cause.UNWINDER):
                cause = Cause.FEW_REGISTERS
            self._causes.setdefault(self._tail(stack, labels), Counter())[cause] += weight

    def whole_share(self) -> float:
        """How much of the profile, by weight, has stacks that reach their root."""
        return 1 - sum(self._shares.values())

    def findings(self) -> Iterator[Finding]:
        yield from finding(self._ends, self._copied, self._most_frames)
        yield from skipped_callers(self._profile, self._roots, self._whole_shares(), self._options)

    def by_process(self) -> dict[str, FindingJson] | None:
        """Each one's own finding, where there are several processes."""
        totals = self._weights[0]
        if len(totals) < 2:
            return None
        whole = sum(totals.values())
        ends: defaultdict[str, dict[End, float]] = defaultdict(dict)
        for end, share in self._ends.items():
            ends[end.process][end] = share * whole / totals[end.process]
        return {
            process: cast("FindingJson", one._asdict())
            for process, shares in ends.items()
            for one in finding(shares, self._copied, self._most_frames)
        }

    @cached_property
    def _ends(self) -> dict[End, float]:
        profile = self._profile
        ends: dict[End, float] = {}
        for tail, share in self._shares.items():
            causes = self._causes.get(tail) or Counter({Cause.UNWINDER: 1})
            module = profile.modules[profile.frames[tail.outermost].module]
            for cause, weight in causes.items():
                if not (cause is Cause.JVM and explains_cut_stacks(profile)):
                    end = End(cause, tail.process, module.name)
                    ends[end] = ends.get(end, 0) + share * weight / sum(causes.values())
        return ends

    def _cut(self, profile: Profile) -> set[int]:
        stacks = set(profile.samples.stack)
        return {stack for stack in stacks if not self._roots.is_whole(profile.stacks[stack])}

    def _whole_shares(self) -> dict[int, float]:
        """By stack."""
        profile = self._profile
        samples, cut = without_idle(profile).samples, self._cut(profile)
        total = sum(samples.weights[0]) or 1
        shares: defaultdict[int, float] = defaultdict(float)
        for stack, weight in zip(samples.stack, samples.weights[0]):
            if stack not in cut:
                shares[stack] += weight / total
        return shares

    def _tail(self, stack: int, labels: int) -> _Tail:
        return _Tail(self._profile.labels[labels].process, self._profile.stacks[stack][0])

    @cached_property
    def _shares(self) -> dict[_Tail, float]:
        totals, tails = self._weights
        total = sum(totals.values())
        return {tail: weight / total for tail, weight in tails.items() if weight}

    @cached_property
    def _weights(self) -> tuple[Counter[str], Counter[_Tail]]:
        """Of each process, and of the stacks that are cut."""
        profile = self._profile
        samples = without_idle(profile).samples
        cut = self._cut(profile)
        # Whole stacks that begin alike count alike.
        firsts: dict[int, int] = {}
        alike = [
            number if number in cut or not stack else firsts.setdefault(stack[0], number)
            for number, stack in enumerate(profile.stacks)
        ]
        weights: dict[tuple[int, int], int] = defaultdict(int)
        for stack, labels, weight in zip(samples.stack, samples.labels, samples.weights[0]):
            weights[alike[stack], labels] += weight
        totals: Counter[str] = Counter()
        tails: Counter[_Tail] = Counter()
        for (stack, labels), weight in weights.items():
            if profile.frames[profile.stacks[stack][0]].function != NOT_SAMPLED:
                totals[profile.labels[labels].process] += weight
                if stack in cut:
                    tails[self._tail(stack, labels)] += weight
        return totals, tails

    def _cause(self, stack: Sequence[int], pid: int, copy_size: int) -> Cause:
        user, code = self._roots.user_part(stack), self._generated
        is_bare_jvm = self._runtime(pid) == kinds.JAVA and not code.keeps_frame_pointers(pid)
        if is_bare_jvm and any(map(self._is_generated, user)):
            return Cause.JVM
        if self._copied and any(map(self._returns_from_signal, user[:2])):
            return Cause.SIGNAL_STACK
        if self._has_chains and user and not copy_size:
            return Cause.CHANGED_CODE
        if self._options.call_graph == "lbr":
            return Cause.BRANCH_RECORDS
        if not self._copied and len(stack) >= self._most_frames:
            return Cause.CHAIN_LIMIT
        if not user:
            return Cause.NO_USER_PART if not copy_size else Cause.NO_MAPPING
        module = self._profile.frames[user[0]].module
        path = self._profile.modules[module].path
        if self._is_generated(user[0]):
            return self._cause_in_generated_code(user, pid, copy_size)
        if not path.startswith(("/", "[vdso]")):
            return Cause.NO_MAPPING
        if module not in self._roots.files:
            return Cause.UNREAD_FILE if path.startswith("/") else Cause.UNWINDER
        is_go = bool(self._roots.go[module])
        described = self._roots.rule(user[0]) or (is_go and kinds.WRITES_UNWIND_DATA)
        if not self._copied:
            return Cause.NO_FRAME_POINTERS if described and not is_go else Cause.NOTHING_TO_GO_BY
        if not described:
            return Cause.ONLY_FRAME_POINTERS if is_go else Cause.NO_UNWIND_DATA
        return self._cause_in_the_copy(user, copy_size)

    def _cause_in_generated_code(self, user: Sequence[int], pid: int, copy_size: int) -> Cause:
        keeps_frames = bool(self._runtime(pid))
        if self._copied and keeps_frames and not kinds.WRITES_UNWIND_DATA:
            return Cause.ONLY_FRAME_POINTERS
        # One generated frame that led to another shows that this compiler's can be followed.
        followed = keeps_frames or sum(map(self._is_generated, user)) > 2
        if self._copied and followed and self._is_full(copy_size):
            return self._cause_in_the_copy(user, copy_size)
        return Cause.LUAJIT if self._has_mapped(pid, "luajit") else Cause.GENERATED_CODE

    def _cause_in_the_copy(self, user: Sequence[int], copy_size: int) -> Cause:
        """The code could have been unwound."""
        if len(user) >= MAX_FRAMES:
            return Cause.TOO_MANY_FRAMES
        sizes = list(map(self._roots.frame_bytes, user))
        needed = sum(filter(None, sizes))
        if None not in sizes and needed <= copy_size:
            return Cause.UNWINDER
        if not self._is_full(copy_size):
            return Cause.UNTOUCHED_PAGE if needed > copy_size else Cause.SHORT_COPY
        if self._copied < MAX_STACK_COPY:
            return Cause.SMALL_COPY
        own = [frame for frame in user[:-1] or user if not self._is_system(frame)]
        if not all(self._is_generated(n) or self._roots.keeps_frame_pointer(n) for n in own):
            return Cause.DEEP_WITHOUT_FRAME_POINTERS
        return Cause.DEEP if len(user) < self._most_frames else Cause.DEEP_AND_LONG

    def _returns_from_signal(self, number: int) -> bool:
        """The signal's frame holds the place that it interrupted, but not that one's callers."""
        frame = self._profile.frames[number]
        if frame.function in _SIGNAL_RETURNS:
            return True
        steps = self._steps(frame.module)
        return steps is not None and frame.offset is not None and steps.at(frame.offset) is SIGNAL

    def _steps_of(self, module: int) -> Steps | None:
        with contextlib.suppress(ElfError, KeyError):
            return Steps(self._roots.files[module])
        return None

    def _is_full(self, copy_size: int) -> bool:
        return copy_size >= min(self._copied, MAX_STACK_COPY - _REST_OF_A_SAMPLE)

    def _is_generated(self, frame: int) -> bool:
        return self._profile.modules[self._profile.frames[frame].module].kind == JIT

    def _is_system(self, frame: int) -> bool:
        module = self._profile.modules[self._profile.frames[frame].module]
        return module.name.startswith((*C_LIBRARIES, "[vdso]"))
