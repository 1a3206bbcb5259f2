"""Starts a poller for each database server in the target."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from profremote.contract.options import Options
from profremote.profile.model import Profile
from profremote.recorder.journal import RoundNotes
from profremote.recorder.observers.base import Observer
from profremote.recorder.observers.queries.roles import POSTGRES_NAMES
from profremote.recorder.observers.queries.shift import Shift
from profremote.recorder.profilers.base import Window
from profremote.recorder.target.accounting import Tracker
from profremote.system import procfs
from profremote.system.procfs import Process

if TYPE_CHECKING:
    from profremote.recorder.observers.queries.poller import Poller

_NAMES = frozenset(("mariadbd", "mysqld", "mysqld-debug", *POSTGRES_NAMES))
_MOST_SERVERS = 4
_RETRY_SECONDS = 1.0


class QueryObserver(Observer):
    subject = "the database's statements"

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._pollers: dict[tuple[int, int], Poller] = {}
        self._threads: dict[int, threading.Thread] = {}
        self._shift: Shift | None = None
        self._failure: Exception | None = None

    def arm(self, target: Tracker) -> None:
        self.close()
        if not self.options.lookback:  # That may wait for days.
            self._engage(target)

    def start(self, target: Tracker) -> None:
        self._engage(target)
        if self._shift:
            self._shift.begin()

    def poll(self, target: Tracker) -> None:
        if self.options.launch or (target.follows and target.follows.joined):  # It may be new.
            self.start(target)

    def stop(self, target: Tracker) -> None:
        if self._shift:
            self._shift.end()
        self.background_cpu_seconds = sum(one.cost_ns for one in [*self._pollers.values()]) / 1e9

    def close(self) -> None:
        if shift := self._shift:
            shift.end()
            for thread in self._threads.values():
                thread.join()
            self._shift, self._threads = None, {}
            shift.close()

    def withdraw(self, profile: Profile, rounds: Sequence[RoundNotes]) -> None:
        self.close()
        for poller in self._pollers.values():
            from profremote.recorder.observers.queries.labelling import drop_own

            drop_own(profile, poller.tally, rounds)

    def add_to(self, profile: Profile, windows: Sequence[Window]) -> None:
        self.close()
        if self._failure:
            raise self._failure
        if self._pollers:
            from profremote.recorder.observers.queries.results import add_results

            add_results(profile, windows, list(self._pollers.values()))

    def _engage(self, target: Tracker) -> None:
        if not self.options.measuring.of_time:  # Polls divide time, and nothing else.
            return
        if self.options.queries == "never" or (self._threads and not target.follows):
            return
        serving = sum(thread.is_alive() for thread in self._threads.values())
        servers = [one for one in _servers(target) if one.pid not in self._threads]
        servers = servers[: max(_MOST_SERVERS - serving, 0)]
        for server in servers:
            self._shift = self._shift or Shift()
            is_new = bool(target.follows and server.pid in target.follows.joined)
            work = server, self._shift, target.older_strangers, 1 / (serving + len(servers)), is_new
            self._threads[server.pid] = threading.Thread(target=self._serve, args=work, daemon=True)
            self._threads[server.pid].start()

    def _serve(
        self, server: Process, shift: Shift, strangers: frozenset[int], share: float, is_new: bool
    ) -> None:
        try:
            from profremote.recorder.observers.queries.poller import Poller

            if (key := (server.pid, server.born)) not in self._pollers:
                self._pollers[key] = Poller(server, forks=server.name in POSTGRES_NAMES)
            poller = self._pollers[key]
            poller.serve(shift, strangers, share)
            # A server that is starting turns clients away, and `mariadbd --help` is none at all.
            while is_new and not poller.tally.polls:
                if not procfs.process(server.pid):
                    del self._pollers[key]
                    return
                if not shift.pause(_RETRY_SECONDS):
                    return
                poller.serve(shift, strangers, share)
        except Exception as error:
            # Its own words could quote a session's text.
            self._failure = RuntimeError(type(error).__name__)


def _servers(target: Tracker) -> list[Process]:
    """The first process of each, which need not be in the target. The busiest come first."""
    members = {one.pid: one for one in target.living if one.name in _NAMES}
    found = {}
    for process in members.values():
        parent = members.get(process.parent) or procfs.process(process.parent)
        server = parent if parent and parent.name in POSTGRES_NAMES else process
        found[server.pid] = server
    return sorted(found.values(), key=lambda server: -sum(server.cpu.plus(server.reaped_cpu)))
