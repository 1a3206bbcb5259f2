"""All that is known of a recording with perf besides its spools, and how that is put in words."""

from __future__ import annotations

import json
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from profremote.profile.atomic import save_for_rescue
from profremote.recorder.profilers.base import Capture, Window
from profremote.recorder.profilers.perf.events import Event
from profremote.recorder.profilers.perf.findings import lost_share
from profremote.recorder.profilers.perf.sampling.sampler import RoundData, share_by_frame_pointers
from profremote.recorder.profilers.perf.sampling.scope import CGROUP, PROCESS
from profremote.recorder.profilers.perf.tool import PerfTool
from profremote.text import listed
from profremote.units import NS_PER_SECOND, format_duration

_MOST_RATES_SHOWN = 5
_CLOCK_TOLERANCE, _CYCLES_TOLERANCE = 0.04, 0.1  # See docs/verdict.md.


class WaitNotes(NamedTuple):
    """What is known of a round's waits, besides the spools whose names begin with `prefix`."""

    prefix: str
    since_ns: int
    threads: list[tuple[int, int, bool]]
    """At that time: process, thread, and whether it was blocked."""
    lost: int = 0
    scope: str = ""
    """In words."""
    later_threads: Sequence[Sequence[tuple[int, int, bool, int]]] = ()
    """For each stretch of switches; see `Latecomers`."""


@dataclass
class Notes:
    began: float
    path: str = ""
    version: str = ""
    event_name: str = ""
    per_second: int = 0
    cycles_per_second: int = 0
    """As measured while recording; 0 on a host without a counter."""
    instructions_per_cycle: float = 0
    scope: str = ""
    kernel_limits: tuple[int, int] = (0, 0)
    """On the rate of sampling: at the start, and at the end."""
    commands: list[str] = field(default_factory=list)
    rounds: list[RoundData] = field(default_factory=list)
    waits: list[WaitNotes] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> Notes:
        notes = cls(**json.loads(path.read_bytes()))
        notes.rounds = [RoundData(*one) for one in notes.rounds]
        notes.waits = [WaitNotes(*one) for one in notes.waits]
        return notes

    def save(self, path: Path) -> None:
        save_for_rescue(path, asdict(self))

    @property
    def tool(self) -> PerfTool:
        return PerfTool(self.path, self.version)

    @property
    def event(self) -> Event:
        return Event(self.event_name, self.per_second)

    @property
    def estimates_cycles(self) -> bool:
        return bool(self.cycles_per_second) and not self.event.is_cycles

    def note_commands(self, commands: Sequence[Sequence[str]]) -> None:
        """Those of the first round, with long lists of processes cut short."""
        lines = (
            re.sub(r"(-[pt] (?:\d+,){8})[\d,]+", r"\1...", shlex.join(one)) for one in commands
        )
        self.commands = self.commands or list(lines)

    def add_blind_spots(self, capture: Capture) -> None:
        rounds = self.rounds
        capture.per_process, capture.in_cgroup = self.scope == PROCESS, self.scope == CGROUP
        capture.lost_share = lost_share(rounds)
        capture.short_lives = sum(one.short_lives for one in rounds)
        capture.threads_left_out = max((one.threads_left_out for one in rounds), default=0)
        capture.skipped_ns = sum(one.skipped_ns for one in rounds)
        if self.per_second:
            unsampled = sum(one.unsampled for one in rounds)
            capture.unsampled_ns = unsampled * NS_PER_SECOND // self.per_second
        capture.time_tolerance = _CYCLES_TOLERANCE if self.event.is_cycles else _CLOCK_TOLERANCE

    def describe_sampling(self, windows: Sequence[Window]) -> str:
        scopes = dict.fromkeys(one.scope for one in self.rounds)
        return f"{self._describe_rates(windows)}; on {' and '.join(scopes)}"

    @property
    def by_frame_pointers(self) -> float:
        return share_by_frame_pointers(self.rounds)

    def describe_frame_pointers(self) -> str:
        """Empty unless they were tried unasked."""
        modules = listed((one.needs_copies for one in self.rounds if one.needs_copies), 3)
        if not self.by_frame_pointers:
            return modules and f"not used: they do not give whole stacks in {modules}"
        used = f"took the place of DWARF in {max(self.by_frame_pointers, 0.01):.0%} of the samples"
        limit = modules and f"; DWARF was needed in {modules}"
        return f"{used}, each checked against the unwind data{limit}"

    def describe_clock(self) -> str:
        what = "cycles are estimated from time" if self.estimates_cycles else "times are cycles"
        return f"{what} at {self.cycles_per_second / 1e9:.2f} GHz, as counted"

    def _describe_rates(self, windows: Sequence[Window]) -> str:
        covered: Counter[int] = Counter()
        recurs = False
        for one, window in zip(self.rounds, windows):
            ends, used = [*(time_ns for time_ns, _ in one.rates[1:]), window.end_ns], []
            for (start, rate), end in zip(one.rates, ends):
                if (ns := min(end, window.end_ns) - max(start, window.start_ns)) > 0:
                    covered[rate] += ns
                    used.append(rate)
            recurs |= len(set(used)) < len(used)
        if len(covered) > _MOST_RATES_SHOWN:
            return f"{min(covered)} to {max(covered)} Hz, mostly {covered.most_common(1)[0][0]} Hz"
        parts = [
            f"{rate} Hz for {format_duration(ns / NS_PER_SECOND)}" for rate, ns in covered.items()
        ]
        return f"{', '.join(parts)}, by turns" if recurs else ", then ".join(parts)
