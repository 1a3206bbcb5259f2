"""The kernel's perf events, reached without the perf tool (perf_event_open(2))."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import os
import struct
import sys
import time
from collections.abc import Iterator

from profremote.system import procfs

HARDWARE, SOFTWARE = 0, 1
INSTRUCTIONS = 1
DISABLED, INHERIT, PINNED, EXCLUDE_KERNEL, EXCLUDE_HYPERVISOR = (1 << n for n in (0, 1, 2, 5, 6))

_MACHINE = os.uname().machine
_PERF_EVENT_OPEN = {
    "x86_64": 298,
    "aarch64": 241,
    "riscv64": 241,
    "ppc64le": 319,
    "ppc64": 319,
    "s390x": 331,
}.get(_MACHINE, 0)
CAN_OPEN_EVENTS = bool(_PERF_EVENT_OPEN) and ctypes.sizeof(ctypes.c_long) == 8
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_WITH_TIMES, _IN_CGROUP, _CLOSE_ON_EXEC = 3, 4, 8
_NONE, _WRITE, _READ = (1, 4, 2) if _MACHINE.startswith("ppc") else (0, 2, 4)
_ENABLE, _DISABLE = _NONE << 29 | 0x2400, _NONE << 29 | 0x2401
_PERIOD, _ID = _WRITE << 29 | 0x82404, _READ << 29 | 0x82407
_SET_OUTPUT = _NONE << 29 | 0x2405
_WATERMARK, _USE_CLOCK = 1 << 14, 1 << 25
_MOST_READ_BYTES = 40
_U64 = struct.Struct("=Q")
_LIBC = ctypes.CDLL(None, use_errno=True)


def open_event(
    kind: int, flags: int, pid: int, cpu: int = -1, period: int = 0, which: int = 0
) -> int:
    """A descriptor. A kind's first event is cycles, or the CPU clock."""
    attributes = struct.pack("=IIQQ8xQQ16x", kind, 64, which, period, _WITH_TIMES, _bits(flags))
    return open_described(attributes, pid, cpu)


def sampling_attributes(
    which: int,
    flags: int,
    *,
    period: int = 0,
    fields: int = 0,
    registers: int = 0,
    stack_bytes: int = 0,
    wake_at: int = 0,
) -> bytes:
    """Of a software event on the monotonic clock. `wake_at` is in bytes of its ring buffer."""
    bits = _bits(flags | _USE_CLOCK | _WATERMARK)
    head = struct.pack("=IIQQQ8xQI28x", SOFTWARE, 112, which, period, fields, bits, wake_at)
    return head + struct.pack("=QIi16x", registers, stack_bytes, time.CLOCK_MONOTONIC)


def open_described(
    attributes: bytes, pid: int, cpu: int, leader: int = -1, *, in_cgroup: bool = False
) -> int:
    """`in_cgroup`, a descriptor of the cgroup's folder takes the place of `pid`."""
    if not CAN_OPEN_EVENTS:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    return _call(
        _PERF_EVENT_OPEN, attributes, pid, cpu, leader, _CLOSE_ON_EXEC | _IN_CGROUP * in_cgroup
    )


def _bits(flags: int) -> int:
    flags |= EXCLUDE_HYPERVISOR
    # Bit fields run the other way.
    return int(f"{flags:064b}"[::-1], 2) if sys.byteorder == "big" else flags


def switch_event(descriptor: int, on: bool) -> None:
    fcntl.ioctl(descriptor, _ENABLE if on else _DISABLE)


def set_period(descriptor: int, period: int) -> None:
    fcntl.ioctl(descriptor, _PERIOD, _U64.pack(period))


def send_output(descriptor: int, owner_of_ring: int) -> None:
    fcntl.ioctl(descriptor, _SET_OUTPUT, owner_of_ring)


def event_id(descriptor: int) -> int:
    return int(_U64.unpack(fcntl.ioctl(descriptor, _ID, bytes(8)))[0])


def read_event(descriptor: int) -> tuple[int, int]:
    """Its count, and the nanoseconds in which it was counting. A pinned one that found no counter
    reads as empty."""
    count, _, running_ns = struct.unpack("=3Q", os.read(descriptor, 24) or bytes(24))
    return count, running_ns


def can_borrow_descriptors() -> bool:
    """From Linux 5.6, unless a seccomp filter forbids it."""
    try:
        with _closing(_call(_PIDFD_OPEN, os.getpid(), 0)) as own:
            os.close(_call(_PIDFD_GETFD, own, own, 0))
    except OSError:
        return False
    return True


class BorrowedEvents:
    """Another process's events, by id. Each is held only for a moment, so none outlives it."""

    def __init__(self, pid: int) -> None:
        self._numbers: dict[int, int] = {}
        self._own: dict[int, int] = {}
        self._process = _call(_PIDFD_OPEN, pid, 0)
        try:
            for name in os.listdir(f"/proc/{pid}/fd"):
                if procfs.link(pid, f"fd/{name}") == "anon_inode:[perf_event]":
                    with self._borrowed(int(name)) as event:
                        self._numbers[event_id(event)] = int(name)
        except OSError:
            self.close()
            raise

    def adopt(self, descriptor: int, beside: int) -> int:
        """Has an event of our own write to the ring of that one. Its id then serves like theirs."""
        with self._borrowed(self._numbers[beside]) as theirs:
            send_output(descriptor, theirs)
        self._own[event_id(descriptor)] = os.dup(descriptor)
        return event_id(descriptor)

    def __contains__(self, event_id: int) -> bool:
        return event_id in self._numbers

    def set_period(self, event_id: int, period: int) -> None:
        """The period begins anew. Events that children have inherited keep theirs."""
        with self._event(event_id) as event:
            fcntl.ioctl(event, _PERIOD, _U64.pack(period))

    def switch(self, event_id: int, on: bool) -> None:
        with self._event(event_id) as event:
            switch_event(event, on)

    def count(self, event_id: int) -> int:
        with self._event(event_id) as event:
            return int(_U64.unpack_from(os.read(event, _MOST_READ_BYTES))[0])

    def disown(self) -> None:
        """Closes the events that were adopted."""
        while self._own:
            os.close(self._own.popitem()[1])

    def close(self) -> None:
        self.disown()
        os.close(self._process)

    def _event(self, event_id: int) -> contextlib.AbstractContextManager[int]:
        if event_id in self._own:
            return contextlib.nullcontext(self._own[event_id])
        return self._borrowed(self._numbers[event_id])

    def _borrowed(self, number: int) -> contextlib.AbstractContextManager[int]:
        return _closing(_call(_PIDFD_GETFD, self._process, number, 0))


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _call(number: int, *arguments: int | bytes) -> int:
    words = (one if isinstance(one, bytes) else ctypes.c_long(one) for one in (number, *arguments))
    result: int = _LIBC.syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
