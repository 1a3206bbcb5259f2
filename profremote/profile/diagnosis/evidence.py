"""What all rules share."""

from __future__ import annotations

from typing import NamedTuple

from profremote.contract.summary import Conclusion
from profremote.profile.model import Profile

NOTABLE = 0.2
"""Of the target's time at work. What explains less is not told."""
_LEAST_AT_WORK = 0.05
"""Of one thread. The shares of a server's housekeeping say nothing."""


class Shares(NamedTuple):
    """Of the target's time at work, which is all but that spent waiting for work."""

    running: float = 1
    runnable: float = 0
    disk: float = 0
    lock: float = 0
    other: float = 0


class Claim(NamedTuple):
    code: str
    share: float
    statement: str
    evidence: str
    next_step: str
    explains: tuple[str, ...] = ()
    """The codes of vaguer claims about the same time, which are then left out."""
    precedes: tuple[str, ...] = ()
    """Those of claims that measure the same time another way, and follow it in a near tie."""

    def told(self) -> Conclusion:
        return {
            "code": self.code,
            "statement": self.statement,
            "evidence": self.evidence,
            "next_step": self.next_step,
            "share": round(min(self.share, 1), 3),
        }


def shares_of(profile: Profile) -> Shares:
    times = profile.recordings[0].observed.get("threads")
    if not times:
        return Shares()
    parts = [
        times["running_ns"],
        times["runnable_ns"],
        times["disk_ns"],
        times["lock_ns"],
        times["other_ns"],
    ]
    elapsed_ns = sum(one.elapsed_ns for one in profile.recordings[0].rounds)
    if sum(parts) <= _LEAST_AT_WORK * elapsed_ns:
        return Shares(running=0)
    return Shares(*(part / sum(parts) for part in parts))
