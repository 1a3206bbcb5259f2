"""Looks at the target's threads from a thread of its own, at moments that chance picks."""

from __future__ import annotations

import random
import threading
import time
from collections import Counter
from collections.abc import Sequence

from profremote.contract import py_spy
from profremote.contract.options import Options
from profremote.contract.thread_time import division
from profremote.profile.model import WAITING_TIME, Profile
from profremote.profile.observed.threads import ThreadTimes, in_brief
from profremote.recorder.checks import advice
from profremote.recorder.checks.wait_signs import DISK, LOCK, OTHER
from profremote.recorder.observers.base import Observer
from profremote.recorder.observers.thinning import thinning
from profremote.recorder.observers.threads.census import Census, runnable_ns
from profremote.recorder.profilers.base import Window
from profremote.recorder.target.accounting import Tracker

_LOOK_SECONDS, _SLOWEST_SECONDS = 0.2, 3.0
_CPU_SHARE, _SECONDS_IN_HAND = 0.002, 0.015
_MOST_BLOCKED = 8
_MOSTLY_UNSEEN = 0.5


class ThreadsObserver(Observer):
    subject = "the target's waits"

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._timed = options.measuring.times_waits
        self._rounds: list[Census] = []
        self._pids: list[int] = []
        self._cpu_ns = self._cpu_before_ns = 0
        self._done = threading.Event()
        self._watcher: threading.Thread | None = None
        self._error: Exception | None = None

    def start(self, target: Tracker) -> None:
        self.poll(target)
        # Without a lookback the target's count begins anew, right after this.
        self._cpu_before_ns = sum(target.cpu_time()) if self.options.lookback else 0
        self._rounds.append(Census(self._pids))
        self._done.clear()
        self._watcher = threading.Thread(target=self._watch, args=self._rounds[-1:], daemon=True)
        self._watcher.start()

    def poll(self, target: Tracker) -> None:
        self._pids = [process.pid for process in target.living if not process.kernel_thread]

    def stop(self, target: Tracker) -> None:
        self.close()
        if self._error:
            raise self._error
        self._rounds[-1].end()
        self._cpu_ns += max(sum(target.cpu_time()) - self._cpu_before_ns, 0)

    def close(self) -> None:
        self._done.set()
        if self._watcher:
            self._watcher.join()

    def add_to(self, profile: Profile, windows: Sequence[Window]) -> None:
        from profremote.recorder.observers.threads import exact
        from profremote.recorder.observers.threads.kinds import within_work

        options, rounds = self.options, self._rounds
        if not rounds:
            return
        places = sum((one.blocked for one in rounds[1:]), rounds[0].blocked)
        launched = bool(options.launch) and not options.launches_daemon
        blocked = within_work(places, set().union(*(one.habits for one in rounds)), launched)
        by_kind: Counter[str] = Counter()
        for kind, ns in blocked.items():
            by_kind[kind.kind] += ns
        queued_ns = runnable_ns(rounds, self._cpu_ns)
        at_work_ns = self._cpu_ns + queued_ns + sum(by_kind.values())
        unseen_ns = sum(ns for (one, _), ns in places.items() if not (one.stack or one.for_work))
        times: ThreadTimes = {
            "running_ns": self._cpu_ns,
            "runnable_ns": queued_ns,
            "disk_ns": by_kind[DISK],
            "lock_ns": by_kind[LOCK],
            "other_ns": by_kind[OTHER],
            "idle_ns": max(sum(one.thread_ns for one in rounds) - at_work_ns, 0),
            "elapsed_ns": sum(one.looked_ns - one.began_ns for one in rounds),
            "exact": False,
            "locks_known": unseen_ns <= _MOSTLY_UNSEEN * sum(places.values()),
            "stopped_share": sum(one.stopped_ns for one in rounds)
            / (sum(one.followed_ns for one in rounds) or 1),
            "started": sum(one.started for one in rounds),
            "blocked": [
                {
                    "kind": one.kind,
                    "cause": one.cause,
                    "function": one.function,
                    "file": one.file,
                    "ns": ns,
                }
                for one, ns in blocked.most_common(_MOST_BLOCKED)
            ],
            "wall_mode": advice.record_waits(options),
        }
        if WAITING_TIME in profile.metrics:
            files = [seen for one in rounds for seen in one.files]
            exact.put_in(times, profile, files, windows[0].start_ns)
            times["elapsed_ns"] = sum(end_ns - start_ns for start_ns, end_ns in windows)
            if profile.recordings[0].profiler == py_spy.NAME:  # It samples waits, and times none.
                del times["waits"]
                times["exact"] = times["locks_known"] = False
        profile.recordings[0].observed["threads"] = times
        profile.recordings[0].details["Threads"] = division(in_brief(times))

    def _watch(self, census: Census) -> None:
        try:
            census.begin()
            places, pause, spare, looks = None, _LOOK_SECONDS, _SECONDS_IN_HAND, 0
            while not self._done.wait(pause * random.uniform(0.5, 1.5)):
                if not places:  # Loaded late, so that the shortest runs never pay for it.
                    from profremote.recorder.observers.threads.places import Places

                    places = Places(with_stacks=not (self.options.all or self._timed))
                began = time.thread_time() - places.learning_seconds
                places.unwinder.keep_only(self._pids)
                census.look(self._pids, places)
                cost = time.thread_time() - places.learning_seconds - began
                spare = min(max(spare, 0) + _CPU_SHARE * _LOOK_SECONDS - cost, _SECONDS_IN_HAND)
                pause, looks = _LOOK_SECONDS + max(-spare, 0) / _CPU_SHARE, looks + 1
                pause = min(pause * thinning(looks), _SLOWEST_SECONDS)
        except Exception as error:
            self._error = error
        self.background_cpu_seconds += time.thread_time()
