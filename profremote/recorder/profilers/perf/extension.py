"""What a mode adds to perf's sampler."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Callable, Protocol

from profremote.contract.options import Options
from profremote.profile.model import Profile, Recording
from profremote.recorder.profilers.base import Progress, Window
from profremote.recorder.profilers.perf.notes import Notes
from profremote.recorder.profilers.perf.sampling.scope import Scope
from profremote.recorder.profilers.perf.stream.records import Layout
from profremote.recorder.profilers.perf.stream.replay import Replay
from profremote.recorder.target.accounting import Tracker


class Round(Protocol):
    """What a mode records beside the sampler."""

    def poll(self) -> None: ...

    def progress(self) -> Progress: ...

    def end(self) -> None: ...


class Extension:
    """This one adds nothing. The calls come in this order, those up to `finish` in each round.

    Reading may happen in another process, so what it needs belongs in `notes` or in `folder`.
    """

    sampler_layout: Callable[[], Layout]
    """From `arm` on. Samples that are added must have stacks of the same form."""
    _round: Round | None = None
    """From `arm` until `finish`."""

    def __init__(self, notes: Notes, folder: Path) -> None:
        self.notes = notes
        self.folder = folder

    def arm(self, options: Options, prefix: Path, target: Tracker, wide: Scope | None) -> None:
        """Its files begin with `prefix`. `wide` covers all threads at once, if allowed."""

    def start(self) -> list[list[str]]:
        """The command lines of its perf processes."""
        return []

    def poll(self) -> None:
        """A few times a second."""
        if self._round:
            self._round.poll()

    def progress(self) -> Progress:
        """Of the current round."""
        return self._round.progress() if self._round else Progress()

    def end(self) -> None:
        """Before the sampler stops."""
        if self._round:
            self._round.end()

    def finish(self, started: bool) -> Progress:
        """After it has. The round's totals."""
        return Progress()

    def add_sources(self, replay: Replay, windows: Sequence[Window]) -> None:
        """Before the stacks are unwound."""

    def complete(self, profile: Profile, replay: Replay, windows: Sequence[Window]) -> None:
        """Adds its samples and its findings."""

    def details(self, replay: Replay) -> dict[str, str]:
        """For the report's header, by caption."""
        return {}

    def describe(self, recording: Recording) -> None:
        """Adds whatever else is to be stored."""


def extension_class(options: Options) -> type[Extension]:
    if not (name := options.measuring.extension):
        return Extension
    found: type[Extension] = importlib.import_module(f"{__package__}.{name}.mode").EXTENSION
    return found
