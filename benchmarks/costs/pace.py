"""How fast the machine is from moment to moment.

On a shared machine the neighbours change sysbench's rate by far more than a profiler does. A fixed
piece of work, timed on each CPU in turn while the load runs, changes with it.
"""

import contextlib
import itertools
import os
import statistics
import threading
import time
from collections.abc import Iterator

_PAUSE_SECONDS = 0.02


class Pace:
    def __init__(self) -> None:
        self.readings: list[tuple[float, float]] = []
        """When, and the work's CPU seconds: these leave out the time that others had the CPU."""

    def between(self, start: float, end: float) -> float:
        """Pieces of work per CPU second, between two readings of `time.time`."""
        return statistics.fmean(1 / cost for at, cost in self.readings if start <= at <= end)


def _work() -> None:
    """About 0.1 ms of allocating, hashing and comparing, as a database does."""
    sorted({str(number): (number, number * number) for number in range(400)})


@contextlib.contextmanager
def watch_pace() -> Iterator[Pace]:
    pace, done = Pace(), threading.Event()

    def watch() -> None:
        for cpu in itertools.cycle(os.sched_getaffinity(0)):
            os.sched_setaffinity(0, {cpu})
            if done.wait(_PAUSE_SECONDS):
                return
            began = time.thread_time()
            _work()
            pace.readings.append((time.time(), time.thread_time() - began))

    threading.Thread(target=watch).start()
    try:
        yield pace
    finally:
        done.set()
