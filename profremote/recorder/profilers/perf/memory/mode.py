"""The mode `memory`, as perf's sampler sees it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from profremote.contract.options import Options
from profremote.profile.model import Profile, Recording
from profremote.recorder.profilers.base import Progress, Window
from profremote.recorder.profilers.perf.extension import Extension
from profremote.recorder.profilers.perf.memory.checks import Tally
from profremote.recorder.profilers.perf.memory.probes import PAGE_FAULTS
from profremote.recorder.profilers.perf.memory.recording import MemoryNotes, MemoryRecording
from profremote.recorder.profilers.perf.memory.reuse import reuse_findings
from profremote.recorder.profilers.perf.memory.source import FaultSource, weigh_in_bytes
from profremote.recorder.profilers.perf.notes import Notes
from profremote.recorder.profilers.perf.sampling.scope import Scope
from profremote.recorder.profilers.perf.stream.replay import Replay
from profremote.recorder.target.accounting import Tracker
from profremote.units import NS_PER_SECOND


class Growth(Extension):
    def __init__(self, notes: Notes, folder: Path) -> None:
        super().__init__(notes, folder)
        self._round: MemoryRecording | None = None
        self._recorded: list[MemoryNotes] = []
        """On disk too, but only for a rescue: a full disk may have refused them."""
        self._sources: list[FaultSource] = []

    def arm(self, options: Options, prefix: Path, target: Tracker, wide: Scope | None) -> None:
        self._round = MemoryRecording(options, prefix, target, self.sampler_layout(), bool(wide))

    def start(self) -> list[list[str]]:
        assert self._round
        self._round.start()
        return []

    def finish(self, started: bool) -> Progress:
        ended, self._round = self._round, None
        if not (ended and started):
            return Progress()
        self._recorded.append(ended.notes)
        return ended.progress()

    def add_sources(self, replay: Replay, windows: Sequence[Window]) -> None:
        prefixes = [self.folder / f"round{number}" for number in range(len(windows))]
        notes = self._recorded or list(map(MemoryNotes.load, prefixes))
        self._sources = list(map(FaultSource, prefixes, windows, notes))
        replay.wants_kernel = False
        replay.added, replay.added_event = self._sources, PAGE_FAULTS

    def complete(self, profile: Profile, replay: Replay, windows: Sequence[Window]) -> None:
        rows = weigh_in_bytes(profile, self._sources)
        seconds = sum(window.end_ns - window.start_ns for window in windows) / NS_PER_SECOND
        self._tally = Tally([source.notes for source in self._sources], rows, seconds)
        profile.verdict.findings += self._tally.findings()
        giving_back = {pid for source in self._sources for pid in source.notes.giving_back}
        profile.verdict.findings += reuse_findings(
            profile, rows, replay.generated.runtime, giving_back
        )

    def details(self, replay: Replay) -> dict[str, str]:
        return self._tally.details()

    def describe(self, recording: Recording) -> None:
        recording.event = "page-faults"
        recording.observed["memory"] = self._tally.observed()


EXTENSION = Growth
