"""How those who record learn of a process that has joined the target."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from profremote.system import procfs
from profremote.system.procfs import Area, Process

FORK, EXEC, RENAME, EXIT = "fork", "exec", "rename", "exit"


class ProcessEvent(NamedTuple):
    time_ns: int
    kind: str
    pid: int
    parent: int = 0
    """Of a fork."""
    name: str = ""
    """After an exec or a renaming."""


class Feed(Protocol):
    """What all of the host's processes do, as it happens."""

    lost: int
    """How many events found no room."""

    def wait(self, seconds: float | None) -> None:
        """Returns when there is something to take, or after `interrupt`."""

    def take(self) -> list[ProcessEvent]:
        """In order of time."""

    def interrupt(self) -> None: ...

    def close(self) -> None: ...


class Arrival(NamedTuple):
    """A process that is the target's from `since_ns` on, and so are its later children."""

    pid: int
    name: str
    since_ns: int
    cgroups: Mapping[str, str] = {}
    """Empty if it had ended by the time that we looked."""
    thread_names: Mapping[int, bytes] = {}
    areas: Sequence[Area] = ()
    """Both are empty if it came with an exec, after which the kernel's records tell them."""


def described(arrival: Arrival) -> Arrival:
    """As one that arrives now, in the middle of its life."""
    now_ns, pid = time.monotonic_ns(), arrival.pid
    names, areas = procfs.thread_names(pid), procfs.areas(pid)
    return arrival._replace(since_ns=now_ns, thread_names=names, areas=areas)


@dataclass
class Tally:
    """The matching processes that came, without their children."""

    count: int = 0
    first: Arrival | None = None
    of_workload: Arrival | None = None
    """The first that the workload started."""
    missed: dict[int, Process] = field(default_factory=dict)
    """Those that are not followed, as last seen."""
    late: Process | None = None
    """Of those that were found some time after they began, the one that had run longest."""
    unseen_waits_ns: int = 0
    """How long the first had run before its waits were recorded."""
    unread: int = 0
    """Those with a name of the target's that ended before they could be judged."""
    unread_name: str = ""
    lost: int = 0
    """The feed's events, of any process."""


class Link:
    """The end of a chain of arrivals. Those that no reader has yet to pass are freed."""

    def __init__(self) -> None:
        self.next: tuple[Arrival, Link] | None = None

    def add(self, arrival: Arrival) -> Link:
        self.next = arrival, Link()
        return self.next[1]


class Arrivals:
    """One reader's place in the chain. A copy reads on by itself."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def __iter__(self) -> Iterator[Arrival]:
        """Those that are new since the last time."""
        while self._link.next:
            arrival, self._link = self._link.next
            yield arrival
