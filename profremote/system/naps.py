"""What it costs this host to put a thread to sleep and wake it."""

from __future__ import annotations

import time

EMULATED_NS = 100_000
"""Several times a virtual machine's. CPUs that slow have few real ones behind them."""
_NAPS, _NAP_SECONDS = 7, 0.00005


def nap_cost_ns() -> int:
    """The CPU time that the kernel charges for a timer's interrupt and two context switches."""
    costs = []
    for _ in range(_NAPS):
        began = time.thread_time_ns()
        time.sleep(_NAP_SECONDS)
        costs.append(time.thread_time_ns() - began)
    return sorted(costs)[_NAPS // 3] or EMULATED_NS // 2
