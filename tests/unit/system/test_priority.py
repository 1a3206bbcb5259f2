"""The share of a contended CPU that the reports get, by the kernel's own count."""

import subprocess
import sys

import pytest

from tests.hosts import REPOSITORY

CONTEST = """
import os, sys, time
from profremote.system.limits import yield_to_others

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
recorder = os.getpid()
if not (service := os.fork()):
    while os.getppid() == recorder:
        pass
    os._exit(0)

def used():
    with open(f"/proc/{service}/schedstat") as counts:
        return time.thread_time_ns(), int(counts.read().split()[0])

for _ in range(int(sys.argv[1])):
    yield_to_others()
before = used()
while (now := used())[1] - before[1] < 400e6:
    pass
print((now[0] - before[0]) / (now[1] - before[1]))
"""


@pytest.mark.parametrize("times_asked", [1, 3])
def test_reports_get_less_than_a_busy_service_and_do_not_starve(times_asked):
    share = subprocess.check_output(
        [sys.executable, "-c", CONTEST, str(times_asked)], cwd=REPOSITORY
    )
    assert 0.35 < float(share) < 0.75
