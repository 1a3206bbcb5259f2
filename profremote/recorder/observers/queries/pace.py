"""How long to pause between polls."""

from __future__ import annotations

import random
from collections import deque

from profremote.recorder.observers.thinning import thinning

CPU_SHARE = 0.008
"""Of one CPU: for us, the client and the server's side of the connection together."""
_SHARE_OF_THE_HOST, _DEAR_PAUSE_NS = 0.005, 700_000_000
"""Where polls are so dear that they would be further apart, a large host can spare more."""
_SHORTEST_PAUSE_NS = 40_000_000
_PAUSE_PER_LATENCY = 10
# What we expect at first, and how many polls an average goes back. So one dear poll, such as the
# first to read the lock tables, does not thin out the next ones.
_USUAL_COST_NS, _REMEMBERED = 1_000_000, 8


class Pace:
    def __init__(self, share: float, cpus: float = 1) -> None:
        """`share` is our part of the budget, and `cpus` are those that the server may use."""
        self._budget = CPU_SHARE * share
        self._most = max(CPU_SHARE, _SHARE_OF_THE_HOST * cpus) * share
        self._cost_ns = float(_USUAL_COST_NS)
        self._polls = 0
        self._latencies: deque[int] = deque(maxlen=2)

    def note(self, cost_ns: int, latency_ns: int) -> None:
        self._cost_ns += (cost_ns - self._cost_ns) / _REMEMBERED
        self._polls += 1
        self._latencies.append(latency_ns)

    def pause_seconds(self) -> float:
        """Drawn at random, or the polls could fall in step with periodic work."""
        # One late answer may only mean that we had to wait for a CPU.
        slow_ns = min(self._latencies, default=0) * _PAUSE_PER_LATENCY
        usual_ns = max(_SHORTEST_PAUSE_NS, self._cost_ns / self._budget)
        cheap_ns = min(usual_ns * thinning(self._polls), _DEAR_PAUSE_NS)
        pause_ns = max(cheap_ns, self._cost_ns / self._most, slow_ns)
        return random.uniform(0.5, 1.5) * pause_ns / 1e9
