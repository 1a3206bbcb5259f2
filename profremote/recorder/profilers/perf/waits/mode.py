"""The modes `offcpu` and `wall`, as perf's sampler sees them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from profremote.contract.options import Options
from profremote.profile.model import Profile
from profremote.recorder.profilers.base import Progress, Window
from profremote.recorder.profilers.perf.extension import Extension
from profremote.recorder.profilers.perf.sampling.scope import Scope
from profremote.recorder.profilers.perf.stream.replay import Replay
from profremote.recorder.profilers.perf.waits import rows
from profremote.recorder.profilers.perf.waits.recording import WaitRecording
from profremote.recorder.profilers.perf.waits.source import WaitSource
from profremote.recorder.target.accounting import Tracker


class Waits(Extension):
    _round: WaitRecording | None = None

    def arm(self, options: Options, prefix: Path, target: Tracker, wide: Scope | None) -> None:
        self._round = WaitRecording(
            self.notes.tool, options, prefix, target, wide, self.sampler_layout()
        )
        self._round.arm()

    def start(self) -> list[list[str]]:
        assert self._round
        self.notes.waits.append(self._round.notes)
        return self._round.commands

    def finish(self, started: bool) -> Progress:
        ended, self._round = self._round, None
        if not ended:
            return Progress()
        ended.finish()
        if started:
            self.notes.waits[-1] = ended.notes
        return ended.progress()

    def add_sources(self, replay: Replay, windows: Sequence[Window]) -> None:
        replay.wants_kernel = True
        replay.added = replay.waits = [
            WaitSource(self.folder, waits, window, replay.thread_names)
            for waits, window in zip(self.notes.waits, windows)
        ]

    def complete(self, profile: Profile, replay: Replay, windows: Sequence[Window]) -> None:
        rows.add_waits(profile, replay, windows)
        profile.verdict.findings += rows.lost_switches(replay.waits)
        rounds = [source.waits for source in replay.waits]
        profile.verdict.findings += rows.frequent_switches(rounds, windows)
        profile.verdict.findings += rows.sampled_waits(rounds)

    def details(self, replay: Replay) -> dict[str, str]:
        return {"Waits": f"{rows.describe(replay.waits)}; on {self.notes.waits[0].scope}"}


EXTENSION = Waits
