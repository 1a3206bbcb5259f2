"""Runs on the host: switches a running profiler off and on, and counts MariaDB's queries.

A shared machine's speed wanders by 20% within seconds, but hardly within a quarter of one. Off
means that perf's events are disabled and the profiler's processes are stopped.

usage: on_and_off.py PAIRS STEADY_SECONDS NAME...     It prints JSON.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

_PIDFD_GETFD = 438
_ENABLE, _DISABLE = 0x2400, 0x2401
_SLICE_SECONDS = 0.25


def named(names: list[str]) -> Iterator[int]:
    for comm in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if comm.read_text().strip() in names:
                yield int(comm.parent.name)


def events_of(pid: int) -> Iterator[int]:
    process = os.pidfd_open(pid)
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            if "perf_event" in str(link.readlink()):
                yield ctypes.CDLL(None).syscall(_PIDFD_GETFD, process, int(link.name), 0)


def used_seconds(pids: list[int]) -> float:
    files = [one for pid in pids for one in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(one.read_text().split()[0]) for one in files) / 1e9


def main(pairs: str, seconds: str, *names: str) -> None:
    pids = list(named(list(names)))
    events = [event for pid in pids for event in events_of(pid)]
    if not events or min(events) < 0:
        sys.exit("The profiler's events cannot be reached.")
    before = used_seconds(pids)
    time.sleep(float(seconds))
    steady = used_seconds(pids)
    client = subprocess.Popen(
        ["mariadb", "-Nn"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    )

    def queries() -> tuple[int, float]:
        assert client.stdin and client.stdout
        client.stdin.write("SHOW GLOBAL STATUS LIKE 'Questions';\n")
        return int(client.stdout.readline().split()[1]), time.monotonic()

    def switch(on: bool) -> None:
        for event in events:
            fcntl.ioctl(event, _ENABLE if on else _DISABLE)
        for pid in pids:
            os.kill(pid, signal.SIGCONT if on else signal.SIGSTOP)

    def rate(on: bool) -> float:
        before, began = queries()
        switch(on)  # What the profiler then catches up on counts against it.
        time.sleep(_SLICE_SECONDS)
        after, ended = queries()
        return (after - before) / (ended - began)

    try:
        rates = [
            {on: rate(on) for on in random.sample((True, False), 2)} for _ in range(int(pairs))
        ]
    finally:
        switch(True)
    on, off = ([pair[side] for pair in rates] for side in (True, False))
    shares = {
        "cpu_share": (steady - before) / float(seconds),
        "switched_cpu_share": (used_seconds(pids) - steady) / (len(on) * _SLICE_SECONDS),
    }
    print(json.dumps({"on": on, "off": off, **shares}))


if __name__ == "__main__":
    main(*sys.argv[1:])
