"""Judges the bytes held against the kernel's count, and puts the rounds' notes in words."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from profremote.contract.findings import GOOD, Finding, of_memory, of_samples
from profremote.contract.wording import worded
from profremote.profile.observed.memory import Memory
from profremote.recorder.checks import advice
from profremote.recorder.profilers.perf.memory.pages import PAGE
from profremote.recorder.profilers.perf.memory.recording import MemoryNotes
from profremote.recorder.profilers.perf.memory.source import Weights
from profremote.text import plural
from profremote.units import MB, NS_PER_SECOND, format_duration, format_size

_TOLERANCE, _SLACK = 0.2, 2 * MB
_UNUSABLE_BELOW = 0.25
_MARGIN_NOTED, _MARGIN_DEGRADES = 5, 14
"""In points; as with 400 and with 50 samples of time."""
_GUESSED_NOTED, _STACKLESS_NOTED, _LOST_DEGRADES = 0.25, 0.02, 0.02
_COSTLY_FAULTS_PER_SECOND = 50_000
_SIZES_SHOWN = 6
_OWN_FAULTS = worded("use {--scope process}, which leaves out the faults of other processes")
_SMALLER_STACKS = worded(
    "Use {--call-graph fp} if the target has frame pointers; far more of those stacks fit."
)


class Tally:
    def __init__(
        self, rounds: Sequence[MemoryNotes], rows: Sequence[Weights], seconds: float
    ) -> None:
        self._rounds = rounds
        self._seconds = seconds
        self._held = sum(row.held for row in rows)
        self._touched = sum(row.touched for row in rows)
        self._samples = sum(1 for row in rows if row.held)
        # Where every fault was sampled, nothing is left to chance.
        self._deviation = math.sqrt(sum(row.held**2 * (1 - 1 / row.faults) for row in rows))
        self._grown = sum(one.grown for one in rounds)
        self._gained = sum(one.gained for one in rounds)
        self._faults = sum(one.faults for one in rounds)
        self._period = max(one.longest_period for one in rounds)

    def observed(self) -> Memory:
        return {"grown_bytes": self._grown, "held_bytes": self._held}

    def details(self) -> dict[str, str]:
        taken = f"at least 1 in {self._period:,}" if self._period > 1 else "each"
        found = {
            "Page faults": f"{self._faults:,}, with a stack for {taken}; "
            f"on {self._rounds[0].scope}",
            "Private memory": _course(self._rounds),
            "Memory check": f"the stacks hold {format_size(self._held)} of the "
            f"{format_size(self._touched)} touched; by the kernel's count, private memory "
            f"{self._change}",
        }
        if self._deviation:
            found["Margin"] = (
                f"a share is right to {math.ceil(self._margin)} points, 19 times in 20"
            )
        return {caption: text for caption, text in found.items() if text}

    def findings(self) -> Iterator[Finding]:
        losses = list(self._losses())
        yield from self._against_the_kernel(losses)
        yield from losses
        yield from self._of_the_sampling()
        if exited := [name for one in self._rounds for name in one.exited]:
            yield of_memory.HELD_AT_PEAK(processes=_some(exited))
        if refused := [name for one in self._rounds for name in one.refused]:
            yield of_memory.PAGES_UNREADABLE(
                processes=_some(refused), fix=advice.read_its_memory(), worse=not self._held
            )
        shared = sum(max(one.shared_grown, 0) for one in self._rounds)
        files = sum(max(one.files_grown, 0) for one in self._rounds)
        if shared + files > max(_TOLERANCE * self._held, 4 * _SLACK):
            yield of_memory.SHARED_GROWTH(shared=format_size(shared), files=format_size(files))

    @property
    def _change(self) -> str:
        return f"{'grew' if self._grown >= 0 else 'shrank'} by {format_size(abs(self._grown))}"

    @property
    def _margin(self) -> float:
        """Of a half share."""
        return min(98 * self._deviation / (self._held or 1), 99)

    def _against_the_kernel(self, losses: Sequence[Finding]) -> Iterator[Finding]:
        held, gained = self._held, self._gained
        chance = 3 * max(self._deviation, (self._period - 1) * PAGE)
        allowed = chance + _TOLERANCE * gained + _SLACK * len(self._rounds)
        ours, theirs = format_size(held), format_size(gained)
        if gained - held > allowed:
            sees_all = all(one.sees_kernel for one in self._rounds)
            kind = of_memory.MISSING_MEMORY if sees_all else of_memory.MISSING_WITHOUT_ROOT
            fix = next((one.fix for one in losses if one.grade != GOOD), "")
            kind = of_memory.MISSING_AFTER_LOSSES if fix else kind
            worse = held + chance < _UNUSABLE_BELOW * gained
            yield kind(share=held / gained, worse=worse, held=ours, gained=theirs, fix=fix)
        elif held - gained > allowed:
            whole = all(one.whole_baseline for one in self._rounds)
            yield (of_memory.MEMORY_RETURNED if whole else of_memory.OLD_PAGES)(
                held=ours, change=self._change
            )

    def _of_the_sampling(self) -> Iterator[Finding]:
        if max(self._held, self._gained) > _SLACK and self._margin > _MARGIN_NOTED:
            yield of_samples.FEW_SAMPLES(
                samples=plural(self._samples, "sample") + " of memory that is still held",
                margin=round(self._margin),
                fix=worded("Record for longer, with {--duration} or more work."),
                worse=self._margin > _MARGIN_DEGRADES,
            )
        if (rate := self._faults / (self._seconds or 1)) > _COSTLY_FAULTS_PER_SECOND:
            yield of_memory.FREQUENT_FAULTS(rate=rate)

    def _losses(self) -> Iterator[Finding]:
        first = self._rounds[0]
        if lost := max(one.lost_share for one in self._rounds):
            fix = advice.keep_up(*[_OWN_FAULTS] * first.on_cpus)
            yield of_memory.LOST_FAULTS(share=lost, fix=fix, worse=lost >= _LOST_DEGRADES)
        guessed = sum(one.guessed_faults for one in self._rounds) / (self._faults or 1)
        stackless = sum(one.stackless_faults for one in self._rounds) / (self._faults or 1)
        if guessed > _GUESSED_NOTED or stackless > _STACKLESS_NOTED:
            fix = _SMALLER_STACKS if first.copies_stacks else advice.keep_up()
            yield of_memory.FAULT_BURSTS(share=min(guessed + stackless, 1), fix=fix)


def _course(rounds: Sequence[MemoryNotes]) -> str:
    sizes = [pair for one in rounds for pair in one.sizes]
    if not sizes:
        return ""
    began, span = sizes[0][0], sizes[-1][0] - sizes[0][0]
    moments = (began + span * step // (_SIZES_SHOWN - 1) for step in range(1, _SIZES_SHOWN))
    shown = dict(min(sizes, key=lambda pair: abs(pair[0] - moment)) for moment in moments)
    later = (
        f"{format_size(size)} at {format_duration(round((time_ns - began) / NS_PER_SECOND, 1))}"
        for time_ns, size in shown.items()
        if time_ns > began
    )
    return ", ".join([f"{format_size(sizes[0][1])} at the start", *later])


def _some(names: Sequence[str]) -> str:
    return names[0] + (f" and {plural(len(names) - 1, 'other')}" if names[1:] else "")
