"""A server whose every moment is known, as the poller and the profiler would see it."""

import bisect
import random
from collections import Counter
from types import SimpleNamespace
from typing import NamedTuple

from profremote.profile.model import Round
from profremote.recorder.observers.queries.databases.dialect import Session
from profremote.recorder.observers.queries.locks import Locks
from profremote.recorder.observers.queries.results import add_results
from profremote.recorder.observers.queries.tally import Tally
from profremote.recorder.profilers.base import Window
from tests.unit.support import MS, SECOND, add, new_profile

ORIGIN = 1000 * SECOND
PERIOD = 10 * MS


class Step(NamedTuple):
    statement: str
    """Empty between statements."""
    milliseconds: float
    function: str = ""
    """Empty while it sleeps."""
    cause: str = ""


def simulate(*sessions: list[Step], seconds=30, seed=1, host="db01"):
    """Each session repeats its steps. Gives the profile, and each statement's true CPU time."""
    chance, length = random.Random(seed), seconds * SECOND
    profile, truth = new_profile(host=host, rounds=[Round(0, length)]), Counter()
    timelines = {}
    callers = "do_command;mysql_parse" if seed % 2 else "do_command"  # Not all builds name both.
    for tid, steps in enumerate(sessions, 100):
        starts, taken, now = [], [], 0
        while now < length:
            for step in steps:
                starts.append(now)
                taken.append(step)
                now += int(step.milliseconds * MS * chance.uniform(0.5, 1.5))
        timelines[tid] = starts, taken

    def at(time_ns):
        for tid, (starts, taken) in timelines.items():
            index = bisect.bisect_right(starts, time_ns) - 1
            yield tid, time_ns - starts[index], taken[index]

    for time_ns in range(0, length, PERIOD):
        for tid, _, step in at(time_ns):
            if step.function:
                add(profile, f"{callers};{step.function}", PERIOD, time=time_ns, tid=tid)
                truth[step.statement] += PERIOD
        if not time_ns % (10 * PERIOD):
            add(profile, "purge", PERIOD, time=time_ns, tid=8)

    tally, locks, now = Tally(), Locks(), 0
    while (now := now + (gap := int(chance.uniform(100, 300) * MS))) < length:
        seen = [
            Session(tid, tid, age_ns, step.statement, "", step.cause, not step.function)
            for tid, age_ns, step in at(now)
            if step.statement
        ]
        tally.count(seen, ORIGIN + now, gap)
        locks.count(seen, ORIGIN + now, gap)
    poller = SimpleNamespace(
        tally=tally,
        locks=locks,
        problem=None,
        instance=SimpleNamespace(pid=7, name="shopd", forks=False),
        dialect=SimpleNamespace(product="MariaDB", version="11.8"),
    )
    add_results(profile, [Window(ORIGIN, ORIGIN + length)], [poller])
    return profile, truth


SCAN, LOOKUP = "SELECT * FROM orders WHERE note = ?", "SELECT a FROM `<b>` WHERE id = ?"
UPDATE = "UPDATE stock SET n = ?"


def shop(**arguments):
    """A long scan, short lookups, and a session that waits for a row."""
    return simulate(
        [Step(SCAN, 400, "handler::ha_rnd_next"), Step("", 20)],
        [Step(LOOKUP, 1, "lookup"), Step("", 3)],
        [Step(UPDATE, 900, cause="row lock")],
        **arguments,
    )
