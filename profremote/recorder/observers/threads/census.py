"""Adds up one round's time, look by look, at a cost that does not grow with the threads."""

from __future__ import annotations

import os
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from profremote.recorder.observers.threads import tasks
from profremote.recorder.observers.threads.tasks import Task, Turns
from profremote.system import procfs

if TYPE_CHECKING:
    from profremote.recorder.observers.threads.places import Place, Places

MOST_FOLLOWED, MOST_DRAWN = 64, 32
_LEAST_DRAWS = 3
_MOST_FILES_SEEN = 200
_RELISTING_NS_A_THREAD = 1_000_000
_LEAST_FOLLOWED_SHARE = 0.1


class FileSeen(NamedTuple):
    tid: int
    time_ns: int
    file: str


@dataclass
class Followed:
    seen_ns: int
    turns: Turns | None
    """None until it is first read, and without the scheduler's account."""
    place: Place | None = None
    """Where it was last seen blocked."""
    still_there: bool = False
    ready: bool = False
    unplaced_ns: int = 0
    active_ns: int = 0
    """When it was last known to have run."""
    places: set[Place] = field(default_factory=set)


class Census:
    """Follows some threads, which are all of a usual target's. Of the rest each look draws a few
    by lot, and follows from then on those that it finds at work."""

    def __init__(self, pids: Sequence[int]) -> None:
        self.blocked: Counter[tuple[Place, bool]] = Counter()
        """By place, and whether the thread was a process's first."""
        self.habits: set[frozenset[Place]] = set()
        """Places that one thread was seen in."""
        self.files: list[FileSeen] = []
        self.thread_ns = self.started = 0
        self.began_ns = self.looked_ns = self._listed_ns = time.monotonic_ns()
        self.running_ns = self.runnable_ns = self.ready_ns = 0
        self.followed_ns = self.stopped_ns = 0
        self._drawn_ns: Counter[tuple[Place, bool]] = Counter()
        self._draws: Counter[tuple[Place, bool]] = Counter()
        self._tasks: list[Task] = []
        self._followed: dict[Task, Followed] = {}
        self._earlier: dict[Task, Turns | None] = {}
        self._first_pids = pids
        self.has_account = tasks.turns((me := os.getpid(), me)) is not None

    def begin(self) -> None:
        self._tasks = list(procfs.threads_of(self._first_pids))
        for task in _some(self._tasks, MOST_FOLLOWED):
            self._followed[task] = Followed(self.began_ns, tasks.turns(task))

    def look(self, pids: Sequence[int], places: Places | None) -> None:
        """Without `places` it only settles the accounts, as at the end."""
        now_ns = time.monotonic_ns()
        if places and now_ns - self._listed_ns >= len(self._tasks) * _RELISTING_NS_A_THREAD:
            self._relist(pids, now_ns)
        span_ns, self.looked_ns = now_ns - self.looked_ns, now_ns
        self.thread_ns += span_ns * len(self._tasks)
        rest = len(self._tasks) - len(self._followed)
        drawn = _some(self._tasks, MOST_DRAWN + len(self._followed)) if rest > 0 and places else []
        drawn = [task for task in drawn if task not in self._followed][:MOST_DRAWN]
        for task, followed in list(self._followed.items()):
            self._follow(task, followed, places)
        for task in drawn:
            assert places
            self._draw(task, places, span_ns * max(rest, len(drawn)) // len(drawn))

    def end(self) -> None:
        self.look((), None)
        for task in list(self._followed):
            self._drop(task)
        for key, draws in self._draws.items():
            if draws >= _LEAST_DRAWS:  # Fewer would make one thread's wait that of hundreds.
                self.blocked[key] += self._drawn_ns[key]

    def _relist(self, pids: Sequence[int], now_ns: int) -> None:
        before, self._listed_ns = set(self._tasks), now_ns
        self._tasks = list(procfs.threads_of(pids))
        present = set(self._tasks)
        for task in self._followed.keys() - present:
            self._drop(task)
        self._earlier = {task: one for task, one in self._earlier.items() if task in present}
        born = list(present - before)
        self.started += sum(pid != tid for pid, tid in born)
        for task in _some(born, MOST_FOLLOWED - len(self._followed)):
            self._followed[task] = Followed(self.looked_ns, Turns(), active_ns=now_ns)

    def _follow(self, task: Task, one: Followed, places: Places | None) -> None:
        turns, before = tasks.turns(task) if self.has_account else None, one.turns
        span_ns, one.seen_ns, one.turns = self.looked_ns - one.seen_ns, self.looked_ns, turns
        if turns and before:
            one.unplaced_ns += span_ns - self._count(turns, before)
        has_run = not turns or turns != before
        if has_run:
            one.active_ns = self.looked_ns
        self.followed_ns += span_ns * bool(places)
        if places and (has_run or not one.still_there):
            name, state = tasks.name_and_state(task)
            self.stopped_ns += span_ns * (state == "T")
            place = places.of(task, name, state == "D") if state in ("S", "D") else None
            one.still_there = place is not None
            if place:
                one.place = place
                one.places.add(place)
                if place.file and len(self.files) < _MOST_FILES_SEEN:
                    self.files.append(FileSeen(task[1], time.monotonic_ns(), place.file))
            one.ready = not place and state in ("R", "S", "D")
        if not self.has_account:
            self.ready_ns += span_ns * one.ready
            one.unplaced_ns += span_ns * one.still_there
        if one.still_there:
            self._place(task, one)

    def _draw(self, task: Task, places: Places, stands_for_ns: int) -> None:
        turns, before = tasks.turns(task), self._earlier.get(task)
        self._earlier[task] = turns
        name, state = tasks.name_and_state(task)
        if state in ("S", "D") and (place := places.of(task, name, state == "D")):
            self._drawn_ns[place, task[0] == task[1]] += stands_for_ns
            self._draws[place, task[0] == task[1]] += 1
        if state in ("R", "D") or (before and turns != before):
            if len(self._followed) >= MOST_FOLLOWED:
                quietest = min(self._followed, key=lambda one: self._followed[one].active_ns)
                if self._followed[quietest].active_ns == self.looked_ns:
                    return
                self._drop(quietest)
            self._followed[task] = Followed(self.looked_ns, turns, active_ns=self.looked_ns)

    def _count(self, turns: Turns, before: Turns) -> int:
        running_ns = max(turns.running_ns - before.running_ns, 0)
        runnable_ns = max(turns.runnable_ns - before.runnable_ns, 0)
        self.running_ns += running_ns
        self.runnable_ns += runnable_ns
        return running_ns + runnable_ns

    def _place(self, task: Task, one: Followed) -> None:
        # The scheduler books a turn when it ends, so for a while the rest may be less than nothing.
        if one.place and one.unplaced_ns > 0:
            self.blocked[one.place, task[0] == task[1]] += one.unplaced_ns
            one.unplaced_ns = 0

    def _drop(self, task: Task) -> None:
        one = self._followed.pop(task)
        if one.still_there:
            self._place(task, one)
        if len(one.places) > 1:
            self.habits.add(frozenset(one.places))


def runnable_ns(rounds: Sequence[Census], cpu_ns: int) -> int:
    """Threads that were not followed, such as brief ones, are taken to have fared alike."""
    if not rounds[0].has_account:
        return max(sum(one.ready_ns for one in rounds) - cpu_ns, 0)
    followed_ns = sum(one.running_ns for one in rounds)
    unseen_ns = max(cpu_ns - followed_ns, 0)
    basis_ns = max(followed_ns, _LEAST_FOLLOWED_SHARE * unseen_ns, 1)
    return round(sum(one.runnable_ns for one in rounds) * (1 + unseen_ns / basis_ns))


def _some(found: Sequence[Task], most: int) -> list[Task]:
    return random.sample(found, max(min(most, len(found)), 0))
