"""How the time of the target's threads divides."""

from typing import TypedDict

from profremote.contract.summary import ThreadTime, Times, WaitRow

LEAST_THREADS = 0.25
"""Waits matter when on average at least so many threads are in them."""


class Blocked(TypedDict):
    """Waits within a piece of work that are alike."""

    kind: str
    """`disk`, `lock` or `other`."""
    cause: str
    function: str
    """The innermost of the program's own that has a name."""
    file: str
    """Each of these three is empty where it is not known."""
    ns: int


class ThreadTimes(Times, total=False):
    elapsed_ns: int
    """For how long the threads were watched."""
    exact: bool
    """From every switch, rather than from a few looks a second."""
    locks_known: bool
    """False without the threads' stacks: a wait for a lock may then have counted as idle."""
    stopped_share: float
    """Of all its threads' time, the part in which a signal had stopped them. It counts as idle."""
    started: int
    """Threads, other than a process's first, that were seen to be new. Brief ones are missed."""
    blocked: list[Blocked]
    """The longest, first."""
    unsure_ns: dict[str, int]
    """By kind, the part that may be a busy pool's waits for work, which no rule should blame."""
    waits: list[WaitRow]
    """Where every wait was timed: the longest, first."""
    wall_mode: str
    """The options that would record the stacks of waits here; empty if none would."""


def blocked_ns(times: ThreadTimes) -> int:
    return times["disk_ns"] + times["lock_ns"] + times["other_ns"]


def is_held_up(times: ThreadTimes) -> bool:
    """Whether most of its time at work went on waiting, other than for a CPU."""
    least_ns = LEAST_THREADS * times.get("elapsed_ns", 0)
    return blocked_ns(times) > max(least_ns, times["running_ns"] + times["runnable_ns"])


def in_brief(times: ThreadTimes) -> ThreadTime:
    return {
        "running_ns": times["running_ns"],
        "runnable_ns": times["runnable_ns"],
        "disk_ns": times["disk_ns"],
        "lock_ns": times["lock_ns"],
        "other_ns": times["other_ns"],
        "idle_ns": times["idle_ns"],
        "exact": times.get("exact", False),
        "locks_known": times.get("locks_known", True),
    }
