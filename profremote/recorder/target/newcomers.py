"""Finds the processes that match once the first ones are known, whoever starts them.

With a feed of the kernel's events, each is judged as it execs, and a host on which nothing starts
costs nothing. Without one, and for a process that comes to match in another way, each new pid is
looked at a few times.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Iterable
from typing import Callable, NamedTuple

from profremote.recorder.target.arrivals import (
    EXEC,
    EXIT,
    FORK,
    RENAME,
    Arrival,
    Arrivals,
    Feed,
    Link,
    ProcessEvent,
    Tally,
    described,
)
from profremote.recorder.target.criterion import OURS, WORKLOAD, Criterion
from profremote.system import procfs
from profremote.system.procfs import CpuTime, Process
from profremote.units import NS_PER_SECOND

_CPU_SHARE, _SHORTEST_PAUSE, _LONGEST_PAUSE = 0.03, 0.001, 0.03
_EXEC_SECONDS = 0.001
_SOONEST_LOOK, _LAST_LOOK = 0.1, 8.0
"""After its birth; each look is twice as long after that as the one before."""
_CLOSE_SECONDS, _CLOSE_SHARE, _MOST_CLOSE = 0.01, 0.03, 8
_YOUNG_NS = 8 * NS_PER_SECOND
_LOADED_NS = 30_000_000


class Sighting(NamedTuple):
    process: Process
    earlier: CpuTime | None
    """For one that the tracker has yet to hear of: its time from before it was the target's."""


class Newcomers:
    def __init__(
        self, criterion: Criterion, members: Iterable[int], feed: Feed | None, *, followed: bool
    ) -> None:
        """Unless they are `followed`, they are only counted."""
        self.followed = followed
        self.tally = Tally()
        self.joined: dict[int, int] = {}
        """The living newcomers and their descendants, each with the time of its arrival."""
        self.last_exit_ns = 0
        self.listeners: list[Callable[[Arrival], None]] = []
        """Are called at once, on any thread, and again when its libraries should be loaded."""
        self.came = threading.Event()
        self._criterion = criterion
        self._feed = feed
        self._family = set(members)
        self._began_ns = time.monotonic_ns()
        self._began_ticks = procfs.ticks_since_boot()
        self._link = Link()
        self._parents: dict[int, int] = {}
        self._young: dict[int, tuple[float, float]] = {}
        """By pid: when it was first seen, and at which age it is looked at next."""
        self._sightings: dict[int, Sighting] = {}
        self._unready: list[ProcessEvent] = []
        """Execs that had not got as far as their arguments."""
        self._unfollowed: set[int] = set()
        """Those of `tally.missed` that live."""
        self._loading: list[Arrival] = []
        self._lock = threading.RLock()
        self._done = threading.Event()
        self._failure: Exception | None = None
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        if feed:
            self._watcher.start()

    @property
    def is_prompt(self) -> bool:
        return self._feed is not None

    def arrivals(self) -> Arrivals:
        """Those from now on."""
        return Arrivals(self._link)

    def is_family(self, pid: int) -> bool:
        """By the kernel's account of births, which holds for one whose parent has ended too."""
        return pid in self._family

    def catch_up(self) -> None:
        """Judges all that has happened until now."""
        with self._lock:
            if not self._feed:
                return
            events, self.tally.lost = self._feed.take(), self._feed.lost
            unready, self._unready = self._unready, []
            for event in events:
                self._heed(event)
            for event in unready:
                if event.pid not in self._family:
                    self._judge(event._replace(kind=RENAME))
            for event in events:
                if event.kind == EXIT:
                    self._parents.pop(event.pid, None)

    def take_sightings(self) -> tuple[int, list[Sighting]]:
        """With the count of all arrivals, of which some had ended before they could be seen."""
        with self._lock:
            if self._failure:
                raise self._failure
            taken, self._sightings = self._sightings, {}
            return self.tally.count, list(taken.values())

    def look(self, new: Iterable[int], members: Collection[int], *, deserted: bool) -> bool:
        """At the pids that are `new` in /proc, and again at those that were a while ago.
        Whether any has arrived."""
        now, count = time.monotonic(), self.tally.count
        self._young.update(dict.fromkeys(new, (now, 0.0)))
        contained, recorded = False, self._family if self._feed else members
        for pid, (seen, due) in list(self._young.items()):
            if now - seen < due:
                continue
            self._young[pid] = seen, max(_SOONEST_LOOK, 2 * (now - seen))
            process = None if pid in recorded else procfs.process(pid)
            if not process or process.zombie or self._consider(process) or due > _LAST_LOOK:
                del self._young[pid]
            elif deserted and not contained:
                contained = self._criterion.may_be_in_new_container(pid)
        for process in self._criterion.ask_for_container() if contained else ():
            self._consider(process)
        self._prune(members)
        return self.tally.count > count

    def note_late(self, process: Process) -> None:
        """What it has used so far is not recorded."""
        late = self.tally.late
        if process.born >= self._began_ticks and sum(process.cpu) > sum(late.cpu if late else ()):
            self.tally.late = process

    def close(self) -> None:
        self._done.set()
        if feed := self._feed:
            feed.interrupt()
            self._watcher.join()
            with self._lock:
                self._feed = None
                feed.close()

    def _watch(self) -> None:
        assert self._feed
        looked = 0.0
        try:
            while not self._done.is_set():
                pause = self._until_close_look()
                self._feed.wait(pause)
                began = time.thread_time()
                self.catch_up()
                if pause and time.monotonic() - looked >= pause:
                    looked = time.monotonic()
                    self._look_closely()
                cost = time.thread_time() - began
                self._done.wait(min(max(cost / _CPU_SHARE, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        except Exception as error:
            self._failure = error

    def _until_close_look(self) -> float | None:
        with self._lock:
            age_ns = time.monotonic_ns() - max(self.joined.values(), default=-_YOUNG_NS)
        if self._unready:
            return _CLOSE_SECONDS
        if age_ns > _YOUNG_NS:
            return None
        return max(_CLOSE_SECONDS, _CLOSE_SHARE * age_ns / NS_PER_SECOND)

    def _look_closely(self) -> None:
        """A newcomer's CPU time goes to a stranger when it ends, so only what was seen counts."""
        with self._lock:
            for pid in list(self.joined)[-_MOST_CLOSE:]:
                self._sight(pid)
            while self._loading and time.monotonic_ns() - self._loading[0].since_ns > _LOADED_NS:
                if (arrival := self._loading.pop(0)).pid in self.joined:
                    self._tell(arrival)

    def _sight(self, pid: int) -> int:
        """How many threads it has."""
        if not (process := procfs.process(pid)):
            return 0
        before = self._sightings.get(pid)
        self._sightings[pid] = Sighting(process, before.earlier if before else None)
        return process.threads

    def _heed(self, event: ProcessEvent) -> None:
        pid = event.pid
        if event.kind == FORK:
            self._parents[pid] = event.parent
            # Its parent may have been taken in since, at a later moment.
            if event.parent in self._family and event.time_ns >= self.joined.get(event.parent, 0):
                self._family.add(pid)
                if event.parent in self.joined:
                    self.joined[pid] = self.joined[event.parent]
            elif event.time_ns > self._began_ns:  # The number has gone to a stranger.
                self._family.discard(pid)
                self.joined.pop(pid, None)
        elif pid not in self._family:
            if event.kind != EXIT:
                self._judge(event)
        elif event.kind == EXIT:
            self.last_exit_ns = event.time_ns
            if pid in self.joined and self._sight(pid) <= 1:  # Else other threads live on.
                del self.joined[pid]

    def _judge(self, event: ProcessEvent) -> None:
        criterion, pid = self._criterion, event.pid
        if criterion.needs_arguments(event.name) and _lacks_arguments(pid):
            if event.kind == EXEC:
                time.sleep(_EXEC_SECONDS)
            if _lacks_arguments(pid):
                if time.monotonic_ns() - event.time_ns < NS_PER_SECOND:
                    self._unready.append(event)
                return
        process = procfs.process(pid)
        exec_ns = event.time_ns if event.kind == EXEC else 0
        if process and _runs(process) and process.name == event.name:
            fits, after = criterion.fits(process), procfs.process(pid)
            is_same = after is not None and after.name == event.name
            # After another exec, the arguments that were read may be the next program's.
            if fits and (is_same or not _runs(after)):
                self._take_in(process, exec_ns)
                return
            process = after
            if is_same and _runs(after) and not _is_leaving(pid):
                return
        if not (exec_ns and criterion.may_fit_by_name(event.name)):
            return
        # It has ended, or become something else.
        if (origin := criterion.origin(pid, event.name, self._parents)) == OURS:
            return
        if criterion.fits_by_name(event.name):
            self._admit(Arrival(pid, event.name, exec_ns), process, origin)
        elif not (process and _runs(process) and criterion.fits(process)):
            self.tally.unread += 1
            self.tally.unread_name = event.name

    def _consider(self, process: Process) -> bool:
        """Whether that is settled for good."""
        if not self._criterion.fits(process):
            return False
        with self._lock:
            self.catch_up()  # The feed knows since when.
            return process.pid in self._family or self._take_in(process, 0)

    def _take_in(self, process: Process, exec_ns: int) -> bool:
        """Without `exec_ns` it is the target's from this moment."""
        pid, tally = process.pid, self.tally
        origin = self._criterion.origin(pid, process.name, self._parents)
        if origin == OURS:
            return False
        if not self.followed:
            tally.missed[pid] = process
            self._unfollowed.add(pid)
            return True
        arrival = Arrival(pid, process.name, exec_ns, procfs.cgroups(pid))
        if not exec_ns:
            arrival = described(arrival)
            self.note_late(process)
        self._admit(arrival, process, origin)
        return True

    def _admit(self, arrival: Arrival, process: Process | None, origin: str) -> None:
        pid, tally = arrival.pid, self.tally
        self._criterion.names.add(arrival.name)
        self._family.add(pid)
        self.joined[pid] = arrival.since_ns
        if process:
            earlier = _before(process, time.monotonic_ns() - arrival.since_ns)
            self._sightings[pid] = Sighting(process, earlier)
        tally.count += 1
        tally.first = tally.first or arrival
        if origin == WORKLOAD:
            tally.of_workload = tally.of_workload or arrival
        self._link = self._link.add(arrival)
        self.came.set()
        self._tell(arrival)
        if self._feed:
            self._loading.append(arrival)

    def _tell(self, arrival: Arrival) -> None:
        for listener in tuple(self.listeners):
            listener(arrival)

    def _prune(self, members: Collection[int]) -> None:
        with self._lock:
            gone = [pid for pid in self._family if pid not in members and not procfs.process(pid)]
            self.catch_up()  # Those may have had children, whose births must be heeded first.
            self._family.difference_update(gone)
            for pid in gone:
                self.joined.pop(pid, None)
            self._family.update(() if self._feed else members)
            self._loading = [one for one in self._loading if one.pid in self.joined]
            for pid in list(self._unfollowed):
                if (now := procfs.process(pid)) and now.born == self.tally.missed[pid].born:
                    self.tally.missed[pid] = now
                else:
                    self._unfollowed.remove(pid)


def _lacks_arguments(pid: int) -> bool:
    """The kernel tells of an exec before the new program has them."""
    return not procfs.read(f"{pid}", "cmdline") and bool(procfs.link(f"{pid}", "exe"))


def _is_leaving(pid: int) -> bool:
    """An exit gives up the arguments before the process counts as ended."""
    return not procfs.read(pid, "cmdline")


def _runs(process: Process | None) -> bool:
    return process is not None and not process.zombie


def _before(process: Process, since_ns: int) -> CpuTime:
    """Its time but for what it can have used in the last `since_ns`."""
    own = process.cpu
    share = max(0, 1 - since_ns / (sum(own) or 1))
    return CpuTime(int(own.user_ns * share), int(own.system_ns * share)).plus(process.reaped_cpu)
