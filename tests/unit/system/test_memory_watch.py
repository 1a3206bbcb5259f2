import contextlib

import pytest

from profremote.system.limits import MemoryWatch
from profremote.units import GB
from tests.hosts import wait_until


@pytest.mark.parametrize(("share", "is_ample"), [(0.1, True), (0.75, False)])
def test_memory_is_ample_below_half_of_the_cap(share, is_ample):
    with contextlib.closing(MemoryWatch(1000 * GB)) as first:
        used = wait_until(lambda: first.peak, "a first look")
    with contextlib.closing(MemoryWatch(int(used / share))) as watch:
        wait_until(lambda: watch.peak, "a first look")
        assert watch.is_ample == is_ample
