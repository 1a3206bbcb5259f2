"""Digests a recording while it is made, in the host's spare time, and the remainder at its end."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Callable

from profremote.recorder.profilers.perf.stream.replay import read_round
from profremote.recorder.profilers.perf.stream.spool import read_spool
from profremote.recorder.profilers.perf.unwinding.digest import Digest, NotWorthItError
from profremote.recorder.target.binaries import Binaries
from profremote.system import limits
from profremote.units import MB

_SLICE_SECONDS = 0.002
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.008, 2
_RECORDS_PER_LOOK_AT_THE_DISK = 500
_ROOM = 32 * MB


class Ahead:
    """Its thread works in short slices, at our usual priority: it shares Python's lock with the
    thread that empties perf's buffers, and must not be left holding that."""

    def __init__(self, binaries: Binaries, folder: Path, may_work: Callable[[], bool]) -> None:
        self._binaries = binaries
        self._folder = folder
        self._may_work = may_work
        self._digest: Digest | None = Digest(binaries, folder)
        self._followed: list[Sequence[str]] = []
        self._rounds: queue.SimpleQueue[tuple[Sequence[str], threading.Event] | None]
        self._rounds = queue.SimpleQueue()
        self._round_ended = threading.Event()
        self._all_ended = threading.Event()
        self._is_cancelled = False
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def follow(self, spools: Sequence[str]) -> None:
        """A round has begun. All its spools but the last are still being written."""
        self._round_ended = threading.Event()
        self._rounds.put((spools, self._round_ended))
        self._followed.append(spools)
        if len(self._followed) == 1:
            self._thread.start()

    def end_round(self) -> None:
        """Its spools are complete."""
        self._round_ended.set()

    def finish(self, rounds: Sequence[Sequence[str]]) -> Digest | None:
        """Of the whole recording. None if it is all left to perf."""
        if self._followed == rounds:
            self._wait()
        else:  # As when another sampler has taken over.
            self.cancel()
            self._digest, self._is_cancelled = Digest(self._binaries, self._folder), False
            for spools in rounds:
                self._take(read_round(self._folder, spools))
        if self._digest:
            self._digest.close()
        return self._digest

    def cancel(self) -> None:
        self._is_cancelled = True
        self._wait()
        self._give_up()

    def _wait(self) -> None:
        self._rounds.put(None)
        self._round_ended.set()
        self._all_ended.set()
        if self._thread.is_alive():
            self._thread.join()

    def _follow(self) -> None:
        for spools, ended in iter(self._rounds.get, None):
            read = partial(self._read_growing, self._folder / spools[-1], ended)
            self._take(self._paced(read_round(self._folder, spools, read)))

    def _read_growing(
        self, complete: Path, ended: threading.Event, path: Path
    ) -> Iterator[tuple[int, bytes]]:
        return read_spool(path, lambda: path == complete or ended.wait(_LONGEST_PAUSE))

    def _take(self, entries: Iterator[tuple[int, bytes]]) -> None:
        try:
            if self._digest:
                self._digest.take(self._within_the_disk(entries))
        except Exception:  # Whatever it was, perf has all that it needs to do without us.
            self._give_up()

    def _give_up(self) -> None:
        digest, self._digest = self._digest, None
        with contextlib.suppress(OSError):
            if digest:
                digest.discard()

    def _within_the_disk(self, entries: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        for count, entry in enumerate(entries):
            is_due = not count % _RECORDS_PER_LOOK_AT_THE_DISK
            if self._is_cancelled or (is_due and limits.spare_disk(self._folder) < _ROOM):
                raise NotWorthItError
            yield entry

    def _paced(self, entries: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        while not self._all_ended.is_set():
            self._await_spare_time()
            until = time.monotonic() + _SLICE_SECONDS
            for entry in entries:
                yield entry
                if time.monotonic() > until:
                    break
            else:
                return
        limits.yield_to_others()
        yield from entries

    def _await_spare_time(self) -> None:
        pause = _SHORTEST_PAUSE
        while not self._all_ended.wait(pause):
            if self._may_work():
                return
            pause = min(4 * pause, _LONGEST_PAUSE)
